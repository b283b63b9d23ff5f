"""The factory file: its schema, loading, checks, route graph and edits."""
