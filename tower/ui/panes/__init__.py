"""The panes. Each shows part of the board and has its own key bindings."""
