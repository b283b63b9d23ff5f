"""Translates an MCP server's entry that was pasted from the configuration of an agent CLI or an editor."""

import re
from collections.abc import Iterator
from typing import Any

from tower.factory.problems import Finding, Where, quoted
from tower.factory.servers import ENV_NAME
from tower.factory.text.translation import Translation

_RESPELT = {
    "httpUrl": "url",
    "transport": "type",
    "http_headers": "headers",
    "env_vars": "env_from",
    "startup_timeout_sec": "start_timeout",
    "tool_timeout_sec": "call_timeout",
    "enabled_tools": "tools",
    "includeTools": "tools",
    "excludeTools": "disabled_tools",
}
_OAUTH_RESPELT = {
    "clientId": "client_id",
    "clientSecret": "client_secret",
    "redirectUri": "redirect_uri",
    "callback_url": "redirect_uri",
}
_TYPES = {"local": "stdio", "streamable-http": "http", "streamable_http": "http", "streamableHttp": "http"}
_APPROVALS = "[taint.tools] says which calls are held"
_IGNORED = {
    **dict.fromkeys(("trust", "autoApprove", "alwaysAllow", "default_tools_approval_mode"), _APPROVALS),
    **dict.fromkeys(
        ("gallery", "version", "dev", "alwaysLoad", "supports_parallel_tool_calls"),
        "the server works without it",
    ),
    "description": "an agent reads the descriptions of the server's tools",
}
_OAUTH_IGNORED = {
    "enabled": "a server asks for a log-in by itself",
    **dict.fromkeys(
        ("authorizationUrl", "tokenUrl", "issuer", "authServerMetadataUrl"),
        "Tower asks the server where to log in",
    ),
}
_BY_HEADER = 'export the token, and write `headers = { Authorization = "Bearer ${NAME}" }`'
_UNSUPPORTED = {
    "envFile": "export the file's variables before you start Tower, and name them in `env_from`",
    **dict.fromkeys(("headersHelper", "bearer_token", "authProviderType"), _BY_HEADER),
}
"""Without these the server would lack its credentials, so they are errors."""
_EDITORS_VARIABLE = re.compile(
    rf"(?<!\$)\$\{{(?:env:({ENV_NAME})|input:([A-Za-z_][\w.-]*)|userHome)\}}", re.ASCII
)


def translate(data: dict[str, Any], translation: Translation) -> None:
    for key in ("mcp_servers", "mcpServers", "servers"):
        if data.pop(key, None) is not None:
            fix = "put each under the agent that uses it, as [agents.AGENT.mcp.SERVER]"
            translation.findings.append(Finding((key,), f"the servers in {quoted(key)} have no agent", fix))
    for where, server in _servers(data):
        _foreign_keys(server, where, translation)
        for old, new in _RESPELT.items():
            translation.rename(server, where, old, new)
        translation.rename(server, where, "disabled", "enabled", _negated)
        translation.rename(server, where, "timeout", "call_timeout", _from_milliseconds)
        translation.rename(server, where, "startup_timeout_ms", "start_timeout", _from_milliseconds)
        if isinstance(kind := server.get("type"), str):
            server["type"] = _TYPES.get(kind, kind)
        _headers(server, where, translation)
        _oauth(server, where, translation)
        _variables(server)


def _servers(data: dict[str, Any]) -> Iterator[tuple[Where, dict[str, Any]]]:
    for name, agent in _tables_in(data.get("agents")):
        yield from ((("agents", name, "mcp", key), server) for key, server in _tables_in(agent.get("mcp")))


def _tables_in(value: object) -> list[tuple[str, dict[str, Any]]]:
    return [item for item in value.items() if isinstance(item[1], dict)] if isinstance(value, dict) else []


def _foreign_keys(server: dict[str, Any], where: Where, translation: Translation) -> None:
    if server.get("authProviderType") == "dynamic_discovery":
        del server["authProviderType"]
    if isinstance(server.get("tools"), dict):
        translation.ignore(server, where, "tools", "an agent CLI", _APPROVALS)
    for key, reason in _IGNORED.items():
        translation.ignore(server, where, key, "an agent CLI", reason)
    for key, fix in _UNSUPPORTED.items():
        if server.pop(key, None) is not None:
            translation.findings.append(Finding((*where, key), f"Tower does not support {quoted(key)}", fix))


def _variables(server: dict[str, Any]) -> None:
    """Respell VS Code's and Gemini's variables. A `command` that is a list is Tower's own, and is left alone."""
    for key in server.keys() & {"command", "args", "cwd", "url", "env", "headers", "oauth"}:
        if not (key == "command" and isinstance(server[key], list)):
            server[key] = _respelt(server[key])
    for key, table in _tables_in(server):
        for name, text in table.items():
            if (
                key in ("env", "oauth")
                and isinstance(text, str)
                and re.fullmatch(r"\$[A-Z_][A-Z0-9_]*", text)
            ):
                table[name] = f"${{{text[1:]}}}"


def _respelt(value: Any) -> Any:
    def variable(found: re.Match[str]) -> str:
        return "${" + (found[1] or re.sub(r"\W", "_", found[2] or "HOME").upper()) + "}"

    if isinstance(value, dict):
        return {key: _respelt(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(_respelt, value))
    return _EDITORS_VARIABLE.sub(variable, value) if isinstance(value, str) else value


def _headers(server: dict[str, Any], where: Where, translation: Translation) -> None:
    """Codex names the variables that hold headers in keys of their own."""
    if not isinstance(headers := server.get("headers", {}), dict):
        return
    if isinstance(server.get("env_http_headers"), dict):
        for header, name in server.pop("env_http_headers").items():
            headers[header] = f"${{{name}:-}}"
            translation.moved((*where, "env_http_headers", header), (*where, "headers", header))
    if isinstance(server.get("bearer_token_env_var"), str):
        headers["Authorization"] = f"Bearer ${{{server.pop('bearer_token_env_var')}}}"
        translation.moved((*where, "bearer_token_env_var"), (*where, "headers", "Authorization"))
    server["headers"] = headers


def _oauth(server: dict[str, Any], where: Where, translation: Translation) -> None:
    if not isinstance(oauth := server.setdefault("oauth", {}), dict):
        return
    inside = (*where, "oauth")
    for old, new in _OAUTH_RESPELT.items():
        translation.rename(oauth, inside, old, new)
    translation.rename(oauth, inside, "callbackPort", "redirect_uri", "http://localhost:{}/callback".format)
    for key, reason in _OAUTH_IGNORED.items():
        translation.ignore(oauth, inside, key, "an agent CLI", reason)
    if "scopes" in server and "scopes" not in oauth:
        oauth["scopes"] = server.pop("scopes")
        translation.moved((*where, "scopes"), (*inside, "scopes"))


def _negated(value: object) -> object:
    return not value if isinstance(value, bool) else value


def _from_milliseconds(value: Any) -> Any:
    is_number = type(value) in (int, float) or (isinstance(value, str) and value.strip().isdecimal())
    return float(str(value)) / 1000 if is_number else value
