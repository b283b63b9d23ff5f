"""How Tower's own processes configure Dask. A worker that was started another way keeps its own settings."""

import logging
import os
import warnings
from functools import cache

import dask.config
from distributed.versions import VersionMismatchWarning

SLOTS_RESOURCE = "runs"
TAG_PREFIX = "tag:"
HTTP_ADDRESS = "127.0.0.1:0"
"""Dask opens a plain HTTP port even with no dashboard. It has no routes."""

_SETTINGS = {
    "distributed.comm.require-encryption": True,
    "distributed.comm.default-scheme": "tls",
    "distributed.comm.timeouts.connect": "5s",
    "distributed.comm.timeouts.tcp": "15s",
    "distributed.scheduler.http.routes": [],
    "distributed.scheduler.worker-ttl": "20s",
    "distributed.scheduler.work-stealing": False,
    "distributed.scheduler.active-memory-manager.start": False,
    "distributed.worker.http.routes": [],
    "distributed.worker.profile.enabled": False,
    "distributed.admin.tick.interval": "1s",
    "distributed.admin.system-monitor.interval": "5s",
    "distributed.admin.system-monitor.gil.enabled": False,
}


@cache
def configure() -> None:
    """Replace the user's Dask configuration, and hide Dask's logs unless `TOWER_DEBUG` is set."""
    dask.config.refresh(paths=[], env={})
    dask.config.set(_SETTINGS)
    if os.environ.get("TOWER_DEBUG"):
        return
    warnings.filterwarnings("ignore", category=VersionMismatchWarning)
    warnings.filterwarnings("ignore", module=r"distributed\.")
    children = [name for name in logging.root.manager.loggerDict if name.startswith("distributed.")]
    for name in ("distributed", "tornado", "tornado.application", *children):
        logger = logging.getLogger(name)
        logger.handlers, logger.propagate = [logging.NullHandler()], False
