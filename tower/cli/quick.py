"""The screen, `call`, `status` and `ground-stop`, which run often or in a hurry, and so start without click.

Only their plain forms are parsed here. Anything else goes to click, which explains the mistake or calls the
same functions. Nothing on the commands' path may import click, typing, pathlib or dataclasses.
"""

from __future__ import annotations

import os
import sys

from tower import amounts
from tower.cli import output
from tower.protocol import requests
from tower.protocol.errors import BadUsage, NoEngine, Refused

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import BinaryIO


def dispatch(arguments: list[str]) -> int | None:
    """Run the command and return its exit code, or return `None` to leave it to click."""
    words: list[str] = []
    switches: set[str] = set()
    file = None
    rest = iter(arguments)
    for argument in rest:
        if argument in ("-f", "--factory"):
            if (file := next(rest, None)) is None:
                return None
        elif argument == "-" or not argument.startswith("-"):
            words.append(argument)
        elif words:
            switches.add(argument)
        else:
            return None
    as_json = "--json" in switches
    switches.discard("--json")
    if words[:1] == ["call"] and len(words) in (2, 3) and not switches:
        return call(*words[1:])
    if not words and sys.stdin.isatty() and sys.stdout.isatty() and "_TOWER_COMPLETE" not in os.environ:
        from tower.cli import reach, screen

        return screen.open_screen(reach.locate(file))
    if words == ["status"] and not switches:
        return status(file, as_json=as_json)
    if words == ["ground-stop"] and switches in (set(), {"--release"}):
        return ground_stop(file, "release" if switches else "engage", as_json=as_json)
    return None


def call(tool: str, written: str = "{}") -> int:
    from tower.client import tools

    url, token = os.environ.get("TOWER_MCP_URL"), os.environ.get("TOWER_TOKEN")
    if not url or not token:
        raise BadUsage("`tower call` works only inside a run, which is given TOWER_MCP_URL and TOWER_TOKEN")
    arguments = tools.parse_arguments(read_input() if written == "-" else written)
    try:
        done, result = tools.call(url, token, tool, arguments)
    except tools.Unreachable as error:
        if tool != "gate":
            output.complain(error.message)
            return NoEngine.exit_code
        done, result = False, {"allowed": False, "message": f"[blocked] {error.message}"}
    output.data(result)
    return 0 if done and (tool != "gate" or result.get("allowed") is True) else 3


def status(file: str | None, *, as_json: bool) -> int:
    from tower.cli import reach, status_report

    home = reach.locate(file)
    if as_json:
        output.data(reach.query(home, requests.GetStatus()))
    else:
        status_report.show(reach.query(home, requests.GetStatus(recent=status_report.RECENT)))
    return 0


def ground_stop(file: str | None, move: str, *, as_json: bool) -> int:
    from tower.cli import reach
    from tower.client import ground_stop
    from tower.protocol.home import StopFlag

    home = reach.locate(file)
    if move == "release":
        was_engaged = StopFlag(home).is_set()
        stop = ground_stop.release(home)
        said = "released." if stop["engine"] else "released. No engine runs; the next one thaws the runs."
        said = said if was_engaged else "was not engaged."
    elif move == "engage":
        stop = ground_stop.engage(home)
        if not stop["engine"]:
            stop["unanswered"] = reach.nodes_with_work(home)
        frozen = amounts.count(stop["frozen"], "process", "processes")
        said = f"engaged: {frozen} frozen. Carry on with --release, or end the runs with --abort."
    else:
        stop, report = reach.abort(home)
        said = f"engaged{'' if report else ', and all work is aborted'}. Lift it with --release."
        if report:
            output.tell(report)
    if as_json:
        output.data(stop)
    else:
        output.say(f"Ground Stop {said}")
    if nodes := stop.get("unanswered"):
        from tower.protocol import unreached

        cause = (
            ""
            if stop["engine"] or move == "abort"
            else "Only an engine can reach a node, and none answered. "
        )
        output.tell(cause + (unreached.not_ended if move == "abort" else unreached.not_frozen)(nodes))
    return 0


def read_input() -> str:
    return read_text(sys.stdin.buffer, "standard input")


def read_text(stream: BinaryIO, source: str) -> str:
    """Read a stream as text, but no more of it than a request can hold."""
    from tower.protocol import wire

    data = stream.read(wire.MAX_REQUEST + 1)
    if len(data) > wire.MAX_REQUEST:
        raise Refused(wire.TOO_LARGE, "too_large")
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise BadUsage(f"{source} is not UTF-8 text (line {line}); convert it to UTF-8") from None
