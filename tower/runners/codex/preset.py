"""Codex: command hooks that block when they fail, and usage that is only live in its session files."""

import re
from collections.abc import Iterator, Mapping
from pathlib import Path

from tower.factory.model import Runner
from tower.rules.calls import BOOKKEEPING, Call, Verdict, unknown
from tower.runners import fields, instructions, tools, wiring
from tower.runners.agent_cli import AgentCli, base_urls, settings_in, tuned
from tower.runners.codex import config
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
    Unfit,
)
from tower.runners.prices import Usage
from tower.runners.stream import CliSession, placed

_TOOLS: Mapping[str, tools.Reader] = {
    "Bash": tools.runs("command"),
    "apply_patch": tools.patches("command"),
    "view_image": tools.reads("path"),
    **tools.bookkeeping(
        "update_plan tool_search list_agent_models clocksleep clockcurr_time get_goal create_goal "
        "update_goal send_message_to_user_async request_user_input_async list_mcp_resources "
        "list_mcp_resource_templates spawn_agent wait_agent send_input close_agent collaborationspawn_agent "
        "collaborationwait_agent collaborationlist_agents collaborationsend_message "
        "collaborationfollowup_task collaborationinterrupt_agent"
    ),
}
_STALE_PATCH = re.compile(r"apply_patch verification failed: Failed to find .*? in (/.*?):?$", re.MULTILINE)
_CHATTER = re.compile(
    r"^\S+ ERROR codex_core::tools::router: error=|^Reading prompt from stdin.*\n?", re.MULTILINE
)


class Codex(AgentCli):
    cli = "codex"

    def vet(self, runner: Runner, env: Mapping[str, str]) -> str:
        version = super().vet(runner, env)
        if not config.trusts_our_hooks(runner.program or self.cli, env):
            raise Unfit(
                f"Codex {version} does not accept Tower's hooks, so its tools would run ungated. "
                f"Update Tower, or go back with `npm install -g {self.spec.package}@{self.spec.oldest}`."
            )
        return version

    def configure(self, plan: Plan) -> Invocation:
        servers = wiring.toml_servers(
            plan, tool_timeout_sec=wiring.PATIENCE, default_tools_approval_mode="approve"
        )
        settings = {
            **config.carried_over(self.own_folder(plan)),
            **config.hooks(wiring.hook_command(plan)),
            "mcp_servers": servers,
            f"mcp_servers.{wiring.TOWER}.required": True,
            # Without this, Codex silently leaves out any other server that is slow to start.
            "mcp_optional_startup_grace_ms": 60_000,
            "approval_policy": "never",
            # Its sandbox cannot start inside Tower's. Elsewhere it stays, but the gate judges the network.
            "sandbox_mode": "danger-full-access" if plan.sandboxed else "workspace-write",
            "sandbox_workspace_write.network_access": True,
            # The provider runs this search, where no hook can see it.
            "web_search": "disabled",
            # After 30 s of a hold the model would be given turns to wait in, or to give up in.
            "features.code_mode.default_exec_yield_time_ms": wiring.PATIENCE * 1000,
            "shell_environment_policy.exclude": ["CODEX_API_KEY"],
        }
        if plan.tuning.effort:
            settings["model_reasoning_effort"] = plan.tuning.effort
        if plan.sandboxed:
            settings["analytics.enabled"] = False
        else:
            settings["sandbox_workspace_write.writable_roots"] = config.git_folders(plan.work_dir)
        argv = (
            *("exec", "--json", "--skip-git-repo-check", "--ignore-user-config"),
            *config.FEATURES,
            *config.as_options(settings),
            *tuned(plan, "--model", "{model}"),
        )
        found = instructions.gather(instructions.above(plan.work_dir, "AGENTS.md", "AGENTS.override.md"))
        return Invocation(argv, instructed_by=tuple(found))

    def needs(self, plan: Plan) -> Needs:
        own = self.own_folder(plan)
        theirs = config.carried_over(own)
        provider = fields.table(theirs, "model_providers", fields.text(theirs, "model_provider"))
        custom = base_urls({**plan.env, **theirs, **provider}, "OPENAI_BASE_URL|(chatgpt_|openai_)?base_url")
        return Needs(
            (*self.spec.hosts, *custom),
            log_in=self.log_in(plan),
            writable=(own,),
            settings=settings_in(own, {"config.toml": ""}, "hooks.json AGENTS.md .env plugins prompts rules"),
        )

    def session(self, folder: Path, prices: Prices) -> Session:
        return CodexSession(folder, prices)


class CodexSession(CliSession):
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
        # Codex takes an explicit "allow" for a failure of the hook.
        if payload.get("hook_event_name") != "PreToolUse" or verdict == Verdict(True):
            return {}
        denial = {"permissionDecision": "deny", "permissionDecisionReason": verdict.message or "[blocked]"}
        output = {"additionalContext": verdict.message} if verdict.allowed else denial
        return {"hookSpecificOutput": {"hookEventName": "PreToolUse", **output}}

    def _call(self, payload: Json) -> Call:
        name, arguments = fields.text(payload, "tool_name"), fields.table(payload, "tool_input")
        ours = self.journal["server"]
        reads_our_resource = name == "read_mcp_resource" and fields.text(arguments, "server") in ours
        if reads_our_resource or tools.served_by(ours, name):
            return tools.keeps_books(arguments)
        return placed(_TOOLS[name](arguments), payload) if name in _TOOLS else unknown(name, arguments)

    def on_event(self, event: Json) -> Iterator[Observation]:
        if fields.text(event, "item", "type") not in ("", "error"):
            yield UnderWay()
        match event.get("type"):
            case "item.started":
                yield from self._on_start(fields.table(event, "item"))
            case "item.completed":
                yield from self._on_end(fields.table(event, "item"))
            case "error":
                yield Line("note", fields.text(event, "message"))
            case "turn.completed":
                # This leaves out subagents, so it counts only if the session files said less.
                yield from self.meter.settle({"": _usage(fields.table(event, "usage"))})
                yield Finished(True)
            case "turn.failed":
                yield from failure(fields.text(event, "error", "message"))

    def _on_start(self, item: Json) -> Iterator[Observation]:
        match item.get("type"):
            case "command_execution":
                yield tools.call_line("Shell", {"command": _unwrapped(fields.text(item, "command"))})
                yield from self.unasked("Bash")
            case "file_change":
                for change in fields.items(item, "changes"):
                    yield tools.call_line("Edit", {"path": fields.text(change, "path")}, self.work_dir)
                yield from self.unasked("apply_patch")
            case "mcp_tool_call":
                name = f"{fields.text(item, 'server')}.{fields.text(item, 'tool')}"
                yield tools.call_line(name, fields.table(item, "arguments"))
            case "collab_tool_call":
                yield tools.call_line(fields.text(item, "tool"), {})

    def _on_end(self, item: Json) -> Iterator[Observation]:
        failed = item.get("status") == "failed"
        match item.get("type"):
            case "agent_message" if words := fields.text(item, "text").strip():
                yield Line("message", words)
            case "command_execution":
                yield from tools.result_lines(fields.text(item, "aggregated_output"), failed=failed)
            case "mcp_tool_call":
                result = fields.at(item, "result", "content") or item.get("error")
                yield from tools.result_lines(fields.prose(result), failed=failed)
            case "error":
                yield Line("error", fields.text(item, "message"))

    def on_stderr(self, text: str) -> Iterator[Observation]:
        """Parse standard error, the only place where denied calls and failed patches are reported."""
        if news := _CHATTER.sub("", text).strip("\n"):
            yield Line("stderr", news)
        yield from map(EditFailed, _STALE_PATCH.findall(text))

    def on_record(self, record: Json) -> Iterator[Observation]:
        if record.get("type") == "token_usage_record":
            reply, model = (fields.text(record, "payload", key) for key in ("response_id", "model"))
            yield from self.meter.record(reply, model, _usage(fields.table(record, "payload", "usage")))


def _usage(counts: Json) -> Usage:
    keys = ("input_tokens", "cached_input_tokens", "cache_write_input_tokens", "output_tokens")
    return Usage.of_prompt(*(fields.count(counts, key) for key in keys))


def _unwrapped(command: str) -> str:
    """Return the command as the agent wrote it, without Codex's `bash -lc` wrapper."""
    script = re.sub(r"^\S+ -l?c ", "", command)
    quoted = len(script) > 1 and script[0] == script[-1] and script[0] in "'\""
    return script[1:-1] if quoted else script
