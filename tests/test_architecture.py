"""docs/architecture.md describes the tree as it is."""

import re
from pathlib import Path

ROOT = Path(__file__).parents[1]


def test_every_path_that_it_names_exists():
    """A path may leave out the folders that its context gives."""
    page = (ROOT / "docs/architecture.md").read_text()
    named = set(re.findall(r"`(\w+(?:/[\w.]+)+|\w+\.py)`", page))
    paths = [path.as_posix() for top in ("tower", "tests", "widgets") for path in (ROOT / top).rglob("*")]
    assert "rules/taint.py" in named
    assert {name for name in named if not any(path.endswith(f"/{name}") for path in paths)} == set()
