"""The commands that run a factory, answer it and inspect it."""
