"""The operator steers one piece of work."""
