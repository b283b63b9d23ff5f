"""The factory file: its schema, loading, diagnostics, route graph, pre-flight checks and edits."""
