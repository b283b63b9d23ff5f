"""Blanks tokens and credentials in text."""

import json
import re
from collections.abc import Collection, Iterable, Mapping
from mmap import mmap
from typing import Any

from tower.factory.credentials import looks_like_credential, passwords_in_urls
from tower.factory.model import Factory
from tower.node.fingerprints import Fingerprint, find, fingerprint, new_salt
from tower.node.github.api import LOG_IN_VARIABLES

BLANK = "[secret]"
TOKEN_PREFIX = "twr_"
TOKEN = re.compile(rf"{TOKEN_PREFIX}([a-z0-9.-]{{1,40}})_[0-9a-f]{{40}}")
_SHORTEST = 4
_SHORTEST_IN_RAW_OUTPUT = 8
"""A shorter value could be part of the JSON around the text, so it is blanked only after parsing."""


def blank_tokens(text: str) -> str:
    return TOKEN.sub(BLANK, text) if TOKEN_PREFIX in text else text


class Secrets:
    def __init__(self, environment: Mapping[str, str], earlier: Iterable[Fingerprint] = ()) -> None:
        """`earlier` identifies the last engine's secrets. Its runs may print them, though this engine lacks them."""
        self._environment = environment
        self._values: list[str] = []
        self.raw: list[bytes] = []
        self._salt = new_salt()
        self._inherited = tuple(earlier)
        """The fingerprints whose secrets have yet to be seen here."""

    def fingerprints(self) -> list[Fingerprint]:
        return [*self._inherited, *(fingerprint(value, self._salt) for value in self.raw)]

    def inherited_in(self, output: bytes | mmap) -> list[bytes]:
        """The earlier engines' secrets that appear in some output. Safe to call from any thread."""
        return list(set(find(self._inherited, output)))

    def learn(self, factory: Factory) -> None:
        """Add the credentials that a factory names. None is forgotten: an older run may hold it."""
        names = {name for agent in factory.agents.values() for name in factory.env_names(agent)}
        fallbacks = (each for agent in factory.agents.values() for each in factory.runner_chain(agent.runner))
        names.update(name for runner in fallbacks for name in runner.env_from)
        names.update(name for template in factory.templates.values() for name in template.env_from)
        names.update(name for pipeline in factory.pipelines.values() for name in pipeline.env_from)
        sources = filter(None, (pipeline.source for pipeline in factory.pipelines.values()))
        names.update(name for source in sources for name in source.env_from)
        if any(pipeline.pushes_to for pipeline in factory.pipelines.values()):
            names.update(LOG_IN_VARIABLES)
        self.learn_variables(names)
        for server in (server for agent in factory.agents.values() for server in agent.mcp.values()):
            self.add(*server.secrets(self._environment))

    def learn_variables(self, names: Collection[str]) -> None:
        """Add the credentials among the values of some variables."""
        credentials = {self._environment.get(name, "") for name in filter(looks_like_credential, names)}
        credentials.update(*(passwords_in_urls(self._environment.get(name, "")) for name in names))
        self.add(*credentials)

    def expect(self, fingerprints: Iterable[Fingerprint]) -> None:
        """Blank another machine's secrets too, wherever they turn up."""
        unseen = (each for each in fingerprints if not any(map(each.matches, self.raw)))
        self._inherited = tuple(dict.fromkeys((*self._inherited, *unseen)))

    def add(self, *credentials: str) -> None:
        values: set[str] = set()
        for value in credentials:
            lines = (line for line in value.splitlines() if len(line) >= _SHORTEST_IN_RAW_OUTPUT)
            values.update((value, json.dumps(value)[1:-1], *lines))
        if new := {value for value in values if len(value) >= _SHORTEST}.difference(self._values):
            self._add(new)

    def _add(self, values: Iterable[str]) -> None:
        self._values = sorted({*self._values, *values}, key=len, reverse=True)
        self.raw = [value.encode(errors="surrogateescape") for value in self._values]
        self._inherited = tuple(each for each in self._inherited if not any(map(each.matches, self.raw)))

    def _recognise(self, output: bytes) -> None:
        if found := self.inherited_in(output):
            self._add(value.decode(errors="surrogateescape") for value in found)

    def blank(self, text: str) -> str:
        if self._inherited:
            self._recognise(text.encode(errors="replace"))
        for value in self._values:
            text = text.replace(value, BLANK)
        return blank_tokens(text)

    def blank_raw(self, output: bytes) -> bytes:
        """Blank output before it is parsed, since a parser might cut a long line in the middle of a secret."""
        if self._inherited:
            self._recognise(output)
        for value in self.raw:
            if len(value) >= _SHORTEST_IN_RAW_OUTPUT:
                output = output.replace(value, BLANK.encode())
        return output

    def blank_all(self, data: Any) -> Any:
        if isinstance(data, str):
            return self.blank(data)
        if isinstance(data, Mapping):
            return {self.blank_all(key): self.blank_all(value) for key, value in data.items()}
        return [self.blank_all(item) for item in data] if isinstance(data, list | tuple) else data
