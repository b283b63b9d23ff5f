"""Every way in which an agent CLI behaves differently under Tower than alone.

The parity tests allow no other difference, `tower doctor` reports those that apply to a folder, and
`python -m scripts.differences` writes the table in docs/settings.md.
"""

from collections.abc import Mapping
from dataclasses import dataclass

from tower.factory.clis import Cli
from tower.factory.model import Extension


@dataclass(frozen=True)
class Difference:
    cli: Cli | None
    """`None` if it holds for all of them."""
    name: str
    what: str
    """What is left out or changed, as a sentence."""
    why: str
    load: Extension | None = None
    """The value of a runner's `load` that removes the difference."""
    other_remedy: str = ""
    """Any other setting that removes it."""

    @property
    def id(self) -> str:
        return f"{self.cli or 'all'}.{self.name}"

    @property
    def remedy(self) -> str:
        return f'`load = ["{self.load}"]`' if self.load else self.other_remedy


_ALL = (
    Difference(
        None,
        "environment",
        "Variables that the factory does not name are left out, API keys included.",
        "A secret or a bill must not follow from what happens to be exported.",
        other_remedy="`env_from`",
    ),
    Difference(
        None,
        "gate",
        "A call that Tower's gate holds or refuses does not run, even if your settings allow it.",
        "That is what the gate is for.",
        other_remedy="`[taint]`",
    ),
    Difference(
        None,
        "sandbox",
        "In Tower's sandbox, private files are hidden and most folders are read-only.",
        "That is what the sandbox is for.",
        other_remedy="`writable`",
    ),
)

_CLAUDE: tuple[Difference, ...] = (
    Difference(
        "claude",
        "hooks",
        "Hooks in settings, skills and agents do not run.",
        "They run commands, and can rewrite a call, where the gate does not see it.",
        load="hooks",
    ),
    Difference(
        "claude",
        "helpers",
        "A repository's `apiKeyHelper` and the like, and its variables that wrap the shell, are ignored.",
        "They run commands where the gate does not see it.",
        load="hooks",
    ),
    Difference(
        "claude",
        "mcp",
        "MCP servers in `.mcp.json`, your own configuration, agents and plugins are not started.",
        "They start unasked, and their results carry no label.",
        load="mcp",
    ),
    Difference(
        "claude",
        "plugins",
        "A plugin that has hooks, monitors or a language server, or is not installed yet, is left out whole.",
        "It runs programs where the gate does not see it.",
        load="plugins",
    ),
    Difference(
        "claude",
        "sources",
        "Your set-up, or the project's, gives only its rules, model, effort, `env` and instructions if it has hooks "
        "under a managed policy or an older CLI, or names a proxy in the sandbox.",
        "Claude Code then has no way to load the rest without those.",
        other_remedy='`load = ["hooks"]`; export the proxy instead',
    ),
    Difference(
        "claude",
        "tools",
        "Its tools for worktrees, cron, remote triggers and push notifications are switched off.",
        "They would move work out of the run's folder, or past its end.",
    ),
    Difference(
        "claude",
        "memory",
        "Auto memory is off.",
        "It would carry what one run has read into another, without its label.",
        other_remedy="`CLAUDE_CODE_DISABLE_AUTO_MEMORY` in `env`",
    ),
)

_CODEX: tuple[Difference, ...] = (
    Difference(
        "codex",
        "hooks",
        "Your hooks, a project's hooks and the `notify` program do not run. Managed hooks do.",
        "They run outside the gate, and a hook can rewrite a call that the gate has passed.",
        load="hooks",
    ),
    Difference(
        "codex",
        "mcp",
        "Your MCP servers and a project's are not started.",
        "They start outside the gate. The factory's own servers are gated.",
        load="mcp",
    ),
    Difference(
        "codex",
        "plugins",
        "Plugins and apps are off.",
        "They bring hooks and servers of their own.",
        load="plugins",
    ),
    Difference(
        "codex",
        "unseen",
        "Web search is off, and commands get no terminal to type into.",
        "Neither passes a hook.",
    ),
    Difference(
        "codex",
        "memories",
        "Memories are off.",
        "They would carry what one run has read into another, without its label.",
    ),
    Difference(
        "codex",
        "approvals",
        "It asks for no approvals. Unless its settings choose a sandbox, it gets `workspace-write`, "
        "and can also write your caches.",
        "Alone it relies on a person to approve each exception.",
        other_remedy="Codex's `sandbox_mode`",
    ),
    Difference(
        "codex",
        "unconfined",
        "Where its own sandbox cannot start, it runs without one, unless its settings choose one.",
        "Without user namespaces, every command would fail. The gate still judges each call.",
        other_remedy="a system that allows user namespaces",
    ),
    Difference(
        "codex",
        "workspace",
        "Under `workspace-write` it can also commit, write the `writable` folders, "
        "and use the network unless `network_access = false`.",
        "Alone it would ask you for each. The gate asks instead.",
    ),
    Difference(
        "codex",
        "background",
        "If it ends its turn while a command is running, it gets one more turn to wait for it.",
        "`codex exec` would kill the command and report success.",
    ),
)

_GEMINI: tuple[Difference, ...] = (
    Difference(
        "gemini",
        "hooks",
        "Your hooks and the project's do not run.",
        "They run programs that the gate does not see.",
        load="hooks",
    ),
    Difference(
        "gemini",
        "extension-hooks",
        "Extensions are loaded without their hooks.",
        "These run after the gate, and can rewrite a call that it has allowed.",
        load="plugins",
    ),
    Difference(
        "gemini",
        "mcp",
        "MCP servers and tool discovery commands in settings and extensions do not start.",
        "They run programs that the gate does not see. Declare servers in the factory.",
        load="mcp",
    ),
    Difference(
        "gemini",
        "env",
        "A project's `.env` gives only the model, the provider and its key. `.gemini/.env` is loaded whole.",
        "Every command would get its secrets. A run that loads it starts as private.",
        load="env",
    ),
    Difference(
        "gemini",
        "project-telemetry",
        "A project's settings and variables for telemetry and the local model router are ignored.",
        "A run could edit them, and have the next one send its prompts elsewhere.",
    ),
    Difference(
        "gemini",
        "memory",
        "A run reads your private memory of the project, but what it adds there ends with it.",
        "It would instruct every later run, and your own sessions.",
    ),
    Difference(
        "gemini",
        "commands",
        "A custom command in a flight is not expanded.",
        "Gemini expands one only at the start of a prompt, where Tower's briefing is.",
        other_remedy="a skill",
    ),
    Difference(
        "gemini",
        "container",
        "`tools.sandbox` is ignored.",
        "Tower's hook cannot run in the CLI's container.",
        other_remedy="`sandbox = true`",
    ),
)

_COPILOT: tuple[Difference, ...] = (
    Difference(
        "copilot",
        "hooks",
        "Your hooks, and a trusted repository's, do not run. An agent of yours that has hooks is turned off.",
        "They run commands that the gate does not see.",
        load="hooks",
    ),
    Difference(
        "copilot",
        "mcp",
        "Your MCP servers, a trusted repository's and GitHub's built-in ones are not started. "
        "A custom agent that has servers is turned off.",
        "They start outside the gate, and Tower cannot tell what their tools do.",
        load="mcp",
    ),
    Difference(
        "copilot",
        "plugins",
        "Plugins and extensions are not loaded.",
        "They can bring hooks and servers of their own.",
        load="plugins",
    ),
    Difference(
        "copilot",
        "restrictions",
        "A repository's `deniedUrls`, `disabledSkills` and `disabledMcpServers` hold, "
        "though Copilot alone ignores them when its prompt is piped in.",
        "What you have forbidden stays forbidden.",
    ),
)

DIFFERENCES: Mapping[str, Difference] = {
    each.id: each for each in (*_ALL, *_CLAUDE, *_CODEX, *_GEMINI, *_COPILOT)
}
