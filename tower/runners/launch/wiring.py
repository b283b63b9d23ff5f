"""Builds the parts that every runner's configuration shares: URLs, the hook command and private files."""

import json
import os
import shlex
import sys
from collections.abc import Mapping
from datetime import date, time
from pathlib import Path
from urllib.parse import urlsplit

from tower.factory.model import DAY
from tower.runners.interface import Json, Plan
from tower.runners.launch.placeholders import Values

TOWER = "tower"

PATIENCE = int(24 * DAY)
"""Seconds that a CLI waits for a hook or an MCP call: about the longest that a JavaScript timer can run."""


def hook_deadline(gate_timeout: float) -> float:
    """Return the hook's timeout: longer than the gate's plus a long Ground Stop, and well below the CLI's."""
    return min(gate_timeout + 7 * DAY, PATIENCE - 4 * DAY)


def write(path: Path, content: str | Json) -> str:
    """Write a file that only the user can read, and return its path."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with open(path, "w", encoding="utf-8", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
        file.write(content if isinstance(content, str) else json.dumps(content))
    return str(path)


def hook_command(plan: Plan) -> str:
    """Install the hook client for this run, and return the shell command that calls it.

    The run gets a copy, so that upgrading Tower under a live run does not take its gate away.
    """
    api = urlsplit(plan.api_url)
    client = Path(__file__).with_name("hook_client.py").read_text(encoding="utf-8")
    address = f"{api.hostname} {api.port} {plan.token} {hook_deadline(plan.gate_timeout)}"
    files = write(plan.folder / "hook.py", client), write(plan.folder / "address", address)
    return shlex.join([sys.executable, "-I", "-S", *files])


def unguarded(command: str) -> str:
    """Make a hook's command harmless when it fails. At the end of a turn, a failure would start another."""
    return f"{command} || echo '{{}}'"


def server_urls(plan: Plan) -> dict[str, str]:
    return {TOWER: f"{plan.api_url}/mcp"} | {name: f"{plan.api_url}/mcp/{name}" for name in plan.servers}


def authorisation(plan: Plan) -> dict[str, str]:
    return {"Authorization": f"Bearer {plan.token}"}


def json_servers(plan: Plan, **settings: object) -> Json:
    """Return the run's MCP servers in Claude Code's JSON format, which other CLIs also use."""
    shared = {"type": "http", "headers": authorisation(plan), **settings}
    return {"mcpServers": {name: {"url": url, **shared} for name, url in server_urls(plan).items()}}


def toml_servers(plan: Plan, **settings: object) -> Json:
    """Return the run's MCP servers as Codex's `mcp_servers` table."""
    shared = {"bearer_token_env_var": "TOWER_TOKEN", **settings}
    return {name: {"url": url, **shared} for name, url in server_urls(plan).items()}


def inline_toml(value: object) -> str:
    if isinstance(value, Mapping):
        return "{" + ",".join(f"{inline_toml(key)}={inline_toml(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ",".join(map(inline_toml, value)) + "]"
    if isinstance(value, date | time):
        return value.isoformat()
    if isinstance(value, float):
        return repr(value)  # JSON spells `inf` and `nan` differently.
    return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")


def placeholder_values(plan: Plan) -> Values:
    return {
        "factory_dir": str(plan.factory_dir),
        "name": plan.agent,
        "model": plan.tuning.model,
        "effort": plan.tuning.effort,
        "context": plan.tuning.context,
        "prompt": str(plan.instructions),
        "args": plan.tuning.args or (),
        "mcp": (),
    }


def with_placeholder(command: tuple[str, ...], placeholder: str) -> tuple[str, ...]:
    """Append the placeholder to the command, unless the command already has it."""
    return command if any(placeholder in argument for argument in command) else (*command, placeholder)
