"""Reads a Codex run: its hooks, its stream, and its session files, where alone its usage is live."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path

from tower.rules.calls import BOOKKEEPING, Call, Verdict, unclassed, unknown
from tower.runners.codex.overrides import TOOL_PREFIX
from tower.runners.interface import (
    EditFailed,
    Fault,
    Finished,
    Hook,
    Json,
    Line,
    Observation,
    Prices,
    UnderWay,
)
from tower.runners.sessions import fields, tools
from tower.runners.sessions.failures import failure, retrying, unfit
from tower.runners.sessions.prices import Usage
from tower.runners.sessions.stream import CliSession, placed, with_context, with_words
from tower.text import one_line


def _draws(arguments: Json) -> Call:
    """The image is made by the model's own provider, so only the files that it starts from matter."""
    key = "referenced_image_paths"
    return (tools.searches(key) if arguments.get(key) else tools.keeps_books)(arguments)


_TOOLS: Mapping[str, tools.Reader] = {
    "Bash": tools.runs("command"),
    "apply_patch": tools.patches("command"),
    "view_image": tools.reads("path"),
    "image_genimagegen": _draws,
    **tools.bookkeeping(
        "update_plan request_user_input tool_search list_agent_models clocksleep clockcurr_time get_goal "
        "create_goal update_goal send_message_to_user_async request_user_input_async list_mcp_resources "
        "list_mcp_resource_templates spawn_agent wait_agent send_input close_agent resume_agent "
        "collaborationspawn_agent collaborationwait_agent collaborationlist_agents "
        "collaborationsend_message collaborationfollowup_task collaborationinterrupt_agent "
        "multi_agent_v1send_input multi_agent_v1resume_agent multi_agent_v1wait_agent "
        "multi_agent_v1close_agent"
    ),
}
_STALE_PATCH = re.compile(r"apply_patch verification failed: Failed to find .*? in (/.*?):?$", re.MULTILINE)
_CHATTER = re.compile(
    r"^\S+ ERROR codex_core::tools::router: error=|^Reading prompt from stdin.*\n?", re.MULTILINE
)
_BAD_SETTINGS = re.compile(
    r"^Error(?: loading (?:config\.toml|rules):|: legacy `profile).*", re.MULTILINE | re.DOTALL
)
_DEAD_SERVER = re.compile(r"^Error: .*required MCP servers failed to initialize: (.*)", re.MULTILINE)
_RUST_TYPES = re.compile(r"Send message error Transport \[\S*\] error: ")
_MISSING_KEY = re.compile(r"Missing environment variable: `(\w+)`")
_SHELL = re.compile(r"\S+ -l?c ")
_QUOTED = re.compile(r"""'([^']*)'|"((?>(?:[^"\\]|\\.)*))"|\\(.)""", re.DOTALL)
_ESCAPED = re.compile(r'\\([$`"\\])')
_DETAIL_WIDTH = 400


class CodexSession(CliSession):
    def __init__(self, folder: Path, prices: Prices) -> None:
        super().__init__(folder, prices)
        self._running: dict[str, str] = {}
        """The commands that have not ended, by item."""
        self._fast: dict[str, bool] = {}
        """Whether each thread is served at the priority tier."""
        self._under_way = False
        self._bad_settings = ""
        """The complaint about its settings so far. Its lines can arrive one at a time."""

    def hook(self, payload: Json) -> Hook:
        # A subagent has a session file of its own.
        self.follow(fields.text(payload, "transcript_path"))
        name = fields.text(payload, "tool_name")
        match payload["hook_event_name"]:
            case "PreToolUse":
                return self.before(name, self._call(payload))
            case "PostToolUse" if (call := self._call(payload)).tool != BOOKKEEPING:
                return self.after(name, call, fields.prose(payload.get("tool_response")))
        return Hook()

    def answer(self, payload: Json, verdict: Verdict) -> Json:
        if payload.get("hook_event_name") == "Stop" and not payload.get("stop_hook_active"):
            return self._reminder()
        # Codex takes an explicit "allow" for a failure of the hook.
        if payload.get("hook_event_name") != "PreToolUse" or verdict == Verdict(True):
            return {}
        denial = {"permissionDecision": "deny", "permissionDecisionReason": verdict.message or "[blocked]"}
        output = {"additionalContext": verdict.message} if verdict.allowed else denial
        return {"hookSpecificOutput": {"hookEventName": "PreToolUse", **output}}

    def carry(self, payload: Json, reply: Json, words: str) -> Json | None:
        match "" if payload.get("agent_id") else fields.text(payload, "hook_event_name"):
            case "PreToolUse" | "PostToolUse" as event:
                return with_context(reply, event, words)
            case "Stop":
                return with_words(reply, "reason", words, decision="block")
        return None

    def _reminder(self) -> Json:
        """Give the agent one more turn if commands are running, since Codex kills them when it exits."""
        if not self._running:
            return {}
        commands = "\n".join(f"- {one_line(command, _DETAIL_WIDTH)}" for command in self._running.values())
        reason = (
            f"These commands are still running, and are killed when you finish:\n{commands}\n"
            "Wait with `write_stdin` for any that the work needs. Then give your final answer again."
        )
        return {"decision": "block", "reason": reason}

    def _call(self, payload: Json) -> Call:
        name, arguments = fields.text(payload, "tool_name"), fields.table(payload, "tool_input")
        ours = self.journal["server"]
        reads_our_resource = name == "read_mcp_resource" and fields.text(arguments, "server") in ours
        if reads_our_resource or tools.served_by(ours, name):
            return tools.keeps_books(arguments)
        if name in _TOOLS:
            return placed(_TOOLS[name](arguments), payload)
        reaches_a_server = name.startswith(TOOL_PREFIX) or name == "read_mcp_resource"
        return (unknown if reaches_a_server else unclassed)(name, arguments)

    def on_event(self, event: Json) -> Iterator[Observation]:
        if fields.text(event, "item", "type") not in ("", "error"):
            self._under_way = True
            yield UnderWay()
        match event.get("type"):
            case "thread.started":
                yield from self.conversing(fields.text(event, "thread_id"))
            case "item.started":
                yield from self._on_start(fields.table(event, "item"))
            case "item.completed":
                yield from self._on_end(fields.table(event, "item"))
            case "error":
                yield Line("note", message := fields.text(event, "message"))
                if message.startswith("Reconnecting"):
                    yield from retrying(message)
            case "turn.completed":
                # This leaves out subagents, so it counts only if the session files said less.
                # In a resumed run it also has all that earlier runs spent.
                if self.resumed_at is None:
                    yield from self.meter.settle({"": _usage(fields.table(event, "usage"))})
                yield Finished(True)
            case "turn.failed":
                message = fields.text(event, "error", "message")
                if key := _MISSING_KEY.match(message):
                    yield from unfit(f"Codex's provider takes its key from {key[1]}. Name it in `env_from`.")
                else:
                    yield from failure(message)

    def _on_start(self, item: Json) -> Iterator[Observation]:
        call = fields.text(item, "id")
        match item.get("type"):
            case "command_execution":
                command = self._running[call] = _unwrapped(fields.text(item, "command"))
                yield tools.call_line("Shell", {"command": command}, call=call)
                yield from self.unasked("Bash")
            case "file_change":
                for change in fields.items(item, "changes"):
                    yield tools.call_line("Edit", {"path": fields.text(change, "path")}, self.work_dir)
                yield from self.unasked("apply_patch")
            case "mcp_tool_call":
                name = f"{fields.text(item, 'server')}.{fields.text(item, 'tool')}"
                yield tools.call_line(
                    name.removeprefix(TOOL_PREFIX), fields.table(item, "arguments"), call=call
                )
            case "collab_tool_call":
                yield tools.call_line(
                    fields.text(item, "tool"), {"description": item.get("prompt") or "subagents"}, call=call
                )

    def _on_end(self, item: Json) -> Iterator[Observation]:
        call, failed = fields.text(item, "id"), item.get("status") == "failed"
        match item.get("type"):
            case "agent_message" if words := fields.text(item, "text").strip():
                yield Line("message", words)
            case "command_execution":
                self._running.pop(call, None)
                yield from tools.result_lines(
                    fields.text(item, "aggregated_output"), failed=failed, call=call
                )
            case "mcp_tool_call":
                result = fields.at(item, "result", "content") or item.get("error")
                yield from tools.result_lines(fields.prose(result), failed=failed, call=call)
            case "collab_tool_call":
                said = [fields.text(each, "message") for each in fields.table(item, "agents_states").values()]
                yield from tools.result_lines(fields.prose(said), failed=failed, call=call)
            case "error":
                yield Line("error", fields.text(item, "message"))

    def on_stderr(self, text: str) -> Iterator[Observation]:
        """Parse standard error, the only place where denied calls and failed patches are reported."""
        if news := _CHATTER.sub("", text).strip("\n"):
            yield Line("stderr", news)
        yield from map(EditFailed, _STALE_PATCH.findall(text))
        # Later, these words could be quoted from a command of the agent's.
        if self._under_way or self.journal["asked"]:
            return
        if settings := _BAD_SETTINGS.search(f"{self._bad_settings}\n{text}"):
            self._bad_settings = settings[0][: 2 * _DETAIL_WIDTH]
            yield from unfit(
                f"Codex cannot load its settings. Fix this: {one_line(settings[0], _DETAIL_WIDTH)}"
            )
        elif server := _DEAD_SERVER.search(text):
            cause = one_line(_RUST_TYPES.sub("", server[1]), _DETAIL_WIDTH)
            yield Fault(f"Codex could not connect to the MCP server {cause}")

    def on_record(self, record: Json) -> Iterator[Observation]:
        payload = fields.table(record, "payload")
        thread = fields.text(payload, "thread_id")
        match record.get("type"):
            case "token_usage_record" if not self.is_inherited(record):
                usage = replace(_usage(fields.table(payload, "usage")), fast=self._fast.get(thread, False))
                yield from self.meter.record(
                    fields.text(payload, "response_id"), fields.text(payload, "model"), usage
                )
            case "event_msg" if settings := fields.table(payload, "thread_settings"):
                self._fast[thread] = settings.get("service_tier") == "priority"
            case "compacted" if not self.is_inherited(record):
                yield Line("note", "The conversation was compacted.")


def _usage(counts: Json) -> Usage:
    keys = ("input_tokens", "cached_input_tokens", "cache_write_input_tokens", "output_tokens")
    return Usage.of_prompt(*(fields.count(counts, key) for key in keys))


def _unwrapped(command: str) -> str:
    """Return the command as the agent wrote it, without Codex's `bash -lc` wrapper and its quoting.

    `shlex.split` would do, but it reads a character at a time, and a here-document can be long.
    """
    if not (shell := _SHELL.match(command)):
        return command
    return _QUOTED.sub(
        lambda part: part[1] or part[3] or _ESCAPED.sub(r"\1", part[2] or ""), command[shell.end() :]
    )
