"""Codex's own sandbox: which mode a run gets, what it may write, and whether it can start on this machine."""

import os
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from tower.runners.codex.layers import UNCONFINED, WORKSPACE, Layer, Layers, git_folders
from tower.runners.codex.overrides import as_options
from tower.runners.interface import Json, Obstacle, Plan, Unfit
from tower.runners.launch.variables import user_home
from tower.runners.sessions import fields
from tower.text import one_line

_CACHES = {
    "npm": ("npm_config_cache", ".npm", ""),
    "pnpm": ("PNPM_HOME", "Library/pnpm" if sys.platform == "darwin" else ".local/share/pnpm", "store"),
    "yarn": ("YARN_GLOBAL_FOLDER", ".yarn/berry", ""),
    "bun": ("BUN_INSTALL", ".bun", "install/cache"),
    "cargo": ("CARGO_HOME", ".cargo", "registry git"),
    "go": ("GOPATH", "go", "pkg"),
    "mvn": ("MAVEN_USER_HOME", ".m2", "repository wrapper"),
    "gradle": ("GRADLE_USER_HOME", ".gradle", "caches wrapper daemon native .tmp"),
    "dotnet": ("NUGET_PACKAGES", ".nuget/packages", ""),
}
"""Each package manager's variable, its usual folder, and the caches in it if it also holds settings or programs."""
_REFUSED_BY_THE_SYSTEM = re.compile(r"^(?:bwrap|sandbox-exec): .*|bubblewrap is unavailable.*", re.MULTILINE)
_TRIAL_TIMEOUT = 60


def fault(program: str, env: Mapping[str, str]) -> str | None:
    """Have Codex start its sandbox, and return the system's refusal. No other failure may cost a run its sandbox."""
    options = as_options({"sandbox_mode": WORKSPACE, "analytics.enabled": False})
    with (
        tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch,
        suppress(OSError, subprocess.TimeoutExpired),
    ):
        tried = subprocess.run(
            [program, "sandbox", *options, "--", "/bin/sh", "-c", ":"],
            cwd=scratch,
            env={**env, "CODEX_HOME": scratch},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=_TRIAL_TIMEOUT,
            check=False,
        )
        if tried.returncode and (
            said := _REFUSED_BY_THE_SYSTEM.search(tried.stderr.decode(errors="replace"))
        ):
            return one_line(said[0], 200)
    return None


def choice(layers: Layers) -> tuple[Layer | None, str | None]:
    """Return the layer that chooses the mode, if any does, and the mode, which is `None` for a permission profile."""
    chooser = layers.deciding("sandbox_mode", "default_permissions")
    mode = _mode(chooser) if chooser else WORKSPACE
    if chooser is None and _is_offline(layers):
        chooser = next(layer for layer in reversed(layers.loaded) if _network(layer.values) is False)
    allowed = _allowed(layers)
    if UNCONFINED not in allowed and (chooser is None or mode == UNCONFINED):
        return layers.requirements, WORKSPACE if WORKSPACE in allowed else "read-only"
    if layers.requirements.values.keys() & {"default_permissions", "allowed_permission_profiles"}:
        return layers.requirements, None
    if chooser is None and WORKSPACE not in allowed:
        return layers.requirements, "read-only"
    return chooser, mode


def obstacles(layers: Layers, refusal: str | None) -> Iterator[Obstacle]:
    """Codex would fail every command in a sandbox that cannot start, and then report success."""
    chooser, mode = choice(layers)
    if refusal and chooser and mode != UNCONFINED:
        yield Obstacle(
            f"{_origin(chooser)} confines Codex to its own sandbox, which cannot start here ({refusal}).",
            f"Allow user namespaces, or choose `{UNCONFINED}` there.",
        )


def settings(plan: Plan, layers: Layers, *, can_start: bool) -> Json:
    """Keep a sandbox that someone chose. Otherwise use `workspace-write` wherever it can start."""
    chooser, mode = choice(layers)
    if plan.sandboxed and chooser and mode != UNCONFINED:
        # Tower's sandbox does all that `workspace-write` does, except keep every connection in.
        is_required = chooser.source == "managed" or UNCONFINED not in _allowed(layers)
        if mode != WORKSPACE or _is_offline(layers) or is_required:
            raise Unfit(
                f"{_origin(chooser)} confines Codex to its own sandbox, which cannot start inside Tower's. Set "
                f'`sandbox = false` for the agent, or leave it to Tower with `args = ["--sandbox", "{UNCONFINED}"]` '
                f"in [runners.{plan.runner.name}]."
            )
    if plan.sandboxed or not (chooser or can_start):
        mode = UNCONFINED
    if mode != WORKSPACE:
        return {"sandbox_mode": mode} if mode else {}
    theirs = fields.items(layers.merged, "sandbox_workspace_write", "writable_roots")
    ours = _created(*plan.writable, *(() if chooser else _caches(plan)))
    return {
        "sandbox_mode": mode,
        "sandbox_workspace_write.network_access": not _is_offline(layers),
        "sandbox_workspace_write.writable_roots": [*theirs, *git_folders(plan.work_dir), *ours],
    }


def _caches(plan: Plan) -> Iterator[Path]:
    """Return the user's cache folder, and the caches of each package manager that they have."""
    home = user_home(plan.env)

    def folder(variable: str, usual: str) -> Path:
        named = plan.env.get(variable) or plan.env.get(variable.upper(), "")
        first = named.partition(os.pathsep)[0]
        return Path(first) if os.path.isabs(first) else home / usual

    yield folder("XDG_CACHE_HOME", ".cache")
    # Some programs ignore that variable.
    yield from filter(os.path.isdir, (home / ".cache", home / "Library/Caches"))
    for program, (variable, usual, parts) in _CACHES.items():
        own = folder(variable, usual)
        if os.path.isdir(own) or shutil.which(program, path=plan.env.get("PATH", os.defpath)):
            yield from (own / part for part in parts.split() or [""])


def _created(*folders: Path) -> list[str]:
    """Codex skips a folder that does not exist, and a command cannot create it from inside."""
    for folder in folders:
        with suppress(OSError):
            folder.mkdir(parents=True, exist_ok=True)
    return list(dict.fromkeys(map(os.path.realpath, filter(os.path.isdir, folders))))


def _mode(layer: Layer) -> str | None:
    if profile := fields.text(layer.values, "default_permissions"):
        return UNCONFINED if profile == f":{UNCONFINED}" else None
    return fields.text(layer.values, "sandbox_mode") or None


def _allowed(layers: Layers) -> list[object]:
    return [*fields.items(layers.requirements.values, "allowed_sandbox_modes")] or [WORKSPACE, UNCONFINED]


def _network(config: Json) -> object:
    return fields.at(config, "sandbox_workspace_write", "network_access")


def _is_offline(layers: Layers) -> bool:
    return _network(layers.merged) is False


def _origin(layer: Layer) -> str:
    return "`args`" if layer.source == "args" else str(layer.file)
