"""What `tower init` learns about a project's tests."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any


@dataclass(frozen=True)
class Suite:
    """Its commands and paths are values for the pipeline's keys of the same names."""

    found_in: str
    verify: tuple[str, ...]
    setup: tuple[str, ...] = ()
    setup_does: str = ""
    """Completes the sentence "Each worktree ..."."""
    copy: tuple[str, ...] = ()


def text_of(file: Path) -> str:
    """Return a file's text, which is empty if it cannot be read."""
    try:
        return file.read_text(encoding="utf-8-sig", errors="replace")
    except OSError:
        return ""


def table_at(table: Any, *keys: str) -> dict[str, Any]:
    """Return a nested table, which is empty if anything else is there."""
    for key in keys:
        table = table.get(key)
        if not isinstance(table, dict):
            return {}
    return dict(table)
