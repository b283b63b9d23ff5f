"""The control socket's wire format: one line of JSON for a request, and one for each reply. Quick to import.

A request is `{"op": NAME, "arguments": {...}}`. A reply is `{"result": ...}`, or
`{"refused": CODE, "message": TEXT, "version": VERSION}`.

The client's version travels among the arguments. Release 1 has no version check, but it rejects an unknown
argument, so it refuses such a request without acting on it.
"""

from __future__ import annotations

import json

from tower import __version__
from tower.protocol.errors import Refused, from_reply

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from tower.protocol.requests import Request

MAX_REQUEST = 16 * 1024 * 1024
TOO_LARGE = "a request is at most 16 MB; write the text to a file and pass its path"
VERSION_ARGUMENT = "client_version"
RELEASE_1 = "0.1.0"
"""The version of a peer that does not state one."""


def encode(request: Request[Any]) -> bytes:
    arguments = vars(request)
    if not request.works_across_versions(arguments):
        arguments = {**arguments, VERSION_ARGUMENT: __version__}
    line = json.dumps({"op": request.op, "arguments": arguments}, ensure_ascii=False).encode(errors="replace")
    if len(line) > MAX_REQUEST:
        raise Refused(TOO_LARGE, "too_large")
    return line + b"\n"


def decode(line: bytes) -> Any:
    """Return a reply's result, or raise its refusal."""
    reply = json.loads(line)
    if "refused" not in reply:
        return reply["result"]
    if reply["refused"] == "bad_request" and "version" not in reply:
        raise Refused(version_mismatch(client=__version__, engine=RELEASE_1), "version_mismatch")
    raise from_reply(reply)


def version_mismatch(*, client: str, engine: str) -> str:
    return (
        f"this command is Tower {client}, but the running engine is Tower {engine}; end the engine with "
        f"`tower stop` or `tower stop --now` and start it again, or use the command of Tower {engine}"
    )
