"""Finds a `[[taint.deny]]` that can match nothing, and so would protect less than it seems to."""

import re
from collections.abc import Collection, Iterator
from fnmatch import fnmatchcase

from tower.factory.problems import Finding, Where, listed, quoted, suggest, warning
from tower.factory.schema import tables

_COMMANDS = ("shell", "shell.build", "shell.local", "shell.destroy")
_WITH_HOSTS = ("shell", "web", "net")
_BUILT_IN = (*_COMMANDS, "web", "net", "send", "read", "edit")
_NOT_IN_A_HOST = re.compile(r"[/@\s]|^[^:]*:\d+$")


def check(document: tables.DocumentTable) -> Iterator[Finding]:
    servers = {name for agent in document.agents.values() for name in agent.mcp}
    for index, rule in enumerate(document.taint.deny):
        where = ("taint", "deny", index)
        tools = [tool for tool in _BUILT_IN if fnmatchcase(tool, rule.tool)]
        if not tools and not any(fnmatchcase(name, rule.tool.partition(".")[0]) for name in servers):
            known = [*_BUILT_IN, *(f"{name}.*" for name in sorted(servers))]
            message = f"{quoted(rule.tool)} is none of Tower's tools, and no declared MCP server's"
            fix = suggest(rule.tool, known, f"name {listed(known, 'or')}")
            # A CLI's own tool, or that of a server in its own settings, can have any name.
            yield warning((*where, "tool"), message, fix)
        elif rule.tool in servers and not tools:
            message = f"{quoted(rule.tool)} is an MCP server, and not a tool"
            yield Finding((*where, "tool"), message, f'write "{rule.tool}.*"', at_value=True)
        if rule.programs and not set(tools) & set(_COMMANDS):
            message = f"only a command has `programs`, so this rule for {quoted(rule.tool)} matches nothing"
            yield Finding((*where, "programs"), message, 'set `tool = "shell"`, or remove `programs`')
        yield from _destinations((*where, "to"), rule, tools, document.agents)


def _destinations(
    where: Where, rule: tables.DenyTable, tools: Collection[str], agents: Collection[str]
) -> Iterator[Finding]:
    has_hosts = any(tool in _WITH_HOSTS for tool in tools)
    for index, pattern in enumerate(rule.to):
        is_an_agent = any(fnmatchcase(agent.lower(), pattern.lower()) for agent in agents)
        if pattern == "none" or pattern.startswith("remote:") or ("send" in tools and is_an_agent):
            continue
        if has_hosts and _NOT_IN_A_HOST.search(pattern):
            message = f"a destination is a host alone, so {quoted(pattern)} matches nothing"
            yield Finding(
                (*where, index), message, "leave out the scheme, user, port and path", at_value=True
            )
        elif not has_hosts and "send" in tools:
            fix = suggest(pattern, agents, f"name {listed(agents, 'or')}")
            yield Finding((*where, index), f"no agent is named {quoted(pattern)}", fix, at_value=True)
        elif not has_hosts:
            message = f"{quoted(rule.tool)} has no destination, so this rule matches nothing"
            yield Finding(where, message, "remove `to`")
            return
