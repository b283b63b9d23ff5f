"""The `tower` command."""
