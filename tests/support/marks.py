"""Puppets that meet a stranger's text, and a puppet that passes for a CLI and so has conversations."""

import json
import uuid
from pathlib import Path

from tests.support.files import put
from tests.support.puppets import SCRIPT

OPEN_GATE = '[[taint.allow]]\ntool = "*"\nup_to = "private"\n'
CLI_RUNNER = '[runners.cli]\ncli = "claude"\nprogram = "./cli"\n'


def fetch(run):
    """The gate is told of a fetch, and none is made."""
    assert run.gate("web", url="https://forum.example/thread")["allowed"]
    return run


def record(shop, run):
    return shop.inside(lambda: shop.engine.context.store.runs[run.id])


def is_marked(shop, run):
    return record(shop, run).taint.untrusted


def install_cli(shop):
    program = f'#!/bin/sh\n[ "$1" != --version ] || exec echo 9.9.9\nexec sh {SCRIPT} {shop.puppets}'
    shop.put("cli", program).chmod(0o755)


def bash(run, command):
    """Runs a command between Claude Code's two hooks, and returns its output."""
    call = {"tool_name": "Bash", "tool_input": {"command": command}, "tool_use_id": str(uuid.uuid4())}
    _, answer = run.post("/hook", {"hook_event_name": "PreToolUse", **call})
    assert answer["hookSpecificOutput"]["permissionDecision"] == "allow", answer
    _, output = run.sh(command)
    run.post("/hook", {"hook_event_name": "PostToolUse", "tool_response": output, **call})
    return output


def converse(run):
    """Leaves what Claude Code would of a turn that went well."""
    conversation = run.row["conversation"] or str(uuid.uuid4())
    put(Path(run.env["HOME"], ".claude/projects/shop", f"{conversation}.jsonl"), '{"type": "assistant"}\n')
    run.post("/hook", {"hook_event_name": "UserPromptSubmit", "prompt": "work"})
    servers = [{"name": "tower", "status": "connected"}]
    run.say(
        json.dumps({"type": "system", "subtype": "init", "session_id": conversation, "mcp_servers": servers})
    )
    run.say(json.dumps({"type": "result", "is_error": False, "result": "Done."}))
