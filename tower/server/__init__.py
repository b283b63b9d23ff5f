"""The agent API, the control socket, and the engine process that serves them."""
