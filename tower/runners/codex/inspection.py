"""Finds what in Codex's settings keeps a run from starting, and what a run leaves out."""

import json
import os
import subprocess
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path

from tower.factory.model import Runner
from tower.process.readable import IfReadable
from tower.runners.codex.layers import WORKSPACE, Layer, Layers
from tower.runners.codex.overrides import GATED, as_options
from tower.runners.differences import DIFFERENCES
from tower.runners.interface import Json, LeftOut, Obstacle
from tower.runners.launch import wiring
from tower.runners.sessions import fields

_ASK_THE_ADMINISTRATOR = "Ask its administrator to change that, or use another runner."
_LISTING_TIMEOUT = 60


def against_the_gate(*layers: Layer) -> Iterator[Obstacle]:
    """Report managed settings that outrank those which the gate depends on."""
    for layer in layers:
        for key, needed in {**GATED, "allow_managed_hooks_only": False}.items():
            if (value := fields.at(layer.values, *key.split("."))) not in (None, needed):
                cause = (
                    f"{layer.file} sets `{key} = {wiring.inline_toml(value)}`, so Tower cannot gate Codex."
                )
                yield Obstacle(cause, _ASK_THE_ADMINISTRATOR)


def against_servers(program: str, env: Mapping[str, str], required: Layer, ours: Json) -> Iterator[Obstacle]:
    """Report Tower's servers that a managed list leaves out, which Codex does silently even if they are required."""
    if "mcp_servers" not in required.values:
        return
    listed = []
    with (
        tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch,
        IfReadable(ValueError, subprocess.TimeoutExpired),
    ):
        asked = subprocess.run(
            [program, "mcp", "list", "--json", *as_options({"mcp_servers": ours})],
            cwd=scratch,
            env={**env, "CODEX_HOME": scratch},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=_LISTING_TIMEOUT,
            check=False,
        )
        listed = fields.items(json.loads(asked.stdout))
    allowed = {fields.text(server, "name") for server in listed if fields.at(server, "enabled")}
    if barred := [f"`{name}`" for name in ours if name not in allowed]:
        cause = f"`mcp_servers` in {required.file} does not allow Tower's tools ({', '.join(barred)})."
        yield Obstacle(cause, _ASK_THE_ADMINISTRATOR)


def missing_key(
    runner: Runner, env: Mapping[str, str], codex_home: Path, layers: Layers
) -> Iterator[Obstacle]:
    name = fields.text(provider(layers), "env_key")
    # Codex also takes variables from this file, and then says for itself if the key is not among them.
    if name and not env.get(name) and not os.path.exists(codex_home / ".env"):
        yield Obstacle(
            f"Codex's provider takes its key from {name}, which runs do not get.",
            f'Export it, and put `env_from = ["{name}"]` in [runners.{runner.name}].',
        )


def provider(layers: Layers) -> Json:
    """Return the table of the chosen provider. Codex does not let a project choose or change one."""
    config = layers.without("project").merged
    return fields.table(config, "model_providers", fields.text(config, "model_provider"))


def left_out(runner: Runner, env: Mapping[str, str], layers: Layers) -> Iterator[LeftOut]:
    unset = [
        name for name in fields.table(provider(layers), "env_http_headers").values() if str(name) not in env
    ]
    for layer in layers.personal:
        values, hooks_file = layer.values, layer.file.with_name("hooks.json")
        applies = {
            "codex.hooks": values.get("notify") or fields.table(values, "hooks").keys() - {"state"},
            "codex.mcp": values.get("mcp_servers"),
            "codex.plugins": values.get("plugins") or values.get("apps"),
            "codex.unseen": values.get("web_search", "disabled") != "disabled",
            "codex.memories": fields.at(values, "features", "memories"),
            "codex.approvals": values.get("approval_policy", "never") != "never",
            "codex.workspace": values.get("sandbox_mode") == WORKSPACE,
            "all.environment": unset and values.get("model_providers"),
        }
        found = [(name, layer.file) for name, value in applies.items() if value]
        found += [("codex.hooks", hooks_file)] if os.path.exists(hooks_file) else []
        for name, file in found:
            if DIFFERENCES[name].load not in runner.load:
                yield LeftOut(DIFFERENCES[name], file)
