"""The backlog: attempts at tasks, their verification, review and the merge queue."""
