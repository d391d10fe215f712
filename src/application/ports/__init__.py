"""What the application needs from outside. Each port is a small protocol."""
