"""Warnings about this machine: variables that are not set and programs that are not there."""

import os
import shutil
from collections.abc import Iterator, Mapping, Sequence

from tower.factory.checks.checkout import is_relative, pipeline_commands
from tower.factory.checks.consistency import environments
from tower.factory.model import Factory
from tower.factory.placement import home_share
from tower.factory.problems import Finding, Where, quoted, warning
from tower.factory.schema import tables


def check(factory: Factory, document: tables.DocumentTable) -> Iterator[Finding]:
    local = home_share(factory)
    idle: set[Where] = {("runners", name) for name in factory.runners}
    idle -= {
        ("runners", each.name)
        for agent in local.agents.values()
        for each in factory.runner_chain(agent.runner)
    }
    idle |= _on_nodes_alone(factory, local)
    forwarded = [(("defaults",), document.defaults), *environments(document)]
    for where, table in forwarded:
        for index, name in enumerate(table.env_from):
            if name not in os.environ and where not in idle:
                yield _unset((*where, "env_from", index), name)
    for agent in factory.agents.values():
        for server in agent.mcp.values():
            where = ("agents", agent.name, "mcp", server.name)
            for name in server.needs():
                if name not in os.environ and name not in server.env_from and where not in idle:
                    yield _unset(where, name)
    for where, command, env in _commands(factory, document):
        program = command[0].replace("{factory_dir}", str(factory.folder)) if command else ""
        if program and "{" not in program and _table_of(where) not in idle:
            yield from _missing(where, program, env.get("PATH"))
    confined = [("agents", name) for name, agent in local.agents.items() if agent.sandbox]
    confined += [("templates", name) for name, template in factory.templates.items() if template.sandbox]
    if confined:
        holder = ("defaults",) if document.defaults.sandbox else confined[0]
        if not shutil.which("bwrap"):
            message = "the sandbox needs `bwrap`, which is not on PATH, so its runs will be refused"
            yield warning((*holder, "sandbox"), message, "install bubblewrap (Linux only)")


def _on_nodes_alone(factory: Factory, local: Factory) -> set[Where]:
    """Return the tables whose variables and programs only nodes need. `tower doctor` asks those."""
    tables: set[Where] = {("pipelines", name) for name, each in factory.pipelines.items() if each.nodes}
    for name in factory.agents.keys() - local.agents.keys():
        started = (server for server in factory.agents[name].mcp.values() if server.command)
        tables |= {("agents", name), *(("agents", name, "mcp", server.name) for server in started)}
    return tables | {("defaults",)} if tables and not local.agents else tables


def _table_of(command: Where) -> Where:
    """Return the table that holds a command's key. One of several commands has an index too."""
    return command[:-2] if isinstance(command[-1], int) else command[:-1]


def _unset(where: Where, name: str) -> Finding:
    message = f"{quoted(name)} is not set here, so whatever needs it will be refused"
    return warning(where, message, "export it before you start Tower")


def _commands(
    factory: Factory, document: tables.DocumentTable
) -> Iterator[tuple[Where, Sequence[str], Mapping[str, str]]]:
    yield ("tower", "notify"), factory.notify, {}
    for name, runner in factory.runners.items():
        written = document.runners[name]
        key = "command" if written.command else "program" if written.program else "cli"
        yield ("runners", name, key), runner.command or [runner.program or runner.cli or ""], runner.env
    for name, agent in factory.agents.items():
        for server in agent.mcp.values():
            env = server.filled(os.environ).env
            yield ("agents", name, "mcp", server.name, "command"), server.command, env
    for pipeline in factory.pipelines.values():
        if source := pipeline.source:
            yield ("pipelines", pipeline.name, "source", "command"), source.command, source.env
        for where, command in pipeline_commands(pipeline):
            if not is_relative(command[0]):
                yield where, command, pipeline.env
    for name, template in factory.templates.items():
        yield ("templates", name, "command"), template.command, template.env


def _missing(where: Where, program: str, search: str | None) -> Iterator[Finding]:
    if shutil.which(program, path=search):
        return
    if "/" not in program:
        fault = "is not on PATH"
        fix = (
            'give each argument as an item: ["make", "test"]'
            if " " in program
            else "install it, or give its path"
        )
    elif os.path.isfile(program):
        fault, fix = "is not executable", "run `chmod +x` on it"
    else:
        fault, fix = "does not exist", "fix the path, which starts from the factory's folder"
    yield Finding((*where, 0), f"the program {quoted(program)} {fault}", fix, "warning", at_value=True)
