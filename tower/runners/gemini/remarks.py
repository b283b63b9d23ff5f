"""What in a user's set-up of Gemini CLI keeps runs from starting, and what runs do not get."""

import os
import tomllib
from collections.abc import Iterable, Iterator
from fnmatch import fnmatchcase
from pathlib import Path

from tower.runners.differences import DIFFERENCES
from tower.runners.gemini import dotenv, environment, extensions, home, settings
from tower.runners.gemini.setup import SYSTEM_FOLDER, GeminiSetup, strings
from tower.runners.interface import Json, LeftOut, Obstacle
from tower.runners.launch.wiring import TOWER
from tower.runners.sessions import fields

_ASK = "Ask your administrator to change it, or use another runner."


def obstacles(setup: GeminiSetup, servers: Iterable[str] = ()) -> Iterator[Obstacle]:
    if setup.trusted is False:
        yield Obstacle(
            f"{setup.checkout} is marked as untrusted for Gemini CLI, which does not run unattended there.",
            "Unset GEMINI_RESTRICTED_MODE and GEMINI_CLI_TRUST_WORKSPACE."
            if setup.env.get("GEMINI_RESTRICTED_MODE") == "true"
            or setup.env.get("GEMINI_CLI_TRUST_WORKSPACE") == "false"
            else f"Trust it in {setup.trust_rules.path}.",
        )
    if setup.get("security.disableYoloMode") and (file := setup.source("security.disableYoloMode")):
        yield Obstacle(
            f"`security.disableYoloMode` in {file.path} forbids the mode in which Tower's gate approves tools.",
            "Remove it." if file in setup.own_files else _ASK,
        )
    for file in setup.files:
        if TOWER in strings(file.get("mcp.excluded")):
            yield Obstacle(
                f"`mcp.excluded` in {file.path} shuts out Tower's tools.", f"Remove `{TOWER}` from it."
            )
    for key, effect in _managed(setup, servers):
        yield Obstacle(f"`{key}` in {setup.system.path} {effect}.", _ASK)
    yield from environment.obstacles(setup)
    yield from _policy_obstacles(setup)


def _managed(setup: GeminiSetup, servers: Iterable[str]) -> Iterator[tuple[str, str]]:
    system = setup.system
    if system.get("hooksConfig.enabled") is False:
        yield "hooksConfig.enabled", "switches off hooks, and so Tower's gate"
    allowed = strings(system.get("mcp.allowed"))
    for server in (TOWER, *servers):
        if allowed and not {server, "*"} & {*allowed}:
            yield "mcp.allowed", f"does not list `{server}`, an MCP server that the run needs"
    if "*" in strings(system.get("mcp.excluded")):
        yield "mcp.excluded", "shuts out Tower's tools"
    if system.get(f"mcpServers.{TOWER}"):
        yield f"mcpServers.{TOWER}", "replaces the server of Tower's tools"
    if _wants_a_container(system.get("tools.sandbox")):
        yield "tools.sandbox", "requires the CLI's own sandbox, from which hooks cannot reach Tower"


def _wants_a_container(setting: object) -> bool:
    return bool(
        setting.get("enabled") if isinstance(setting, dict) else setting not in (None, False, "false")
    )


def _policy_obstacles(setup: GeminiSetup) -> Iterator[Obstacle]:
    """The CLI would go on without the rules of a policy that it cannot parse."""
    managed = _policy_files([SYSTEM_FOLDER / "policies"]) or _policy_files(
        map(setup.path, setup.strings("adminPolicyPaths"))
    )
    own = _policy_files(map(setup.path, setup.strings("policyPaths") or ["~/.gemini/policies"]))
    deciding: list[tuple[int, bool, Path]] = []
    for path in (*managed, *own):
        try:
            rules = fields.items(tomllib.loads(path.read_text(encoding="utf-8", errors="replace")), "rule")
        except (OSError, tomllib.TOMLDecodeError) as error:
            yield Obstacle(f"The policy {path} cannot be read: {error}.", "Correct it, or remove it.")
            continue
        covering = filter(_covers_towers_tools, rules if path in managed else ())
        deciding += (
            (fields.count(rule, "priority"), rule.get("decision") != "allow", path) for rule in covering
        )
    _, denies, path = max(deciding, default=(0, False, Path()))
    if denies:
        yield Obstacle(f"The policy {path} denies the tools of Tower's MCP server, `{TOWER}`.", _ASK)


def _policy_files(places: Iterable[Path]) -> list[Path]:
    found = (path for place in places for path in (place, *sorted(place.glob("*.toml"))))
    return [path for path in found if path.suffix == ".toml" and path.is_file()]


def _covers_towers_tools(rule: Json) -> bool:
    narrowing = ("argsPattern", "commandPrefix", "commandRegex", "subagent", "toolAnnotations")
    return (
        any(fnmatchcase(f"mcp_{TOWER}_*", name) for name in strings(fields.at(rule, "toolName")))
        and rule.get("mcpName", "*") in ("*", TOWER)
        and "yolo" in (strings(rule.get("modes")) or ["yolo"])
        and not any(map(rule.get, (*narrowing, "interactive")))
    )


def left_out(setup: GeminiSetup) -> Iterator[LeftOut]:
    found = [(name, file.path) for file in setup.own_files for name, _ in settings.withheld(setup, file)]
    found += (
        ("extension-hooks", each.folder / extensions.HOOKS) for each in extensions.with_hooks_left_out(setup)
    )
    if "mcp" not in setup.runner.load:
        serving = (each for each in extensions.installed(setup) if each.manifest.get("mcpServers"))
        found += (("mcp", each.folder / extensions.MANIFEST) for each in serving)
    found += (
        ("container", file.path) for file in setup.own_files if _wants_a_container(file.get("tools.sandbox"))
    )
    found += (("project-telemetry", path) for path in environment.steering_telemetry(setup))
    commands = (base / ".gemini/commands" for base in (setup.home, setup.checkout))
    found += (("commands", folder) for folder in commands if os.path.isdir(folder))
    if (memory := home.project_memory(setup)) and memory.is_dir():
        found.append(("memory", memory))
    is_plain = setup.env_file != dotenv.nearest(setup.checkout, setup.home, plain=False)
    if is_plain and setup.env_file and "env" not in setup.runner.load:
        found.append(("env", setup.env_file))
    return (LeftOut(DIFFERENCES[f"gemini.{name}"], path) for name, path in dict.fromkeys(found))
