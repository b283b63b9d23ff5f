"""What `tower doctor` says of Copilot's settings."""

from collections.abc import Iterator, Mapping
from pathlib import Path

from tower.factory.model import Runner
from tower.runners.agent_cli import UnreadableSettings
from tower.runners.copilot import agents, policy, registry
from tower.runners.copilot.home import RESTRICTIONS
from tower.runners.copilot.settings import CopilotSettings, read
from tower.runners.differences import DIFFERENCES
from tower.runners.interface import LeftOut, Obstacle, Remark
from tower.runners.launch.checkout import root_of
from tower.runners.sessions import fields


def remarks(runner: Runner, env: Mapping[str, str], folder: Path) -> Iterator[Remark]:
    try:
        yield from policy.obstacles(policy.in_force())
        settings = CopilotSettings.find(env, folder, folder)
        for key in RESTRICTIONS:
            settings.united(key)
        registry.urls(env)
        starting = list(agents.left_out(runner.load, settings.own, folder))
    except UnreadableSettings as error:
        yield Obstacle(error.cause, error.fix)
        return
    for kind, sources in (("hooks", _hooks), ("mcp", _servers), ("plugins", _plugins)):
        if kind not in runner.load:
            yield from (LeftOut(DIFFERENCES[f"copilot.{kind}"], file) for file in sources(settings, folder))
    for agent in starting:
        yield LeftOut(DIFFERENCES[f"copilot.{agent.kind}"], agent.file)


def _hooks(settings: CopilotSettings, folder: Path) -> Iterator[Path]:
    yield from sorted(settings.own.glob("hooks/*.json"))
    yield from _files_with(settings, "hooks")
    if settings.trusted:
        root = root_of(folder)
        yield from sorted(root.glob(".github/hooks/*.json"))
        claudes = (root / ".claude/settings.json", root / ".claude/settings.local.json")
        yield from (file for file in claudes if _holds(file, "hooks"))


def _servers(settings: CopilotSettings, folder: Path) -> Iterator[Path]:
    users = (settings.own / "mcp-config.json", settings.own / "mcp-config")
    yield from (file for file in users if _holds(file, "mcpServers"))
    if settings.trusted:
        places = dict.fromkeys((root_of(folder), folder))
        files = (place / name for place in places for name in (".mcp.json", ".github/mcp.json"))
        yield from filter(Path.is_file, files)


def _plugins(settings: CopilotSettings, folder: Path) -> Iterator[Path]:
    if any(fields.at(each, "enabled") for each in fields.items(settings.state, "installedPlugins")):
        yield settings.own / "config.json"
    yield from _files_with(settings, "enabledPlugins")
    yield from sorted(settings.own.glob("extensions/*"))


def _files_with(settings: CopilotSettings, key: str) -> Iterator[Path]:
    layers = {
        settings.own / "settings.json": settings.user,
        **(settings.repository if settings.trusted else {}),
    }
    return (file for file, layer in layers.items() if layer.get(key))


def _holds(file: Path, key: str) -> bool:
    """A file that is left out need not be valid, and is then reported whatever it holds."""
    try:
        return bool(read(file).get(key))
    except UnreadableSettings:
        return True
