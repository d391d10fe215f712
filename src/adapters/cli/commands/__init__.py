"""The commands. Each is an async function, whose signature is its command line."""
