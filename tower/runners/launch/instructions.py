"""A project's instructions: the files that a CLI puts before its model without any tool call."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from tower.process.readable import IfReadable
from tower.rules.files.shown import mentions
from tower.runners.interface import Unfit

MOST_CHARACTERS = 4_000_000
MOST_FILES = 2000


def above(work_dir: Path, *names: str) -> Iterator[Path]:
    """Return each name in each folder from the root down to the working one."""
    return (folder / name for folder in (*reversed(work_dir.parents), work_dir) for name in names)


def gather(paths: Iterable[Path], *, imports_from: Path | None = None) -> dict[str, str]:
    """The text of each file that exists, by its real path, each followed by what it imports with `@path`.

    `imports_from` is the user's home, for `@~/path`. Without it nothing is imported.
    Raises `Unfit` past a limit, since a file that was left out would reach the model without its label.
    """
    texts: dict[str, str] = {}
    waiting = list(paths)[::-1]
    room = MOST_CHARACTERS
    while waiting:
        path = waiting.pop()
        with IfReadable(ValueError):
            real = os.path.realpath(path)
            if real in texts or not os.path.isfile(real):
                continue
            with open(real, encoding="utf-8-sig", errors="replace") as file:
                texts[real] = (text := file.read(room + 1)).strip()
            if (room := room - len(text)) < 0 or len(texts) > MOST_FILES:
                raise Unfit(
                    f"With {path}, the project's instructions and their imports pass the limit of {MOST_FILES:,} "
                    f"files or {MOST_CHARACTERS:,} characters. Shorten them, or remove an `@` import."
                )
            if imports_from:
                waiting += (_beside(path, word, imports_from) for word in reversed(mentions(texts[real])))
    return texts


def _beside(importer: Path, word: str, user_home: Path) -> Path:
    return user_home / word[2:] if word.startswith("~/") else importer.parent / word


def of_claude(work_dir: Path, claude_home: Path) -> Iterator[Path]:
    """Return the instruction files that Claude Code reads when it starts: the user's, then the project's."""
    yield claude_home / "CLAUDE.md"
    yield from sorted(claude_home.glob("rules/**/*.md"))
    for folder in (*reversed(work_dir.parents), work_dir):
        own = [folder / "CLAUDE.md", folder / ".claude/CLAUDE.md"]
        yield from own if any(map(os.path.exists, own)) else [folder / "AGENTS.md"]
        yield folder / "CLAUDE.local.md"
    yield from sorted(work_dir.glob(".claude/rules/**/*.md"))
