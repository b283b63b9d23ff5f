"""Tower's hooks in Codex's settings, and the check that Codex trusts them."""

import hashlib
import json
import subprocess
import tempfile
import threading
from collections.abc import Iterable, Mapping
from contextlib import suppress

import psutil

from tower.runners.codex.layers import Layer
from tower.runners.codex.overrides import GATED, as_options
from tower.runners.interface import Json
from tower.runners.launch import wiring
from tower.runners.sessions import fields

_EVENTS = {
    "SessionStart": "session_start",
    "SubagentStart": "subagent_start",
    "PreToolUse": "pre_tool_use",
    "PostToolUse": "post_tool_use",
    "Stop": "stop",
}
_ANSWER_TIMEOUT = 60


def settings(command: str, left_out: Iterable[Layer] = ()) -> Json:
    """Return Tower's hooks, each with the hash by which Codex trusts it, and switch off those that `left_out` trusts.

    Codex silently skips an untrusted hook.
    """
    state: dict[str, Json] = {
        key: {"enabled": False} for layer in left_out for key in fields.table(layer.values, "hooks", "state")
    }
    groups = {}
    for event, key in _EVENTS.items():
        hook = {"type": "command", "command": command, "timeout": wiring.PATIENCE, "async": False}
        # The end of a turn has nothing to match, and nothing to guard.
        group = (
            {"hooks": [hook]}
            if event == "Stop"
            else {"matcher": "*", "hooks": [hook | {"onFailure": "block"}]}
        )
        groups[f"hooks.{event}"] = [group]
        trust = {"enabled": True, "trusted_hash": _hash({"event_name": key, **group})}
        state[f"/<session-flags>/config.toml:{key}:0:0"] = trust
    return {**groups, "hooks.state": state}


def _hash(identity: Json) -> str:
    canonical = json.dumps(identity, sort_keys=True, separators=(",", ":"), ensure_ascii=False)
    return f"sha256:{hashlib.sha256(canonical.encode()).hexdigest()}"


def are_trusted(program: str, env: Mapping[str, str]) -> bool:
    """Ask Codex whether it trusts the hooks, because the hash is an internal format that any release may change."""
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        # With plugins on, it would fetch their catalogue from GitHub.
        offline = {"analytics.enabled": False, "features.plugins": False}
        argv = [program, "app-server", *as_options({**GATED, **settings("true"), **offline})]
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
