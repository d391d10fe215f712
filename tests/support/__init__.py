"""Real parts for tests: a model server on loopback and a throwaway PostgreSQL."""
