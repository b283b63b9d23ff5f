"""Decides whose work a file is, what is only build output, and what follows from a loss."""
