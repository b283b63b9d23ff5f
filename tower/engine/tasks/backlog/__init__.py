"""Changes to the backlog: adding and importing tasks, the operator's verbs, and clearing up."""
