"""A file that the machine cannot read now is never taken for one that is absent."""

import asyncio
import errno
import fcntl
import json
import os
import resource
from contextlib import contextmanager
from unittest.mock import Mock, patch

import pytest

from tests.support.files import put
from tests.support.repository import LIMITS, local_node
from tests.support.waiting import eventually
from tower.node import checkouts, detached
from tower.node.workspaces import merges
from tower.node.workspaces.interface import WorkspaceError
from tower.protocol.home import Home
from tower.runners.claude import extensions
from tower.runners.gemini import dotenv
from tower.runners.launch import instructions
from tower.runners.sessions.journal import Journal
from tower.timers import Timers

FILES = {
    "tree/.git": "gitdir: ../own\n",
    "own/commondir": "../common\n",
    "own/MERGE_HEAD": "abc\n",
    "tree.merge": json.dumps({"into": "main", "commit": "abc", "conflicts": ["a"], "snapshot": "def"}),
    "tree/AGENTS.md": "Be brief.",
    "tree/plugin.json": '{"hooks": "hooks.json"}',
    "tree/.env": "KEY=value",
    "tree/journal.jsonl": '{"kind": "server", "name": "tower"}',
}
READERS = {
    "git folder": lambda tree: checkouts.git_dir(str(tree)) == f"{tree}/../own",
    "common folder": lambda tree: checkouts.common_dir(str(tree)) == f"{tree}/../own/../common",
    "conflicted merge": lambda tree: merges.in_progress(str(tree)),
    "instructions": lambda tree: instructions.gather([tree / "AGENTS.md"]),
    "plugin": lambda tree: extensions.read_json(tree / "plugin.json"),
    "variables": lambda tree: dotenv.possible_names(tree / ".env"),
    "journal": lambda tree: Journal(tree)["server"],
}
"""Each gives a true value if it found its file."""


@contextmanager
def no_descriptors():
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (0, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)


@pytest.mark.parametrize("read", READERS.values(), ids=READERS)
def test_a_missing_file_is_skipped_and_a_shortage_is_raised(tmp_path, read):
    tree = tmp_path / "tree"
    assert not read(tree)
    for name, text in FILES.items():
        put(tmp_path / name, text)
    assert read(tree)
    with pytest.raises(OSError, match=os.strerror(errno.EMFILE)), no_descriptors():
        read(tree)


def test_an_ordinary_checkout_is_found_without_a_descriptor_and_not_on_a_failing_disk(tmp_path):
    put(tmp_path / ".git/HEAD", "ref: refs/heads/main\n")
    with no_descriptors():
        assert checkouts.common_dir(checkouts.checkout_of(f"{tmp_path}/src")) == f"{tmp_path}/.git"
    failing = Mock(side_effect=OSError(errno.EIO, "The disk failed"))
    with pytest.raises(OSError, match="The disk failed"), patch("os.stat", failing):
        checkouts.checkout_of(str(tmp_path))


@pytest.mark.anyio
async def test_an_earlier_engines_detached_command_is_still_awaited_after_a_shortage(tmp_path):
    stdin = put(tmp_path / "command/stdin", "")
    with stdin.open() as held, patch("pathlib.Path.open", side_effect=OSError(errno.EMFILE, "")) as failing:
        fcntl.flock(held, fcntl.LOCK_EX)
        waiting = asyncio.create_task(detached.DetachedCommands(str(tmp_path)).wait())
        await eventually(lambda: failing.call_count > 1, "a second attempt")
        assert (waiting.done(), stdin.exists()) == (False, True)
    await waiting
    assert not stdin.exists()


@pytest.mark.anyio
async def test_a_shortage_while_watching_an_index_is_an_error_that_the_engine_retries(tmp_path):
    put(tmp_path / ".git", "gitdir: elsewhere")
    node = local_node(Home(tmp_path / "factory.toml"), Timers(), os.environ)
    failing = patch("pathlib.Path.read_bytes", side_effect=OSError(errno.EMFILE, "No descriptors"))
    with pytest.raises(WorkspaceError, match="No descriptors"), failing:
        await node.workspaces.index_state(str(tmp_path), None, LIMITS, wait=False)
