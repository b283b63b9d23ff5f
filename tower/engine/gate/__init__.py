"""The gate: labels, approvals, grants and a sandbox's connections."""
