"""The engine's two doors, the agents' and the operator's, and the process that opens them."""
