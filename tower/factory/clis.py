"""The table of agent CLIs: what each can do, where it keeps its log-in, and which hosts it needs.

To add a CLI, add its name and row here, and its package to `tower/runners`. This module imports no
other part of Tower, so every layer can use it.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

Cli = Literal["claude", "codex", "gemini", "copilot"]
GateStrength = Literal["fails closed", "best effort", "asks"]
"""Strongest first."""


@dataclass(frozen=True)
class Capabilities:
    """What Tower can rely on in a runner. The defaults describe a written-out command."""

    gate: GateStrength = "asks"
    """How far its tool calls are gated. A written-out command is gated only where it asks."""
    sees_results: bool = False
    """A hook shows Tower what each tool call returned, before the model reads it."""
    reads_mentions: bool = False
    """It reads an `@path` in its prompt without calling a hook."""
    calls_a_model: bool = False
    """It is known to spend, even before it has reported a cost."""
    streams_json: bool = False
    """Each line of its output is a JSON event."""

    @property
    def has_hooks(self) -> bool:
        """It tells Tower of each tool call beforehand."""
        return self.gate != "asks"


@dataclass(frozen=True)
class PresetArguments:
    """The arguments that Tower removes when it reads a written-out command as the CLI's preset."""

    switches: str
    options: str
    """Options with a value, for which the preset's value is an adequate replacement."""
    overruled: str
    """Options with a value that matters, so the operator is warned that it is dropped."""
    subcommand: str | None = None


@dataclass(frozen=True)
class Provider:
    """Where an environment variable sends a CLI's prompts."""

    title: str | None = None
    """Its name, or `None` if the variable holds its URL."""
    companions: str = ""
    """Globs, separated by spaces, of the variables that go with it, such as its region and credentials."""
    only: str = "*"
    """A glob of the hosts that count as a choice."""
    unless: tuple[str, ...] = ()
    """Variables that overrule it."""
    usual: str | None = None
    """The host that is used without it, which is no choice."""


@dataclass(frozen=True)
class CliSpec:
    title: str
    maker: str
    """Its provider, unless another is chosen."""
    package: str
    """Its name on npm."""
    oldest: str
    """The first version whose hooks are known to hold a call as Tower needs."""
    tested: str
    """The version that `make test-agents` runs, which is the newest known to work."""
    capabilities: Capabilities
    key: str
    """The variable in which it looks for an API key."""
    folder: str
    """Its own folder, relative to the user's home."""
    folder_variable: str
    """The variable that moves that folder."""
    log_in: tuple[str, ...]
    """The files in that folder that hold its credentials."""
    hosts: tuple[str, ...]
    """Globs of the hosts of its model and its log-in."""
    arguments: PresetArguments
    ungating: tuple[str, ...]
    """Options that would turn off the gate or the meter."""
    other_keys: tuple[str, ...] = ()
    """More variables that log it in."""
    without_a_keychain: str = "Make an API key,"
    """How to log in without the keychain, which a sandbox hides. It is followed by "export KEY"."""
    variable_replaces_home: bool = False
    """`folder_variable` names the parent of `folder`, rather than the folder itself."""
    log_in_at_home: tuple[str, ...] = ()
    """More places that hold its log-in, relative to the user's home."""
    providers: Mapping[str, Provider] = field(default_factory=dict)
    """The variables that choose its provider, strongest first. No run starts while one would be dropped."""

    def own_folder(self, user_home: str, environment: Mapping[str, str]) -> str:
        moved = environment.get(self.folder_variable)
        return moved if moved and not self.variable_replaces_home else f"{moved or user_home}/{self.folder}"

    def log_in_places(self, user_home: str, environment: Mapping[str, str]) -> tuple[str, ...]:
        folder = self.own_folder(user_home, environment)
        return (
            *(f"{folder}/{name}" for name in self.log_in),
            *(f"{user_home}/{name}" for name in self.log_in_at_home),
        )


CLIS: Mapping[Cli, CliSpec] = {
    "claude": CliSpec(
        title="Claude Code",
        maker="Anthropic",
        package="@anthropic-ai/claude-code",
        oldest="2.1.295",
        tested="2.1.358",
        capabilities=Capabilities(
            "fails closed", sees_results=True, reads_mentions=True, calls_a_model=True, streams_json=True
        ),
        key="ANTHROPIC_API_KEY",
        other_keys=("ANTHROPIC_AUTH_TOKEN", "CLAUDE_CODE_OAUTH_TOKEN"),
        folder=".claude",
        folder_variable="CLAUDE_CONFIG_DIR",
        log_in=(".credentials.json",),
        log_in_at_home=(".claude.json",),
        hosts=("api.anthropic.com", "console.anthropic.com", "platform.claude.com", "claude.ai"),
        providers={
            "CLAUDE_CODE_USE_BEDROCK": Provider(
                "Amazon Bedrock", "AWS_* ANTHROPIC_BEDROCK_* ANTHROPIC_*MODEL"
            ),
            "CLAUDE_CODE_USE_FOUNDRY": Provider(
                "Microsoft Foundry", "AZURE_* ANTHROPIC_FOUNDRY_* ANTHROPIC_*MODEL"
            ),
            "CLAUDE_CODE_USE_ANTHROPIC_AWS": Provider("Claude on AWS", "AWS_* ANTHROPIC_AWS_*"),
            "CLAUDE_CODE_USE_ANTHROPIC_GOOGLE_CLOUD": Provider(
                "Claude on Google Cloud", "GOOGLE_* ANTHROPIC_GOOGLE_CLOUD_*"
            ),
            "CLAUDE_CODE_USE_MANTLE": Provider("Amazon Bedrock", "AWS_* ANTHROPIC_BEDROCK_*"),
            "CLAUDE_CODE_USE_VERTEX": Provider(
                "Google Vertex AI",
                "CLOUD_ML_REGION VERTEX_REGION_* GOOGLE_* GCLOUD_PROJECT ANTHROPIC_VERTEX_* ANTHROPIC_*MODEL",
            ),
            "ANTHROPIC_BASE_URL": Provider(companions="ANTHROPIC_*", usual="api.anthropic.com"),
        },
        arguments=PresetArguments(
            switches="-p --print --verbose --include-partial-messages --forward-subagent-text "
            "--strict-mcp-config --dangerously-skip-permissions --allow-dangerously-skip-permissions",
            options="--output-format --input-format --permission-mode",
            overruled="--settings --setting-sources --mcp-config",
        ),
        ungating=("--bare", "--safe-mode", "--settings", "--output-format"),
    ),
    "codex": CliSpec(
        title="Codex",
        maker="OpenAI",
        package="@openai/codex",
        oldest="0.177.3",
        tested="0.177.3",
        capabilities=Capabilities("fails closed", sees_results=True, calls_a_model=True, streams_json=True),
        key="CODEX_API_KEY",
        other_keys=("OPENAI_API_KEY",),
        without_a_keychain='Set `cli_auth_credentials_store = "file"` in its config.toml '
        "and run `codex login` again, or",
        folder=".codex",
        folder_variable="CODEX_HOME",
        log_in=("auth.json",),
        hosts=("api.openai.com", "auth.openai.com", "chatgpt.com"),
        arguments=PresetArguments(
            switches="- --json --skip-git-repo-check",
            options="-a --ask-for-approval",
            overruled="",
            subcommand="exec",
        ),
        ungating=("--ephemeral", "--cloud", "--remote"),
    ),
    "gemini": CliSpec(
        title="Gemini CLI",
        maker="Google",
        package="@google/gemini-cli",
        oldest="0.72.0",
        tested="0.72.0",
        capabilities=Capabilities(
            "best effort", sees_results=True, reads_mentions=True, calls_a_model=True, streams_json=True
        ),
        key="GEMINI_API_KEY",
        other_keys=("GOOGLE_API_KEY",),
        folder=".gemini",
        folder_variable="GEMINI_CLI_HOME",
        variable_replaces_home=True,
        log_in=("oauth_creds.json", "google_accounts.json", "gemini-credentials.json"),
        hosts=(
            "generativelanguage.googleapis.com",
            "cloudcode-pa.googleapis.com",
            "*aiplatform.googleapis.com",
            "oauth2.googleapis.com",
        ),
        providers={
            "GOOGLE_GENAI_USE_GCA": Provider("Gemini Code Assist", "GOOGLE_CLOUD_ACCESS_TOKEN"),
            "GOOGLE_GENAI_USE_VERTEXAI": Provider(
                "Vertex AI", "GOOGLE_API_KEY GOOGLE_APPLICATION_CREDENTIALS"
            ),
            "GOOGLE_VERTEX_BASE_URL": Provider(companions="GOOGLE_API_KEY GEMINI_CLI_CUSTOM_HEADERS"),
            "GOOGLE_GEMINI_BASE_URL": Provider(companions="GEMINI_API_KEY* GEMINI_CLI_CUSTOM_HEADERS"),
            "CODE_ASSIST_ENDPOINT": Provider(),
        },
        arguments=PresetArguments(
            switches="-y --yolo --skip-trust",
            options="-o --output-format --approval-mode",
            overruled="-p --prompt --allowed-mcp-server-names",
        ),
        ungating=("--sandbox", "-s", "--output-format", "-o"),
    ),
    "copilot": CliSpec(
        title="Copilot CLI",
        maker="GitHub",
        package="@github/copilot",
        oldest="1.0.102",
        tested="1.0.102",
        capabilities=Capabilities("best effort", sees_results=True, calls_a_model=True, streams_json=True),
        key="COPILOT_GITHUB_TOKEN",
        other_keys=("GH_TOKEN", "GITHUB_TOKEN"),
        without_a_keychain="Make a token that has the permission Copilot Requests,",
        folder=".copilot",
        folder_variable="COPILOT_HOME",
        log_in=("config.json", "providers.json"),
        log_in_at_home=(".config/github-copilot",),
        hosts=("*.githubcopilot.com", "*.*.githubcopilot.com", "api.github.com"),
        providers={
            "COPILOT_PROVIDERS_CONFIG": Provider(
                "the providers in that file", "COPILOT_MODEL COPILOT_OFFLINE"
            ),
            "COPILOT_PROVIDER_BASE_URL": Provider(
                companions="COPILOT_PROVIDER_* COPILOT_MODEL COPILOT_OFFLINE"
            ),
            "COPILOT_GH_HOST": Provider(unless=("COPILOT_PROVIDER_BASE_URL",), usual="github.com"),
            # People set it for `gh`. An Enterprise Server has no models of GitHub's to offer.
            "GH_HOST": Provider(only="*.ghe.com", unless=("COPILOT_GH_HOST", "COPILOT_PROVIDER_BASE_URL")),
        },
        arguments=PresetArguments(
            switches="--no-ask-user --disable-builtin-mcps --allow-all-tools --allow-all --yolo -s --silent",
            options="--output-format",
            overruled="-p --prompt --additional-mcp-config --usage-output-file",
        ),
        ungating=("--output-format",),
    ),
}
"""Ordered as `tower init` assigns them to agents."""

_OF_A_COMMAND = Capabilities()


def capabilities(cli: Cli | None) -> Capabilities:
    """Return a runner's capabilities. `None` means a custom command."""
    return CLIS[cli].capabilities if cli else _OF_A_COMMAND


def all_skills_folders(user_home: str, environment: Mapping[str, str]) -> tuple[str, ...]:
    """Return the folders of the user's own skills. The CLIs share one, and read each other's."""
    own = (spec.own_folder(user_home, variables) for spec in CLIS.values() for variables in ({}, environment))
    return tuple(dict.fromkeys(f"{folder}/skills" for folder in (f"{user_home}/.agents", *own)))


def all_log_in_places(user_home: str, environment: Mapping[str, str]) -> tuple[str, ...]:
    """Return every CLI's credential files, at their default paths and wherever the environment moves them."""
    return tuple(
        dict.fromkeys(
            place
            for spec in CLIS.values()
            for variables in ({}, environment)
            for place in spec.log_in_places(user_home, variables)
        )
    )
