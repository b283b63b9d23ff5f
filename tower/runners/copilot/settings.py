"""Reads the settings that Copilot would meet in a folder: the user's and the repository's."""

import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from tower.runners.agent_cli import UnreadableSettings, read_settings
from tower.runners.interface import Json
from tower.runners.launch.checkout import root_of
from tower.runners.launch.variables import own_folder
from tower.runners.sessions import fields

SHARED = ".github/copilot/settings.json"
LOCAL = ".github/copilot/settings.local.json"


def read(path: Path) -> Json:
    return read_settings(path, lenient=True)


def up_to_root(folder: Path) -> list[Path]:
    """Return a folder and those above it in its repository."""
    root = root_of(folder)
    return [each for each in (folder, *folder.parents) if each.is_relative_to(root)]


def names_language_servers(work_dir: Path) -> bool:
    """Whether the repository has commands of its own for the `lsp` tool to start. They need no trust."""
    files = (place / name for place in up_to_root(work_dir) for name in (".github/lsp.json", "lsp.json"))
    return any(map(os.path.exists, files))


@dataclass(frozen=True)
class CopilotSettings:
    own: Path
    user: Json
    state: Json
    """`config.json`, which has the log-in, the trusted folders and the installed plugins."""
    repository: Mapping[Path, Json]
    trusted: bool

    @classmethod
    def find(cls, env: Mapping[str, str], work_dir: Path, checkout: Path) -> "CopilotSettings":
        """A worktree has the trust of its checkout, and its local settings as well as any of its own."""
        own, root = own_folder("copilot", env), root_of(work_dir)
        state = read(own / "config.json")
        files = (root / SHARED, root / LOCAL, root_of(checkout) / LOCAL)
        trusted = any(
            checkout.resolve().is_relative_to(os.path.realpath(folder))
            for folder in fields.items(state, "trustedFolders")
            if isinstance(folder, str) and os.path.isabs(folder) and "\0" not in folder
        )
        return cls(own, read(own / "settings.json"), state, {path: read(path) for path in files}, trusted)

    def united(self, key: str) -> list[str]:
        """Return a list of restrictions, to which a repository can only add."""
        layers = {self.own / "settings.json": self.user, **self.repository}
        return list(dict.fromkeys(item for path in layers for item in _strings(path, layers[path], key)))


def _strings(path: Path, settings: Json, key: str) -> Iterator[str]:
    found = settings.get(key) or []
    if not (isinstance(found, list) and all(isinstance(item, str) for item in found)):
        raise UnreadableSettings(path, f"`{key}` is not a list of strings")
    yield from found
