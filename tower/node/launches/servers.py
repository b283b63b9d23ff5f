"""Works out the command of a stdio MCP server, from the node's own variables."""

import os
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from tower.factory.servers import McpServer
from tower.node.launches.interface import CommandSpec, Variables
from tower.runners.launch.placeholders import expand


def command_of(server: McpServer, factory_dir: Path, agent: str) -> tuple[tuple[str, ...], str | None]:
    """The arguments and `cwd` of a server whose variables are filled in. Paths start from the factory's folder."""
    places = {"factory_dir": str(factory_dir), "name": agent}
    program, *arguments = expand(server.command, places)
    cwd = server.cwd and str(factory_dir / os.path.expanduser(expand([server.cwd], places)[0]))
    return (str(factory_dir / program) if "/" in program else program, *arguments), cwd


def filled_in(spec: CommandSpec, environment: Mapping[str, str]) -> CommandSpec:
    """Return a spec with what its `server` declares, if it has one."""
    if spec.server is None:
        return spec
    server = spec.server.declared.filled(environment, spec.work_dir)
    argv, cwd = command_of(server, spec.server.factory_dir, spec.server.agent)
    variables = Variables(server.env_from, server.env)
    return replace(spec, argv=argv, variables=variables, work_dir=cwd or spec.work_dir)
