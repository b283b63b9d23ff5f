"""What is particular to GitHub Copilot CLI."""
