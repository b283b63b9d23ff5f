"""Persists session state that is in no output stream, so that the next engine can recover it."""

import json
from collections import defaultdict
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

from tower.process.readable import IfReadable
from tower.runners.sessions import fields


class Journal:
    """Sets of names, by kind, in the order in which they were added."""

    def __init__(self, folder: Path) -> None:
        self._path = folder / "journal.jsonl"
        self._known: defaultdict[str, dict[str, None]] = defaultdict(dict)
        with IfReadable():
            for entry in map(fields.parse, self._path.read_bytes().splitlines()):
                self._known[fields.text(entry, "kind")][fields.text(entry, "name")] = None

    def __getitem__(self, kind: str) -> Collection[str]:
        return self._known[kind].keys()

    def add(self, kind: str, *names: str) -> None:
        for name in names:
            if name in self._known[kind]:
                continue
            self._known[kind][name] = None
            # A full disk must not deny a call. The line break comes first, to end a partly written entry.
            with suppress(OSError), open(self._path, "ab", buffering=0) as file:
                file.write(b"\n" + json.dumps({"kind": kind, "name": name}).encode())
