"""The dialogs. Each shows the Ground Stop button, and opens with its safe choice focused."""
