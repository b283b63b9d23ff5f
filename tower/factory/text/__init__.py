"""The factory's files as text: reading them, their syntax, positions in them, and Layover's spellings."""
