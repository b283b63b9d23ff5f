"""Tower as a client of the MCP servers that agents declare."""
