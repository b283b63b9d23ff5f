"""What the sessions share to follow a run: parsing its output, pricing it, and state that outlives an engine."""
