"""The processes of runs, services and stdio MCP servers. See `interface.Launches`."""
