"""Sources: commands that print tasks, and the tasks that follow what they print."""
