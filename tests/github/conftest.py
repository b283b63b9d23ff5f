"""The real `gh`, logged in to a stand-in for GitHub.

    def test_it(github, idle_backlog):
        shop = idle_backlog(merge="pull-request")
        publish(github, shop.folder)

Name `github` first, since it sets the environment that an engine copies. A test runs with the newer `gh`, or with
each if it is marked `each_gh`.
"""

import os

import pytest

from tests.github import account
from tests.github.stand_in.server import GitHub
from tests.support.nodes import TABLE, Nodes
from tests.support.skipping import skip_except_in_ci


def pytest_configure(config):
    config.addinivalue_line("markers", "each_gh: run with each version of gh")


def pytest_generate_tests(metafunc):
    if metafunc.definition.get_closest_marker("each_gh"):
        metafunc.parametrize("gh_build", account.BUILDS)


@pytest.fixture
def gh_build():
    return account.BUILDS[-1]


@pytest.fixture
def github(gh_build, _scratch_home, tmp_path_factory, monkeypatch):
    if not account.is_installed(gh_build):
        skip_except_in_ci(f"tests/github/offline has not installed {gh_build}'s gh")
    with GitHub(tmp_path_factory.mktemp("github")) as stand_in:
        for name, value in account.log_in(stand_in, os.environ["HOME"], gh_build).items():
            monkeypatch.setenv(name, value)
        yield stand_in


@pytest.fixture
def shop_with(github, idle_backlog):
    def make(toml="", **options):
        shop = idle_backlog(toml, **{"merge": "pull-request", **options})
        account.publish(github, shop.folder)
        return shop

    return make


@pytest.fixture
def shop_on_a_node(shop_with, monkeypatch):
    """A started shop whose work flies on a node in the engine's process."""
    shop = shop_with(TABLE, nodes=["*"])
    nodes = Nodes(shop, monkeypatch)
    shop.start()
    nodes.add("a")
    return shop
