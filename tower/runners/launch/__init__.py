"""What the presets share to prepare a run: its environment, credentials, files and hook command."""
