"""The engine: one small class for each concern, all on one event loop."""
