"""The manual names everything that users may rely on, and nothing in it is broken."""

import re
from pathlib import Path
from typing import get_type_hints

import pytest

from tower.factory.loader import load
from tower.factory.schema import tables
from tower.protocol import events, gate_events, node_events, source_events
from tower.rules.coordination.friction import FrictionSignal
from tower.server.toolbox import NAMES
from tower.ui.keys import KEYS

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
EXAMPLES = [
    pytest.param(text, id=f"{page.stem}-{number}")
    for page in PAGES
    for number, text in enumerate(re.findall(r"```toml\n(.*?)```", page.read_text(), re.DOTALL))
]


def named_in(page):
    return set(re.findall(r"`\[*([\w.]+)", (ROOT / "docs" / page).read_text()))


def completed(example):
    """Put an example that shows only a part of a factory into a whole one."""
    if "runners." not in example:
        example = f'defaults.runner = "claude"\nrunners.claude.cli = "claude"\n{example}'
    if "entry =" in example:
        return example if "agents." in example else f"{example}[agents.builder]\n"
    agent = "" if "[agents.builder]" in example else '[agents.builder]\nrunner = "claude"\n'
    return f'{example}{agent}[pipelines.build]\nentry = "builder"\n'


@pytest.mark.parametrize("text", EXAMPLES)
def test_every_factory_in_the_manual_loads(tmp_path, text):
    (tmp_path / "factory.toml").write_text(completed(text))
    problems = load(tmp_path / "factory.toml").problems
    assert [str(each) for each in problems if "PATH" not in str(each) and "is not set" not in str(each)] == []


def test_the_reference_names_every_key_of_the_factory():
    declared = [
        each
        for each in vars(tables).values()
        if isinstance(each, type) and issubclass(each, tables.TomlTable)
    ]
    named = {part for name in named_in("factory.md") for part in name.split(".")}
    assert {key for table in declared for key in table.by_key()} - named == set()


def test_the_manual_lists_exactly_the_declared_events_and_their_fields():
    declared = [
        (each.kind, {name.rstrip("_") for name in get_type_hints(each)} - {"kind"})
        for each in (vars(events) | vars(gate_events) | vars(node_events) | vars(source_events)).values()
        if isinstance(each, type) and issubclass(each, events.AuditEvent) and getattr(each, "kind", "")
    ]
    listed = [
        (kind, set(re.findall(r"`(\w+)`", fields)))
        for kinds, fields in re.findall(r"(?m)^\| (`.*?)\|(.*?)\|", (ROOT / "docs/events.md").read_text())
        for kind in re.findall(r"`(.*?)`", kinds)
    ]
    assert dict(listed) == dict(declared)
    assert len(listed) == len(declared)


@pytest.mark.parametrize(
    ("page", "names"), [("tools.md", NAMES), ("coordination.md", FrictionSignal), ("screen.md", KEYS)]
)
def test_every_tool_signal_and_key_is_listed(page, names):
    assert set(names) - named_in(page) == set()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_leads_somewhere(page):
    for path, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", target.read_text())
            assert anchor in [re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings]


@pytest.mark.parametrize("index", [ROOT / "README.md", ROOT / "docs/README.md"], ids=["readme", "index"])
def test_the_readme_and_the_index_list_every_page(index):
    linked = {index.parent / path for path in re.findall(r"\]\(([^)#]+)", index.read_text())}
    assert set(PAGES[1:]) - linked - {index} == set()
