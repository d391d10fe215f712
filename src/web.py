"""goalloop over HTTP. It needs the extra [web]."""

from .adapters.web import Allowance, Client, Operator, goal_router, serve

__all__ = ["Allowance", "Client", "Operator", "goal_router", "serve"]
