import os

import pytest

from tests.support.repository import Repository, local_node
from tower.protocol.home import Home
from tower.timers import Timers


@pytest.fixture
def repo(tmp_path):
    """A repository whose `main` is checked out, with the files `a`, `b` and an ignore rule for `.env`."""
    return Repository.create(tmp_path / "repo", {"a": "a\n", "b": "b\n", ".gitignore": ".env\n"})


@pytest.fixture
def timers():
    return Timers()


@pytest.fixture
async def node(tmp_path, timers):
    node = local_node(Home(tmp_path / "factory.toml"), timers, os.environ)
    yield node
    await node.close()


@pytest.fixture
def repositories(node):
    return node.repositories
