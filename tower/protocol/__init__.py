"""What the engine and its clients agree on: requests, events, rows, errors and where state is kept."""
