"""The terminal UI, which maps the engine's views to widgets and keys to requests."""
