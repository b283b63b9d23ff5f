import io
import json
import sys
from dataclasses import dataclass

import pytest

from tower.cli.entry import main
from tower.factory.clis import CLIS
from tower.runners.registry import PRESETS


@dataclass
class Outcome:
    code: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


@pytest.fixture
def cli(capsys, monkeypatch):
    """Runs the command in this process, which saves an interpreter's start on each of hundreds of calls."""

    def run(*arguments, stdin=b"", code=0):
        monkeypatch.setattr(sys, "argv", ["tower", *map(str, arguments)])
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(stdin)))
        outcome = Outcome(main(), *capsys.readouterr())
        assert outcome.code == code, outcome
        assert "internal error" not in outcome.err
        return outcome

    return run


@pytest.fixture
def nowhere(tmp_path, monkeypatch):
    """An empty working folder, with no state and no program on PATH but those put in `bin` beside it."""
    for name in ("work", "bin"):
        (tmp_path / name).mkdir()
    monkeypatch.chdir(tmp_path / "work")
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))
    monkeypatch.setenv("TOWER_HOME", str(tmp_path / "state"))
    return tmp_path / "work"


@pytest.fixture
def install(nowhere, monkeypatch):
    """Puts a stand-in for a CLI on PATH, which only gives its version. No key or provider is set."""
    for key in (name for spec in CLIS.values() for name in (spec.key, *spec.providers)):
        monkeypatch.delenv(key, raising=False)

    def stand_in(cli, version=None):
        program = nowhere.parent / "bin" / cli
        program.write_text(f"#!/bin/sh\necho {version or PRESETS[cli].spec.oldest}\n")
        program.chmod(0o755)

    return stand_in
