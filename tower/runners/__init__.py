"""One module for each agent CLI: its command line, hook dialect and output stream."""
