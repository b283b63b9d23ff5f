"""What talks to the engine's doors, and the views that they return. Quick to import."""
