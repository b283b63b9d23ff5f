"""Turns the file as written into the model: defaults applied and paths made absolute.

A key reaches the model's field of the same name by itself. Only the values that must be converted are named here.
"""

import math
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import ParamSpec, TypeVar

from tower.factory import model
from tower.factory.cluster import ClusterSettings
from tower.factory.graph import Edge, Join, RouteGraph
from tower.factory.model import Label
from tower.factory.schema import tables
from tower.factory.schema.presets import as_preset
from tower.factory.schema.prompts import PromptText
from tower.factory.schema.toml_table import TomlTable
from tower.factory.servers import ENV_NAME, McpServer, OAuthClient
from tower.factory.service_template import Template
from tower.factory.task_source import TaskSource
from tower.factory.text.sources import absolute

_P = ParamSpec("_P")
_M = TypeVar("_M")


def build(document: tables.DocumentTable, path: Path, prompts: Mapping[str, PromptText]) -> model.Factory:
    folder, defaults = path.parent, document.defaults
    work_dir = absolute(document.tower.work_dir, folder)
    return _from(model.Factory, document.tower, defaults, document.copilot)(
        path=path,
        name=document.tower.name or folder.name or "factory",
        prompt_dir=absolute(document.tower.prompt_dir, folder),
        notify=_command(document.tower.notify, folder),
        parks=document.tower.unanswered == "park",
        rails=_rails(defaults.max_hops, defaults.fuel_usd, defaults.max_runs, defaults.max_tokens),
        reserve=model.Reserve(_cap(document.reserve.fuel_usd or math.inf), document.reserve.window),
        rates={name: _from(model.Rate, rate)() for name, rate in document.rates.items()},
        flags=_flags(document.flags),
        runners={name: _runner(name, runner, folder) for name, runner in document.runners.items()},
        agents={
            name: _agent(name, agent, defaults, prompts[name], folder, work_dir)
            for name, agent in document.agents.items()
        },
        pipelines={
            name: _pipeline(name, pipeline, document, folder)
            for name, pipeline in document.pipelines.items()
            if pipeline.entry or not pipeline.resumes
        },
        resumers={
            name: model.Resumer(name, pipeline.trigger)
            for name, pipeline in document.pipelines.items()
            if pipeline.resumes and not pipeline.entry
        },
        routes=RouteGraph(tuple(edge for route in document.routes for edge in edges(route, document))),
        warn_on_conflict=document.scent.on_conflict == "warn",
        half_lives={model.ScentKind(kind): seconds for kind, seconds in document.scent.half_life},
        taint=_taint(document.taint),
        templates={
            name: _template(name, template, folder, work_dir) for name, template in document.templates.items()
        },
        cluster=_cluster(document.cluster, folder) if document.cluster else None,
    )


def _from(record: Callable[_P, _M], *written: TomlTable) -> Callable[_P, _M]:
    """Return a record's constructor, with each field that the tables have a key for already filled in."""
    fields = record.__annotations__
    given = {
        name: tuple(value) if isinstance(value, list) else value
        for table in written
        for name, value in vars(table).items()
        if name in fields
    }
    constructor: Callable[..., _M] = record
    return partial(constructor, **given)


def _cluster(cluster: tables.ClusterTable, folder: Path) -> ClusterSettings:
    return _from(ClusterSettings, cluster)(address=cluster.address, keys=absolute(cluster.keys, folder))


def _cap(amount: float) -> float | None:
    return None if amount == math.inf else amount


def _rails(max_hops: int, fuel_usd: float, max_runs: int, max_tokens: float) -> model.Rails:
    return model.Rails(max_hops, _cap(fuel_usd), max_runs, int(max_tokens) if _cap(max_tokens) else None)


def _program(written: str, folder: Path) -> str:
    """Resolve a program's path from the factory's folder.

    Bare names and placeholders are left as they are.
    """
    return (
        str(absolute(written, folder)) if "/" in written and not written.startswith(("{", "${")) else written
    )


def _command(written: Sequence[str] | None, folder: Path) -> tuple[str, ...]:
    return (_program(written[0], folder), *written[1:]) if written else ()


def _union(*lists: Sequence[str]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(item for items in lists for item in items))


def _flags(flags: Mapping[str, tables.FlagTable]) -> dict[str, model.Flag]:
    return {name: _from(model.Flag, flag)() for name, flag in flags.items()}


def _tuning(written: tables.TuningTable, agent: tables.AgentTable | None = None) -> model.Tuning:
    """Merge an agent's CLI settings with a pipeline's.

    The pipeline's arguments are appended, so that adding one cannot drop a restriction.
    """
    inherited = agent.args if agent and agent.args else ()
    args = None if written.args is None else (*inherited, *written.args)
    return model.Tuning(written.model or None, written.effort or None, written.context or None, args)


def _runner(name: str, runner: tables.RunnerTable, folder: Path) -> model.Runner:
    cli = None if runner.cli == "none" else runner.cli
    program = runner.program and _program(runner.program, folder)
    command, args = _command(runner.command, folder), tuple(runner.args)
    if reading := as_preset(runner):
        cli, args = reading.cli, (*reading.args, *args)
        program, command = None if command[0] == cli else command[0], ()
    mcp = model.McpFlag(**dict(runner.mcp)) if runner.mcp and not cli else None
    return _from(model.Runner, runner)(
        name=name,
        cli=cli,
        program=program,
        command=command,
        args=args,
        env_from=_union(runner.env_from),
        mcp=mcp,
    )


def _server(name: str, server: tables.ServerTable, folder: Path) -> McpServer:
    declared = (*server.env, *server.env_from)
    return _from(McpServer, server)(
        name=name,
        command=(*_command(server.command, folder), *server.args) if server.command else (),
        env_from=_union(server.env_from),
        headers={header: _with_braces(text, declared) for header, text in server.headers.items()},
        oauth=_from(OAuthClient, server.oauth)(),
    )


def _with_braces(header: str, declared: Sequence[str]) -> str:
    """In a header, `$NAME` is a variable too if the server declares it, and `$$` is always `$`."""

    def respelt(found: re.Match[str]) -> str:
        return "$" if found[1] == "$" else f"${{{found[1]}}}" if found[1] in declared else found[0]

    return re.sub(rf"\$(\$(?!\{{)|{ENV_NAME})", respelt, header)


def _agent(
    name: str,
    agent: tables.AgentTable,
    defaults: tables.DefaultsTable,
    prompt: PromptText,
    folder: Path,
    work_dir: Path,
) -> model.Agent:
    return _from(model.Agent, agent)(
        name=name,
        work_dir=absolute(agent.work_dir, folder) if agent.work_dir else work_dir,
        prompt=tuple(prompt.passages),
        runner=agent.runner or defaults.runner,
        tuning=_tuning(agent).over(model.Tuning(defaults.model, defaults.effort, defaults.context)),
        env_from=_union(defaults.env_from, agent.env_from),
        sandbox=bool(defaults.sandbox if agent.sandbox is None else agent.sandbox),
        writable=tuple(absolute(each, folder) for each in _union(defaults.writable, agent.writable)),
        loopback_ports=tuple(dict.fromkeys((*defaults.loopback_ports, *agent.loopback_ports))),
        read_only=agent.access == "read-only",
        taint=Label(agent.taint),
        clearance=Label(agent.clearance),
        adds_tasks=_union(agent.adds_tasks),
        mcp={key: _server(key, server, folder) for key, server in agent.mcp.items() if server.enabled},
    )


def _source(source: tables.SourceTable, folder: Path) -> TaskSource:
    return _from(TaskSource, source)(
        command=_command(source.command, folder), env_from=_union(source.env_from)
    )


def _pipeline(
    name: str, pipeline: tables.PipelineTable, document: tables.DocumentTable, folder: Path
) -> model.Pipeline:
    defaults, entry = document.defaults, document.agents.get(pipeline.entry or "")
    return _from(model.Pipeline, pipeline)(
        name=name,
        entry=pipeline.entry or "",
        per_itinerary=pipeline.workspace == "per-itinerary",
        nodes=_union(pipeline.nodes),
        # These run in a worktree, so a relative program is looked for when they run.
        setup=tuple(pipeline.setup or ()),
        verify=tuple(map(tuple, pipeline.verify or ())),
        source=_source(pipeline.source, folder) if pipeline.source else None,
        copy=_union(pipeline.copied),
        env_from=_union(pipeline.env_from),
        rails=_rails(
            pipeline.max_hops or defaults.max_hops,
            pipeline.fuel_usd or (entry.fuel_usd if entry else None) or defaults.fuel_usd,
            pipeline.max_runs or defaults.max_runs,
            pipeline.max_tokens or defaults.max_tokens,
        ),
        flags=_flags(document.flags | pipeline.flags),
        tunings={
            agent: _tuning(tuning, document.agents.get(agent)) for agent, tuning in pipeline.agents.items()
        },
    )


def users_of(route: tables.RouteTable, document: tables.DocumentTable) -> frozenset[str] | None:
    """Return the pipelines that a route names, and those that take their routes. `None` means all."""
    if route.pipelines is None:
        return None
    users = frozenset(route.pipelines)
    takers = {name: each.routes_from for name, each in document.pipelines.items() if each.routes_from}
    while more := {name for name in takers.keys() - users if not users.isdisjoint(takers[name])}:
        users |= more
    return users


def edges(route: tables.RouteTable, document: tables.DocumentTable) -> Iterator[Edge]:
    senders = _union(route.senders)
    pipelines = users_of(route, document)
    for to in _union(route.to):
        join = Join(senders, to, route.join, route.timeout) if route.join else None
        for sender in senders:
            yield Edge(sender, to, route.mode == "spawn", route.depart == "now", join, pipelines)


def _taint(taint: tables.TaintTable) -> model.TaintPolicy:
    return _from(model.TaintPolicy, taint)(
        workspace=Label(taint.workspace),
        tools={
            name: _from(model.ToolPolicy, tool)(result=_label(tool.result), clearance=_label(tool.clearance))
            for name, tool in taint.tools.items()
        },
        allow=tuple(
            _from(model.AllowRule, rule)(tool=rule.tool, up_to=Label(rule.up_to)) for rule in taint.allow
        ),
        deny=tuple(_from(model.DenyRule, rule)(tool=rule.tool, why=rule.why or "") for rule in taint.deny),
        programs=_from(model.ProgramLists, taint.programs)(),
    )


def _label(name: str | None) -> Label | None:
    return Label(name) if name else None


def _template(name: str, template: tables.TemplateTable, folder: Path, work_dir: Path) -> Template:
    return _from(Template, template)(
        name=name,
        command=_command(template.command, folder),
        subject=template.subject or name,
        work_dir=absolute(template.work_dir, folder) if template.work_dir else work_dir,
        serves_caller=template.workspace == "caller",
        writable=tuple(absolute(each, folder) for each in template.writable),
        loopback_ports=tuple(dict.fromkeys(template.loopback_ports)),
        env_from=_union(template.env_from),
    )
