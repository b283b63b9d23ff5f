"""The commands that set a factory up and examine it."""
