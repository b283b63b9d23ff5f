"""GitHub Copilot CLI: hooks from a plugin, and usage that is only live in its telemetry file."""

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from tower.rules.calls import BOOKKEEPING, EDIT, Call, Verdict, unknown
from tower.runners import fields, instructions, tools, wiring
from tower.runners.agent_cli import AgentCli, base_urls, settings_in, tuned, user_home, users_settings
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

_EVENTS = ("userPromptSubmitted", "preToolUse", "postToolUse", "postToolUseFailure")
_INSTRUCTIONS = ("AGENTS.md", "CLAUDE.md", "GEMINI.md", ".github/copilot-instructions.md")
_SPANS = "spans.jsonl"
_TOTALS = "usage.json"
_TOOLS: Mapping[str, tools.Reader] = {
    "view": tools.reads("path"),
    "grep": tools.searches("paths", "path"),
    "rg": tools.searches("paths", "path"),
    "create": tools.edits("path"),
    "edit": tools.edits("path"),
    "apply_patch": tools.patches("input"),
    "bash": tools.runs("command"),
    "web_fetch": tools.fetches("url"),
    "web_search": tools.searches_the_web,
    **tools.bookkeeping(
        "glob sql update_todo report_intent task task_complete read_agent list_agents write_agent skill "
        "read_bash stop_bash list_bash fetch_copilot_cli_documentation"
    ),
}


class Copilot(AgentCli):
    cli = "copilot"

    def configure(self, plan: Plan) -> Invocation:
        # A plugin's hooks outlast `disableAllHooks`. They are commands because it drops an `http://` hook.
        plugin, command = plan.folder / "plugin", wiring.hook_command(plan)
        hook = {"type": "command", "timeoutSec": wiring.PATIENCE}
        hooks = {event: [hook | {"bash": f"{command} {event}"}] for event in _EVENTS}
        wiring.write(plugin / "plugin.json", {"name": "tower", "version": "1.0.0", "hooks": "hooks.json"})
        wiring.write(plugin / "hooks.json", {"version": 1, "hooks": hooks})
        servers = wiring.json_servers(plan, tools=["*"], timeout=wiring.PATIENCE * 1000)
        theirs = users_settings(self.own_folder(plan) / "mcp-config.json")
        unwanted = (name for name in fields.table(theirs, "mcpServers") if name not in servers["mcpServers"])
        argv = (
            # No tool is approved in advance, so one that changes things needs the hook's approval.
            *("--output-format", "json", "--no-ask-user", "--plugin-dir", str(plugin)),
            *("--additional-mcp-config", "@" + wiring.write(plan.folder / "mcp.json", servers)),
            *("--disable-builtin-mcps", *(f"--disable-mcp-server={name}" for name in unwanted)),
            *("--usage-output-file", str(plan.folder / _TOTALS)),
            *tuned(plan, "--model", "{model}", "--reasoning-effort", "{effort}", "--context", "{context}"),
        )
        env = {
            "COPILOT_ALLOW_ALL": "false",
            "COPILOT_OTEL_EXPORTER_TYPE": "file",
            "COPILOT_OTEL_FILE_EXPORTER_PATH": str(plan.folder / _SPANS),
        }
        places = (
            *instructions.above(plan.work_dir, *_INSTRUCTIONS),
            *plan.work_dir.glob(".github/instructions/**/*.md"),
        )
        found = instructions.gather(places, imports_from=user_home(plan))
        return Invocation(argv, env, instructed_by=tuple(found))

    def needs(self, plan: Plan) -> Needs:
        own = self.own_folder(plan)
        # With the operator's own provider it does not need GitHub's API, through which data could leave.
        models = base_urls(plan.env, "COPILOT_PROVIDER_BASE_URL") or self.spec.hosts
        blank = {"settings.json": "{}", "mcp-config.json": '{"mcpServers": {}}'}
        return Needs(
            models,
            log_in=self.log_in(plan),
            writable=(own,),
            settings=settings_in(own, blank, "config.json agents hooks installed-plugins skills pkg"),
        )

    def session(self, folder: Path, prices: Prices) -> Session:
        return CopilotSession(folder, prices)


class CopilotSession(CliSession):
    def __init__(self, folder: Path, prices: Prices) -> None:
        super().__init__(folder, prices)
        self._usd_per_credit = prices.usd_per_credit
        self._other_servers: set[str] = set()
        self._error: Json = {}

    def side_files(self) -> tuple[Path, ...]:
        return (self.folder / _SPANS,)

    def hook(self, payload: Json) -> Hook:
        name = fields.text(payload, "toolName")
        match payload["hook_event_name"]:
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

    def _call(self, payload: Json) -> Call:
        name, arguments = fields.text(payload, "toolName"), _arguments(payload.get("toolArgs"))
        if name in _TOOLS:
            return placed(_TOOLS[name](arguments), payload)
        return tools.keeps_books(arguments) if self._is_ours(name) else unknown(name, arguments)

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
        match event.get("type"):
            case "model.call_start" | "assistant.message_start":
                yield UnderWay()
            case "assistant.message" if words := fields.text(data, "content").strip():
                yield Line("message", words)
            case "tool.execution_start":
                name, arguments = fields.text(data, "toolName"), _arguments(data.get("arguments"))
                yield self.call_line(name, arguments)
            case "tool.execution_complete" if data.get("success"):
                yield from tools.result_lines(fields.text(data, "result", "content"))
            case "tool.execution_complete":
                yield from tools.result_lines(fields.text(data, "error", "message"), failed=True)
            case "session.mcp_server_status_changed":
                yield from self._on_server(fields.text(data, "serverName"), fields.text(data, "status"))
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
            if status in ("failed", "needs-auth", "disabled"):
                yield self.unconnected(name, status)
        elif status != "disabled":
            self._other_servers.add(name)

    def on_record(self, record: Json) -> Iterator[Observation]:
        span = fields.table(record, "attributes")
        if span.get("gen_ai.operation.name") != "chat":
            return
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
        yield from self.meter.record(fields.text(record, "spanId"), model, usage, usd)

    def exited(self, code: int | None) -> Iterator[Observation]:
        totals = None
        with suppress(OSError):
            totals = fields.parse((self.folder / _TOTALS).read_bytes())
        keys = ("inputTokens", "cacheReadTokens", "cacheWriteTokens", "outputTokens")
        by_model = {
            model: Usage.of_prompt(*(fields.count(metrics, "usage", key) for key in keys))
            for model, metrics in fields.table(totals, "modelMetrics").items()
        }
        yield from self.meter.settle(by_model, self._dollars(fields.count(totals, "totalNanoAiu")))

    def _dollars(self, nano_credits: int) -> float:
        return nano_credits / 1e9 * self._usd_per_credit


def _arguments(given: object) -> Json:
    """Parse a tool's arguments: an object, JSON text, or the bare text of a patch."""
    return fields.parse(given) or {"input": given} if isinstance(given, str) else fields.table(given)
