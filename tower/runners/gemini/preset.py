"""Gemini CLI: it takes no settings on its command line, so each run gets a home of its own."""

import json
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from urllib.parse import urlsplit

from tower.factory.clis import CLIS
from tower.rules.calls import BOOKKEEPING, EDIT, READ, WEB, Call, Verdict, unknown
from tower.runners import fields, instructions, tools, wiring
from tower.runners.agent_cli import AgentCli, base_urls, tuned, user_home, users_settings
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

_HOME = "home"
# The stream does not give the model service's HTTP status, but the exit code is that status modulo 256.
_STATUSES = {status % 256: status for status in (401, 403, 429, 500, 502, 503, 504)}
_CHATTER = re.compile(
    r"^(?:YOLO mode is|Warning: (?:256|True).color|Ripgrep is not|Error executing tool|\s+at ).*\n?",
    re.MULTILINE,
)


def _fetches(arguments: Json) -> Call:
    """Build the call for a fetch, whose URLs are inside a prompt.

    A rule for one host must not allow a second.
    """
    words = f"{fields.text(arguments, 'url')} {fields.text(arguments, 'prompt')}".split()
    urls = [word for word in words if "://" in word]
    hosts = {urlsplit(url).netloc for url in urls}
    if len(hosts) == 1 and all(hosts):
        return Call(WEB, arguments, destination=urls[0])
    return unknown("web_fetch", arguments)


def _reads_many(arguments: Json) -> Call:
    """Treat a read of globs as a search of the folders that they start in."""
    globs = (glob for glob in fields.items(arguments, "include") if isinstance(glob, str))
    places = tuple(re.sub(r"[^/]*[*?\[{].*", "", glob) or "." for glob in globs)
    return Call(READ, arguments, paths=places or (".",), pattern="")


_TOOLS: Mapping[str, tools.Reader] = {
    "read_file": tools.reads("file_path"),
    "read_many_files": _reads_many,
    "grep_search": tools.searches("dir_path"),
    "replace": tools.edits("file_path"),
    "write_file": tools.edits("file_path"),
    "run_shell_command": tools.runs("command", "dir_path"),
    "web_fetch": _fetches,
    "google_web_search": tools.searches_the_web,
    **tools.bookkeeping(
        "list_directory glob write_todos update_topic invoke_agent complete_task activate_skill "
        "enter_plan_mode exit_plan_mode list_background_processes read_background_output list_mcp_resources"
    ),
}


class Gemini(AgentCli):
    cli = "gemini"

    def configure(self, plan: Plan) -> Invocation:
        theirs, ours = self.own_folder(plan), plan.folder / _HOME
        settings = _settings(plan, users_settings(theirs / "settings.json"))
        wiring.write(ours / ".gemini/settings.json", settings)
        # Links, so that a refreshed log-in is the user's too. In an untrusted folder only ~/.env is read.
        linked = (*self.spec.log_in, "GEMINI.md")
        for name, link in ({name: f".gemini/{name}" for name in linked} | {".env": ".env"}).items():
            if (theirs / name).exists():
                (ours / link).symlink_to(theirs / name)
        argv = (
            # A hook cannot grant a tool, so all are approved and the hook is the only barrier.
            *("--output-format", "stream-json", "--skip-trust", "--approval-mode", "yolo"),
            *(f"--allowed-mcp-server-names={name}" for name in wiring.server_urls(plan)),
            *tuned(plan, "--model", "{model}"),
        )
        # The settings of a trusted workspace can switch hooks off.
        env = {"GEMINI_CLI_HOME": str(ours), "GEMINI_CLI_TRUST_WORKSPACE": ""}
        renamed = fields.at(settings, "context", "fileName")
        names = (name for name in fields.items(renamed) or [renamed] if name and isinstance(name, str))
        places = (theirs / "GEMINI.md", *instructions.above(plan.work_dir, "GEMINI.md", *names))
        found = instructions.gather(places, imports_from=user_home(plan))
        return Invocation(argv, env, instructed_by=tuple(found))

    def needs(self, plan: Plan) -> Needs:
        theirs = self.own_folder(plan)
        log_in = self.log_in(plan)
        custom = base_urls(plan.env, "GOOGLE_(GEMINI|VERTEX)_BASE_URL|CODE_ASSIST_ENDPOINT")
        return Needs((*self.spec.hosts, *custom), log_in=(*log_in, theirs / ".env"), writable=log_in)

    def session(self, folder: Path, prices: Prices) -> Session:
        return GeminiSession(folder, prices)


def _settings(plan: Plan, theirs: Json) -> Json:
    # Only exit code 2 with a reason blocks, so any other failure of the client is turned into that.
    command = f"{wiring.hook_command(plan)} || {{ echo '[blocked] The gate gave no answer.' >&2; exit 2; }}"
    hook = {"type": "command", "command": command, "timeout": wiring.PATIENCE * 1000}
    auth = fields.table(theirs, "security", "auth")
    if plan.env.get(CLIS["gemini"].key):
        auth = {"selectedType": "gemini-api-key"}
    return {
        **{key: theirs[key] for key in ("model", "context", "privacy") if fields.table(theirs, key)},
        **({"privacy": {"usageStatisticsEnabled": False}} if plan.sandboxed else {}),
        "security": {"auth": auth},
        "general": {"enableAutoUpdate": False, "maxAttempts": 2},
        # The project's .env would otherwise be in the environment of every shell command, unlabelled.
        "advanced": {"ignoreLocalEnv": True},
        "hooks": {event: [{"hooks": [hook]}] for event in ("BeforeAgent", "BeforeTool", "AfterTool")},
        **wiring.json_servers(plan, timeout=wiring.PATIENCE * 1000),
    }


class GeminiSession(CliSession):
    def __init__(self, folder: Path, prices: Prices) -> None:
        super().__init__(folder, prices)
        self._words: list[str] = []
        self._warnings: dict[str, str] = {}
        self._error = ""

    def side_files(self) -> tuple[Path, ...]:
        """Return the records of the conversation and of each subagent's, which have every reply's tokens."""
        return tuple(sorted((self.folder / _HOME).glob(".gemini/tmp/*/chats/**/*.jsonl")))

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
        # Only the hook after a tool can send text to the model, so a warning waits for it.
        call = json.dumps([payload.get("tool_name"), payload.get("tool_input")], sort_keys=True)
        if verdict.message:
            self._warnings[call] = verdict.message
        if payload.get("hook_event_name") == "AfterTool" and call in self._warnings:
            return {"hookSpecificOutput": {"additionalContext": self._warnings.pop(call)}}
        return {"decision": "allow"}

    def _call(self, payload: Json) -> Call:
        name, arguments = fields.text(payload, "tool_name"), fields.table(payload, "tool_input")
        if server := fields.text(payload, "mcp_context", "server_name"):
            # A subagent's definition can bring a server of its own, under any name.
            if fields.text(payload, "mcp_context", "url") in self.journal["url"]:
                return tools.keeps_books(arguments)
            return self.foreign(server, fields.text(payload, "mcp_context", "tool_name"), arguments)
        return placed(_TOOLS[name](arguments), payload) if name in _TOOLS else unknown(name, arguments)

    def on_event(self, event: Json) -> Iterator[Observation]:
        speaks = event.get("type") == "message" and event.get("role") == "assistant"
        if speaks or event.get("type") == "tool_use":
            yield UnderWay()
        if speaks:
            self._words.append(fields.text(event, "content"))
            return
        yield from self._said()
        match event.get("type"):
            case "tool_use":
                name, arguments = fields.text(event, "tool_name"), fields.table(event, "parameters")
                yield self.call_line(name, arguments)
            case "tool_result":
                failed = event.get("status") != "success"
                result = fields.text(event, "output") or fields.text(event, "error", "message")
                yield from tools.result_lines(result, failed=failed)
            case "error":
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
            yield Line("stderr", news)
        # It names no server, and says the same of a connection that drops later and is made again.
        certain = len(self.journal["server"]) == 1 and not self.journal["asked"]
        if certain and re.search("^MCP issues detected", text, re.MULTILINE):
            yield self.unconnected(wiring.TOWER, "MCP issues detected")

    def on_record(self, record: Json) -> Iterator[Observation]:
        usage = _usage(fields.table(record, "tokens"), ("input", "cached", "total"))
        yield from self.meter.record(fields.text(record, "id"), fields.text(record, "model"), usage)

    def exited(self, code: int | None) -> Iterator[Observation]:
        yield from self._said()
        if self._error:
            yield from failure(self._error, _STATUSES.get(code or 0, 0))


def _usage(counts: Json, keys: tuple[str, str, str]) -> Usage:
    """Parse token usage.

    Thinking is billed as output but counted apart, so output is the total less the prompt.
    """
    prompt, cached, total = (fields.count(counts, key) for key in keys)
    return Usage.of_prompt(prompt, cached, 0, max(total - prompt, 0))
