"""The runner for a custom command: any program, gated only where it asks."""

import re
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path

from tower.factory.model import McpFlag
from tower.runners.interface import Invocation, Line, Observation, Plan, Preset, Prices, Session, Spent
from tower.runners.launch import wiring
from tower.runners.launch.placeholders import expand
from tower.runners.sessions import fields

_REPORT = b'"total_'
_ONLY_A_REPORT = re.compile(rb'^\{(?: ?"total_(?:cost_usd|tokens)": ?[0-9.]+,?)+ ?\}\r?\n', re.MULTILINE)
"""Such a line is meant for Tower, and is left out of the transcript."""


class Command(Preset):
    def prepare(self, plan: Plan) -> Invocation:
        command = wiring.with_placeholder((*plan.runner.command, *plan.runner.args), "{args}")
        values = dict(wiring.placeholder_values(plan))
        if mcp := plan.runner.mcp:
            command = wiring.with_placeholder(command, "{mcp}")
            place = mcp.prefix + _write_servers(plan, mcp)
            needs_flag = mcp.flag and "{mcp}" in command and (mcp.flag, "{mcp}") not in pairwise(command)
            values["mcp"] = (mcp.flag, place) if needs_flag else place
        return Invocation(expand(command, values))

    def session(self, folder: Path, prices: Prices) -> Session:
        return CommandSession()


def _write_servers(plan: Plan, mcp: McpFlag) -> str:
    if mcp.format == "codex_toml":
        servers = wiring.inline_toml(wiring.toml_servers(plan))
        return wiring.write(plan.folder / "mcp.toml", f"mcp_servers = {servers}\n")
    return wiring.write(plan.folder / "mcp.json", wiring.json_servers(plan))


class CommandSession(Session):
    """Passes output through a block at a time, and parses only the lines that may report a cost."""

    def __init__(self) -> None:
        self._spent = Spent(None)

    def read(self, source: str, lines: bytes) -> Iterator[Observation]:
        if not lines:
            return
        said = _ONLY_A_REPORT.sub(b"", lines) if source == "stdout" and _REPORT in lines else lines
        if said:
            text = said.decode(errors="replace").removesuffix("\n")
            yield Line("output" if source == "stdout" else "stderr", text)
        if source == "stdout" and (spent := self._total(lines)) != self._spent:
            self._spent = spent
            yield spent

    def _total(self, lines: bytes) -> Spent:
        """Update the running total. It only rises, so no later line can give fuel back."""
        usd, tokens = self._spent.usd, self._spent.tokens
        for report in map(fields.parse, _lines_holding(_REPORT, lines)):
            if (figure := fields.figure(report, "total_cost_usd")) is not None:
                usd = max(figure, usd or 0.0)
            if (figure := fields.figure(report, "total_tokens")) is not None:
                tokens = max(int(figure), tokens or 0)
        return Spent(usd, tokens)


def _lines_holding(mark: bytes, block: bytes) -> Iterator[bytes]:
    end = 0
    while (found := block.find(mark, end)) >= 0:
        start = block.rfind(b"\n", 0, found) + 1
        end = block.find(b"\n", found) + 1 or len(block)
        # A progress bar may have been drawn on the line first.
        yield block[max(start, block.rfind(b"\r", start, found)) : end]
