"""Tower: a terminal control tower for a factory of AI agents. Every module here is internal."""

__version__ = "0.2.0"
