"""A tool call in Tower's terms, whichever CLI or script made it."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

READ = "read"
EDIT = "edit"
SHELL = "shell"
BUILD = "shell.build"
LOCAL_SHELL = "shell.local"
DESTROY = "shell.destroy"
WEB = "web"
SEND = "send"
NET = "net"
BOOKKEEPING = "bookkeeping"
"""A call that needs no check: a CLI's to-do list, a listing of names, or a call to Tower's own API."""
UNKNOWN = "?"
"""A program or destination that cannot be determined from the call, so that no rule may name it."""


@dataclass(frozen=True)
class Call:
    tool: str
    """One of the names above, `server.tool` for an MCP tool, or the CLI's own name for an unknown one."""
    input: Mapping[str, Any] = field(default_factory=dict)
    """The arguments as the agent gave them, to show to the operator."""
    paths: tuple[str, ...] = ()
    """What is read, searched or edited: files or folders, absolute or relative to `cwd`."""
    pattern: str | None = None
    """What a search of a folder looks for."""
    command: str = ""
    destination: str | None = None
    """The URL or host of a `web` or `net` call, or the receiver of a `send`."""
    cwd: str | None = None
    """`None` is the run's working folder."""
    in_background: bool = False
    """Its output will reach the model by some way that no hook sees."""
    is_classed: bool = True
    """False for a CLI's own tool of which Tower does not know even whether it is outbound."""


def unknown(name: str, arguments: Mapping[str, Any]) -> Call:
    """Build the call for an unknown tool, which must not be mistaken for a known tool of the same name."""
    taken = name in (BOOKKEEPING, BUILD, DESTROY, EDIT, LOCAL_SHELL, NET, READ, SEND, SHELL, WEB, "")
    return Call(f"unknown.{name}" if taken else name, arguments)


def unclassed(name: str, arguments: Mapping[str, Any]) -> Call:
    """Build the call for a tool that a CLI has gained since Tower was released. It is held at any label."""
    return replace(unknown(name, arguments), is_classed=False)


@dataclass(frozen=True)
class Verdict:
    allowed: bool
    message: str = ""
    """The reason for a denial, or a warning that goes with an allowed call."""
