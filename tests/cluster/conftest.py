"""Fixtures for tests that start Dask. `sh tests/cluster/run` runs them, with no route out."""

import subprocess

import pytest

from tests.cluster.hosts import Network, why_unavailable
from tests.cluster.sites import Site
from tests.support.skipping import skip_except_in_ci
from tests.support.tower import COMMAND


@pytest.fixture(scope="session", autouse=True)
def _closed_network():
    if why := why_unavailable():
        skip_except_in_ci(why)


@pytest.fixture(scope="session")
def keys(tmp_path_factory):
    folder = tmp_path_factory.mktemp("keys") / "keys"
    subprocess.run([*COMMAND, "cluster", "keys", folder], check=True, capture_output=True)
    return folder


@pytest.fixture
def network(tmp_path):
    """Hosts with nothing on them."""
    with Network(tmp_path / "hosts") as network:
        yield network


@pytest.fixture
def site(tmp_path_factory, keys, monkeypatch):
    """A cluster of which nothing has started. The logs are shown if the test fails, as it does if an engine raised."""
    with Site(tmp_path_factory.mktemp("site"), keys) as site:
        monkeypatch.setenv("TOWER_HOME", str(site.host("engine").state))
        yield site
        logs = site.logs()
        for name, log in logs.items():
            print(f"--- {name}\n{log[-6000:]}")
    assert "Traceback" not in logs["engine"]
