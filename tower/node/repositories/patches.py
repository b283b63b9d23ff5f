"""Reads the patch between two commits. It blocks, and needs no engine, so it works under a Ground Stop too."""

import subprocess
import tempfile
from collections.abc import Mapping
from typing import IO

from tower.node.repositories.interface import Patch
from tower.node.workspaces.git import command, git_environment, plain_errors, variables
from tower.node.workspaces.interface import WorkspaceError
from tower.text import one_line

MOST_BYTES = 4 * 1024 * 1024
_SETTINGS = (
    "core.quotePath=false",
    "diff.suppressBlankEmpty=false",
    # A larger file is shown as binary, so that it does not crowd out the others.
    f"core.bigFileThreshold={MOST_BYTES // 2}",
)
# As plumbing, `diff-tree` ignores the user's prefixes, colours and diff programs.
_DIFF = ("diff-tree", "--patch", "--find-renames", "--ignore-submodules=none")


def write_patch(
    repository: str,
    base: str,
    tip: str,
    environment: Mapping[str, str],
    output: IO[bytes],
    *,
    binary: bool = False,
    timeout: float = 60,
) -> None:
    """Write the whole patch to a file. With `binary`, it holds all that `git apply` needs."""
    options = ("--binary",) if binary else ()
    with plain_errors():
        try:
            subprocess.run(
                (*command(repository, _SETTINGS), *_DIFF, *options, "--end-of-options", base, tip, "--"),
                env=variables(repository, git_environment(environment)),
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=subprocess.PIPE,
                timeout=timeout,
                check=True,
            )
        except subprocess.CalledProcessError as error:
            raise WorkspaceError(
                f"git diff-tree: {one_line(error.stderr.decode(errors='replace'))}"
            ) from error
        except subprocess.TimeoutExpired as error:
            raise WorkspaceError(f"git diff-tree timed out after {timeout:g} s") from error


def read_patch(
    repository: str, base: str, tip: str, environment: Mapping[str, str], timeout: float = 60
) -> Patch:
    with plain_errors(), tempfile.TemporaryFile() as output:
        write_patch(repository, base, tip, environment, output, timeout=timeout)
        output.seek(0)
        content = output.read(MOST_BYTES + 1)
    if is_cut := len(content) > MOST_BYTES:
        # Whole files if possible, so that what is left is still a patch.
        content = content[: content.rfind(b"\ndiff --git ") + 1 or content.rfind(b"\n") + 1]
    return Patch(content.decode(errors="replace"), is_cut)
