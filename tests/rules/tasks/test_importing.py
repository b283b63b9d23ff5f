"""Reading backlog files."""

import json
from dataclasses import replace

import pytest

from tower.rules.refusal import Refusal
from tower.rules.tasks.importing import BacklogItem, read_backlog

CLEAN = """\
- [ ] Fix the rounding
  key: round
  priority: 2
  Round half to even.
- [ ] Document it
  after: round
"""
TASKS = [
    BacklogItem("Fix the rounding", "Round half to even.", "round", priority=2),
    BacklogItem("Document it", after=("round",)),
]
OBJECTS = [
    {"title": "Fix the rounding", "body": "Round half to even.", "key": "round", "priority": 2},
    {"title": "Document it", "after": ["round"]},
]
SAVED_AS = {
    "clean": CLEAN,
    "under a title": f"# Backlog\n\nFor tonight:\n{CLEAN}\nThat is all.\n",
    "under a link": f"[![build](b.svg)](ci)\n\n{CLEAN}",
    "under headings": "## Now\n" + CLEAN.replace("- [ ] Doc", "## Later\n- [ ] Doc"),
    "stars": CLEAN.replace("- [", "* ["),
    "pluses": CLEAN.replace("- [", "+ ["),
    "numbered": CLEAN.replace("- [", "1. [", 1).replace("- [", "2) ["),
    "numbered and spaced out": CLEAN.replace("- [", "10. [").replace("\n  key", "\n\n  key"),
    "without boxes": "Backlog\n\n" + CLEAN.replace("- [ ]", "1."),
    "narrow boxes": CLEAN.replace("[ ]", "[]"),
    "no space before the box": CLEAN.replace("- [", "-["),
    "boxes alone": CLEAN.replace("- [", "["),
    "not indented": CLEAN.replace("  ", ""),
    "tabs": CLEAN.replace("  ", "\t"),
    "aligned with the title": CLEAN.replace("  ", "      ").replace("\n      key", "\n\n      key"),
    "all indented": "".join(f"    {line}\n" for line in CLEAN.splitlines()),
    "on Windows": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "blank lines": "\n\n" + CLEAN.replace("\n", "\n \n"),
    "fields as items": CLEAN.replace("  key:", "  - **Key:**").replace("after: round", "- After: `round`"),
    "with ticked items": f"- [x] Old\n  priority: high\n{CLEAN}- [X] Older\n",
    "under a plain item": "- Billing\n" + "".join(f"  {line}\n" for line in CLEAN.splitlines()),
    "under a ticked item": "- [x] Billing\n" + "".join(f"  {line}\n" for line in CLEAN.splitlines()),
    "beside examples": f"```\n- [ ] An example\n```\n<!--\n- [ ] Not yet\n-->\n{CLEAN}",
    "sections": "---\nby: me\n---\n# Backlog\n"
    + CLEAN.replace("- [ ]", "##").replace("  ", "")
    + "# Notes\nNo.",
    "pasted": CLEAN.replace("- [ ]", "\x1b[1m##\x1b[0m").replace("  ", "").replace(" ", "\xa0"),
    "a JSON array": json.dumps(OBJECTS, indent=2),
    "JSON Lines": "\ufeff" + "\r\n\r\n".join(map(json.dumps, OBJECTS)),
    "objects from jq": "\n".join(json.dumps(task, indent=2) for task in OBJECTS),
    "other JSON names": json.dumps(OBJECTS).replace("body", "Description").replace('"key"', '"id"'),
}


def read(text):
    items = read_backlog(text, "backlog")
    assert not isinstance(items, Refusal), items
    return [replace(item, line=1) for item in items]


@pytest.mark.parametrize("form", SAVED_AS)
def test_a_backlog_as_people_save_it_reads_like_a_clean_one(form):
    assert read(SAVED_AS[form]) == TASKS


@pytest.mark.parametrize("indent", ["  ", "\t", "    "])
def test_a_body_keeps_its_code_and_nested_lists(indent):
    body = "Steps:\n- [ ] First\n  key: inner\n\n```make\nkey: value\n\tcc -o $@\n- [ ] no\n```\n\n    after: code"
    text = "- [ ] Build\n" + "".join(f"{indent}{line}\n" for line in body.split("\n"))
    assert read(text) == [BacklogItem("Build", body)]


def test_a_section_keeps_its_subsections_and_lists():
    body = "### Steps\n- one\n\n```\n## not a task\n```"
    assert read(f"## Build ##\n\n{body}\n") == [BacklogItem("Build", body)]


def test_issues_from_gh_are_keyed_by_number():
    issues = [
        {"number": 12, "title": "Crash", "body": "One\r\nTwo\r\n", "labels": [{"name": "bug"}]},
        {"number": 13.0, "title": "Slow", "body": None, "after": "#12"},
    ]
    assert read(json.dumps(issues)) == [
        BacklogItem("Crash", "One\nTwo", "12"),
        BacklogItem("Slow", "", "13", ("12",)),
    ]


def test_nothing_waits_for_a_ticked_item():
    text = "- [x] Old\n  key: old\n- [ ] New\n  after: old, a\n  after: b c\n"
    assert read(text) == [BacklogItem("New", after=("a", "b", "c"))]


@pytest.mark.parametrize("title", ["$(touch x)", "--force", "[b]bold", "`a` *b* <c> &amp;", "[x](link)"])
def test_a_title_stays_as_written(title):
    assert read(f"- [ ] {title}") == read(f"## {title}") == read(f"- {title}") == [BacklogItem(title)]


@pytest.mark.parametrize("text", ["## Done\n- [x] Old\n", "[]\n"])
def test_a_finished_list_is_empty_and_no_mistake(text):
    assert read(text) == []


@pytest.mark.parametrize(("form", "lines"), [("on Windows", [1, 5]), ("a JSON array", [2, 8])])
def test_each_task_knows_its_line(form, lines):
    assert [item.line for item in read_backlog(SAVED_AS[form], "backlog")] == lines


@pytest.mark.parametrize(
    ("text", "line", "cause"),
    [
        ("- [ ] A\n\n  priority: high", 3, '`priority` is "high"; write a whole number'),
        ("- [ ] A\n  key: two words", 2, "one word"),
        ("- [ ] A\n  key: a\n  key: b", 3, "line 2 has set `key`"),
        ("- [ ] A\n  key: a\n- [ ] B\n  key: a", 3, "on line 1 has the key 'a'"),
        ("- [ ] A\n- [ ]\n", 2, "needs a title"),
        ("## A\n```\ncode\n## B\n", 2, "never closed"),
        ('{"title": "A"}\n{"title": "B"\n{"title": "C"}', 2, "not JSON"),
        ('{"title": "A"}\noops', 2, "not JSON"),
        ('[\n {"title": "A"},\n {title: "B"}\n]', 3, "not JSON"),
        ('[\n {"title": "A"},\n {"name": "B"}\n]', 3, "needs a title"),
        ('[{"title": "A"},\n "B"]', 2, "as an object"),
        ('{"title": ["A"]}', 1, "text in quotes"),
        ('{"title": "A", "after": [{"id": 1}]}', 1, "`after` is"),
        ('{"title": "A", "priority": true}', 1, "`priority` is true"),
        ('{"title": "A", "priority": 1e30}', 1, "up to 9 digits"),
        pytest.param('{"a":' * 100_000, 1, "nested too deeply", id="deep"),
    ],
)
def test_a_broken_backlog_names_its_line(text, line, cause):
    message = read_backlog(text, "backlog").message
    assert message.startswith(f"backlog, line {line}: ")
    assert cause in message


@pytest.mark.parametrize("text", ["", " \n", "# Notes\n\nNothing yet.\n"])
def test_a_file_with_no_tasks_says_what_one_looks_like(text):
    assert "`- [ ] TITLE`" in read_backlog(text, "backlog").message
