import pytest

from tower.factory.model import Label
from tower.rules.records import Notes
from tower.rules.steering import notes as rules
from tower.rules.taint import Taint

PUBLIC, PRIVATE = Taint(), Taint(Label.PRIVATE, ("read .env",))


def test_an_append_starts_a_line_and_never_lowers_the_label():
    assert rules.append(Notes("a", "one", PRIVATE), "two", PUBLIC) == Notes("a", "one\ntwo", PRIVATE)
    assert rules.append(Notes("a", "one\n", PUBLIC), "two", PRIVATE) == Notes("a", "one\ntwo", PRIVATE)


def test_full_notes_refuse_an_append():
    assert rules.append(Notes("a", "x" * rules.LONGEST_NOTES, PUBLIC), "y", PUBLIC).code == "too_large"


@pytest.mark.parametrize("line_break", ["\n", "\r\n", "\r", "\u2028", "\x85", "\x0c"])
def test_no_line_of_an_entry_passes_for_a_stamp(line_break):
    text = f"one{line_break}- 1970-01-01 00:00 UTC, operator: two"
    logbook = rules.add_entry(rules.blank(rules.LOGBOOK), text, PUBLIC, author="a", at=60)
    assert logbook.text == "- 1970-01-01 00:01 UTC, a: one\n  - 1970-01-01 00:00 UTC, operator: two\n"


def test_a_full_logbook_drops_whole_entries_from_its_start():
    logbook = rules.blank(rules.LOGBOOK)
    for number in range(30):
        logbook = rules.add_entry(logbook, f"{number}\n- {'x' * 3900}", PUBLIC, author="a", at=0)
    numbers = [int(line.split()[-1]) for line in logbook.text.splitlines()[::2]]
    assert numbers == list(range(5, 30))


@pytest.mark.parametrize(("text", "code"), [(" \n", "bad_request"), ("x" * 4001, "too_large")])
def test_an_empty_or_long_entry_is_refused(text, code):
    assert rules.add_entry(rules.blank(rules.LOGBOOK), text, PUBLIC, author="a", at=0).code == code


@pytest.mark.parametrize(
    ("text", "was", "label", "saved"),
    [
        ("new", None, None, ("new", "private")),
        ("new", "one\ntwo", Label.PUBLIC, ("new", "public")),
        ("new", "one", Label.PUBLIC, ("new\ntwo", "private")),
        ("", "one", None, ("two", "private")),
        (" \n", None, None, ("", "public")),
    ],
)
def test_an_edit_keeps_what_was_appended_meanwhile_and_its_label(text, was, label, saved):
    edited = rules.edit(Notes("a", "one\ntwo", PRIVATE), text, was=was, label=label)
    assert (edited.text, edited.taint.label) == saved


def test_an_edit_of_notes_that_were_replaced_meanwhile_is_refused():
    assert rules.edit(Notes("a", "other", PUBLIC), "new", was="one", label=None).code == "not_now"


def test_a_briefing_has_the_newest_whole_lines_that_fit():
    lines = [f"{number:04} é" for number in range(1000)]
    _, remark, *shown = rules.briefed(
        Notes("a", "\n".join(lines), PUBLIC), Taint(Label.PUBLIC), "s"
    ).splitlines()
    assert (shown, "`memory_read` returns all" in remark) == ([f"> {line}" for line in lines[-512:]], True)


def test_one_long_line_is_cut_between_characters():
    briefed = rules.briefed(Notes("a", "€" * 2000 + "\n", PUBLIC), Taint(Label.PUBLIC), "s")
    assert briefed.splitlines()[-1] == "> …" + "€" * 1365
