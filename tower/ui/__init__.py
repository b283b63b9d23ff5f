"""The screen: it maps the engine's views to widgets, and keys to requests."""
