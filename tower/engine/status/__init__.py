"""What clients read: live state, history and the stream of changes."""
