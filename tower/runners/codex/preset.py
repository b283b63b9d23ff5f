"""Codex loads its own settings. Tower adds command hooks that block when they fail, and its tools."""

import os
import shutil
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from tower.factory.model import Runner
from tower.runners.agent_cli import AgentCli, base_urls, refuse, settings_in, tuned
from tower.runners.codex import hooks, inspection, layers, overrides, sandbox
from tower.runners.codex.layers import Layers, UnreadableConfig
from tower.runners.codex.session import CodexSession
from tower.runners.differences import DIFFERENCES
from tower.runners.interface import (
    Invocation,
    Json,
    LeftOut,
    Needs,
    Obstacle,
    Plan,
    Prices,
    Remark,
    Session,
    Unfit,
)
from tower.runners.launch import instructions, providers, wiring
from tower.runners.launch.variables import direct_to, own_folder, user_home
from tower.runners.sessions import fields, resuming
from tower.runners.sessions.journal import Journal

_FIX_THE_FILE = "Fix it, or move it away."
_ANY_RUNS_SERVER = {
    wiring.TOWER: {"url": "http://127.0.0.1:65535/mcp", "bearer_token_env_var": "TOWER_TOKEN"}
}
"""Only ever compared with a managed list."""


class Codex(AgentCli):
    cli = "codex"
    # In its shared server, a turn would go on in the worktree after the operator has left.
    opens_conversation = ("resume", "--no-daemon", "-C", "{folder}", "--", "{id}")
    local_files = (
        *("AGENTS.md", "AGENTS.override.md", ".agents/skills/**/*"),
        *(".codex/config.toml", ".codex/rules/*", ".codex/agents/*", ".codex/skills/**/*"),
    )

    def __init__(self) -> None:
        self._sandbox_faults: dict[str, str | None] = {}
        """Why its own sandbox cannot start, for each program that has been vetted."""

    @property
    def home_names(self) -> tuple[str, ...]:
        return (*super().home_names, "CODEX_CA_CERTIFICATE", "CODEX_OSS_BASE_URL", "CODEX_OSS_PORT")

    def vet(self, runner: Runner, env: Mapping[str, str]) -> str:
        version = super().vet(runner, env)
        if not hooks.are_trusted(runner.program or self.cli, env):
            refuse(inspection.against_the_gate(*self._layers(env, Path(os.sep), ()).managed))
            raise Unfit(
                f"Codex {version} does not accept Tower's hooks, so its tools would run ungated. "
                f"Update Tower, or go back with `npm install -g {self.spec.package}@{self.spec.oldest}`."
            )
        self._try_sandbox(runner, env)
        return version

    def inspect(self, runner: Runner, env: Mapping[str, str], folder: Path) -> Iterator[Remark]:
        try:
            found = layers.read(own_folder(self.cli, env), folder, runner.args)
        except UnreadableConfig as error:
            yield Obstacle(str(error), _FIX_THE_FILE)
            return
        yield from self._obstacles(runner, env, found, _ANY_RUNS_SERVER)
        yield from dict.fromkeys(inspection.left_out(runner, env, found))
        program = self._program(runner, env)
        if refusal := self._sandbox_faults.get(program):
            yield from sandbox.obstacles(found, refusal)
            if sandbox.choice(found)[0] is None:
                yield LeftOut(DIFFERENCES["codex.unconfined"], Path(program))

    def provider(self, runner: Runner, env: Mapping[str, str], folder: Path) -> str:
        with suppress(UnreadableConfig):
            config = layers.read(own_folder(self.cli, env), folder, runner.args).without("project").merged
            if (name := fields.text(config, "model_provider")) not in ("", "openai"):
                return fields.text(config, "model_providers", name, "name") or name
            if url := fields.text(config, "openai_base_url"):
                return providers.host(url)
        return super().provider(runner, env, folder)

    def prepare(self, plan: Plan) -> Invocation:
        own = super().prepare(plan)
        argv = layers.without_sandbox_options(own.argv)
        if conversation := resuming.begin(plan):
            # Last, since this subcommand takes only some of the options of `exec`.
            argv += (*resuming.in_own_folder(plan), "resume", conversation, "-")
        return replace(own, argv=argv)

    def cannot_resume(self, plan: Plan, conversation: str) -> str | None:
        sessions, glob = own_folder(self.cli, plan.env) / "sessions", f"*/*/*/rollout-*{conversation}*.jsonl"
        return resuming.fault(conversation, sessions, glob, lambda it: fields.text(it, "payload", "id"))

    def configure(self, plan: Plan) -> Invocation:
        found = self._layers_of(plan)
        names = overrides.server_names(wiring.server_urls(plan), found)
        Journal(plan.folder).add("server", *names.values())
        servers = overrides.our_servers(plan, names)
        refuse(self._obstacles(plan.runner, plan.env, found, servers))
        settings = {
            **hooks.settings(
                wiring.hook_command(plan), () if "hooks" in plan.runner.load else found.personal
            ),
            **overrides.general(plan),
            **self._sandbox(plan, found),
            "mcp_servers": {**overrides.their_servers(plan, found), **servers},
            "projects": found.inherited,
        }
        argv = (
            *("exec", "--json", "--skip-git-repo-check"),
            *overrides.as_options(settings),
            *tuned(plan, "--model", "{model}"),
        )
        read = (*instructions.gather(self._instructions(plan, found)), *self._skills_and_agents(plan))
        # That file may name a web proxy.
        env = (
            direct_to(plan.api_url, plan.env)
            if os.path.exists(own_folder(self.cli, plan.env) / ".env")
            else {}
        )
        return Invocation(argv, env, instructed_by=read)

    def needs(self, plan: Plan) -> Needs:
        own, found = own_folder(self.cli, plan.env), self._layers_of(plan)
        urls = {**found.without("project").merged, **inspection.provider(found)}
        loaded = "hooks.json AGENTS.md AGENTS.override.md .env agents plugins prompts rules skills"
        return Needs(
            (
                *self.spec.hosts,
                *base_urls({**plan.env, **urls}, "CODEX_OSS_BASE_URL|(chatgpt_|openai_)?base_url"),
            ),
            log_in=self.log_in(plan),
            writable=(own,),
            settings=(*settings_in(own, {"config.toml": ""}, loaded), *own.glob("*.config.toml")),
        )

    def session(self, folder: Path, prices: Prices) -> Session:
        return CodexSession(folder, prices)

    def _program(self, runner: Runner, env: Mapping[str, str]) -> str:
        name = runner.program or self.cli
        return shutil.which(name, path=env.get("PATH", os.defpath)) or name

    def _try_sandbox(self, runner: Runner, env: Mapping[str, str]) -> str | None:
        program = self._program(runner, env)
        refusal = self._sandbox_faults[program] = sandbox.fault(program, env)
        return refusal

    def _sandbox(self, plan: Plan, found: Layers) -> Json:
        refusal = None if plan.sandboxed else self._sandbox_faults.get(self._program(plan.runner, plan.env))
        if any(sandbox.obstacles(found, refusal)):
            # The operator may have applied the fix since.
            refusal = self._try_sandbox(plan.runner, plan.env)
            refuse(sandbox.obstacles(found, refusal))
        return sandbox.settings(plan, found, can_start=refusal is None)

    def _layers_of(self, plan: Plan) -> Layers:
        args = tuned(plan, *wiring.with_placeholder(plan.runner.args, "{args}"))
        return self._layers(plan.env, plan.work_dir, args, plan.checkout)

    def _layers(
        self, env: Mapping[str, str], folder: Path, args: tuple[str, ...], checkout: Path | None = None
    ) -> Layers:
        try:
            return layers.read(own_folder(self.cli, env), folder, args, checkout)
        except UnreadableConfig as error:
            raise Unfit(f"{error} {_FIX_THE_FILE}") from error

    def _obstacles(
        self, runner: Runner, env: Mapping[str, str], found: Layers, ours: Json
    ) -> Iterator[Obstacle]:
        yield from inspection.against_the_gate(*found.managed)
        yield from inspection.against_servers(runner.program or self.cli, env, found.requirements, ours)
        yield from inspection.missing_key(runner, env, own_folder(self.cli, env), found)

    def _instructions(self, plan: Plan, found: Layers) -> Iterator[Path]:
        """Return the files that Codex may put before its model without a tool call."""
        usual = ("AGENTS.md", "AGENTS.override.md")
        fallbacks = map(str, fields.items(found.merged, "project_doc_fallback_filenames"))
        yield from (own_folder(self.cli, plan.env) / name for name in usual)
        yield from instructions.above(plan.work_dir, *usual, *fallbacks)
        for layer in found.personal:
            for key in ("model_instructions_file", "experimental_compact_prompt_file"):
                if name := fields.text(layer.values, key):
                    yield layer.file.parent / os.path.expanduser(name)

    def _skills_and_agents(self, plan: Plan) -> Iterator[str]:
        own = (own_folder(self.cli, plan.env), user_home(plan.env) / ".agents")
        for folder in (*own, *instructions.above(plan.work_dir, ".codex", ".agents")):
            for pattern in ("skills/*/SKILL.md", "agents/*.toml"):
                yield from map(os.path.realpath, folder.glob(pattern))
