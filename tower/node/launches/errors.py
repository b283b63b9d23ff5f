"""Sorts the failures of a launch into the interface's errors."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

from tower.node.launches.interface import LaunchError, ResourcesShort, RunnerUnfit
from tower.node.shortage import is_shortage
from tower.process.descriptors import SHORTAGES
from tower.process.interface import Exit
from tower.runners.interface import Unfit


def is_retryable(exit: Exit) -> bool:
    """Return whether a shim could not start its program for a shortage, which it reports only as text."""
    return exit.error is not None and any(f" {os.strerror(each)}" in exit.error for each in SHORTAGES)


@contextmanager
def plain_errors() -> Iterator[None]:
    """Turn the failures that a launch can expect into the interface's errors."""
    try:
        yield
    except (Unfit, OSError) as error:
        otherwise = RunnerUnfit if isinstance(error, Unfit) else LaunchError
        raise (ResourcesShort if is_shortage(error) else otherwise)(str(error)) from None
