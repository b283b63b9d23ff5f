"""The user's extensions. A run gets all of each but its hooks, which could rewrite a call after the gate."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from tower.runners.agent_cli import read_settings
from tower.runners.gemini.setup import GeminiSetup, strings
from tower.runners.interface import Json
from tower.runners.sessions import fields

HOOKS = "hooks/hooks.json"
MANIFEST = "gemini-extension.json"
ORIGIN = ".gemini-extension-install.json"


@dataclass(frozen=True)
class GeminiExtension:
    name: str
    folder: Path
    """Where its files are, which for a linked extension is outside the CLI's folder."""
    manifest: Json

    @property
    def instructions(self) -> list[Path]:
        return [self.folder / name for name in strings(self.manifest.get("contextFileName")) or ["GEMINI.md"]]


def installed(setup: GeminiSetup) -> Iterator[GeminiExtension]:
    for folder in sorted(filter(Path.is_dir, setup.folder.glob("extensions/*"))):
        origin = read_settings(folder / ORIGIN)
        files = Path(fields.text(origin, "source")) if origin.get("type") == "link" else folder
        yield GeminiExtension(folder.name, files, read_settings(files / MANIFEST))


def with_hooks_left_out(setup: GeminiSetup) -> list[GeminiExtension]:
    if "plugins" in setup.runner.load and setup.get("hooksConfig.enabled") is not False:
        return []
    return [each for each in installed(setup) if (each.folder / HOOKS).exists()]
