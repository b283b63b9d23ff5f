"""Clients of the control socket and the agent API. Quick to import."""
