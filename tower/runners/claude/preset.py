"""Claude Code: it loads the user's own settings, under a policy that admits only the hooks of plugins.

Tower's hooks come as a plugin. They are HTTP hooks that block when they fail.
"""

import json
import os
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from tower.durations import brief
from tower.factory.model import Runner
from tower.runners.agent_cli import AgentCli, base_urls, numbers, refuse, settings_in, tuned, unless_set
from tower.runners.claude import calls, settings
from tower.runners.claude.conversation import fault, inheritance
from tower.runners.claude.session import ClaudeSession
from tower.runners.claude.setup import Setup
from tower.runners.interface import Invocation, Json, Needs, Plan, Prices, Remark, Session
from tower.runners.launch import credentials, instructions, wiring
from tower.runners.launch.variables import direct_to, own_folder, user_home
from tower.runners.sessions.journal import Journal

_SETTINGS = (
    "settings.local.json .claude.json CLAUDE.md agents commands hooks local output-styles plugins rules skills "
    "workflows"
)
_ONLY_PLUGINS_HOOKS = json.dumps({"strictPluginOnlyCustomization": ["hooks"]})
_NO_HOOKS_MODES = ("CLAUDE_CODE_SAFE_MODE", "CLAUDE_CODE_SIMPLE")
_WAIT = "CLAUDE_CODE_PRINT_BG_WAIT_CEILING_MS"
_USUAL_WAIT = 600.0
_BACKGROUND = (
    "If you end your turn while a background command runs, you are woken when it ends. "
    "After {wait} it is killed and your run ends, so wait for a longer one within your turn. "
    "When your work is done, stop any server that you started."
)


class Claude(AgentCli):
    cli = "claude"
    local_files = ("CLAUDE.md", "AGENTS.md", ".claude/CLAUDE.md", ".claude/rules/**/*.md")

    def __init__(self) -> None:
        self._outdated: set[str | None] = set()
        """The programs that `vet` found to be older than the version tested."""

    def vet(self, runner: Runner, env: Mapping[str, str]) -> str:
        version = super().vet(runner, env)
        is_outdated = numbers(version) < numbers(self.spec.tested)
        (self._outdated.add if is_outdated else self._outdated.discard)(runner.program)
        return version

    def provider(self, runner: Runner, env: Mapping[str, str], folder: Path) -> str:
        with suppress(settings.BrokenSettings):
            env = self._setup(runner, env, folder, folder).effective_env
        return super().provider(runner, env, folder)

    def out_of_sandbox(self, runner: Runner, env: Mapping[str, str], folder: Path) -> Iterator[str]:
        return super().out_of_sandbox(runner, self._setup(runner, env, folder, folder).users_env, folder)

    def inspect(self, runner: Runner, env: Mapping[str, str], folder: Path) -> Iterator[Remark]:
        try:
            setup = self._setup(runner, env, folder, folder)
        except settings.BrokenSettings as error:
            yield error.obstacle
            return
        yield from setup.obstacles()
        beside = setup.own if env.get(self.spec.folder_variable) else setup.own.parent
        yield from setup.left_out(beside / ".claude.json")

    def cannot_resume(self, plan: Plan, conversation: str) -> str | None:
        return fault(own_folder(self.cli, plan.env), conversation)

    def configure(self, plan: Plan) -> Invocation:
        setup = self._setup_of(plan)
        refuse(setup.obstacles())
        found, unread = _instructions(plan, setup)
        _keep_for_the_session(plan, setup, found)
        servers = wiring.json_servers(plan, timeout=wiring.PATIENCE * 1000, alwaysLoad=True)
        wiring.write(plan.folder / "plugin/.claude-plugin/plugin.json", {"name": wiring.TOWER})
        wiring.write(plan.folder / "plugin/hooks/hooks.json", _hooks(plan, setup))
        argv = (
            *("-p", "--output-format", "stream-json", "--verbose"),
            # Without this the stream lacks each reply's output tokens.
            "--include-partial-messages",
            *("--disallowedTools", ",".join(calls.SWITCHED_OFF)),
            *("--mcp-config", wiring.write(plan.folder / "mcp.json", servers)),
            *(() if "mcp" in plan.runner.load else ("--strict-mcp-config",)),
            # Nobody is there to ask, so whatever Tower's hooks do not allow is denied.
            *("--permission-mode", "default", "--setting-sources", ",".join(setup.sources)),
            *(() if setup.loads_hooks else ("--managed-settings", _ONLY_PLUGINS_HOOKS)),
            *("--plugin-dir", str(plan.folder / "plugin")),
            *("--settings", wiring.write(plan.folder / "settings.json", _settings(plan, setup))),
            *(
                "--append-system-prompt-file",
                wiring.write(plan.folder / "system.md", _system_prompt(plan, setup, unread)),
            ),
            *tuned(plan, "--model", "{model}", "--effort", "{effort}"),
            *_resuming(plan, setup),
        )
        # Six retries last over 30 seconds. Its own ten would spend three minutes on a lapsed log-in.
        env = unless_set(plan, CLAUDE_CODE_MAX_RETRIES="6", DISABLE_AUTOUPDATER="1")
        # Its own notes would carry what one run read into the next, with no label.
        env |= unless_set(plan, CLAUDE_CODE_DISABLE_AUTO_MEMORY="1")
        env |= {name: "0" for name in _NO_HOOKS_MODES if name in plan.env}
        if plan.sandboxed:
            # Each of its reports and checks for updates would be a prompt at the gate.
            env |= unless_set(plan, CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC="1")
        return Invocation(argv, env, instructed_by=tuple(found))

    def needs(self, plan: Plan) -> Needs:
        setup = self._setup_of(plan)
        # An agent can write a repository's settings, so a host that only they name is judged by the gate.
        env = setup.users_env
        return Needs(
            (*self.spec.hosts, *credentials.cloud_hosts(env), *base_urls(env, r"ANTHROPIC_(\w+_)?BASE_URL")),
            log_in=(*self.log_in(plan), *(user_home(plan.env) / name for name in self.spec.log_in_at_home)),
            writable=(setup.own,),
            settings=settings_in(setup.own, {"settings.json": "{}"}, _SETTINGS),
            shown=credentials.cloud_files(env),
        )

    def session(self, folder: Path, prices: Prices) -> Session:
        return ClaudeSession(folder, prices)

    def _setup(self, runner: Runner, env: Mapping[str, str], work_dir: Path, checkout: Path) -> Setup:
        own = own_folder(self.cli, env)
        layers = settings.read_layers(own, work_dir, checkout)
        return Setup(runner, env, own, work_dir, layers, is_current=runner.program not in self._outdated)

    def _setup_of(self, plan: Plan) -> Setup:
        return replace(
            self._setup(plan.runner, plan.env, plan.work_dir, plan.checkout), sandboxed=plan.sandboxed
        )


def _resuming(plan: Plan, setup: Setup) -> tuple[str, ...]:
    """Return the arguments that resume a conversation, and tell the session what that has already cost."""
    if plan.conversation is None or plan.conversation.resume is None:
        return ()
    inherited, journal = inheritance(setup.own, plan.conversation.resume), Journal(plan.folder)
    journal.add("totals", json.dumps(inherited.totals))
    journal.add("charged", *inherited.replies)
    return (f"--resume={plan.conversation.resume}",)


def _hooks(plan: Plan, setup: Setup) -> Json:
    hook = {
        "type": "http",
        "url": f"{plan.api_url}/hook",
        "headers": wiring.authorisation(plan),
        "timeout": wiring.PATIENCE,
        "onFailure": "block",
    }
    events = ["UserPromptSubmit", "SubagentStart", "PreToolUse", "PermissionRequest"]
    events += ["InstructionsLoaded", "ConfigChange", *(["PreSkillShellCommand"] if setup.is_current else [])]
    after = [{"matcher": "|".join(calls.GATED), "hooks": [hook]}]
    hooks = {event: [{"hooks": [hook]}] for event in events}
    # The end of a turn has nothing to guard, so a failure lets it end.
    stop = [{"hooks": [{key: value for key, value in hook.items() if key != "onFailure"}]}]
    return {"hooks": {**hooks, "PostToolUse": after, "PostToolUseFailure": after, "Stop": stop}}


def _settings(plan: Plan, setup: Setup) -> Json:
    """Add to the overrides what keeps the user's settings from stopping or diverting Tower's hooks."""
    overrides = dict(setup.overrides())
    overrides["enabledPlugins"] |= {f"{wiring.TOWER}@inline": True}
    env, theirs = overrides["env"], settings.environment(setup.layers)
    env |= {name: "0" for name in _NO_HOOKS_MODES if name in theirs}
    if any(name.lower().endswith("_proxy") for name in theirs):
        env |= direct_to(plan.api_url, {} if plan.sandboxed else setup.effective_env)
    if settings.strongest(setup.layers, "allowedHttpHookUrls") is not None:
        overrides["allowedHttpHookUrls"] = [f"{plan.api_url}/hook"]
    return overrides


def _instructions(plan: Plan, setup: Setup) -> tuple[dict[str, str], dict[str, str]]:
    """Return the text of the instruction files by path: all of them, and those that the CLI will not read."""
    files = list(instructions.of_claude(plan.work_dir, setup.own))
    unread = [path for path in files if _source_of(path, setup.own) in setup.skipped]
    if not os.path.exists(plan.work_dir / "CLAUDE.local.md"):
        unread.append(plan.checkout / "CLAUDE.local.md")
    home = user_home(plan.env)
    everything = instructions.gather([*files, *unread], imports_from=home)
    return everything, instructions.gather(unread, imports_from=home)


def _source_of(path: Path, own: Path) -> settings.Source:
    return "user" if path.is_relative_to(own) else "local" if path.name == "CLAUDE.local.md" else "project"


def _system_prompt(plan: Plan, setup: Setup, unread: Mapping[str, str]) -> str:
    """A compaction drops the first message, and keeps this."""
    parts = [_BACKGROUND.format(wait=brief(_patience(setup)))]
    parts += [f"From {path}:\n\n{text}" for path, text in unread.items() if text]
    with suppress(FileNotFoundError):
        parts.append(plan.instructions.read_text(encoding="utf-8"))
    return "\n\n".join(parts)


def _keep_for_the_session(plan: Plan, setup: Setup, found: Mapping[str, str]) -> None:
    folders = [*setup.folders["user"], *setup.folders["project"], plan.checkout / ".claude"]
    folders += [settings.MANAGED / ".claude", *(folder for each in setup.plugins for folder in each.folders)]
    journal = Journal(plan.folder)
    journal.add("skills", *map(str, folders))
    journal.add("instructions", *found)
    journal.add("home", str(user_home(plan.env)))
    journal.add("patience", str(_patience(setup)))


def _patience(setup: Setup) -> float:
    """Return the seconds that a turn may wait for background work."""
    given = setup.effective_env.get(_WAIT, "")
    # The CLI applies this limit only to subagents. To it, 0 means none.
    return (int(given) / 1000 or wiring.PATIENCE) if given.isdecimal() and len(given) < 16 else _USUAL_WAIT
