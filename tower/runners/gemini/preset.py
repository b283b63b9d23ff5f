"""Gemini CLI: it takes no settings on its command line, so each run gets a home of its own."""

import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path

from tower.factory.model import Runner
from tower.runners.agent_cli import AgentCli, base_urls, refuse, tuned
from tower.runners.gemini import (
    dotenv,
    environment,
    extensions,
    home,
    interruptions,
    log_in,
    remarks,
    settings,
)
from tower.runners.gemini.session import GeminiSession
from tower.runners.gemini.setup import GOOGLE_LOG_IN, VERTEX, GeminiSetup
from tower.runners.interface import Invocation, Needs, Obstacle, Plan, Prices, Remark, Session, Unfit
from tower.runners.launch import credentials, instructions, providers, wiring
from tower.runners.sessions import fields, resuming
from tower.runners.sessions.journal import Journal

_AGENT_NAME = re.compile(r"""\bname["']?\s*:\s*["']?([\w-]+)""")


class Gemini(AgentCli):
    cli = "gemini"
    local_files = ("GEMINI.md", "AGENTS.md")

    @property
    def home_names(self) -> tuple[str, ...]:
        """Also those that place its restrictions, and name the project that is billed. None is a secret."""
        files = (
            f"GEMINI_CLI_{name}_PATH" for name in ("SYSTEM_SETTINGS", "SYSTEM_DEFAULTS", "TRUSTED_FOLDERS")
        )
        project = (f"GOOGLE_CLOUD_{name}" for name in ("PROJECT", "PROJECT_ID", "QUOTA_PROJECT", "LOCATION"))
        return (*super().home_names, *files, "GEMINI_CLI_TRUST_WORKSPACE", "GEMINI_RESTRICTED_MODE", *project)

    def inspect(self, runner: Runner, env: Mapping[str, str], folder: Path) -> Iterator[Remark]:
        try:
            setup = GeminiSetup(runner, env, folder, folder)
            yield from remarks.obstacles(setup)
            yield from remarks.left_out(setup)
        except Unfit as error:
            yield Obstacle(str(error), "")

    def provider(self, runner: Runner, env: Mapping[str, str], folder: Path) -> str:
        try:
            setup = GeminiSetup(runner, env, folder, folder)
        except Unfit:
            return super().provider(runner, env, folder)
        address = {GOOGLE_LOG_IN: "CODE_ASSIST_ENDPOINT", VERTEX: "GOOGLE_VERTEX_BASE_URL"}
        usual = "Vertex AI" if setup.auth == VERTEX else self.spec.maker
        chosen = providers.chosen(self.cli, setup.variables)
        return chosen.get(address.get(setup.auth, "GOOGLE_GEMINI_BASE_URL"), usual)

    def configure(self, plan: Plan) -> Invocation:
        setup = GeminiSetup(plan.runner, plan.env, plan.work_dir, plan.checkout)
        refuse(remarks.obstacles(setup, plan.servers))
        instructed_by = tuple(instructions.gather(_instruction_files(setup), imports_from=setup.home))
        agents = _definitions(setup, "agents/*.md")
        only = () if "mcp" in plan.runner.load else wiring.server_urls(plan)
        journal = Journal(plan.folder)
        journal.add("only_server", *only)
        journal.add("remote_agent", *_remote_agents(agents))
        log_in.remember(setup.folder / log_in.FILE, journal)
        interruptions.restore(home.chats(plan), for_operator=False)
        argv = (
            # A hook cannot grant a tool, so all are approved and the hook is the only barrier.
            *("--output-format", "stream-json", "--skip-trust", "--approval-mode", "yolo"),
            *(f"--allowed-mcp-server-names={name}" for name in only),
            *tuned(plan, "--model", "{model}"),
            *(("--resume", conversation) if (conversation := resuming.begin(plan)) else ()),
        )
        env = environment.for_run(plan, setup, home.build(plan, setup, instructed_by))
        unseen = (*agents, *_definitions(setup, "skills/*/SKILL.md"), *environment.general_files(setup))
        return Invocation(argv, env, instructed_by=(*instructed_by, *unseen))

    def cannot_resume(self, plan: Plan, conversation: str) -> str | None:
        glob = f"session-*{conversation[:8]}*.jsonl"
        return resuming.fault(conversation, home.chats(plan), glob, lambda it: fields.text(it, "sessionId"))

    def needs(self, plan: Plan) -> Needs:
        setup, log_ins = GeminiSetup(plan.runner, plan.env, plan.work_dir, plan.checkout), self.log_in(plan)
        variables = {**dotenv.variables(environment.users_file(setup.home)), **plan.env}
        readable = [*log_ins, setup.folder / ".env"]
        shown = (credentials.google_file(variables),) if setup.auth == VERTEX else ()
        hosts = (*self.spec.hosts, *base_urls(variables, environment.ADDRESSES))
        return Needs(hosts, log_in=tuple(readable), writable=log_ins, shown=shown)

    def own_screen(self, plan: Plan, conversation: str) -> Invocation:
        setup = GeminiSetup(plan.runner, plan.env, plan.work_dir, plan.checkout)
        interruptions.restore(home.chats(plan), for_operator=True)
        env = {"GEMINI_CLI_HOME": str(home.build_for_operator(plan, setup))}
        return Invocation(super().own_screen(plan, conversation).argv, env)

    def session(self, folder: Path, prices: Prices) -> Session:
        return GeminiSession(folder, prices)


def _instruction_files(setup: GeminiSetup) -> Iterator[Path]:
    names = settings.instruction_names(setup)
    yield from (setup.folder / name for name in names)
    for extension in extensions.installed(setup):
        yield from extension.instructions
    if memory := home.project_memory(setup):
        yield from (memory / name for name in ("MEMORY.md", *names))
    for folder in (setup.work_dir, *map(setup.path, setup.strings("context.includeDirectories"))):
        yield from instructions.above(folder, *names)
    if (system := setup.variables.get("GEMINI_SYSTEM_MD", "")).lower() not in ("", "0", "false"):
        yield setup.path(".gemini/system.md" if system.lower() in ("1", "true") else system)


def _definitions(setup: GeminiSetup, pattern: str) -> list[str]:
    """Return the files of the skills or agents of the user, the project and the extensions."""
    own = (base / name for base in (setup.home, setup.work_dir) for name in (".gemini", ".agents"))
    folders = (*own, *(each.folder for each in extensions.installed(setup)))
    return [os.path.realpath(path) for folder in folders for path in folder.glob(pattern)]


def _remote_agents(definitions: list[str]) -> Iterator[str]:
    """Yield the names of the subagents that run on another service, and so take their prompt away."""
    for text in instructions.gather(map(Path, definitions)).values():
        if "agent_card_" in text:
            yield from _AGENT_NAME.findall(text)
