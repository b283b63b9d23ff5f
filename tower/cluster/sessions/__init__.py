"""Requests that are carried out once over a connection that may fail, and the lease. Nothing here imports Dask.

The engine starts every exchange, and the node answers it. Each side numbers its frames and keeps them until the
other has acknowledged them. When any exchange fails, the engine begins a new round with `Hello`, and both sides
send again what was not acknowledged. One exchange is always a long poll. The others carry requests, and wait
briefly on the node so that a quick result returns with them.
"""
