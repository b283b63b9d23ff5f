"""The Tasks view: the backlog, the review of a task, and the summary of unseen work."""
