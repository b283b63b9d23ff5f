"""Reads the settings files that Claude Code would load in a folder.

The CLI loads them itself. Tower reads them to find what it must override, and because the CLI silently skips a
file that has any fault, deny rules and all.
"""

import json
import os
import re
import sys
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from tower.runners.interface import Json, Obstacle, Unfit
from tower.runners.launch.checkout import root_of
from tower.runners.sessions import fields

Source = Literal["user", "project", "local", "managed"]
SOURCES: tuple[Source, ...] = ("user", "project", "local")
"""The values of `--setting-sources`, weakest first."""
RESTRICTIONS = ("deny", "ask")

MANAGED = Path("/Library/Application Support/ClaudeCode" if sys.platform == "darwin" else "/etc/claude-code")
_DEVICE_POLICIES = Path("/Library/Managed Preferences")
_ANCHORED_RULE = re.compile(r"^((?:Read|Edit|Write|NotebookEdit|Glob|Grep)\()/(?!/)")
_BLOCKING = {
    "disableAllHooks": "switches off Tower's hooks",
    "allowManagedHooksOnly": "switches off Tower's hooks",
    "disableSideloadFlags": "keeps out Tower's hooks and tools",
}


class BrokenSettings(Unfit):
    def __init__(self, path: Path, fault: str) -> None:
        self.obstacle = Obstacle(
            f"Claude Code's settings in {path} cannot be read: {fault}.",
            "Correct the file, since its deny rules would be skipped.",
        )
        super().__init__(f"{self.obstacle.cause} {self.obstacle.fix}")


@dataclass(frozen=True)
class Tier:
    source: Source
    path: Path
    values: Json
    root: Path
    """What a rule's leading `/` stands for."""

    @property
    def env(self) -> dict[str, str]:
        given = fields.table(self.values, "env").items()
        return {name: value if isinstance(value, str) else json.dumps(value) for name, value in given}

    @property
    def in_repository(self) -> bool:
        return self.source in ("project", "local")

    def rules(self, kind: str) -> list[str]:
        """Return its `deny` or `ask` rules, spelt so that they mean the same in any other file."""
        rules = fields.items(self.values, "permissions", kind)
        return [_ANCHORED_RULE.sub(lambda match: f"{match[1]}/{self.root}/", rule) for rule in rules]


def read_layers(own: Path, work_dir: Path, checkout: Path) -> list[Tier]:
    """Return the settings that apply in `work_dir`, weakest first. Raises `BrokenSettings`."""
    project, local = Path(".claude/settings.json"), Path(".claude/settings.local.json")
    top = root_of(checkout)
    places: list[tuple[Source, Path, Path]] = [
        ("user", own / "settings.json", own),
        ("project", (work_dir if os.path.exists(work_dir / project) else checkout) / project, work_dir),
        *(("local", folder / local, work_dir) for folder in dict.fromkeys((top, checkout, work_dir))),
        ("managed", MANAGED / "managed-settings.json", work_dir),
        *(("managed", path, work_dir) for path in sorted(MANAGED.glob("managed-settings.d/[!.]*.json"))),
        ("managed", own / "remote-settings.json", work_dir),
    ]
    return [Tier(source, path, values, root) for source, path, root in places if (values := _read(path))]


def _read(path: Path) -> Json:
    if not os.path.isfile(path):
        return {}
    try:
        values = json.loads(path.read_text(encoding="utf-8-sig").strip() or "{}")
    except OSError as error:
        raise BrokenSettings(path, error.strerror or "it cannot be opened") from error
    except (ValueError, RecursionError) as error:
        raise BrokenSettings(path, f"it is not JSON ({error})") from error
    if not isinstance(values, dict) or not isinstance(permissions := values.get("permissions", {}), dict):
        raise BrokenSettings(path, "it must be a JSON object, and so must `permissions`")
    for kind in RESTRICTIONS:
        rules = permissions.get(kind, [])
        if not (isinstance(rules, list) and all(isinstance(rule, str) for rule in rules)):
            raise BrokenSettings(path, f"`permissions.{kind}` must be a list of strings")
    return values


def strongest(layers: Iterable[Tier], key: str) -> Any:
    return {name: value for layer in layers for name, value in layer.values.items()}.get(key)


def environment(layers: Iterable[Tier]) -> dict[str, str]:
    return {name: value for layer in layers for name, value in layer.env.items()}


def accepts_a_policy(layers: Iterable[Tier]) -> bool:
    """Whether `--managed-settings` takes effect. An administrator's own policy replaces it, unless it merges."""
    managed = [layer for layer in layers if layer.source == "managed"]
    if any(_DEVICE_POLICIES.glob("**/com.anthropic.claudecode.plist")):
        return False
    return not managed or strongest(managed, "parentSettingsBehavior") == "merge"


def obstacles(layers: Iterable[Tier]) -> Iterator[Obstacle]:
    """List the managed policies under which no run can work."""
    fix = "Ask your administrator to lift it, or use another runner."
    for layer in layers:
        for key, effect in _BLOCKING.items():
            if layer.source == "managed" and layer.values.get(key) is True:
                yield Obstacle(f"The managed policy `{key}` in {layer.path} {effect}.", fix)
    if os.path.isfile(servers := MANAGED / "managed-mcp.json"):
        yield Obstacle(f"The managed policy in {servers} keeps out Tower's tools.", fix)
