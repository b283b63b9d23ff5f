"""The settings file of a run: the user's and the project's settings, less what passes the gate by, plus Tower's."""

from collections.abc import Iterator
from pathlib import Path
from uuid import uuid4

from tower.runners.gemini.setup import GeminiSetup, SettingsFile, merged, strings
from tower.runners.interface import Json, Plan
from tower.runners.launch import wiring
from tower.runners.sessions import fields

AGENT_PROMPT = "tower-agent.md"
"""The name of an instruction file that holds the agent's prompt."""
USAGE_LOG = "telemetry.log"

_ON_REQUEST = {
    "hooks": ("hooks",),
    "mcp": ("mcpServers", "mcp.serverCommand", "tools.discoveryCommand", "tools.callCommand"),
}
"""The settings that start programs, by the value of `load` that brings them in."""
_NOT_A_PROJECTS = ("telemetry", "experimental.gemmaModelRouter")
"""With these, a run that can edit the project could have the next one send its prompts away or start a program."""


def withheld(setup: GeminiSetup, file: SettingsFile) -> Iterator[tuple[str, str]]:
    """Yield each setting in the file that a run does not get, after the name of that difference."""
    groups = {name: keys for name, keys in _ON_REQUEST.items() if name not in setup.runner.load}
    if file is setup.project:
        groups["project-telemetry"] = _NOT_A_PROJECTS
    return ((name, key) for name, keys in groups.items() for key in keys if file.get(key))


def for_run(plan: Plan, setup: GeminiSetup) -> Json:
    theirs = merged(*(_allowed(setup, file) for file in setup.own_files))
    if setup.get("hooksConfig.enabled") is False:
        theirs.pop("hooks", None)
    ours = {
        "general": {"enableAutoUpdate": False},
        # All of a project's `.env` would be in the environment of every shell command, unlabelled.
        "advanced": {} if "env" in plan.runner.load else {"ignoreLocalEnv": True},
        "security": {"auth": {"selectedType": setup.auth} if setup.auth else {}},
        "context": {"fileName": [*instruction_names(setup), AGENT_PROMPT]},
        "privacy": {"usageStatisticsEnabled": False} if plan.sandboxed else {},
        "policyPaths": _policy_paths(plan, setup),
        **_hooks(plan),
        **_servers(plan, theirs),
        **_telemetry(plan, setup, theirs),
    }
    return merged(theirs, ours)


def instruction_names(setup: GeminiSetup) -> list[str]:
    return list(dict.fromkeys((*setup.strings("context.fileName"), "GEMINI.md")))


def _allowed(setup: GeminiSetup, file: SettingsFile) -> Json:
    values = merged(file.values)
    for _, key in withheld(setup, file):
        *tables, name = key.split(".")
        del fields.at(values, *tables)[name]
    return values


def _hooks(plan: Plan) -> Json:
    client = wiring.hook_command(plan)
    # Only exit code 2 with a reason blocks, so any other failure of the client is turned into that.
    command = f"{client} || {{ echo '[blocked] The gate gave no answer.' >&2; exit 2; }}"
    # `hooksConfig.disabled` lists hooks by name, so this one's cannot be known beforehand.
    hook = {
        "name": f"tower-{uuid4().hex}",
        "type": "command",
        "command": command,
        "timeout": wiring.PATIENCE * 1000,
    }
    # It runs after the user's hooks, so that the gate judges a call as they have rewritten it.
    last = [{"sequential": True, "hooks": [hook]}]
    hooks = dict.fromkeys(("BeforeAgent", "BeforeTool", "AfterTool"), last)
    hooks["AfterAgent"] = [{"sequential": True, "hooks": [hook | {"command": wiring.unguarded(client)}]}]
    return {"hooksConfig": {"enabled": True}, "hooks": hooks}


def _servers(plan: Plan, theirs: Json) -> Json:
    allowed = strings(fields.at(theirs, "mcp", "allowed"))
    lists = {"mcp": {"allowed": [*allowed, *wiring.server_urls(plan)]}} if allowed else {}
    return {**wiring.json_servers(plan, timeout=wiring.PATIENCE * 1000), **lists}


def _policy_paths(plan: Plan, setup: GeminiSetup) -> list[str]:
    """Add a rule that keeps Tower's own tools out of a user's list of the only tools allowed."""
    rule = f'[[rule]]\nmcpName = "{wiring.TOWER}"\ntoolName = "*"\ndecision = "allow"\npriority = 999\n'
    # Naming any path stops the CLI from reading its usual folder.
    usual: list[Path] = [] if setup.strings("policyPaths") else [setup.folder / "policies"]
    return [*map(str, usual), wiring.write(plan.folder / "policy.toml", rule)]


def _telemetry(plan: Plan, setup: GeminiSetup, theirs: Json) -> Json:
    """Log to a file the requests that no chat record has, unless that would displace the user's telemetry."""
    layers = merged(setup.defaults.values, theirs, setup.system.values)
    if fields.at(layers, "telemetry", "enabled") or "GEMINI_TELEMETRY_ENABLED" in setup.variables:
        return {}
    local = {"enabled": True, "target": "local", "logPrompts": False, "traces": False, "useCliAuth": False}
    return {"telemetry": local | {"outfile": str(plan.folder / USAGE_LOG)}}
