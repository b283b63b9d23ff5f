"""Fixtures for flying the real CLIs. `sh tests/agents/run` installs them and runs these tests."""

import pytest

from tests.agents.airfield import Airfield, link_system_programs
from tests.agents.clis import CLIS
from tests.support.model_server import ModelServer


@pytest.fixture(params=CLIS, ids=repr)
def cli(request):
    return request.param


@pytest.fixture
def model():
    with ModelServer() as server:
        yield server


@pytest.fixture(scope="session")
def system_programs(tmp_path_factory):
    return link_system_programs(tmp_path_factory.mktemp("programs"))


@pytest.fixture
def field(request, tmp_path, tmp_path_factory, monkeypatch, model, system_programs):
    monkeypatch.setenv("TOWER_HOME", str(tmp_path / "state"))
    # Copilot unpacks 235 MB into its cache, so the tests share one.
    field = Airfield(tmp_path, model, system_programs, cache=tmp_path_factory.getbasetemp() / "cache")
    if not request.node.get_closest_marker("no_shortcuts"):
        field.take_shortcuts()
    yield field
    field.close()
