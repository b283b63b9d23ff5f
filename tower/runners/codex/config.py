"""Codex's settings for one run, all given on its command line so that its own files stay as they are."""

import hashlib
import json
import os
import subprocess
import tempfile
import threading
import tomllib
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

import psutil

from tower.runners import fields, wiring
from tower.runners.interface import Json, Unfit

FEATURES = (
    *("--enable", "hooks"),
    # What is typed into a terminal passes no hook.
    *("--disable", "unified_exec_tty"),
    *("--disable", "plugins", "--disable", "apps", "--disable", "unbounded_connection_retries"),
)

_EVENTS = {
    "SessionStart": "session_start",
    "SubagentStart": "subagent_start",
    "PreToolUse": "pre_tool_use",
    "PostToolUse": "post_tool_use",
}
_LOG_IN_AND_MODEL = (
    "cli_auth_credentials_store",
    "forced_login_method",
    "forced_chatgpt_workspace_id",
    "chatgpt_base_url",
    "openai_base_url",
    "model",
    "model_provider",
    "model_reasoning_effort",
)
# Other users can read a command line.
_MAY_HOLD_SECRETS = ("experimental_bearer_token", "http_headers")
_ANSWER_TIMEOUT = 60


def as_options(settings: Json) -> list[str]:
    return [part for key, value in settings.items() for part in ("-c", f"{key}={wiring.inline_toml(value)}")]


def carried_over(codex_home: Path) -> Json:
    """Return the log-in, model and privacy settings of the user's config.toml, without its servers and hooks."""
    path = codex_home / "config.toml"
    try:
        config = tomllib.loads(path.read_text(encoding="utf-8-sig")) if path.is_file() else {}
    except (OSError, ValueError, RecursionError) as error:
        # Without it, the prompt could go to another provider than the one that it names.
        raise Unfit(
            f"{path} cannot be read ({error}). Fix it, or set CODEX_HOME to another folder."
        ) from error
    settings: dict[str, object] = {key: config[key] for key in _LOG_IN_AND_MODEL if fields.text(config, key)}
    if fields.at(config, "analytics", "enabled") is False:
        settings["analytics.enabled"] = False
    name = fields.text(config, "model_provider")
    if provider := fields.table(config, "model_providers", name):
        public = {key: value for key, value in provider.items() if key not in _MAY_HOLD_SECRETS}
        settings["model_providers"] = {name: public}
    return settings


def git_folders(work_dir: Path) -> list[str]:
    """Return the folders that a commit writes to, which Codex's own sandbox keeps read-only by default."""
    links = (folder / ".git" for folder in (work_dir, *work_dir.parents))
    git = next(filter(os.path.exists, links), None)
    if git is None:
        return []
    folders = [git]
    with suppress(OSError, ValueError):
        # In a worktree it is a file that names a folder, which in turn names the repository's.
        folders = [git.parent / git.read_text(encoding="utf-8").removeprefix("gitdir:").strip()]
        folders.append(folders[0] / (folders[0] / "commondir").read_text(encoding="utf-8").strip())
    return [os.path.realpath(folder) for folder in folders if os.path.isfile(folder / "HEAD")]


def hooks(command: str) -> Json:
    """Return Tower's hooks, each with the hash by which Codex trusts it.

    It silently skips an untrusted hook.
    """
    hook = {"type": "command", "command": command, "timeout": wiring.PATIENCE}
    group = {"matcher": "*", "hooks": [hook | {"async": False, "onFailure": "block"}]}
    trust = {
        f"/<session-flags>/config.toml:{key}:0:0": {"trusted_hash": _hash({"event_name": key, **group})}
        for key in _EVENTS.values()
    }
    return {f"hooks.{event}": [group] for event in _EVENTS} | {"hooks.state": trust}


def _hash(identity: Json) -> str:
    canonical = json.dumps(identity, sort_keys=True, separators=(",", ":"), ensure_ascii=False)
    return f"sha256:{hashlib.sha256(canonical.encode()).hexdigest()}"


def trusts_our_hooks(program: str, env: Mapping[str, str]) -> bool:
    """Ask Codex whether it trusts the hooks, because the hash is an internal format that any release may change."""
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        argv = [program, "app-server", *FEATURES, *as_options({**hooks("true"), "analytics.enabled": False})]
        answer = _ask(argv, {**env, "CODEX_HOME": scratch}, "hooks/list", {"cwds": [scratch]})
    listed = [hook for entry in fields.items(answer, "data") for hook in fields.items(entry, "hooks")]
    ours = [hook for hook in listed if fields.text(hook, "source") == "sessionFlags"]
    return [fields.text(hook, "trustStatus") for hook in ours] == ["trusted"] * len(_EVENTS)


def _ask(argv: list[str], env: Mapping[str, str], method: str, params: Json) -> Json:
    hello = {"id": 1, "method": "initialize", "params": {"clientInfo": {"name": "tower", "version": "1"}}}
    requests = f"{json.dumps(hello)}\n{json.dumps({'id': 2, 'method': method, 'params': params})}\n"
    pipe = subprocess.PIPE
    with subprocess.Popen(
        argv, env=env, stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL, bufsize=0
    ) as server:
        assert server.stdin
        assert server.stdout
        watchdog = threading.Timer(_ANSWER_TIMEOUT, _kill, [server.pid])
        watchdog.start()
        try:
            # It exits as soon as its input closes, answered or not, so `communicate` will not do.
            server.stdin.write(requests.encode())
            answers = (answer for answer in map(fields.parse, server.stdout) if fields.at(answer, "id") == 2)
            return fields.table(next(answers, None), "result")
        except BrokenPipeError:
            return {}
        finally:
            watchdog.cancel()
            _kill(server.pid)


def _kill(pid: int) -> None:
    """Kill Codex and its children: the program on `PATH` is only a launcher."""
    with suppress(psutil.Error):
        launcher = psutil.Process(pid)
        for process in (*launcher.children(), launcher):
            process.kill()
