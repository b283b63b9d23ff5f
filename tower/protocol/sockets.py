"""Unix socket addresses. Quick to import."""

from __future__ import annotations

import os

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

_LONGEST_ADDRESS = 100


def at_address(path: str, use: Callable[[str], None]) -> None:
    """Bind or connect to a socket file, through a short link when its path is too long for an address."""
    if len(os.fsencode(path)) <= _LONGEST_ADDRESS:
        return use(path)
    import tempfile

    with tempfile.TemporaryDirectory(dir="/tmp") as short:
        os.symlink(os.path.dirname(path), f"{short}/d")
        return use(f"{short}/d/{os.path.basename(path)}")
