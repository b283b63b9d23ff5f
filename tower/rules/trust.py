"""Decides which calls bring a run text that a stranger could have written."""

from tower.factory.model import Agent, Factory, TaintPolicy
from tower.rules.calls import NET, SHELL, UNKNOWN, WEB
from tower.rules.gate import Terms, Use
from tower.rules.uses import host_matches, host_of


def restricts_marked_runs(factory: Factory) -> bool:
    """Whether a run loses more by a mark than the grants that were given to unmarked runs."""
    return (
        any(pipeline.merge != "none" for pipeline in factory.pipelines.values())
        or any(agent.trusted_only for agent in factory.agents.values())
        or any(rule.trusted_only for rule in factory.taint.allow)
    )


def is_trusted_host(policy: TaintPolicy, host: str | None) -> bool:
    if host is None or host == UNKNOWN:
        return False
    return any(host_matches(host, pattern.lower()) for pattern in policy.trusted_hosts)


def brings_untrusted(policy: TaintPolicy, agent: Agent, use: Use, terms: Terms) -> bool:
    """Whether the result of a use marks the run. `terms` are those of its tool."""
    if terms.trusted or use.may_be_denied or (use.tool == SHELL and not use.fetches):
        return False
    server = None if use.tool in (SHELL, WEB, NET) else agent.mcp.get(use.tool.partition(".")[0])
    return not is_trusted_host(policy, host_of(server.url) if server and server.url else use.destination)


def origin(agent: str, use: Use) -> str:
    """The first step of the mark's trail. It names the host alone, since a URL may hold a secret."""
    host = "an unknown host" if use.destination == UNKNOWN else use.destination
    if use.tool == SHELL:
        program = "an unknown command" if use.program == UNKNOWN else use.program
        step = f"ran {program}" + (f", which fetched from {host}" if host else "")
    elif use.tool == WEB:
        step = f"fetched a page from {host}" if host else "searched the web"
    else:
        step = f"connected to {host}" if use.tool == NET else f"used {use.tool}"
    return f"{agent} {step}"
