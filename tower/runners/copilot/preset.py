"""GitHub Copilot CLI: a home of the run's own, hooks from a plugin, and usage from its telemetry file."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path

from tower.factory.model import Runner
from tower.runners.agent_cli import AgentCli, base_urls, refuse, settings_in, tuned, unless_set
from tower.runners.copilot import home, policy, registry
from tower.runners.copilot.remarks import remarks
from tower.runners.copilot.session import EVENTS, OWN_LSP, SPANS, TOTALS, CopilotSession
from tower.runners.copilot.settings import CopilotSettings, names_language_servers, read
from tower.runners.interface import Invocation, Needs, Plan, Prices, Remark, Session, Unfit
from tower.runners.launch import instructions, providers, wiring
from tower.runners.launch.variables import direct_to, own_folder, user_home
from tower.runners.sessions import fields, resuming
from tower.runners.sessions.journal import Journal

_HOOKS = ("userPromptSubmitted", "preToolUse", "postToolUse", "postToolUseFailure")
_INSTRUCTIONS = ("AGENTS.md", "CLAUDE.md", "GEMINI.md", ".github/copilot-instructions.md")
_PROTECTED = (
    "config.json permissions-config.json providers.json lsp-config.json copilot-instructions.md "
    "agents extensions hooks installed-plugins instructions skills pkg"
)


class Copilot(AgentCli):
    cli = "copilot"
    opens_conversation = ("--resume={id}", "-C", "{folder}")
    local_files = (*_INSTRUCTIONS, ".github/instructions/**/*.md")

    def configure(self, plan: Plan) -> Invocation:
        refuse(policy.obstacles(policy.in_force()))
        # A broken file must not leave the prompt to another provider.
        registry.urls(plan.env)
        settings, load = CopilotSettings.find(plan.env, plan.work_dir, plan.checkout), plan.runner.load
        if names_language_servers(plan.work_dir):
            Journal(plan.folder).add(OWN_LSP, "yes")
        servers = wiring.json_servers(plan, tools=["*"], timeout=wiring.PATIENCE * 1000)
        argv = (
            # No tool is approved in advance, so one that changes things needs the hook's approval.
            *("--output-format", "json", "--no-ask-user", "--plugin-dir", _gate_plugin(plan)),
            *("--additional-mcp-config", "@" + wiring.write(plan.folder / "mcp.json", servers)),
            *(() if "mcp" in load else ("--disable-builtin-mcps",)),
            # Only trust loads a repository's plugins, and it loads the hooks and servers with them.
            *(("--trust-folder",) if settings.trusted and {"hooks", "mcp", "plugins"} <= {*load} else ()),
            *("--usage-output-file", str(plan.folder / TOTALS)),
            *tuned(plan, "--model", "{model}", "--reasoning-effort", "{effort}", "--context", "{context}"),
        )
        if conversation := resuming.begin(plan):
            argv += (f"--resume={conversation}", *resuming.in_own_folder(plan))
        env = {
            "COPILOT_HOME": str(home.make(plan, settings)),
            "COPILOT_ALLOW_ALL": "false",
            **unless_set(
                plan,
                GITHUB_COPILOT_PROMPT_MODE_REPO_HOOKS=str(settings.trusted and "hooks" in load).lower(),
                GITHUB_COPILOT_PROMPT_MODE_WORKSPACE_MCP=str(settings.trusted and "mcp" in load).lower(),
            ),
            "COPILOT_OTEL_EXPORTER_TYPE": "file",
            "COPILOT_OTEL_FILE_EXPORTER_PATH": str(plan.folder / SPANS),
            **(direct_to(plan.api_url, plan.env) if settings.user.get("proxyUrl") else {}),
        }
        places = (
            *instructions.above(plan.work_dir, *_INSTRUCTIONS),
            *plan.work_dir.glob(".github/instructions/**/*.md"),
        )
        found = instructions.gather(places, imports_from=user_home(plan.env))
        return Invocation(argv, env, instructed_by=tuple(found))

    def cannot_resume(self, plan: Plan, conversation: str) -> str | None:
        sessions, glob = own_folder(self.cli, plan.env) / home.SESSIONS, f"{conversation}/{EVENTS}"
        return resuming.fault(conversation, sessions, glob, lambda it: fields.text(it, "data", "sessionId"))

    def provider(self, runner: Runner, env: Mapping[str, str], folder: Path) -> str:
        with suppress(Unfit):
            if urls := registry.urls(env):
                model = env.get("COPILOT_MODEL") or fields.text(
                    read(own_folder(self.cli, env) / "settings.json"), "model"
                )
                chosen = urls.get(model.partition("/")[0])
                hosts = dict.fromkeys(map(providers.host, [chosen] if chosen else urls.values()))
                return " or ".join(hosts if chosen else (self.spec.maker, *hosts))
        return super().provider(runner, env, folder)

    def inspect(self, runner: Runner, env: Mapping[str, str], folder: Path) -> Iterable[Remark]:
        return remarks(runner, env, folder)

    def needs(self, plan: Plan) -> Needs:
        own = own_folder(self.cli, plan.env)
        blank = {"settings.json": "{}", "mcp-config.json": '{"mcpServers": {}}'}
        return Needs(
            self._model_hosts(plan.env),
            log_in=(*self.log_in(plan), registry.file(plan.env)),
            writable=tuple(own / name for name in home.WRITTEN),
            settings=settings_in(own, blank, _PROTECTED),
        )

    def _model_hosts(self, env: Mapping[str, str]) -> tuple[str, ...]:
        """With only the operator's own provider it does not need GitHub's API, through which data could leave."""
        host = providers.host(env.get("COPILOT_GH_HOST") or env.get("GH_HOST") or "github.com")
        github = (*self.spec.hosts, *([] if host == "github.com" else [f"api.{host}", f"copilot-api.{host}"]))
        if listed := registry.urls(env):
            return (*listed.values(), *(() if env.get("COPILOT_OFFLINE") == "true" else github))
        return base_urls(env, "COPILOT_PROVIDER_BASE_URL") or github

    def session(self, folder: Path, prices: Prices) -> Session:
        return CopilotSession(folder, prices)


def _gate_plugin(plan: Plan) -> str:
    """Write Tower's hooks as a plugin, which outlasts `disableAllHooks` and sees a call after all other hooks.

    They are commands because Copilot drops an `http://` hook.
    """
    plugin, command = plan.folder / "plugin", wiring.hook_command(plan)
    hook = {"type": "command", "timeoutSec": wiring.PATIENCE}
    hooks = {event: [hook | {"bash": f"{command} {event}"}] for event in _HOOKS}
    hooks["agentStop"] = [hook | {"bash": wiring.unguarded(f"{command} agentStop")}]
    wiring.write(plugin / "plugin.json", {"name": "tower", "version": "1.0.0", "hooks": "hooks.json"})
    wiring.write(plugin / "hooks.json", {"version": 1, "hooks": hooks})
    return str(plugin)
