"""Tries a command without a shim, which costs several times as much as a small git command does."""

import os
import signal
import subprocess
from collections.abc import Mapping, Sequence
from contextlib import suppress

_MOST_SECONDS = 0.2


class _BriefProcess(subprocess.Popen[bytes]):
    def wait(self, timeout: float | None = None) -> int:
        """It has closed its output or been killed by now, and a timeout would have Python poll for its exit."""
        return super().wait()


def attempt(
    argv: Sequence[str], environment: Mapping[str, str], cwd: str, stdin: bytes
) -> subprocess.CompletedProcess[bytes] | None:
    """Run a command, blocking. Returns `None` if it could not start, or was killed for not ending at once."""
    pipe = subprocess.PIPE
    with (
        suppress(OSError, ValueError),
        _BriefProcess(
            argv, stdin=pipe, stdout=pipe, stderr=pipe, cwd=cwd, env=environment, start_new_session=True
        ) as process,
    ):
        try:
            stdout, stderr = process.communicate(stdin, _MOST_SECONDS)
            return subprocess.CompletedProcess(argv, process.returncode, stdout, stderr)
        except subprocess.TimeoutExpired:
            os.killpg(process.pid, signal.SIGKILL)
    return None
