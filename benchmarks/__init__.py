"""Measurements of goalloop. `python -m benchmarks` runs all that need no API key."""
