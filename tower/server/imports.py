"""Imports a large library without stalling the event loop."""

import asyncio
import gc
import importlib
import sys

_imported: set[str] = set()


async def import_in_background(name: str) -> None:
    """Import a module in a thread. After a failure it may be called again."""
    if name not in _imported:
        await asyncio.to_thread(_import, name)
        _imported.add(name)


def _import(name: str) -> None:
    # An import makes enough objects to set off full collections, and each would hold the GIL throughout.
    was_collecting = gc.isenabled()
    gc.disable()
    try:
        importlib.import_module(name)
        gc.freeze()
    except Exception:
        _forget_orphans()
        raise
    finally:
        if was_collecting:
            gc.enable()


def _forget_orphans() -> None:
    """Drop the submodules of packages whose import failed, or the next import would not bind them."""
    for name in sorted(sys.modules):
        parent = name.rpartition(".")[0]
        is_source = str(getattr(sys.modules[name], "__file__", "")).endswith(".py")
        if parent and parent not in sys.modules and is_source:
            del sys.modules[name]
