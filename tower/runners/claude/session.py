"""Reads Claude Code's stream, which carries tokens and dollars, and answers its hooks."""

import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from textwrap import dedent

from tower.durations import brief
from tower.rules.calls import EDIT, READ, Call, Verdict
from tower.runners.claude import calls
from tower.runners.claude.conversation import Inheritance
from tower.runners.interface import (
    Conversing,
    EditFailed,
    Finished,
    Hook,
    Json,
    Line,
    Observation,
    Prices,
    UnderWay,
)
from tower.runners.launch.wiring import TOWER
from tower.runners.sessions import fields, tools
from tower.runners.sessions.failures import failure, retrying
from tower.runners.sessions.prices import Usage
from tower.runners.sessions.stream import CliSession, with_context

_SUBAGENTS_REPORT = re.compile(r"\[Subagent hand-back\].*\n((?:  .*\n?|\n)+)")
"""The indented report, between a preamble and figures that are meant for the model."""
_REPORT = f"mcp__{TOWER}__report"


class ClaudeSession(CliSession):
    def __init__(self, folder: Path, prices: Prices) -> None:
        super().__init__(folder, prices)
        self._uses: dict[str, tuple[str, Json]] = {}
        self._replies: dict[str, tuple[str, str, Usage]] = {}
        """The id, model and opening usage of the reply that each agent or subagent is being given."""
        self._resets_at: float | None = None
        self._tasks: list[str] = []
        """What is running in the background."""
        self._has_reported = False
        totals = fields.parse(next(iter(self.journal["totals"]), "")) or {}
        self._inherited = Inheritance(totals, frozenset(self.journal["charged"]))

    def hook(self, payload: Json) -> Hook:
        if subagent := fields.text(payload, "agent_id"):
            self._follow_subagent(subagent, payload)
        match payload["hook_event_name"]:
            case "PreToolUse":
                call = self._call(payload)
                self.journal.add("visited", *map(os.path.dirname, self.absolute(call)))
                if payload.get("tool_name") in ("Agent", "Task") and call.input.get("name"):
                    self.journal.add("subagent", fields.text(call.input, "name"))
                return self.before(fields.text(payload, "tool_use_id"), call)
            case "UserPromptSubmit":
                self.journal.add("record", fields.text(payload, "transcript_path"))
            case "PreSkillShellCommand":
                return Hook(before=replace(self._call(payload), in_background=True))
            case "PostToolUse":
                return Hook(after=self._call(payload), result=fields.prose(payload.get("tool_response")))
            case "PostToolUseFailure" if (call := self._call(payload)).tool != EDIT:
                return Hook(after=call, result=fields.text(payload, "error"))
            case "InstructionsLoaded":
                path = os.path.realpath(fields.text(payload, "file_path"))
                return (
                    Hook() if path in self.journal["instructions"] else Hook(before=Call(READ, paths=(path,)))
                )
        return Hook()

    def answer(self, payload: Json, verdict: Verdict) -> Json:
        output: dict[str, object] = {"hookEventName": (event := payload.get("hook_event_name"))}
        match event:
            case "PreToolUse":
                output["permissionDecision"] = "allow" if verdict.allowed else "deny"
                if verdict.message:
                    key = "additionalContext" if verdict.allowed else "permissionDecisionReason"
                    output[key] = verdict.message
            case "PermissionRequest" if verdict.allowed and calls.edits_a_protected_path(
                payload, self.work_dir
            ):
                # It asks only about a call that the gate has allowed.
                output["decision"] = {"behavior": "allow"}
            case "PreSkillShellCommand" if not verdict.allowed:
                return {"decision": "block", "reason": verdict.message}
            case "ConfigChange" if payload.get("source") != "skills":
                return {"decision": "block", "reason": "Tower checks settings only when a run starts."}
            case _:
                return {}
        return {"hookSpecificOutput": output}

    def carry(self, payload: Json, reply: Json, words: str) -> Json | None:
        match "" if payload.get("agent_id") else fields.text(payload, "hook_event_name"):
            case "PreToolUse" | "PostToolUse" | "PostToolUseFailure" as event:
                return with_context(reply, event, words)
            case "Stop":
                return self.for_another_turn(with_context(reply, "Stop", words))
        return None

    def records(self) -> Iterable[Path]:
        return map(Path, self.journal["record"])

    def _follow_subagent(self, subagent: str, payload: Json) -> None:
        """The stream leaves out a subagent's output tokens, and its last reply."""
        self.journal.add("subagent", subagent)
        folder = f"{fields.text(payload, 'transcript_path').removesuffix('.jsonl')}/subagents"
        self.follow(f"{folder}/agent-{subagent}.jsonl")
        for workflow in Path(folder).glob("workflows/*"):
            self.follow(f"{workflow}/agent-{subagent}.jsonl")

    def _call(self, payload: Json) -> Call:
        name, arguments = fields.text(payload, "tool_name"), fields.table(payload, "tool_input")
        ours = self.journal["server"]
        if server := fields.text(payload, "mcp_server", "name"):
            if server in ours:
                return tools.keeps_books(arguments)
            return self.foreign(server, name.removeprefix(f"mcp__{server}__"), arguments)
        reads_our_resource = name == "ReadMcpResourceTool" and fields.text(arguments, "server") in ours
        if reads_our_resource or tools.served_by(ours, name):
            return tools.keeps_books(arguments)
        return calls.own_call(payload, self.journal)

    def on_event(self, event: Json) -> Iterable[Observation]:
        parent = fields.text(event, "parent_tool_use_id")
        match event.get("type"):
            case "stream_event":
                return self._on_chunk(fields.table(event, "event"), parent)
            case "assistant":
                return self._on_reply(fields.table(event, "message"), parent)
            case "user":
                return self._on_tool_results(fields.items(event, "message", "content"), parent)
            case "system":
                return self._on_system(event)
            case "rate_limit_event":
                rejected = fields.text(event, "rate_limit_info", "status") == "rejected"
                self._resets_at = fields.figure(event, "rate_limit_info", "resetsAt") if rejected else None
            case "result":
                return self._on_result(event)
        return ()

    def on_record(self, record: Json) -> Iterator[Observation]:
        if fields.text(record, "message", "id") not in self._inherited.replies:
            yield from self.meter.record(*_opening(fields.table(record, "message")))

    def _on_system(self, event: Json) -> Iterator[Observation]:
        if event.get("subtype") == "init":
            if conversation := fields.text(event, "session_id"):
                yield Conversing(conversation)
            servers = fields.items(event, "mcp_servers")
            states = {fields.text(server, "name"): fields.text(server, "status") for server in servers}
            for name in self.journal["server"]:
                if states.get(name) not in ("connected", "pending"):
                    yield self.unconnected(name, states.get(name) or "not loaded")
        elif event.get("status") == "requesting":
            yield UnderWay()
        elif event.get("subtype") == "api_retry":
            status = fields.count(event, "error_status")
            yield Line("note", f"The model service failed ({status or 'no answer'}); trying again.")
            yield from retrying(
                f"API Error: {fields.text(event, 'error') if status else 'connection error'}", status
            )
        elif event.get("subtype") == "compact_boundary":
            yield Line("note", "The conversation was compacted.")
        elif event.get("subtype") == "background_tasks_changed":
            tasks = [fields.text(task, "description") for task in fields.items(event, "tasks")]
            yield from (Line("note", f"Background work ended: {t}") for t in self._tasks if t not in tasks)
            self._tasks = tasks

    def _on_chunk(self, chunk: Json, speaker: str) -> Iterator[Observation]:
        if chunk.get("type") == "message_start":
            yield UnderWay()
            self._replies[speaker] = _opening(fields.table(chunk, "message"))
            yield from self.meter.record(*self._replies[speaker])
        elif chunk.get("type") == "message_delta" and speaker in self._replies:
            reply, model, opening = self._replies.pop(speaker)
            closing = _usage(fields.table(chunk, "usage"))
            whole = closing if closing.prompt else replace(opening, output=closing.output)
            # The closing counts may lack what only the opening ones say.
            whole.cache_write_1h = max(opening.cache_write_1h, closing.cache_write_1h)
            whole.fast = opening.fast or closing.fast
            yield from self.meter.record(reply, model, whole)

    def _on_reply(self, message: Json, parent: str) -> list[Observation]:
        seen: list[Observation] = [*self.meter.record(*_opening(message))]
        for block in fields.items(message, "content"):
            if isinstance(block, dict) and block.get("type") == "tool_use":
                name, arguments = fields.text(block, "name"), fields.table(block, "input")
                self._uses[use := fields.text(block, "id")] = (name, arguments)
                self._has_reported = name == _REPORT
                seen.append(self.call_line(name, arguments, call=use, parent=parent))
            elif words := fields.text(block, "text").strip():
                seen.append(Line("message", words, parent=parent))
        return seen

    def _on_tool_results(self, blocks: list[object], parent: str) -> list[Observation]:
        seen: list[Observation] = []
        for block in blocks:
            if not isinstance(block, dict) or block.get("type") != "tool_result":
                continue
            use, failed = fields.text(block, "tool_use_id"), block.get("is_error") is True
            name, arguments = self._uses.pop(use, ("", {}))
            result = fields.prose(block.get("content"))
            shown = result.removeprefix("<tool_use_error>").removesuffix("</tool_use_error>")
            if name in ("Agent", "Task") and (report := _SUBAGENTS_REPORT.match(result)):
                shown = dedent(report[1])
            seen += tools.result_lines(shown, failed=failed, call=use, parent=parent)
            if not failed and name in calls.GATED:
                seen += self.unasked(use)
            # An edit whose old text is absent is rejected before any hook, so only the stream shows it.
            elif failed and name in ("Edit", "Write") and result.startswith("<tool_use_error>"):
                seen.append(EditFailed(fields.text(arguments, "file_path")))
        return seen

    def _on_result(self, event: Json) -> Iterator[Observation]:
        # `usage` leaves out subagents and web searches; `modelUsage` and the dollars have everything.
        yield from self.meter.settle(self._inherited.new_usage(event), self._inherited.new_usd(event))
        said = (
            fields.text(event, "result") or fields.prose(event.get("errors")) or fields.text(event, "subtype")
        )
        # A prompt that a failed hook rejected is reported as a success.
        if fields.text(event, "prompt_ending", "kind") == "no_verdict":
            yield Finished(False, "Tower's gate could not be reached, so Claude Code did not start work.")
        elif event.get("is_error") is False:
            yield from self._on_end_of_turn()
        else:
            yield from failure(said, fields.count(event, "api_error_status"), self._resets_at)

    def _on_end_of_turn(self) -> Iterator[Observation]:
        """The CLI starts another turn when a background task ends, and waits without limit for a command."""
        running = ", ".join(self._tasks)
        if self._has_reported or not self._tasks:
            yield Finished(True, still_running=running)
            return
        seconds = float(next(iter(self.journal["patience"])))
        yield Line("note", f"Waiting up to {brief(seconds)} for background work: {running}")
        yield Finished(True, may_resume_for=seconds, still_running=running)


def _opening(message: Json) -> tuple[str, str, Usage]:
    return fields.text(message, "id"), fields.text(message, "model"), _usage(fields.table(message, "usage"))


def _usage(counts: Json) -> Usage:
    return Usage(
        fields.whole(counts.get("input_tokens")),
        fields.whole(counts.get("cache_read_input_tokens")),
        fields.whole(counts.get("cache_creation_input_tokens")),
        fields.whole(counts.get("output_tokens")),
        cache_write_1h=fields.whole(fields.at(counts, "cache_creation", "ephemeral_1h_input_tokens")),
        fast=counts.get("speed") == "fast",
    )
