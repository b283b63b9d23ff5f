"""Decides how much of the user's set-up a run of Claude Code loads, and what Tower's own settings override."""

import os
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from tower.factory.model import Runner
from tower.rules.briefing import scrubbed
from tower.runners.claude import extensions, settings
from tower.runners.claude.settings import Source, Tier
from tower.runners.differences import DIFFERENCES
from tower.runners.interface import Json, LeftOut, Obstacle
from tower.runners.launch.variables import PROXY
from tower.runners.sessions import fields

_HELPERS = (
    *("apiKeyHelper", "awsAuthRefresh", "awsCredentialExport"),
    *("gcpAuthRefresh", "otelHeadersHelper", "proxyAuthHelper"),
)
"""Settings that hold a command, which the CLI runs with no tool call."""
_STARTS_PROGRAMS = re.compile(
    r"CLAUDE_CODE_(SHELL(_PREFIX)?|PLUGIN_\w+)|CLAUDE_ENV_FILE|BASH_ENV|ZDOTDIR|SHELL|LD_(PRELOAD|AUDIT)"
    r"|DYLD_INSERT_LIBRARIES"
)
"""Variables that make it run something other than the command that the gate saw."""
_FINDS_PROGRAMS = re.compile(r"PATH|HOME|CLAUDE_CONFIG_DIR|(NODE|BUN)_OPTIONS|(GIT|XDG|LD|DYLD)_\w+")
"""Variables that only the CLI may take from a repository. In Tower's settings they would escape its checks."""
_ADDRESS = re.compile(
    r"(ANTHROPIC|CLAUDE)_\w*(URL|SOCKET|RESOURCE)|AWS_ENDPOINT_URL\w*|(OTEL|BETA_TRACING)_\w*ENDPOINT"
    rf"|(?i:{PROXY.pattern})"
)
"""Variables that say where prompts and keys go."""
_EFFORTS = ("low", "medium", "high", "xhigh")


@dataclass(frozen=True)
class Setup:
    runner: Runner
    env: Mapping[str, str]
    own: Path
    work_dir: Path
    layers: list[Tier]
    is_current: bool
    """The CLI is no older than the version tested, so it has every switch that Tower uses."""
    sandboxed: bool = False

    @cached_property
    def folders(self) -> dict[Source, list[Path]]:
        """The folders of skills, commands and agents."""
        return {"user": [self.own], "project": extensions.project_folders(self.work_dir, self.own)}

    @cached_property
    def plugins(self) -> list[extensions.Plugin]:
        folders = (*self.folders["user"], *self.folders["project"])
        return list(extensions.plugins(self.layers, self.own, folders))

    @property
    def loads_hooks(self) -> bool:
        return "hooks" in self.runner.load and not settings.strongest(self.layers, "disableAllHooks")

    @cached_property
    def skipped(self) -> dict[Source, Path]:
        """The sources that the CLI must not load, each with the file that is the cause."""
        found: dict[Source, Path] = {}
        if not (self.loads_hooks or (self.is_current and settings.accepts_a_policy(self.layers))):
            found |= self._hooks()
        if self.sandboxed:
            # It would replace the sandbox's proxy, which is the only way out.
            found |= {each.source: each.path for each in self.layers if any(map(PROXY.fullmatch, each.env))}
        return {source: path for source, path in found.items() if source != "managed"}

    @property
    def sources(self) -> list[Source]:
        return [source for source in settings.SOURCES if source not in self.skipped]

    @property
    def effective_env(self) -> dict[str, str]:
        managed = (layer for layer in self.layers if layer.source == "managed")
        return {**self.env, **self._env(self._unmanaged), **settings.environment(managed)}

    @property
    def users_env(self) -> dict[str, str]:
        """The same without the repository's settings, which an agent can write."""
        return replace(self, layers=[each for each in self.layers if not each.in_repository]).effective_env

    def obstacles(self) -> Iterator[Obstacle]:
        """An address is refused and not ignored, since the prompt would then go to another provider."""
        yield from settings.obstacles(self.layers)
        if "env" in self.runner.load:
            return
        changed = self.effective_env.items() - self.users_env.items()
        for layer in (each for each in self.layers if each.in_repository):
            for name, value in layer.env.items():
                if value and _ADDRESS.fullmatch(name) and (name, value) in changed:
                    yield Obstacle(
                        f"{name} in {layer.path} says where Claude Code sends data, and a run can write that file.",
                        f'If the address is yours, set it in `env` or add "env" to `load`, '
                        f"in [runners.{self.runner.name}].",
                    )

    def overrides(self) -> Json:
        """Return settings to rank above the user's and the repository's.

        One value of the wrong type would make the CLI drop them all, so only known types are copied.
        """
        layers = self._unmanaged
        words = {key: settings.strongest(filter(self._may_run, layers), key) or "" for key in _HELPERS}
        words = {key: word for key, word in words.items() if settings.strongest(layers, key)}
        if model := settings.strongest(layers, "model"):
            words["model"] = model
        if (effort := settings.strongest(layers, "effortLevel")) in _EFFORTS:
            words["effortLevel"] = effort
        rules = {
            kind: [rule for each in layers for rule in each.rules(kind)] for kind in settings.RESTRICTIONS
        }
        return {
            **{key: word for key, word in words.items() if isinstance(word, str)},
            "env": self._env_overrides(),
            "permissions": rules,
            "enabledPlugins": {plugin.id: False for plugin in self._unwanted_plugins},
            "disableAllHooks": False,
            **({} if self.is_current else {"disableSkillShellExecution": True}),
        }

    def left_out(self, state: Path) -> Iterator[LeftOut]:
        """`state` is the CLI's `.claude.json`, which holds the user's MCP servers."""
        files = {
            "hooks": [] if self.loads_hooks else [path for _, path in self._hooks()],
            "helpers": [layer.path for layer in self.layers if self._withheld(layer)],
            "mcp": [] if "mcp" in self.runner.load else list(self._servers(state)),
            "sources": list(self.skipped.values()),
        }
        for name, paths in files.items():
            yield from (LeftOut(DIFFERENCES[f"claude.{name}"], path) for path in dict.fromkeys(paths))
        for plugin in self._unwanted_plugins:
            yield LeftOut(DIFFERENCES["claude.plugins"], plugin.enabled_by, (plugin.id,))

    @property
    def _unmanaged(self) -> list[Tier]:
        return [layer for layer in self.layers if layer.source != "managed"]

    @property
    def _unwanted_plugins(self) -> list[extensions.Plugin]:
        return [] if "plugins" in self.runner.load else [each for each in self.plugins if each.runs_programs]

    def _may_run(self, layer: Tier) -> bool:
        return not layer.in_repository or "hooks" in self.runner.load

    def _withheld(self, layer: Tier) -> list[str]:
        """Return the names of a repository's settings and variables that would start a program."""
        names = (*filter(layer.values.get, _HELPERS), *filter(_STARTS_PROGRAMS.fullmatch, layer.env))
        copied = () if self._is_loaded(layer) else filter(_FINDS_PROGRAMS.fullmatch, layer.env)
        return [] if self._may_run(layer) else [*names, *copied]

    def _is_loaded(self, layer: Tier) -> bool:
        return layer.source in self.sources and layer.path.parent in (self.own, self.work_dir / ".claude")

    def _env(self, layers: list[Tier]) -> dict[str, str]:
        """Merge the variables of settings. What the factory or Tower sets wins, and what is inherited does not."""
        env: dict[str, str] = {}
        for layer in layers:
            earlier = {name: env.get(name, self.env.get(name, "")) for name in self._withheld(layer)}
            env |= {name: earlier.get(name, value) for name, value in layer.env.items()}
        inherited = scrubbed(self.env).keys() - self.runner.env.keys()
        env |= {name: self.env[name] for name in env.keys() & self.env.keys() - inherited}
        return {name: value for name, value in env.items() if not (self.sandboxed and PROXY.fullmatch(name))}

    def _env_overrides(self) -> dict[str, str]:
        """Leave to the CLI what it loads rightly by itself, since it refuses some variables from a repository."""
        merged = self._env(self._unmanaged)
        loaded = filter(self._is_loaded, self.layers)
        return dict(merged.items() - settings.environment(loaded).items())

    def _hooks(self) -> Iterator[tuple[Source, Path]]:
        yield from ((each.source, each.path) for each in self._unmanaged if each.values.get("hooks"))
        for source, folders in self.folders.items():
            yield from (
                (source, each.path) for each in extensions.definitions(folders) if each.declares("hooks")
            )

    def _servers(self, state: Path) -> Iterator[Path]:
        kept = extensions.read_json(state)
        if kept.get("mcpServers") or fields.at(kept, "projects", os.fspath(self.work_dir), "mcpServers"):
            yield state
        shared = (folder / ".mcp.json" for folder in (self.work_dir, *self.work_dir.parents))
        yield from (path for path in shared if extensions.read_json(path).get("mcpServers"))
        yield from (plugin.enabled_by for plugin in self.plugins if plugin.has_servers)
        for folders in self.folders.values():
            yield from (each.path for each in extensions.definitions(folders) if each.declares("mcpServers"))
