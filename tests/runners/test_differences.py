"""The table of differences is what the manual shows and what the parity tests observe."""

import ast
from pathlib import Path

from scripts import differences
from tower.factory.clis import CLIS
from tower.runners.differences import DIFFERENCES

PARITY = Path(__file__).parents[1] / "agents/parity"


def test_the_manuals_table_is_current():
    page = differences.PAGE.read_text()
    assert page == differences.with_table(page), "run `python -m scripts.differences`"


def test_the_manual_gives_the_tested_and_oldest_versions():
    page = differences.PAGE.with_name("runners.md").read_text()
    rows = (f"| {spec.title} | {spec.tested} | {spec.oldest} |" for spec in CLIS.values())
    assert [row for row in rows if row not in page] == []


def test_a_parity_case_shows_each_difference():
    """`Twins.compare` fails unless the runs differ in the facts that a case gives under an id."""
    shown = {
        key.value
        for path in PARITY.glob("test_*.py")
        for node in ast.walk(ast.parse(path.read_text()))
        if isinstance(node, ast.Dict)
        for key in node.keys
        if isinstance(key, ast.Constant)
    }
    assert DIFFERENCES.keys() - shown == set()
