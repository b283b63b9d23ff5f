"""Git, as the engine runs it in checkouts that agents can write to."""

import asyncio
import os
from collections.abc import Mapping
from pathlib import Path

# No hook, monitor or signing program of the repository's runs in the engine's name.
_SAFELY = (
    *("-c", f"core.hooksPath={os.devnull}", "-c", "core.fsmonitor=false"),
    *("-c", "commit.gpgSign=false", "-c", "gc.auto=0", "-c", "maintenance.auto=false"),
)
_IDENTITY = {
    f"GIT_{role}_{what}": value
    for role in ("AUTHOR", "COMMITTER")
    for what, value in (("NAME", "Tower"), ("EMAIL", "tower@localhost"))
}


class GitFailed(Exception):
    pass


async def git(folder: str | Path, *arguments: str, environment: Mapping[str, str]) -> str:
    try:
        process = await asyncio.create_subprocess_exec(
            *("git", *_SAFELY, "-C", folder, *arguments),
            env={**environment, **_IDENTITY, "GIT_OPTIONAL_LOCKS": "0", "GIT_TERMINAL_PROMPT": "0"},
            stdin=asyncio.subprocess.DEVNULL,
            stdout=asyncio.subprocess.PIPE,
            stderr=asyncio.subprocess.PIPE,
            start_new_session=True,
        )
    except OSError as error:
        raise GitFailed(f"git cannot be run: {error.strerror}") from None
    output, complaint = await process.communicate()
    if process.returncode:
        raise GitFailed(f"git {arguments[0]}: {' '.join(complaint.decode(errors='replace').split())}")
    return os.fsdecode(output).rstrip("\n")
