"""Checks across the keys of one MCP server."""

import re
from collections.abc import Iterator

from tower.factory.credentials import looks_like_credential
from tower.factory.problems import Finding, Where, quoted, warning
from tower.factory.schema import tables
from tower.factory.servers import variables_in

_SERVER_NAME = re.compile(r"[A-Za-z0-9]+([_-][A-Za-z0-9]+)*")
_RESERVED_SERVERS = {"tower": "Tower's own tools", "shell": "the gate's `shell.build`"}
_WITHOUT_BRACES = re.compile(r"(?<![^ =:/])\$([A-Z_][A-Z0-9_]+)(?![^:/&])")


def check(where: Where, name: str, server: tables.ServerTable) -> Iterator[Finding]:
    if owner := _RESERVED_SERVERS.get(name.lower()):
        yield Finding(where, f"the server name {quoted(name)} is reserved for {owner}", "choose another")
    elif not _SERVER_NAME.fullmatch(name):
        fix = "use letters and digits, with a single `-` or `_` between words"
        yield Finding(where, f"{quoted(name)} cannot be part of a tool's name or an address", fix)
    if bool(server.command) == bool(server.url):
        has = "both `command` and `url`" if server.url else "neither `command` nor `url`"
        yield Finding(
            (*where, "url"), f"server {quoted(name)} has {has}", "give exactly one", rests_on=("command",)
        )
    else:
        yield from _transport(where, server)
    for header, value in server.headers.items():
        if not re.fullmatch(r"[\w!#$%&'*+.^`|~-]+", header, re.ASCII) or not re.fullmatch(r"[ -~\t]*", value):
            message = f"header {quoted(header)} cannot be sent over HTTP"
            yield Finding((*where, "headers", header), message, "use one line of ASCII")
    yield from _credentials(where, server)
    yield from _other_spellings(where, server)


def _transport(where: Where, server: tables.ServerTable) -> Iterator[Finding]:
    has, lacks = ("command", "url") if server.command else ("url", "command")
    if server.type and (server.type == "stdio") != bool(server.command):
        message = f'`type = "{server.type}"` needs a `{lacks}`, and this server has a `{has}`'
        yield Finding((*where, "type"), message, "remove `type`", rests_on=(lacks,))
    if server.command and server.headers:
        fix = "pass what a `command` needs in `env` or `env_from`"
        yield warning((*where, "headers"), "`headers` are sent only to a `url`", fix)
    unused = (
        {"oauth": server.oauth.model_fields_set}
        if server.command
        else {"args": server.args, "cwd": server.cwd}
    )
    for key in filter(unused.get, unused):
        yield warning((*where, key), f"`{key}` is only for a server with a `{lacks}`", "remove it", (lacks,))


def _credentials(where: Where, server: tables.ServerTable) -> Iterator[Finding]:
    written = {("env", name): text for name, text in server.env.items() if looks_like_credential(name)}
    if secret := server.oauth.client_secret:
        written["oauth", "client_secret"] = secret
        if not server.oauth.client_id:
            at = (*where, "oauth", "client_secret")
            yield Finding(at, "`client_secret` needs a `client_id`", "add it", rests_on=("client_id",))
    for (table, name), text in written.items():
        defaults = [default for _, default in variables_in(text)]
        if not defaults or any(defaults):
            message = f"{quoted(name)} looks like a credential, and its value is written in the file"
            yield Finding((*where, table, name), message, f'export it, and write "${{{name.upper()}}}" here')


def _other_spellings(where: Where, server: tables.ServerTable) -> Iterator[Finding]:
    texts: dict[Where, str] = {
        **{("env", name): text for name, text in server.env.items() if not looks_like_credential(name)},
        ("url",): server.url or "",
        ("cwd",): server.cwd or "",
        **{("headers", name): text for name, text in server.headers.items()},
        **{("args", index): text for index, text in enumerate(server.args) if " " not in text},
    }
    for at, text in texts.items():
        if not (found := _WITHOUT_BRACES.search(text)):
            continue
        name = found[1]
        if not (at[0] == "headers" and name in (*server.env, *server.env_from)):
            message = f"{quoted(name)} is spelt in a way that Tower passes on as text"
            yield warning((*where, *at), message, f'write "${{{name}}}" for the variable')
