"""Gathers the CLAUDE.md files that Claude Code stops reading when it is told to read no settings."""

import os
from collections.abc import Iterator
from pathlib import Path

_LONGEST = 200_000


def project_instructions(work_dir: Path, claude_home: Path) -> str:
    """The user's instructions, then those of each folder down to the working one, under their paths."""
    texts: dict[str, str] = {}
    for path in _candidates(work_dir, claude_home):
        real = os.path.realpath(path)
        # A link to anything but Markdown could carry a private file past the gate.
        if real in texts or not real.endswith(".md") or not os.path.isfile(real):
            continue
        try:
            with open(real, encoding="utf-8-sig", errors="replace") as file:
                texts[real] = file.read(_LONGEST).strip()
        except OSError:
            continue
    return "\n\n".join(f"From {path}:\n\n{text}" for path, text in texts.items() if text)


def _candidates(work_dir: Path, claude_home: Path) -> Iterator[Path]:
    yield claude_home / "CLAUDE.md"
    yield from sorted(claude_home.glob("rules/**/*.md"))
    for folder in (*reversed(work_dir.parents), work_dir):
        own = [folder / "CLAUDE.md", folder / ".claude/CLAUDE.md"]
        yield from own if any(map(os.path.exists, own)) else [folder / "AGENTS.md"]
        yield folder / "CLAUDE.local.md"
    yield from sorted(work_dir.glob(".claude/rules/**/*.md"))
