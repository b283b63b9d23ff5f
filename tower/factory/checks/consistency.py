"""Cross-key validation: undeclared names, and keys that contradict each other."""

import re
from collections.abc import Collection, Iterable, Iterator

from tower.factory.checks import deny_rules, servers
from tower.factory.clis import CLIS
from tower.factory.credentials import looks_like_credential
from tower.factory.problems import Finding, Where, dotted, listed, quoted, suggest, warning
from tower.factory.schema import tables
from tower.factory.schema.presets import as_preset


def check(document: tables.DocumentTable) -> Iterator[Finding]:
    yield from _names(document)
    yield from _references(document)
    yield from deny_rules.check(document)
    for name, runner in document.runners.items():
        yield from _runner(("runners", name), runner)
    for name, agent in document.agents.items():
        yield from _agent(("agents", name), agent)
    for name, pipeline in document.pipelines.items():
        yield from _pipeline(("pipelines", name), pipeline)
    for index, route in enumerate(document.routes):
        yield from _route(("routes", index), route)
    for where, table in environments(document):
        if isinstance(table, tables.ServerTable):
            continue
        for name in filter(looks_like_credential, table.env):
            message = f"{quoted(name)} looks like a credential, and its value is written in the file"
            yield Finding((*where, "env", name), message, f'export it, and write `env_from = ["{name}"]`')
    if not document.copilot.usd_per_credit:
        message = "at 0 a credit, no fuel would ever be spent"
        yield Finding(("copilot", "usd_per_credit"), message, "give the price that you pay")


def environments(document: tables.DocumentTable) -> Iterator[tuple[Where, tables.EnvironmentTable]]:
    """Yield each table that has `env` and `env_from`."""
    yield from ((("runners", name), runner) for name, runner in document.runners.items())
    for name, agent in document.agents.items():
        yield ("agents", name), agent
        yield from ((("agents", name, "mcp", key), server) for key, server in agent.mcp.items())
    yield from ((("templates", name), template) for name, template in document.templates.items())
    for name, pipeline in document.pipelines.items():
        yield ("pipelines", name), pipeline
        if pipeline.source:
            yield ("pipelines", name, "source"), pipeline.source


def _names(document: tables.DocumentTable) -> Iterator[Finding]:
    for section in ("runners", "agents", "pipelines", "templates"):
        for name in getattr(document, section):
            if not name or not name.isprintable() or name != name.strip():
                message = f"{quoted(ascii(name))} cannot be a name"
                yield Finding((section, name), message, "use visible characters, with no space at either end")
    flags: list[Where] = [("flags", flag) for flag in document.flags]
    flags += [
        ("pipelines", name, "flags", flag) for name, each in document.pipelines.items() for flag in each.flags
    ]
    for where in flags:
        if not re.fullmatch(r"[\w.-]+", str(where[-1])):
            yield Finding(
                where, f"{quoted(where[-1])} cannot name a flag", "use letters, digits, `-` and `_`"
            )


def _references(document: tables.DocumentTable) -> Iterator[Finding]:
    def undeclared(section: str, where: Where, names: Iterable[str | None]) -> Iterator[Finding]:
        for index, name in enumerate(names):
            if name is not None and name not in (declared := getattr(document, section)):
                yield _undeclared(section, (*where, index), name, declared)

    yield from undeclared("runners", ("defaults", "runner"), [document.defaults.runner])
    for name, runner in document.runners.items():
        yield from undeclared("runners", ("runners", name, "fallback"), [runner.fallback])
    for name, agent in document.agents.items():
        yield from undeclared("runners", ("agents", name, "runner"), [agent.runner])
        yield from undeclared("templates", ("agents", name, "deploy"), agent.deploy)
        yield from undeclared("templates", ("agents", name, "call"), agent.call)
        yield from undeclared("pipelines", ("agents", name, "adds_tasks"), agent.adds_tasks)
        for index, target in enumerate(agent.adds_tasks):
            if (fed := document.pipelines.get(target)) and fed.resumes and not fed.entry:
                message = f"pipeline {quoted(target)} has no `entry`, so it cannot take a task"
                yield Finding(("agents", name, "adds_tasks", index), message, "give it one", at_value=True)
    for name, pipeline in document.pipelines.items():
        yield from undeclared("agents", ("pipelines", name, "entry"), [pipeline.entry])
        yield from undeclared("agents", ("pipelines", name, "ends_at"), pipeline.ends_at)
        yield from undeclared("pipelines", ("pipelines", name, "routes_from"), pipeline.routes_from)
        for tuned in pipeline.agents:
            yield from undeclared("agents", ("pipelines", name, "agents", tuned), [tuned])
    for index, route in enumerate(document.routes):
        yield from undeclared("agents", ("routes", index, "from"), route.senders)
        yield from undeclared("agents", ("routes", index, "to"), route.to)
        yield from undeclared("pipelines", ("routes", index, "pipelines"), route.pipelines or ())
    for index, rule in enumerate(document.taint.allow):
        yield from undeclared("agents", ("taint", "allow", index, "agents"), rule.agents)
    for index, denial in enumerate(document.taint.deny):
        yield from undeclared("agents", ("taint", "deny", index, "agents"), denial.agents)


def _undeclared(section: str, where: Where, name: str, declared: Collection[str]) -> Finding:
    fix = f"declare it under {quoted(f'[{dotted((section, name))}]')}"
    fix += f", or name {listed(declared, 'or')}" if declared else ""
    message = f"no {section.removesuffix('s')} is named {quoted(name)}"
    return Finding(where, message, suggest(name, declared, fix), at_value=True)


def _runner(where: Where, runner: tables.RunnerTable) -> Iterator[Finding]:
    name, preset = quoted(where[-1]), runner.cli not in (None, "none")
    if not preset and not runner.command:
        first, *others = CLIS
        fix = f'give it `cli = "{first}"` (or {", ".join(others)}), or a `command`'
        yield Finding((*where, "command"), f"runner {name} has nothing to run", fix, rests_on=("cli",))
    elif preset and runner.command:
        fix = "keep one; `program` says where a CLI is, and `args` adds to its arguments"
        yield Finding((*where, "command"), f"runner {name} has both `cli` and `command`", fix)
    elif runner.command and runner.program:
        fix = "put the program first in `command`, and remove `program`"
        yield Finding((*where, "program"), "`program` goes with `cli`, not with `command`", fix)
    if runner.load and runner.command and not preset and not as_preset(runner):
        message = "`load` is for an agent CLI, and this runner's `command` is run as written"
        yield warning((*where, "load"), message, "remove it", ("cli", "command"))
    if (reading := as_preset(runner)) and reading.lost:
        message = f"this is read as the {reading.cli} preset, which overrules {listed(reading.lost)}"
        fix = 'remove that, or set `cli = "none"` to run the command as written, without the gate\'s hooks'
        yield warning((*where, "command"), message, fix, ("cli",))


def _agent(where: Where, agent: tables.AgentTable) -> Iterator[Finding]:
    if agent.prompt is not None and agent.prompt_file is not None:
        message = f"agent {quoted(where[-1])} has both `prompt` and `prompt_file`"
        yield Finding((*where, "prompt_file"), message, "keep one; `@include` can bring in a file")
    for name, server in agent.mcp.items():
        yield from servers.check((*where, "mcp", name), name, server)


def _pipeline(where: Where, pipeline: tables.PipelineTable) -> Iterator[Finding]:
    if not pipeline.entry:
        yield from _without_entry(where, pipeline)
        return
    if pipeline.workspace == "shared":
        yield from _without_worktrees(where, pipeline)
    if pipeline.merge == "auto" and not pipeline.verify:
        fix = 'add one, as in `verify = ["make", "test"]`, or set `merge = "review"`'
        message = '`merge = "auto"` needs a `verify` command, or nothing would check the work'
        yield Finding((*where, "merge"), message, fix, rests_on=("verify",))
    if pipeline.protected and pipeline.merge == "none":
        message = "`protected` holds a merge for review, and this pipeline does not merge"
        yield warning((*where, "protected"), message, "set `merge`, or remove it", ("merge",))
    if "remote" in pipeline.model_fields_set and pipeline.merge != "pull-request":
        message, fix = (
            "`remote` is for pull requests, and this pipeline opens none",
            'set `merge = "pull-request"`',
        )
        yield warning((*where, "remote"), message, f"{fix}, or remove it", ("merge",))
    if "verify_timeout" in pipeline.model_fields_set and not pipeline.verify:
        message = "`verify_timeout` is for `verify`, and this pipeline has none"
        yield warning((*where, "verify_timeout"), message, "add `verify`, or remove it", ("verify",))
    for key in ("env", "env_from"):
        if getattr(pipeline, key) and not (pipeline.setup or pipeline.verify):
            message = f"a pipeline's `{key}` is for its `setup` and `verify`, and this one has neither"
            yield warning((*where, key), message, "move it to the agent that needs it", ("setup", "verify"))


def _without_entry(where: Where, pipeline: tables.PipelineTable) -> Iterator[Finding]:
    if not pipeline.resumes:
        message, fix = (
            f"pipeline {quoted(where[-1])} needs `entry`",
            "add it, naming the agent that gets the first flight",
        )
        yield Finding((*where, "entry"), message, fix, rests_on=("resumes",))
        return
    if pipeline.trigger.kind == "manual":
        message = "a pipeline with no `entry` takes no flight, and this one has no schedule"
        yield warning((*where, "trigger"), message, 'add one, as in `trigger = { every = "1h" }`', ("entry",))
    for key in pipeline.model_dump(by_alias=True, exclude_unset=True, warnings=False):
        if key not in ("description", "trigger", "resumes", "overlap", "routes_from"):
            message = f"`{key}` does nothing here: deferred work comes back in the pipeline that deferred it"
            yield warning((*where, key), message, "move it to that pipeline", ("entry",))


def _without_worktrees(where: Where, pipeline: tables.PipelineTable) -> Iterator[Finding]:
    fix, rests_on = 'set `workspace = "per-itinerary"`', ("workspace",)
    if pipeline.merge != "none":
        message = "`merge` takes each task's work from its worktree, and this pipeline makes none"
        yield Finding((*where, "merge"), message, fix, rests_on=rests_on)
        return
    for key, is_set, purpose in (
        ("setup", pipeline.setup, "runs in"),
        ("copy", pipeline.copied, "copies files into"),
        ("into", pipeline.into, "is the start of"),
    ):
        if is_set:
            message = f"`{key}` {purpose} each new worktree, and this pipeline makes none"
            yield warning((*where, key), message, fix, rests_on)


def _route(where: Where, route: tables.RouteTable) -> Iterator[Finding]:
    if route.join and route.mode == "spawn":
        message = "a route cannot both spawn and join: each spawned flight is in an itinerary of its own"
        yield Finding((*where, "join"), message, "remove `join` or `mode`")
    if route.timeout and not route.join:
        fix = "add `join`, or set `timeout` on the agent"
        yield warning((*where, "timeout"), "`timeout` is for a join, and this route has none", fix, ("join",))
    if route.join:
        seen = set()
        for index, sender in enumerate(route.senders):
            if sender in seen:
                message = f"this join names {quoted(sender)} twice, and hears each sender once"
                yield Finding((*where, "from", index), message, "name it once")
            seen.add(sender)
