"""The panes. Each maps part of the board to one widget, and has keys of its own."""
