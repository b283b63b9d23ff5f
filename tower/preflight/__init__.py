"""The pre-flight report: what a factory could spend and leak at worst."""
