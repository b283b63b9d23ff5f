"""Every test has a home and a state folder of its own, and no agent CLI within reach."""

import logging
import os
from contextlib import ExitStack, closing
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

AGENT_CLIS = frozenset({"claude", "codex", "gemini", "copilot"})
KEYS = (
    "ANTHROPIC_",
    "CLAUDE_",
    "CODEX_",
    "COPILOT_",
    "GEMINI_",
    "GH_",
    "GITHUB_",
    "GOOGLE_",
    "OPENAI_",
    "XDG_",
)
OF_A_RUN = ("TOWER_FACTORY", "TOWER_MCP_URL", "TOWER_TOKEN", "TOWER_RUN", "TOWER_DEBUG")

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, suppress_health_check=[HealthCheck.too_slow]
)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def _no_agent_cli(tmp_path_factory):
    """A folder on PATH that holds an agent CLI gives way to a copy that lacks it."""

    def without_clis(folder):
        names = set(os.listdir(folder)) if os.path.isdir(folder) else set()
        if names.isdisjoint(AGENT_CLIS):
            return folder
        copy = tmp_path_factory.mktemp("path")
        for name in names - AGENT_CLIS:
            (copy / name).symlink_to(Path(folder, name).absolute())
        return str(copy)

    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PATH", os.pathsep.join(map(without_clis, os.get_exec_path())))
        for name in [name for name in os.environ if name.startswith(KEYS) or name in OF_A_RUN]:
            patch.delenv(name)
        yield


@pytest.fixture(autouse=True)
def _scratch_home(tmp_path_factory, monkeypatch):
    scratch = tmp_path_factory.mktemp("user")
    (scratch / "home").mkdir()
    monkeypatch.setenv("HOME", str(scratch / "home"))
    monkeypatch.setenv("TOWER_HOME", str(scratch / "state"))


@pytest.fixture
def _closed_at_end(caplog):
    """Has a `Tower` closed when the test ends, and fails the test if its engine logged an error."""
    with ExitStack() as stack:
        yield lambda tower: stack.enter_context(closing(tower))
    logged = (record for phase in ("setup", "call", "teardown") for record in caplog.get_records(phase))
    assert not [record.getMessage() for record in logged if record.levelno >= logging.ERROR]


@pytest.fixture
def factory(tmp_path, _closed_at_end):
    """Writes a factory, and returns a `Tower` whose engine has yet to start."""
    from tests.support.tower import Tower

    return lambda toml, **options: _closed_at_end(Tower(tmp_path, toml, **options))


@pytest.fixture
def idle_backlog(tmp_path, _closed_at_end):
    """Writes a repository with a scripted builder, and returns a `Shop` whose engine has yet to start."""
    from tests.support.backlog import Shop

    return lambda toml="", **options: _closed_at_end(Shop(tmp_path, toml, **options))


@pytest.fixture
def backlog(idle_backlog):
    """Writes a repository with a scripted builder, and starts its engine."""
    return lambda toml="", **options: idle_backlog(toml, **options).start()


@pytest.fixture
def merge_rig(idle_backlog, tmp_path):
    """Starts an engine whose merge queue the test fills by itself."""
    from tests.support.merging import MergeRig

    return lambda toml="", **options: MergeRig(idle_backlog, tmp_path, toml, **options)


@pytest.fixture
def tower(factory):
    """Writes a factory and starts its engine."""
    return lambda toml, **options: factory(toml, **options).start()


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture
def web():
    from tests.support.web import Web

    with Web() as server:
        yield server
