"""Finds what a command would delete, discard or force. Whether anything is lost by it depends on the disk."""
