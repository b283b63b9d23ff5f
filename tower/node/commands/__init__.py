"""A pipeline's own commands, `setup` and `verify`, on a node."""
