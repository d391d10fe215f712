"""The HTTP interface and the inspector."""

from ..extras import needs_extra

with needs_extra("web"):
    from .access import Allowance, Client, Operator
    from .router import goal_router
    from .server import serve

__all__ = ["Allowance", "Client", "Operator", "goal_router", "serve"]
