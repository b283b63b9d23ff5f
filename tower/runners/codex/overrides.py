"""The settings that Tower gives on Codex's command line, where they outrank the user's and the project's."""

import re
from collections.abc import Collection, Iterator

from tower.runners.codex.layers import Layer, Layers
from tower.runners.interface import Json, Plan
from tower.runners.launch import wiring
from tower.runners.sessions import fields

GATED: Json = {
    "features.hooks": True,
    # What is typed into a terminal passes no hook.
    "features.unified_exec_tty": False,
    # The provider runs this search, where no hook can see it.
    "web_search": "disabled",
}
"""What the gate depends on."""

TOOL_PREFIX = "mcp__"
"""Codex puts it before a server's name in the names of its tools, unless it is there already."""

_SERVER_STARTUP = 60


def as_options(settings: Json) -> list[str]:
    return [part for key, value in settings.items() for part in ("-c", f"{key}={wiring.inline_toml(value)}")]


def general(plan: Plan) -> Json:
    settings = {
        **GATED,
        "approval_policy": "never",
        # They would carry what one run has read into another, without its label.
        "features.memories": False,
        # After 30 s of a hold the model would be given turns to wait in, or to give up in.
        "features.code_mode.default_exec_yield_time_ms": wiring.PATIENCE * 1000,
    }
    if "CODEX_API_KEY" in plan.env:
        # Naming it in `exclude` would replace the user's list.
        settings["shell_environment_policy.set.CODEX_API_KEY"] = ""
    if "hooks" not in plan.runner.load:
        settings["notify"] = []
    if "plugins" not in plan.runner.load:
        settings |= {"features.plugins": False, "features.apps": False}
    if plan.tuning.effort:
        settings["model_reasoning_effort"] = plan.tuning.effort
    if plan.sandboxed:
        settings["analytics.enabled"] = False
    return settings


def server_names(ours: Collection[str], layers: Layers) -> dict[str, str]:
    """Return Codex's name for each of Tower's servers.

    Codex merges two servers of one name into an invalid one. With this prefix, the tools keep their names.
    """
    taken = {name for name, _, _ in _servers(layers)}
    names: dict[str, str] = {}
    for name in ours:
        free = name
        while free in taken or (free != name and free in ours):
            free = TOOL_PREFIX + free
        names[name] = free
    return names


def our_servers(plan: Plan, names: Json) -> Json:
    """Codex waits for a required server, and would silently go on without any other."""
    servers = wiring.toml_servers(
        plan,
        required=True,
        startup_timeout_sec=_SERVER_STARTUP,
        tool_timeout_sec=wiring.PATIENCE,
        default_tools_approval_mode="approve",
    )
    return {names[name]: server for name, server in servers.items()}


def their_servers(plan: Plan, layers: Layers) -> Json:
    """Switch off the user's and the project's servers, and any whose tools could pass for those of Tower's."""
    ours = set(map(_as_in_tools, wiring.server_urls(plan)))
    unwanted = () if "mcp" in plan.runner.load else ("user", "project")
    off: dict[str, Json] = {}
    for name, server, layer in _servers(layers):
        if layer.source in unwanted or _as_in_tools(name) in ours:
            # An entry needs a transport, even if Codex skips the file that it was found in.
            transport = {"url": plan.api_url} if "url" in server else {"command": "false"}
            if server.keys() & {"url", "command"}:
                off[name] = {**transport, "enabled": False}
    return off


def _servers(layers: Layers) -> Iterator[tuple[str, Json, Layer]]:
    """Include an untrusted project's, so that nothing depends on judging trust exactly as Codex does."""
    for layer in (*layers.untrusted, *layers.loaded):
        if layer.source != "args":
            servers = fields.table(layer.values, "mcp_servers")
            yield from ((name, fields.table(servers, name), layer) for name in servers)


def _as_in_tools(server: str) -> str:
    return re.sub(f"^(?:{TOOL_PREFIX})+", "", re.sub(r"[^A-Za-z0-9_]", "_", server))
