"""Everything that touches Dask. Importing it takes a second, so the engine does that in a thread."""
