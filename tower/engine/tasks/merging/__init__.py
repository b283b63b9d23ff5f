"""The parts of a merge queue. `rules/tasks/merging.py` decides its steps, and these take them."""
