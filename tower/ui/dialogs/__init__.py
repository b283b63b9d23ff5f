"""The dialogs. Each repeats the Ground Stop button, and opens with the focus on its safe choice."""
