"""Decisions about files, from their paths and contents alone."""
