"""Fixtures for flying the real CLIs. `sh tests/agents/run` installs them and runs these tests."""

import os
import shutil
from pathlib import Path

import pytest

from tests.agents.airfield import Airfield
from tests.agents.clis import CLIS, INSTALLED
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
    """A folder to stand for PATH, without any agent CLI that this machine may have of its own."""
    missing = [cli.name for cli in CLIS if not (INSTALLED / cli.name).exists()]
    assert not missing, (
        f"{', '.join(missing)} not in {INSTALLED}; delete .cache/agents, then make test-agents"
    )
    folder = tmp_path_factory.mktemp("programs")
    found = {path.name: path for place in os.defpath.split(os.pathsep) for path in Path(place).iterdir()}
    found |= {name: Path(path) for name in ("node", "git", "curl", "bwrap") if (path := shutil.which(name))}
    for name in found.keys() - {cli.name for cli in CLIS}:
        (folder / name).symlink_to(found[name])
    return folder


@pytest.fixture
def field(tmp_path, tmp_path_factory, monkeypatch, model, system_programs):
    monkeypatch.setenv("TOWER_HOME", str(tmp_path / "state"))
    # Copilot unpacks 235 MB into its cache, so the tests share one.
    field = Airfield(tmp_path, model, system_programs, cache=tmp_path_factory.getbasetemp() / "cache")
    yield field
    field.close()
