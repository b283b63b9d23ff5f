"""`tower mcp`: the state of the factory's MCP servers, and logging in to them."""

from __future__ import annotations

import os
import sys
from contextlib import suppress
from dataclasses import asdict
from typing import TYPE_CHECKING

import click

from tower.cli import output
from tower.cli.options import Listing, examples, json_option, with_home
from tower.cli.progress import Progress
from tower.client import control
from tower.protocol import requests
from tower.protocol.errors import BadUsage, NoEngine, TowerError
from tower.protocol.home import Home

if TYPE_CHECKING:
    from collections.abc import Callable, Coroutine
    from typing import Any, TypeVar

    from tower.factory.model import Factory
    from tower.factory.servers import McpServer
    from tower.server.proxy.log_in import ServerLogIn

    T = TypeVar("T")

name_argument = click.argument("name")
agent_option = click.option("--agent", help="Whose server, if agents give NAME different addresses.")


@click.group(cls=Listing, epilog=examples("tower mcp", "tower mcp login tracker"))
@with_home
@json_option
def mcp(home: Home, as_json: bool) -> int:
    """Try each MCP server of the factory, or log in to one.

    Exits 1 if any server cannot be used.
    """
    return _list(home, as_json)


@mcp.command("list", epilog=examples("tower mcp list --json"))
@with_home
@json_option
def list_servers(home: Home, as_json: bool) -> int:
    """Try each server, as `tower mcp` alone does."""
    return _list(home, as_json)


def _list(home: Home, as_json: bool) -> int:
    import asyncio

    from tower.server.proxy.survey import ServerSurvey

    _require_operator(home)
    survey = ServerSurvey(_factory(home), home, os.environ)
    with Progress() as progress:
        progress.now("Asking each server for its tools…")
        rows = asyncio.run(survey.contacted())
    if as_json:
        output.data(list(map(asdict, rows)))
    else:
        output.table(
            ("server", "agents", "transport", "state"),
            [(row.name, ", ".join(row.agents), row.transport, row.state, row.detail) for row in rows],
            empty="No agent declares an MCP server.",
            last_below=True,
        )
    return int(any(row.state != "ok" for row in rows))


@mcp.command(epilog=examples("tower mcp login tracker", "tower mcp login tracker --no-browser"))
@name_argument
@agent_option
@click.option("--no-browser", is_flag=True, help="Use a browser on another machine, and paste the result.")
@with_home
def login(home: Home, name: str, agent: str | None, no_browser: bool) -> None:
    """Log in to a server with OAuth. A running engine uses the log-in at once."""

    async def log_in(to: ServerLogIn) -> None:
        if no_browser or _is_remote_terminal():
            return await to.by_pasting(_visit)
        output.tell("If this machine has no browser, press Ctrl-C and add --no-browser.")
        return await to.in_browser()

    _with_log_in(home, name, agent, "log in to", log_in)
    output.tell(f"Logged in to {name}.")


@mcp.command(epilog=examples("tower mcp logout tracker"))
@name_argument
@agent_option
@with_home
def logout(home: Home, name: str, agent: str | None) -> None:
    """Delete a server's tokens, and ask their issuer to revoke them."""

    async def log_out(of: ServerLogIn) -> str:
        had_tokens = await of.auth.get_tokens() is not None
        if await of.auth.delete_tokens():
            return f"Logged out of {name}."
        if had_tokens:
            return f"Logged out of {name}. Its tokens are deleted here, but their issuer did not revoke them."
        return f"There was no log-in to {name}."

    output.tell(_with_log_in(home, name, agent, "log out of", log_out))


def _is_remote_terminal() -> bool:
    """Over SSH, a browser opens only through a forwarded display or a program that `BROWSER` names."""
    has_browser = any(map(os.environ.get, ("BROWSER", "DISPLAY", "WAYLAND_DISPLAY")))
    return "SSH_CONNECTION" in os.environ and not has_browser


def _visit(address: str) -> str:
    import signal

    from tower.server.proxy.log_in import answer_to

    # With asyncio's handler, Ctrl-C would take effect only once a line had been read.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    output.tell("Open this address in any browser, and log in:\n")
    output.say(address)
    sys.stdout.flush()
    output.tell(
        "\nThe browser then fails to load a page on this address's `redirect_uri`. Paste that page's address:"
    )
    with suppress(EOFError):
        while not (answer := answer_to(address, input())):
            output.tell(
                "That is not where this log-in ended. Paste the whole address, which has `code=` in it:"
            )
        return answer
    raise BadUsage("no address was pasted; run this in a terminal, as with `ssh -t`")


def _with_log_in(
    home: Home,
    name: str,
    agent: str | None,
    doing: str,
    step: Callable[[ServerLogIn], Coroutine[Any, Any, T]],
) -> T:
    import asyncio

    from mcp.client.oauth import OAuthError

    from tower.node.secrets import Secrets
    from tower.server.proxy.log_in import ServerLogIn

    _require_operator(home)
    factory = _factory(home)
    server = _chosen(factory, name, agent)
    home.create()
    log_in = ServerLogIn(home, server)
    try:
        return asyncio.run(step(log_in))
    except OAuthError as error:
        secrets = Secrets(os.environ)
        secrets.learn(factory)
        raise TowerError(secrets.blank(f"could not {doing} {name}: {log_in.cause(error)}")) from None


def _chosen(factory: Factory, name: str, agent: str | None) -> McpServer:
    """The server of that name, with its variables filled in."""
    from tower.factory.problems import listed
    from tower.factory.servers import is_http_url

    agents = [each for each in factory.agents.values() if agent in (None, each.name)]
    named = {each.name: each.mcp[name] for each in agents if name in each.mcp}
    if not named:
        known = dict.fromkeys(key for each in agents for key in each.mcp)
        there_are = f"; choose {listed(known, 'or')}" if known else ""
        raise BadUsage(f"{agent or 'the factory'} has no MCP server {name!r}{there_are}")
    server = next(iter(named.values()))
    if any((each.url, each.oauth) != (server.url, server.oauth) for each in named.values()):
        raise BadUsage(f"{listed(named)} declare {name} differently; choose one with --agent")
    if server.command:
        raise BadUsage(f"{name} is a command, which has no log-in; give it its credentials in `env`")
    if not server.may_log_in:
        raise BadUsage(f"{name} is sent an `Authorization` header; remove that to log in with OAuth")
    if unset := [each for each in server.needs() if each not in os.environ]:
        raise BadUsage(f"{name} needs {listed(unset)}; export it, with the value that the engine has")
    if not is_http_url((server := server.filled(os.environ)).url or ""):
        raise BadUsage(
            f"the `url` of {name} is not an http or https address once its variables are filled in"
        )
    return server


def _require_operator(home: Home) -> None:
    """The log-ins are the operator's. An engine refuses any request from a process of one of its runs."""
    with suppress(NoEngine):
        control.ask(home, requests.GetStatus())


def _factory(home: Home) -> Factory:
    from pathlib import Path

    from tower.factory.loader import load

    loaded = load(Path(home.factory))
    if loaded.factory is None:
        errors = (str(problem) for problem in loaded.problems if problem.severity == "error")
        raise BadUsage("\n".join(("the factory does not load", *errors)))
    return loaded.factory
