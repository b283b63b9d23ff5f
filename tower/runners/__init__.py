"""One package for each agent CLI: its command line, hook dialect and output stream."""
