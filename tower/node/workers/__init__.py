"""Worker processes, which do CPU and disk work that would block the event loop."""
