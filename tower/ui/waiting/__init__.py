"""The list of what waits for the operator, and the summary that a screen opens with."""
