"""Serves the operator's requests: on the control socket, or in a command that finds no engine."""
