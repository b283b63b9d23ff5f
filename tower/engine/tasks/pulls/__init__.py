"""Tasks that merge by pull request: pushing, opening and following."""
