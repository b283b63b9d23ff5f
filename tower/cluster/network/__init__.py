"""Joins the loopback of a node on another host to the engine, over the channel."""
