"""Where the `tower` command starts, and where every failure becomes one message and an exit code."""

import io
import os
import sys

from tower.cli import output, quick
from tower.protocol.errors import Refused, TowerError

INTERRUPTED = 130
PIPE_CLOSED = 141


def main() -> int:
    _prepare_streams()
    try:
        code = _dispatch(sys.argv[1:])
        sys.stdout.flush()
    except TowerError as error:
        named = f"refused ({error.code}): " if isinstance(error, Refused) else ""
        output.complain(named + error.message)
        return error.exit_code
    except KeyboardInterrupt:
        return INTERRUPTED
    except BrokenPipeError:
        _discard_output()
        return PIPE_CLOSED
    except Exception as error:
        if os.environ.get("TOWER_DEBUG"):
            raise
        output.complain(_explain(error))
        _discard_output()
        return 1
    return code


def _dispatch(arguments: list[str]) -> int:
    if (code := quick.dispatch(arguments)) is not None:
        return code
    from tower.cli import group

    return group.dispatch(arguments)


def _prepare_streams() -> None:
    """Make all three streams usable, even when the caller closed one or its encoding is narrow."""
    for name, mode in (("stdin", "r"), ("stdout", "w"), ("stderr", "w")):
        stream = getattr(sys, name)
        if stream is None:
            setattr(sys, name, open(os.devnull, mode))  # noqa: SIM115
        elif isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="replace")


def _discard_output() -> None:
    """Python flushes standard output as it exits, and would report the same failure a second time."""
    try:
        sys.stdout.flush()
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def _explain(error: Exception) -> str:
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}" if error.filename else error.strerror
    return f"internal error, {type(error).__name__}: {error}; TOWER_DEBUG=1 shows where"
