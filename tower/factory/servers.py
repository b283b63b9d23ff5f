"""An MCP server as the factory declares it, and the `${NAME}` variables in its settings."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from itertools import dropwhile, pairwise
from typing import Literal, Self
from urllib.parse import urlsplit

from tower.factory.credentials import could_be_secret, looks_like_credential

ENV_NAME = r"[A-Za-z_][A-Za-z0-9_]*"
Transport = Literal["stdio", "http", "sse"]

_VARIABLE = re.compile(rf"\$(?:\$(?=\{{)|\{{(?P<name>{ENV_NAME})(?::-(?P<default>[^}}]*))?\}})")
"""`${NAME}`, `${NAME:-default}`, or the `$$` of `$${`, which stands for one `$`."""
_INTERPRETER = re.compile(r"(.*/)?((ba|da|z|k)?sh|node|bun|deno|python[\d.]*|\{python\}|perl|ruby|php)")
_SCRIPT_OPTION = re.compile(r"-[a-z]*[ce][a-z]*|-[pr]|(--)?eval")
_RUN_FOLDER = "workspaceFolder"
"""The one variable that Tower sets itself."""


def variables_in(*texts: str | None) -> Iterator[tuple[str, str | None]]:
    """Yield the name and default of each variable."""
    for text in texts:
        yield from (
            (each["name"], each["default"]) for each in _VARIABLE.finditer(text or "") if each["name"]
        )


def is_http_url(text: str) -> bool:
    try:
        parts = urlsplit(text)
        return bool(parts.scheme in ("http", "https") and parts.hostname and parts.port != 0)
    except ValueError:
        return False


def _fill(text: str, values: Mapping[str, str]) -> str:
    return _VARIABLE.sub(
        lambda each: (values.get(each["name"]) or each["default"] or "") if each["name"] else "$", text
    )


@dataclass(frozen=True)
class OAuthClient:
    """How Tower logs in to a server. With no `client_id`, it registers itself."""

    client_id: str | None = None
    client_secret: str | None = None
    scopes: tuple[str, ...] = ()
    redirect_uri: str | None = None


@dataclass(frozen=True)
class McpServer:
    """A server that Tower proxies for an agent: `command` for stdio, else `url`."""

    name: str
    command: tuple[str, ...] = ()
    url: str | None = None
    env: Mapping[str, str] = field(default_factory=dict)
    env_from: tuple[str, ...] = ()
    headers: Mapping[str, str] = field(default_factory=dict)
    type: Transport | None = None
    """With `None`, a `url` may use streamable HTTP or SSE."""
    cwd: str | None = None
    oauth: OAuthClient = OAuthClient()
    tools: tuple[str, ...] = ("*",)
    disabled_tools: tuple[str, ...] = ()
    start_timeout: float = 120.0
    call_timeout: float | None = None
    required: bool = False

    @property
    def may_log_in(self) -> bool:
        return bool(self.url) and "authorization" not in map(str.lower, self.headers)

    def offers(self, tool: str) -> bool:
        allowed, disabled = (
            any(fnmatchcase(tool, glob) for glob in globs) for globs in (self.tools, self.disabled_tools)
        )
        return allowed and not disabled

    def needs(self) -> tuple[str, ...]:
        """Return the names that must be set in the engine's environment."""
        in_env = variables_in(*self.env.values())
        elsewhere = (each for each in variables_in(*self._settings()) if each[0] not in self.env)
        required = (
            name for name, default in (*in_env, *elsewhere) if default is None and name != _RUN_FOLDER
        )
        return tuple(dict.fromkeys((*self.env_from, *required)))

    def secrets(self, environment: Mapping[str, str]) -> Iterator[str]:
        """Yield the values of its variables, except those that are plainly not secret."""
        named = {**self.env, **self.headers, "client_secret": self.oauth.client_secret}
        credentials = dict(variables_in(*(text for key, text in named.items() if looks_like_credential(key))))
        for name, _ in variables_in(*self.env.values(), *self._settings(), self._script()):
            value = environment.get(name, "").strip()
            if name in credentials or looks_like_credential(name) or could_be_secret(value):
                yield value

    def filled(self, environment: Mapping[str, str], run_folder: str = ".") -> Self:
        """Return the server with its variables filled in, from its own `env` and then from `environment`.

        A script is left to its interpreter, which is given the variables that it names.
        """
        environment = {**environment, _RUN_FOLDER: run_folder}
        env = {name: _fill(text, environment) for name, text in self.env.items()}
        values, script = {**environment, **env}, self._script()
        headers = {name: _fill(text, values).strip() for name, text in self.headers.items()}
        return replace(
            self,
            command=tuple(text if text == script else _fill(text, values) for text in self.command),
            url=self.url and _fill(self.url, values).strip(),
            env=env | {name: run_folder for name, _ in variables_in(script) if name == _RUN_FOLDER},
            env_from=(*self.env_from, *dict(variables_in(script))),
            headers={name: text for name, text in headers.items() if text or not self.headers[name]},
            cwd=self.cwd and _fill(self.cwd, values),
            oauth=replace(
                self.oauth,
                client_id=self.oauth.client_id and _fill(self.oauth.client_id, values),
                client_secret=self.oauth.client_secret and _fill(self.oauth.client_secret, values),
            ),
        )

    def _settings(self) -> Iterator[str | None]:
        """Yield every text that is filled in, except those of `env`."""
        script = self._script()
        yield from (text for text in self.command if text != script)
        yield from (
            self.url,
            self.cwd,
            *self.headers.values(),
            self.oauth.client_id,
            self.oauth.client_secret,
        )

    def _script(self) -> str | None:
        """Return the script of a command such as `sh -c SCRIPT` or `env node -e SCRIPT`.

        One plain word is no script: it is the value of a program's own option, as in `python -m server -c FILE`.
        """
        words = dropwhile(lambda word: not _INTERPRETER.fullmatch(word), self.command)
        scripts = (text for option, text in pairwise(words) if _SCRIPT_OPTION.fullmatch(option))
        return next((text for text in scripts if re.search(r"[\s;(]", text)), None)
