"""Executors for agents that others have built. Each module imports only its own framework."""
