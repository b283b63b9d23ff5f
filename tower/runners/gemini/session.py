"""Reads a run of Gemini CLI: its stream, its hooks, its chat records and its telemetry."""

import json
import re
from collections.abc import Iterator
from http import HTTPStatus
from pathlib import Path
from uuid import uuid4

from tower.rules.calls import BOOKKEEPING, EDIT, Call, Verdict, unclassed, unknown
from tower.runners.gemini import log_in
from tower.runners.gemini.calls import TOOLS
from tower.runners.gemini.home import CHATS, HOME
from tower.runners.gemini.settings import USAGE_LOG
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
from tower.runners.launch import wiring
from tower.runners.sessions import fields, tools
from tower.runners.sessions.failures import failure, retrying, unfit
from tower.runners.sessions.prices import Usage
from tower.runners.sessions.stream import CliSession, placed, with_context, with_words

# The stream does not give the model service's HTTP status, but the exit code is that status modulo 256.
_STATUSES = {status % 256: status for status in (401, 403, 429, 500, 502, 503, 504)}
_NO_LOG_IN, _BAD_SETTINGS = 41, 52
_CHATTER = re.compile(
    r"^(?:YOLO mode is|Warning: (?:256|True).color|Ripgrep is not|The 'metricReader'|Error executing tool|\s+at ).*\n?",
    re.MULTILINE,
)
_RETRY = re.compile(r"^Attempt \d+ failed.*", re.MULTILINE)
_BAD_POLICY = re.compile(r"^.{0,12}\[\w+\] (Policy file error in .*(?:\n.+){0,4})", re.MULTILINE)
_GOES_ON = "the operator has sent a message"
"""What the CLI reports, as if it were an error, when a message keeps a turn from ending."""
_AFTER_A_SUMMARY = "Got it. Thanks for the additional context!"
"""The reply that the CLI writes for the model when it compresses a conversation."""
_REQUEST_LOG = re.compile(
    rb'^ *"(event\.name|event\.timestamp|role|model|\w+_token_count)": (.*?),?$|^\}$', re.MULTILINE
)
"""The fields that matter in the telemetry, whose records are indented JSON, and the end of a record."""


class GeminiSession(CliSession):
    def __init__(self, folder: Path, prices: Prices) -> None:
        super().__init__(folder, prices)
        self._words: list[str] = []
        self._warnings: dict[str, str] = {}
        self._error = ""
        self._last_complaint = ""
        self._logged: dict[bytes, bytes] = {}
        self._compressions: set[str] = set()

    def side_files(self) -> tuple[Path, ...]:
        """Return the records of the conversation and of each subagent's, and the log of other requests."""
        return (*sorted((self.folder / CHATS).glob("**/*.jsonl")), self.folder / USAGE_LOG)

    def read(self, source: str, lines: bytes) -> Iterator[Observation]:
        if source == str(self.folder / USAGE_LOG):
            return self._chores(lines)
        return super().read(source, lines)

    def _chores(self, lines: bytes) -> Iterator[Observation]:
        """Count the requests that the CLI makes for itself, as to compress, route or search the web."""
        for name, value in _REQUEST_LOG.findall(lines):
            if name:
                self._logged[name] = value
                continue
            record = fields.parse(b"{%b}" % b",".join(b'"%b":%b' % each for each in self._logged.items()))
            self._logged.clear()
            if record and fields.text(record, "role").startswith("utility"):
                keys = ("input_token_count", "cached_content_token_count", "total_token_count")
                yield from self.meter.record(
                    ascii(record), fields.text(record, "model"), _usage(record, keys)
                )

    def hook(self, payload: Json) -> Hook:
        name = fields.text(payload, "tool_name")
        match payload["hook_event_name"]:
            case "BeforeTool":
                return self.before(name, self._call(payload))
            case "AfterTool" if (call := self._call(payload)).tool != BOOKKEEPING:
                if call.tool == EDIT and fields.at(payload, "tool_response", "error"):
                    return Hook(observations=tuple(map(EditFailed, self.absolute(call))))
                return self.after(name, call, fields.prose(fields.at(payload, "tool_response", "llmContent")))
        return Hook()

    def answer(self, payload: Json, verdict: Verdict) -> Json:
        if not verdict.allowed:
            return {"decision": "deny", "reason": verdict.message}
        if payload.get("tool_name") == "invoke_agent":
            has_returned = payload.get("hook_event_name") == "AfterTool"
            self.journal.add("returned" if has_returned else "delegated", uuid4().hex)
        # Only the hook after a tool can send text to the model, so a warning waits for it.
        call = json.dumps([payload.get("tool_name"), payload.get("tool_input")], sort_keys=True)
        if verdict.message:
            self._warnings[call] = verdict.message
        if payload.get("hook_event_name") == "AfterTool" and call in self._warnings:
            return {"hookSpecificOutput": {"additionalContext": self._warnings.pop(call)}}
        return {"decision": "allow"}

    def carry(self, payload: Json, reply: Json, words: str) -> Json | None:
        match payload.get("hook_event_name"):
            case "BeforeTool" | "AfterTool" if len(self.journal["delegated"]) > len(self.journal["returned"]):
                return None  # Nothing in a subagent's request says whose it is.
            case "BeforeTool" if reply.get("decision") == "deny":
                return with_words(reply, "reason", words)
            case "AfterTool":
                return with_context(reply, "AfterTool", words)
            case "AfterAgent":
                return with_words(reply, "reason", words, decision="deny", systemMessage=_GOES_ON)
        return None

    def _call(self, payload: Json) -> Call:
        name, arguments = fields.text(payload, "tool_name"), fields.table(payload, "tool_input")
        if server := fields.text(payload, "mcp_context", "server_name"):
            # A subagent's definition can bring a server of its own, under any name.
            if fields.text(payload, "mcp_context", "url") in self.journal["url"]:
                return tools.keeps_books(arguments)
            return self.foreign(server, fields.text(payload, "mcp_context", "tool_name"), arguments)
        if name == "read_mcp_resource" and self.journal["only_server"]:
            return tools.keeps_books(arguments)
        if name == "read_mcp_resource" or (
            name == "invoke_agent" and fields.text(arguments, "agent_name") in self.journal["remote_agent"]
        ):
            return unknown(name, arguments)
        return placed(TOOLS[name](arguments), payload) if name in TOOLS else unclassed(name, arguments)

    def on_event(self, event: Json) -> Iterator[Observation]:
        speaks = event.get("type") == "message" and event.get("role") == "assistant"
        if speaks or event.get("type") == "tool_use":
            yield UnderWay()
        if speaks:
            self._words.append(fields.text(event, "content"))
            return
        yield from self._said()
        match event.get("type"):
            case "init":
                yield from self.conversing(fields.text(event, "session_id"))
            case "tool_use":
                name, arguments = fields.text(event, "tool_name"), fields.table(event, "parameters")
                yield self.call_line(name, arguments, call=fields.text(event, "tool_id"))
            case "tool_result":
                failed = event.get("status") != "success"
                result = fields.text(event, "output") or fields.text(event, "error", "message")
                yield from tools.result_lines(result, failed=failed, call=fields.text(event, "tool_id"))
            case "error" if not fields.text(event, "message").endswith(_GOES_ON):
                message = fields.text(event, "message")
                yield Line("error", message)
                # A prompt that a failed hook rejected is reported as a success.
                if message.startswith("Agent execution blocked"):
                    self._error = message
            case "result":
                models = fields.table(event, "stats", "models").items()
                keys = ("input_tokens", "cached", "total_tokens")
                yield from self.meter.settle({model: _usage(counts, keys) for model, counts in models})
                if event.get("status") != "success":
                    self._error = fields.text(event, "error", "message") or "Gemini CLI failed."
                yield Finished(not self._error, self._error)

    def _said(self) -> Iterator[Observation]:
        """Buffer the pieces of a message, and show it once it is complete."""
        if words := "".join(self._words).strip():
            yield Line("message", words)
        self._words.clear()

    def on_stderr(self, text: str) -> Iterator[Observation]:
        if news := _CHATTER.sub("", text).strip("\n"):
            self._last_complaint = news
            yield Line("stderr", news)
        for notice in _RETRY.findall(text):
            yield from retrying(notice)
        if self.journal["asked"]:
            return
        if policy := _BAD_POLICY.search(text):
            yield from unfit(detail := f"Gemini CLI would skip its rules. {policy[1]}")
            yield Fault(detail)
        # It names no server, and says the same of a connection that drops later and is made again.
        if len(self.journal["only_server"]) == 1 and re.search("^MCP issues detected", text, re.MULTILINE):
            yield self.unconnected(wiring.TOWER, "MCP issues detected")

    def on_record(self, record: Json) -> Iterator[Observation]:
        if self.is_inherited(record):
            return
        is_summary = fields.prose(record.get("content")) == _AFTER_A_SUMMARY and not record.get("tokens")
        if is_summary and (key := fields.text(record, "id")) not in self._compressions:
            self._compressions.add(key)
            yield Line("note", "The conversation was compacted.")
        usage = _usage(fields.table(record, "tokens"), ("input", "cached", "total"))
        yield from self.meter.record(fields.text(record, "id"), fields.text(record, "model"), usage)

    def exited(self, code: int | None) -> Iterator[Observation]:
        yield from self._said()
        log_in.write_back(self.folder / HOME / ".gemini" / log_in.FILE, self.journal)
        if self._error:
            yield from failure(self._error, _STATUSES.get(code or 0, 0))
        elif code == _NO_LOG_IN:
            yield from failure(self._last_complaint, HTTPStatus.UNAUTHORIZED)
        elif code == _BAD_SETTINGS:
            yield from unfit(f"Gemini CLI refused its settings. It said: {self._last_complaint}")


def _usage(counts: Json, keys: tuple[str, str, str]) -> Usage:
    """Parse token usage.

    Thinking is billed as output but counted apart, so output is the total less the prompt.
    """
    prompt, cached, total = (fields.count(counts, key) for key in keys)
    return Usage.of_prompt(prompt, cached, 0, max(total - prompt, 0))
