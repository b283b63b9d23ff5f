"""Finds the custom agents that would start MCP servers or hooks, which a repository's can do without being trusted."""

import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from pathlib import Path

from tower.factory.model import Extension
from tower.process.readable import IfReadable
from tower.runners.agent_cli import UnreadableSettings
from tower.runners.copilot.settings import up_to_root

_FRONT_MATTER = re.compile(r"\s*---(.*?)^---\s*$", re.DOTALL | re.MULTILINE)
_KEY = r"""(?:^|[{{,])\s*(?:["']?(?:{})["']?|"[^"\n]*\\[^"\n]*"|[*&!][^\s:]+(?: \S+)?)\s*:|^\s*\? """
"""A key in YAML. One with an escape, an alias or a tag could be any."""
_PLAIN_NAME = re.compile(
    r"""^( *)name: +(?:"([^"\\\n]+)"|'([^'\n]+)'|(\w[^#\n]*?))(?: +#.*)? *$(?!\s*\n\1[ \t]+\S)""",
    re.MULTILINE,
)
"""A name on one line, with no escapes."""


@dataclass(frozen=True)
class StartingAgent:
    file: Path
    kind: Extension
    names: tuple[str, ...]


def left_out(load: Collection[Extension], own: Path, work_dir: Path) -> Iterator[StartingAgent]:
    shared = (place / f"{name}/agents" for place in up_to_root(work_dir) for name in (".github", ".claude"))
    for folder in (own / "agents", *shared):
        # The hooks of a repository's agents need trust, which a run has only if it loads hooks.
        keys: dict[Extension, str] = {"mcp": "mcp-?[sS]ervers"}
        if folder.parent == own:
            keys["hooks"] = "hooks"
        # `**` does not enter a linked folder.
        for file in sorted({*folder.glob("**/*.md"), *folder.glob("*/**/*.md")}):
            text = _front_matter(file)
            for kind, key in keys.items():
                if kind not in load and re.search(_KEY.format(key), text, re.MULTILINE):
                    by_path = re.sub(r"(\.agent)?\.md$", "", "--".join(file.relative_to(folder).parts))
                    yield StartingAgent(file, kind, (by_path, *_names(file, text)))


def _names(file: Path, front_matter: str) -> list[str]:
    """An agent is turned off by its name, so one that could be misread must not pass."""
    names = ["".join(quoted).strip() for _, *quoted in _PLAIN_NAME.findall(front_matter)]
    if len(names) != len(re.findall(_KEY.format("name"), front_matter, re.MULTILINE)):
        raise UnreadableSettings(file, "its `name` and its keys must be plain text, each on one line")
    return names


def _front_matter(file: Path) -> str:
    with IfReadable():
        if file.is_file() and (found := _FRONT_MATTER.match(file.read_text("utf-8-sig", "replace"))):
            return found[1]
    return ""
