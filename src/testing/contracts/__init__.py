"""Suites that an adapter must pass. Subclass one in a pytest module and give it the adapter."""
