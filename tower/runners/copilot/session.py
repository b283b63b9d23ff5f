"""Reads a Copilot run: its hooks, its output, its telemetry file and its record of the session."""

import os
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from tower.rules.calls import BOOKKEEPING, EDIT, READ, Call, Verdict, unclassed, unknown
from tower.runners.copilot.home import HOME, SESSIONS, STORE
from tower.runners.copilot.policy import TOWERS_SERVERS
from tower.runners.copilot.settings import names_language_servers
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
from tower.runners.sessions import fields, resuming, tools
from tower.runners.sessions.failures import failure, retrying
from tower.runners.sessions.prices import Usage
from tower.runners.sessions.stream import CliSession, placed, with_words

SPANS = "spans.jsonl"
EVENTS = "events.jsonl"
TOTALS = "usage.json"
OWN_LSP = "repository_lsp"
"""In the journal if the repository named language servers when the run began."""
_CLEAN_EXIT = re.compile(r"<shellId: \w+ completed with exit code 0>$")
_COUNTS = ("inputTokens", "cacheReadTokens", "cacheWriteTokens", "outputTokens")


def _asks_a_language_server(arguments: Json) -> Call:
    renames = arguments.get("operation") == "rename"
    return (tools.edits("file") if renames else tools.searches("file"))(arguments)


_TOOLS: Mapping[str, tools.Reader] = {
    "view": tools.reads("path"),
    "grep": tools.searches("paths", "path"),
    "rg": tools.searches("paths", "path"),
    "create": tools.edits("path"),
    "edit": tools.edits("path"),
    "apply_patch": tools.patches("input"),
    "lsp": _asks_a_language_server,
    "bash": tools.runs("command"),
    "web_fetch": tools.fetches("url"),
    "web_search": tools.searches_the_web,
    **tools.bookkeeping(
        "glob sql update_todo report_intent task task_complete read_agent list_agents write_agent skill "
        "read_bash stop_bash list_bash fetch_copilot_cli_documentation tool_search_tool tool_search_tool_regex"
    ),
}


class CopilotSession(CliSession):
    def __init__(self, folder: Path, prices: Prices) -> None:
        super().__init__(folder, prices)
        self._usd_per_credit = prices.usd_per_credit
        self._other_servers: set[str] = set()
        self._error: Json = {}
        self._earlier_totals: Json = {}
        """What Copilot counts on from when it resumes a conversation."""

    def side_files(self) -> tuple[Path, ...]:
        return (self.folder / SPANS, *super().side_files())

    def hook(self, payload: Json) -> Hook:
        name = fields.text(payload, "toolName")
        match payload["hook_event_name"]:
            case "userPromptSubmitted" if resuming.is_id(key := fields.text(payload, "sessionId")):
                self.follow(os.path.join(self._own(SESSIONS), key, EVENTS))
                # The output has the id only at its end, which a killed run never reaches. Later ids are subagents'.
                self.journal.add("conversation", key)
                return Hook(observations=self.conversing(next(iter(self.journal["conversation"]))))
            case "preToolUse":
                return self.before(name, self._call(payload))
            case "postToolUse" if (call := self._call(payload)).tool != BOOKKEEPING:
                return self.after(name, call, fields.text(payload, "toolResult", "textResultForLlm"))
            case "postToolUseFailure" if (call := self._call(payload)).tool == EDIT:
                return Hook(observations=tuple(map(EditFailed, self.absolute(call))))
        return Hook()

    def answer(self, payload: Json, verdict: Verdict) -> Json:
        if payload.get("hook_event_name") != "preToolUse":
            return {}
        answer = {"permissionDecision": "allow" if verdict.allowed else "deny"}
        if verdict.message:
            answer["additionalContext" if verdict.allowed else "permissionDecisionReason"] = verdict.message
        return answer

    def carry(self, payload: Json, reply: Json, words: str) -> Json | None:
        match "" if payload.get("parentAgentId") else payload.get("hook_event_name"):
            case "preToolUse" if reply.get("permissionDecision") == "deny":
                return with_words(reply, "permissionDecisionReason", words)
            case "postToolUse" | "postToolUseFailure":
                return with_words(reply, "additionalContext", words)
            case "agentStop":
                return self.for_another_turn(with_words(reply, "reason", words, decision="block"))
        return None

    def _call(self, payload: Json) -> Call:
        name, arguments = fields.text(payload, "toolName"), _arguments(payload.get("toolArgs"))
        if name == "lsp" and self._repository_names_language_servers():
            return unknown(name, arguments)
        if name in _TOOLS:
            return placed(_TOOLS[name](arguments), payload)
        if name == "session_store_sql":
            is_shared = os.path.islink(self.folder / HOME / STORE)
            return (
                Call(READ, arguments, paths=(self._own(STORE),))
                if is_shared
                else tools.keeps_books(arguments)
            )
        if self._is_ours(name):
            return tools.keeps_books(arguments)
        # Only the tools of MCP servers have a hyphen in their names.
        return unknown(name, arguments) if "-" in name else unclassed(name, arguments)

    def _repository_names_language_servers(self) -> bool:
        folders = map(Path, self.journal["work_dir"])
        return bool(self.journal[OWN_LSP]) or any(map(names_language_servers, folders))

    def _own(self, name: str) -> str:
        """Return the path in the user's own folder that an entry of the run's home links to."""
        return os.path.realpath(self.folder / HOME / name)

    def _is_ours(self, name: str) -> bool:
        """Whether a tool belongs to one of Tower's servers.

        A tool is named `SERVER-TOOL`, so `tower-x-y` may come from a server named `tower-x`.
        """

        def could_serve(server: str) -> bool:
            return name.startswith(re.sub(r"[^\w-]", "-", server) + "-")

        proxied = (server for server in self.journal["server"] if server != wiring.TOWER)
        known = re.fullmatch(rf"{wiring.TOWER}-\w+", name) or any(map(could_serve, proxied))
        return bool(known) and not any(map(could_serve, self._other_servers))

    def on_event(self, event: Json) -> Iterator[Observation]:
        data = fields.table(event, "data")
        call, parent = fields.text(data, "toolCallId"), fields.text(data, "parentToolCallId")
        match event.get("type"):
            case "model.call_start" | "assistant.message_start":
                yield UnderWay()
            case "assistant.message" if words := fields.text(data, "content").strip():
                yield Line("message", words, parent=parent)
            case "tool.execution_start":
                name, arguments = fields.text(data, "toolName"), _arguments(data.get("arguments"))
                yield self.call_line(name, arguments, call=call, parent=parent)
            case "tool.execution_complete":
                failed = not data.get("success")
                result = fields.text(data, *(("error", "message") if failed else ("result", "content")))
                yield from tools.result_lines(
                    _CLEAN_EXIT.sub("", result), failed=failed, call=call, parent=parent
                )
            case "session.mcp_server_status_changed":
                yield from self._on_server(fields.text(data, "serverName"), fields.text(data, "status"))
            case "model.call_failure":
                lost = "Connection error: " if data.get("failureKind") == "transport" else ""
                yield from retrying(
                    lost + fields.text(data, "errorMessage"), fields.count(data, "statusCode")
                )
            case "session.warning":
                yield Line("note", fields.text(data, "message"))
            case "session.error":
                self._error = data
                yield Line("error", fields.text(data, "message"))
            case "result" if event.get("exitCode") == 0:
                yield Finished(True)
            case "result":
                said = f"{fields.text(self._error, 'errorType')}: {fields.text(self._error, 'message')}"
                yield from failure(said.strip(": "), fields.count(self._error, "statusCode"))

    def _on_server(self, name: str, status: str) -> Iterator[Observation]:
        if name in self.journal["server"]:
            if status == "not_configured":
                yield Fault(
                    f"Your organisation's policy keeps Copilot CLI from using the MCP server `{name}`. "
                    f"Ask its administrator to allow `{TOWERS_SERVERS}`, or use another runner."
                )
            elif status in ("failed", "needs-auth", "disabled"):
                yield self.unconnected(name, status)
        elif status != "disabled":
            self._other_servers.add(name)

    def on_record(self, record: Json) -> Iterator[Observation]:
        if self.is_inherited(record):
            self._earlier_totals = fields.table(record, "data", "accountingSnapshot") or self._earlier_totals
            if record.get("type") == "session.usage_record":
                # Unless a snapshot follows, a killed run left it, and Copilot adds it to the last one.
                self._earlier_totals = {}
        elif record.get("type") == "session.compaction_complete":
            yield from self._on_compaction(fields.text(record, "id"), fields.table(record, "data"))
        elif fields.text(record, "attributes", "gen_ai.operation.name") == "chat":
            yield from self._on_reply(fields.text(record, "spanId"), fields.table(record, "attributes"))

    def _on_compaction(self, key: str, data: Json) -> Iterator[Observation]:
        """Mark and meter a compaction, which is neither in the output nor among the telemetry's requests."""
        if data.get("success"):
            yield Line("note", "The conversation was compacted.")
        used = fields.table(data, "compactionTokensUsed")
        usd = self._dollars(fields.count(used, "copilotUsage", "totalNanoAiu"))
        yield from self.meter.record(key, fields.text(used, "model"), _usage(used), usd)

    def _on_reply(self, key: str, span: Json) -> Iterator[Observation]:
        written = max(
            fields.count(span, f"gen_ai.usage.cache_{verb}.input_tokens") for verb in ("write", "creation")
        )
        usage = Usage.of_prompt(
            fields.count(span, "gen_ai.usage.input_tokens"),
            fields.count(span, "gen_ai.usage.cache_read.input_tokens"),
            written,
            fields.count(span, "gen_ai.usage.output_tokens"),
        )
        model = fields.text(span, "gen_ai.response.model") or fields.text(span, "gen_ai.request.model")
        usd = self._dollars(fields.count(span, "github.copilot.nano_aiu"))
        yield from self.meter.record(key, model, usage, usd)

    def exited(self, code: int | None) -> Iterator[Observation]:
        totals = None
        with suppress(OSError):
            totals = fields.parse((self.folder / TOTALS).read_bytes())
        if self.resumed_at is not None and not self._earlier_totals:
            return  # This run's share of the totals is unknown, so its requests stand as counted.

        def new(*keys: str) -> int:
            return max(fields.count(totals, *keys) - fields.count(self._earlier_totals, *keys), 0)

        by_model = {
            model: Usage.of_prompt(*(new("modelMetrics", model, "usage", key) for key in _COUNTS))
            for model in fields.table(totals, "modelMetrics")
        }
        yield from self.meter.settle(by_model, self._dollars(new("totalNanoAiu")))

    def _dollars(self, nano_credits: int) -> float:
        return nano_credits / 1e9 * self._usd_per_credit


def _usage(counts: Json) -> Usage:
    return Usage.of_prompt(*(fields.count(counts, key) for key in _COUNTS))


def _arguments(given: object) -> Json:
    """Parse a tool's arguments: an object, JSON text, or the bare text of a patch."""
    return fields.parse(given) or {"input": given} if isinstance(given, str) else fields.table(given)
