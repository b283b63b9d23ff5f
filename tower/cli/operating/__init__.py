"""The commands that fly a factory, answer it and look at it."""
