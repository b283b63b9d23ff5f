import shutil
from pathlib import Path

import pytest

from tower.factory.loader import load

BASE = """
[defaults]
runner = "script"
[runners.script]
command = ["{python}", "agent.py"]
[agents.lead]
entry = true
"""


@pytest.fixture
def loaded(tmp_path):
    """Loads the text, with the smallest factory after it unless it is `whole`, and with prompt files."""

    def write_and_load(text="", prompts=None, *, whole=False):
        for name, content in (prompts or {}).items():
            file = tmp_path / "prompts" / name
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_bytes(content if isinstance(content, bytes) else content.encode())
        (tmp_path / "factory.toml").write_text(text if whole else text + BASE, encoding="utf-8")
        return load(tmp_path / "factory.toml")

    return write_and_load


@pytest.fixture
def factory(loaded):
    def sound(*arguments, **options):
        result = loaded(*arguments, **options)
        assert result.factory, "\n".join(map(str, result.problems))
        return result.factory

    return sound


@pytest.fixture
def sample(tmp_path):
    """A copy of a factory that has every kind of table."""
    return shutil.copytree(Path(__file__).with_name("samples"), tmp_path / "sample") / "factory.toml"
