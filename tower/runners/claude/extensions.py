"""Finds Claude Code's skills, commands, agents and plugins, and what they would run or read with no tool call."""

import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from tower.process.readable import IfReadable
from tower.rules.files.shown import mentions
from tower.runners.claude.settings import Tier
from tower.runners.interface import Json
from tower.runners.sessions import fields

_SKILLS = ("SKILL.md", "skills/*/SKILL.md", "commands/**/*.md")
_AGENTS = ("agents/**/*.md",)
_FRONT_MATTER = re.compile(r"\s*---(.*?)\n---", re.DOTALL)
_PROGRAM_FILES = ("hooks", "monitors", ".lsp.json")
_PROGRAM_KEYS = ("hooks", "monitors", "lspServers", "experimental")
_MANIFEST = ".claude-plugin/plugin.json"


@dataclass(frozen=True)
class Definition:
    """A skill, a command or an agent."""

    path: Path
    text: str

    @property
    def front_matter(self) -> str:
        found = _FRONT_MATTER.match(self.text)
        return found[1] if found else ""

    def declares(self, key: str) -> bool:
        return bool(re.search(rf"""(?:^|[{{,])\s*["']?{key}["']?\s*:""", self.front_matter, re.MULTILINE))

    @property
    def names(self) -> set[str]:
        given = re.findall(r"""name["']?\s*:\s*["']?([\w.-]+)""", self.front_matter)
        return {self.path.parent.name if self.path.name == "SKILL.md" else self.path.stem, *given}


@dataclass(frozen=True)
class Plugin:
    id: str
    enabled_by: Path
    folders: tuple[Path, ...]
    listing: Json
    """Its entry in its marketplace, which can stand for a manifest."""

    def _declares(self, *keys: str) -> bool:
        manifests = (self.listing, *(read_json(folder / _MANIFEST) for folder in self.folders))
        return any(manifest.get(key) for manifest in manifests for key in keys)

    def _holds(self, *names: str) -> bool:
        return any(os.path.exists(folder / name) for folder in self.folders for name in names)

    @property
    def runs_programs(self) -> bool:
        """Whether it has hooks, monitors or language servers. One that is not installed yet may have any."""
        if not self.folders or self._declares(*_PROGRAM_KEYS) or self._holds(*_PROGRAM_FILES):
            return True
        return any(each.declares("hooks") for each in definitions(self.folders))

    @property
    def has_servers(self) -> bool:
        return self._declares("mcpServers") or self._holds(".mcp.json")


def definitions(folders: Iterable[Path], patterns: tuple[str, ...] = _SKILLS + _AGENTS) -> list[Definition]:
    paths = (path for folder in dict.fromkeys(folders) for each in patterns for path in folder.glob(each))
    return [Definition(path, _text(path)) for path in paths]


def project_folders(folder: Path, own: Path) -> list[Path]:
    """Return the `.claude` folders in and above a folder, other than the user's own."""
    found = (each / ".claude" for each in (folder, *folder.parents))
    return [each for each in found if each != own and os.path.isdir(each)]


def plugins(layers: Iterable[Tier], own: Path, folders: Iterable[Path]) -> Iterator[Plugin]:
    """List the plugins that the user or the repository enables, and those kept among the skills in `folders`."""
    switches = {
        name: (layer, on)
        for layer in layers
        for name, on in fields.table(layer.values, "enabledPlugins").items()
    }
    for name, (layer, on) in switches.items():
        if on and layer.source != "managed" and not name.endswith(("@builtin", "@inline", "@skills-dir")):
            yield _installed(name, layer.path, own)
    for manifest in (path for folder in folders for path in folder.glob(f"skills/*/{_MANIFEST}")):
        folder = manifest.parents[1]
        name = f"{fields.text(read_json(manifest), 'name') or folder.name}@skills-dir"
        if name not in switches or switches[name][1]:
            yield Plugin(name, manifest, (folder,), {})


def _installed(plugin: str, enabled_by: Path, own: Path) -> Plugin:
    name, _, market = plugin.partition("@")
    installs = fields.items(read_json(own / "plugins/installed_plugins.json"), "plugins", plugin)
    places = [fields.text(install, "installPath") for install in installs]
    listing: Json = {}
    if root := fields.text(read_json(own / "plugins/known_marketplaces.json"), market, "installLocation"):
        listed = fields.items(read_json(Path(root, ".claude-plugin/marketplace.json")), "plugins")
        listing = next((each for each in listed if fields.text(each, "name") == name), {})
        if source := fields.text(listing, "source"):
            places.append(os.path.join(root, source))
    return Plugin(plugin, enabled_by, tuple(Path(each) for each in places if os.path.isdir(each)), listing)


def read_by_skill(name: str, folders: Iterable[Path]) -> list[str]:
    """Return the paths that any skill or command of this name may put before the model, some of them relative."""
    return _read_by({name.lstrip("/").rpartition(":")[2]}, folders)


def read_by_agent(name: str, folders: list[Path]) -> list[str]:
    """The same, for the skills that an agent's front matter loads."""
    agents = (each for each in definitions(folders, _AGENTS) if name.rpartition(":")[2] in each.names)
    loading = (each.front_matter for each in agents if each.declares("skills"))
    return _read_by(names, folders) if (names := {*re.findall(r"[\w.-]+", " ".join(loading))}) else []


def _read_by(names: set[str], folders: Iterable[Path]) -> list[str]:
    paths = []
    for skill in definitions(folders, _SKILLS):
        if names & skill.names:
            text = skill.text.replace("${CLAUDE_SKILL_DIR}", str(skill.path.parent))
            paths += mentions(text.replace("${CLAUDE_PROJECT_DIR}", "."))
            paths += [str(skill.path)] if skill.path.is_symlink() else []
    return paths


def read_json(path: Path) -> Json:
    return fields.parse(_text(path)) or {}


def _text(path: Path) -> str:
    with IfReadable(ValueError):
        if path.is_file():
            return path.read_text(encoding="utf-8-sig", errors="replace")
    return ""
