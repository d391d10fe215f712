"""One folder or file for each outside thing."""
