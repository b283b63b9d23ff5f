"""Nodes on other hosts, served by Dask workers. Only `keys` may be imported without the extra `cluster`."""
