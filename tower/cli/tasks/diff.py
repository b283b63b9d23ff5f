"""`tower tasks diff`: a task's patch, coloured for a terminal and exact for a pipe."""

import os
import shutil
import sys
import tempfile
from collections.abc import Iterable

import click

from tower import text
from tower.cli import output, reach, wording
from tower.cli.options import examples, task_argument, with_home
from tower.protocol import task_requests
from tower.protocol.errors import TowerError
from tower.protocol.home import Home

_HUNK_STYLES = {"+": "green", "-": "red", "@": "cyan"}


@click.command(epilog=examples("tower tasks diff round", "tower tasks diff round | git apply --check"))
@task_argument
@with_home
def diff(home: Home, id: str) -> None:
    """Print a task's change as a patch.

    A pipe gets what `git apply` takes. A terminal gets colours, and control characters spelt out.
    """
    from tower.node.repositories.patches import write_patch
    from tower.node.workspaces.interface import WorkspaceError

    details = reach.query(home, task_requests.GetTask(id=id))
    if details["repository"] is None or details["commits"] is None:
        output.tell(f"{wording.name(details['task'])} has no change on a branch to show.")
        return
    is_piped = not sys.stdout.isatty()
    with tempfile.TemporaryFile() as patch:
        try:
            write_patch(details["repository"], *details["commits"], os.environ, patch, binary=is_piped)
        except WorkspaceError as error:
            raise TowerError(f"the change of {id} cannot be read: {error}") from None
        if not patch.tell():
            output.tell(f"{wording.name(details['task'])} has changed nothing.")
        patch.seek(0)
        if is_piped:
            shutil.copyfileobj(patch, sys.stdout.buffer)
        else:
            _show(patch)
            wording.suggest(home, wording.next_steps(details["task"], besides="diff"))


def _show(patch: Iterable[bytes]) -> None:
    is_header = True
    for raw in patch:
        line = raw.decode(errors="backslashreplace").removesuffix("\n").removesuffix("\r")
        is_header = line.startswith("diff ") or (is_header and not line.startswith("@@"))
        output.say(text.visible(line), "bold" if is_header else _HUNK_STYLES.get(line[:1]))
