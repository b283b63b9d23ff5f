"""Textual widgets that take plain data and do not depend on Tower."""
