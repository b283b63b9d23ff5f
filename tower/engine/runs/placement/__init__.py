"""Finds a node of the cluster for the work of pipelines that have `nodes`."""
