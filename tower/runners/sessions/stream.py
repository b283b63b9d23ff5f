"""The base of the four agent CLIs' sessions: parses JSON lines into observations, and handles hooks."""

import os
from abc import abstractmethod
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from io import BytesIO
from mmap import ACCESS_READ, mmap
from pathlib import Path

from tower.rules.calls import Call, unknown
from tower.runners.interface import Conversing, Fault, Hook, Json, Line, Observation, Prices, Session
from tower.runners.launch.wiring import TOWER
from tower.runners.sessions import fields, resuming, tools
from tower.runners.sessions.journal import Journal
from tower.runners.sessions.prices import Meter

MOST_EXTRA_TURNS = 5
"""After eight in a row, Claude Code and Copilot CLI end the turn and drop the hook's words."""


class CliSession(Session):
    def __init__(self, folder: Path, prices: Prices) -> None:
        self.folder = folder
        self.journal = Journal(folder)
        self.meter = Meter(prices)
        self.resumed_at = resuming.resumed_at(self.journal)
        self.work_dir = next(iter(self.journal["work_dir"]), "")

    @abstractmethod
    def on_event(self, event: Json) -> Iterable[Observation]:
        """Handle one line of the CLI's standard output."""

    def on_record(self, record: Json) -> Iterable[Observation]:
        """Handle one line of a side file."""
        return ()

    def is_inherited(self, record: Json) -> bool:
        """Whether a side file's record is from before this run resumed its conversation."""
        return resuming.is_before(record, self.resumed_at)

    def on_stderr(self, text: str) -> Iterable[Observation]:
        return [Line("stderr", text)]

    def read(self, source: str, lines: bytes) -> Iterator[Observation]:
        if source == "stderr":
            if text := lines.decode(errors="replace").strip("\n"):
                yield from self.on_stderr(text)
            return
        # Three times as fast as `json`. The engine has loaded it already, and commands do not need it.
        from pydantic_core import from_json

        for line in BytesIO(lines):
            try:
                event = from_json(line)
            except ValueError:  # It also refuses half a surrogate pair, invalid UTF-8 and deep nesting.
                event = fields.parse(line)
            if source != "stdout":
                yield from self.on_record(event if isinstance(event, dict) else {})
            elif isinstance(event, dict):
                yield from self.on_event(event)
            elif text := line.decode(errors="replace").removesuffix("\n"):
                yield Line("output", text)

    def side_files(self) -> tuple[Path, ...]:
        return tuple(map(Path, self.journal["file"]))

    def records(self) -> Iterable[Path]:
        """Return the files in which the CLI keeps the conversation."""
        return self.side_files()

    def unrecorded(self, phrases: Iterable[str]) -> list[str]:
        missing = list(phrases)
        for path in filter(os.path.isfile, self.records()):
            with (
                suppress(OSError, ValueError),
                open(path, "rb") as file,
                mmap(file.fileno(), 0, access=ACCESS_READ) as record,
            ):
                missing = [phrase for phrase in missing if record.find(phrase.encode()) < 0]
        return missing

    def for_another_turn(self, reply: Json) -> Json | None:
        """Return a reply that keeps the agent from finishing, unless there have been too many."""
        if (count := len(self.journal["extra_turn"])) >= MOST_EXTRA_TURNS:
            return None
        self.journal.add("extra_turn", str(count))
        return reply

    def follow(self, path: str) -> None:
        """Follow a record of the conversation that a hook has named."""
        if path in self.journal["file"] or not (os.path.isabs(path) and path.endswith(".jsonl")):
            return
        if os.path.isfile(path) or not os.path.lexists(path):
            self.journal.add("file", path)

    def conversing(self, key: str) -> tuple[Observation, ...]:
        return (Conversing(key),) if resuming.is_id(key) else ()

    def before(self, key: str, call: Call) -> Hook:
        """Record a call before it runs.

        `key` is what the CLI will identify it by afterwards: an id, or the tool's name.
        """
        self.journal.add("asked", key)
        return Hook(before=call)

    def after(self, key: str, call: Call, result: str) -> Hook:
        return Hook(after=call, result=result, observations=self.unasked(key))

    def unasked(self, key: str) -> tuple[Observation, ...]:
        """Return a fault if this call ran without passing the hook."""
        if key in self.journal["asked"]:
            return ()
        return (Fault(f"The CLI ran a tool ({key}) without asking Tower's gate."),)

    def foreign(self, server: str, tool: str, arguments: Json) -> Call:
        """Build the call for a tool of an MCP server that Tower does not proxy, whatever its name."""
        borrowed = server in self.journal["server"]
        return unknown(f"{'unknown.' if borrowed else ''}{server}.{tool}", arguments)

    def call_line(self, name: str, arguments: Json, *, call: str = "", parent: str = "") -> Line:
        if "_" in name or "-" in name:
            name = tools.short_name(self.journal["server"], name)
        return tools.call_line(name, arguments, self.work_dir, call=call, parent=parent)

    def absolute(self, call: Call) -> list[str]:
        return [os.path.join(call.cwd or self.work_dir, path) for path in call.paths]

    def unconnected(self, server: str, reason: str) -> Observation:
        """Report an MCP server that did not connect. That is fatal only for Tower's own server."""
        if server == TOWER:
            return Fault(f"The CLI could not connect to Tower's tools ({reason}).")
        return Line("error", f"The MCP server {server} is not connected ({reason}).")


def placed(call: Call, payload: Json) -> Call:
    """Set the call's folder to the one that its hook reports, since an agent's `cd` can outlast a command."""
    folder = fields.text(payload, "cwd")
    return replace(call, cwd=os.path.join(folder, call.cwd) if call.cwd else folder) if folder else call


def with_words(reply: Json, key: str, words: str, **rest: str) -> Json:
    """Add words to a field of a hook's reply, after any that it has."""
    return {**reply, **rest, key: "\n\n".join(filter(None, (fields.text(reply, key), words)))}


def with_context(reply: Json, event: str, words: str) -> Json:
    """Add words for the model to a reply, in the dialect of Claude Code's hooks that other CLIs share."""
    output = with_words(
        fields.table(reply, "hookSpecificOutput"), "additionalContext", words, hookEventName=event
    )
    return {**reply, "hookSpecificOutput": output}
