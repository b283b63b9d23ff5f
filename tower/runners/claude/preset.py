"""Claude Code: HTTP hooks that block when they fail, and a stream that carries tokens and dollars."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path

from tower.rules.calls import EDIT, Call, Verdict, unknown
from tower.runners import fields, instructions, tools, wiring
from tower.runners.agent_cli import (
    AgentCli,
    base_urls,
    settings_in,
    tuned,
    unless_set,
    user_home,
    users_settings,
)
from tower.runners.failures import failure
from tower.runners.interface import (
    EditFailed,
    Finished,
    Hook,
    Invocation,
    Json,
    Line,
    Needs,
    Observation,
    Plan,
    Prices,
    Session,
    UnderWay,
)
from tower.runners.prices import Usage
from tower.runners.stream import CliSession, placed

_GATED: Mapping[str, tools.Reader] = {
    "Read": tools.reads("file_path"),
    "Grep": tools.searches("path"),
    "Edit": tools.edits("file_path"),
    "Write": tools.edits("file_path"),
    "NotebookEdit": tools.edits("notebook_path"),
    "Bash": tools.runs("command"),
    "WebFetch": tools.fetches("url"),
    "WebSearch": tools.searches_the_web,
}
_TOOLS = {
    **_GATED,
    **tools.bookkeeping(
        "Glob Agent Task TodoWrite TaskCreate TaskGet TaskList TaskUpdate TaskOutput TaskStop ToolSearch "
        "EnterPlanMode ExitPlanMode ListMcpResourcesTool Skill ReportFindings ListAgents ScheduleWakeup"
    ),
}
_LOG_IN_AND_MODEL = ("apiKeyHelper", "awsAuthRefresh", "awsCredentialExport", "model")
_PROVIDER_AND_PRIVACY = re.compile(
    r"(ANTHROPIC|AWS|VERTEX_REGION|CLAUDE_CODE_USE)_\w+|CLOUD_ML_REGION|CLAUDE_CODE_OAUTH_TOKEN"
    r"|DISABLE_TELEMETRY|DISABLE_ERROR_REPORTING|CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC"
)
_SETTINGS = "settings.local.json .claude.json CLAUDE.md agents commands hooks local plugins rules skills"


class Claude(AgentCli):
    cli = "claude"

    def configure(self, plan: Plan) -> Invocation:
        servers = wiring.json_servers(plan, timeout=wiring.PATIENCE * 1000, alwaysLoad=True)
        argv = (
            *("-p", "--output-format", "stream-json", "--verbose"),
            # Without this the stream lacks each reply's output tokens.
            "--include-partial-messages",
            # No other settings are read: they could switch hooks off, or run a repository's own unasked.
            *("--permission-mode", "dontAsk", "--setting-sources", ""),
            *(
                "--settings",
                wiring.write(plan.folder / "settings.json", _settings(plan, self.own_folder(plan))),
            ),
            *("--mcp-config", wiring.write(plan.folder / "mcp.json", servers), "--strict-mcp-config"),
            *tuned(plan, "--model", "{model}", "--effort", "{effort}"),
        )
        env = unless_set(plan, CLAUDE_CODE_MAX_RETRIES="3", DISABLE_AUTOUPDATER="1")
        # Its own notes would carry what one run read into the next, with no label.
        env |= unless_set(plan, CLAUDE_CODE_DISABLE_AUTO_MEMORY="1")
        env |= {name: "0" for name in ("CLAUDE_CODE_SAFE_MODE", "CLAUDE_CODE_SIMPLE") if name in plan.env}
        if plan.sandboxed:
            # Each of its reports and checks for updates would be a prompt at the gate.
            env |= unless_set(plan, CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC="1")
        found = instructions.gather(
            instructions.of_claude(plan.work_dir, self.own_folder(plan)), imports_from=user_home(plan)
        )
        # Any other import is left as an `@path`, which the CLI reads from its prompt.
        markdown = {path: text for path, text in found.items() if path.endswith(".md")}
        return Invocation(argv, env, instructions.as_preamble(markdown), tuple(markdown))

    def needs(self, plan: Plan) -> Needs:
        own = self.own_folder(plan)
        env = {**fields.table(users_settings(own / "settings.json"), "env"), **plan.env}
        clouds = (host for name, hosts in self.spec.cloud_hosts.items() if env.get(name) for host in hosts)
        return Needs(
            (*self.spec.hosts, *clouds, *base_urls(env, r"ANTHROPIC_(\w+_)?BASE_URL")),
            log_in=(*self.log_in(plan), *(user_home(plan) / name for name in self.spec.log_in_at_home)),
            writable=(own,),
            settings=settings_in(own, {"settings.json": "{}"}, _SETTINGS),
        )

    def session(self, folder: Path, prices: Prices) -> Session:
        return ClaudeSession(folder, prices)


def _settings(plan: Plan, own: Path) -> Json:
    hook = {
        "type": "http",
        "url": f"{plan.api_url}/hook",
        "headers": wiring.authorisation(plan),
        "timeout": wiring.PATIENCE,
        "onFailure": "block",
    }
    after = [{"matcher": "|".join(_GATED), "hooks": [hook]}]
    hooks = {
        "UserPromptSubmit": [{"hooks": [hook]}],
        "SubagentStart": [{"hooks": [hook]}],
        "PreToolUse": [{"matcher": "*", "hooks": [hook]}],
        "PostToolUse": after,
        "PostToolUseFailure": after,
    }
    theirs = users_settings(own / "settings.json")
    # One value of the wrong type would make it drop the whole file, hooks and all.
    carried = {key: theirs[key] for key in _LOG_IN_AND_MODEL if fields.text(theirs, key)}
    env = {
        name: value
        for name, value in fields.table(theirs, "env").items()
        if _PROVIDER_AND_PRIVACY.fullmatch(name) and isinstance(value, str) and name not in plan.env
    }
    return {**carried, "env": env, "disableAllHooks": False, "hooks": hooks}


class ClaudeSession(CliSession):
    def __init__(self, folder: Path, prices: Prices) -> None:
        super().__init__(folder, prices)
        self._uses: dict[str, tuple[str, Json]] = {}
        self._replies: dict[str, tuple[str, str, Usage]] = {}
        """The id, model and opening usage of the reply that each agent or subagent is being given."""
        self._resets_at: float | None = None

    def hook(self, payload: Json) -> Hook:
        subagent, transcript = fields.text(payload, "agent_id"), fields.text(payload, "transcript_path")
        if subagent:
            # The stream leaves out a subagent's output tokens, and its last reply.
            self.follow(f"{transcript.removesuffix('.jsonl')}/subagents/agent-{subagent}.jsonl")
        match payload["hook_event_name"]:
            case "PreToolUse":
                return self.before(fields.text(payload, "tool_use_id"), self._call(payload))
            case "PostToolUse":
                return Hook(after=self._call(payload), result=fields.prose(payload.get("tool_response")))
            case "PostToolUseFailure" if (call := self._call(payload)).tool != EDIT:
                return Hook(after=call, result=fields.text(payload, "error"))
        return Hook()

    def answer(self, payload: Json, verdict: Verdict) -> Json:
        if payload.get("hook_event_name") != "PreToolUse":
            return {}
        output = {"hookEventName": "PreToolUse", "permissionDecision": "allow" if verdict.allowed else "deny"}
        if verdict.message:
            output["additionalContext" if verdict.allowed else "permissionDecisionReason"] = verdict.message
        return {"hookSpecificOutput": output}

    def _call(self, payload: Json) -> Call:
        name, arguments = fields.text(payload, "tool_name"), fields.table(payload, "tool_input")
        ours = self.journal["server"]
        if server := fields.text(payload, "mcp_server", "name"):
            if server in ours:
                return tools.keeps_books(arguments)
            return self.foreign(server, name.removeprefix(f"mcp__{server}__"), arguments)
        if name in ("Agent", "Task") and arguments.get("isolation") == "remote":
            # Such a subagent runs in the cloud, where no hook applies.
            return unknown(name, arguments)
        if name == "Monitor" and "command" in arguments:
            return replace(placed(_TOOLS["Bash"](arguments), payload), in_background=True)
        reads_our_resource = name == "ReadMcpResourceTool" and fields.text(arguments, "server") in ours
        if reads_our_resource or tools.served_by(ours, name):
            return tools.keeps_books(arguments)
        return placed(_TOOLS[name](arguments), payload) if name in _TOOLS else unknown(name, arguments)

    def on_event(self, event: Json) -> Iterator[Observation]:
        match event.get("type"):
            case "stream_event":
                yield from self._on_chunk(event)
            case "assistant":
                yield from self._on_reply(fields.table(event, "message"))
            case "user":
                for block in fields.items(event, "message", "content"):
                    yield from self._on_tool_result(block)
            case "system":
                yield from self._on_system(event)
            case "rate_limit_event":
                rejected = fields.text(event, "rate_limit_info", "status") == "rejected"
                self._resets_at = fields.figure(event, "rate_limit_info", "resetsAt") if rejected else None
            case "result":
                yield from self._on_result(event)

    def on_record(self, record: Json) -> Iterator[Observation]:
        yield from self.meter.record(*_opening(fields.table(record, "message")))

    def _on_system(self, event: Json) -> Iterator[Observation]:
        if event.get("subtype") == "init":
            servers = fields.items(event, "mcp_servers")
            states = {fields.text(server, "name"): fields.text(server, "status") for server in servers}
            for name in self.journal["server"]:
                if states.get(name) not in ("connected", "pending"):
                    yield self.unconnected(name, states.get(name) or "not loaded")
        elif event.get("status") == "requesting":
            yield UnderWay()
        elif event.get("subtype") == "api_retry":
            cause = fields.count(event, "error_status") or fields.text(event, "error")
            yield Line("note", f"The model service failed ({cause}); trying again.")

    def _on_chunk(self, event: Json) -> Iterator[Observation]:
        chunk, speaker = fields.table(event, "event"), fields.text(event, "parent_tool_use_id")
        if chunk.get("type") == "message_start":
            yield UnderWay()
            self._replies[speaker] = _opening(fields.table(chunk, "message"))
            yield from self.meter.record(*self._replies[speaker])
        elif chunk.get("type") == "message_delta" and speaker in self._replies:
            reply, model, opening = self._replies.pop(speaker)
            closing = _usage(fields.table(chunk, "usage"))
            whole = closing if closing.tokens > closing.output else replace(opening, output=closing.output)
            yield from self.meter.record(reply, model, whole)

    def _on_reply(self, message: Json) -> Iterator[Observation]:
        yield from self.meter.record(*_opening(message))
        for block in fields.items(message, "content"):
            if words := fields.text(block, "text").strip():
                yield Line("message", words)
            elif fields.text(block, "type") == "tool_use":
                name, arguments = fields.text(block, "name"), fields.table(block, "input")
                self._uses[fields.text(block, "id")] = (name, arguments)
                yield self.call_line(name, arguments)

    def _on_tool_result(self, block: Json) -> Iterator[Observation]:
        if fields.text(block, "type") != "tool_result":
            return
        use, failed = fields.text(block, "tool_use_id"), block.get("is_error") is True
        name, arguments = self._uses.pop(use, ("", {}))
        result = fields.prose(block.get("content"))
        yield from tools.result_lines(
            result.removeprefix("<tool_use_error>").removesuffix("</tool_use_error>"), failed=failed
        )
        if not failed and name in _GATED:
            yield from self.unasked(use)
        # An edit whose old text is absent is rejected before any hook, so only the stream shows it.
        elif failed and name in ("Edit", "Write") and result.startswith("<tool_use_error>"):
            yield EditFailed(fields.text(arguments, "file_path"))

    def _on_result(self, event: Json) -> Iterator[Observation]:
        # `usage` leaves out subagents and web searches; `modelUsage` and the dollars have everything.
        keys = ("inputTokens", "cacheReadInputTokens", "cacheCreationInputTokens", "outputTokens")
        by_model = {
            model: Usage(*(fields.count(counts, key) for key in keys))
            for model, counts in fields.table(event, "modelUsage").items()
        }
        yield from self.meter.settle(by_model, fields.figure(event, "total_cost_usd"))
        said = (
            fields.text(event, "result") or fields.prose(event.get("errors")) or fields.text(event, "subtype")
        )
        # A prompt that a failed hook rejected is reported as a success.
        if fields.text(event, "prompt_ending", "kind") == "no_verdict":
            yield Finished(False, "Tower's gate could not be reached, so Claude Code did not start work.")
        elif event.get("is_error") is False:
            yield Finished(True)
        else:
            yield from failure(said, fields.count(event, "api_error_status"), self._resets_at)


def _opening(message: Json) -> tuple[str, str, Usage]:
    return fields.text(message, "id"), fields.text(message, "model"), _usage(fields.table(message, "usage"))


def _usage(counts: Json) -> Usage:
    keys = ("input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens", "output_tokens")
    return Usage(*(fields.count(counts, key) for key in keys))
