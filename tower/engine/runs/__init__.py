"""Runs from the queue to their end: starting, supervising, completing and recovering them."""
