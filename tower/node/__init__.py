"""All work that touches a workspace or may take long. See `interface.Node`."""
