"""What Tower writes into a factory file."""

import codecs
from contextlib import nullcontext
from difflib import SequenceMatcher

import pytest

from tower.factory.edits import EditError, add_allow_rule, add_build_programs, add_route, set_reserve
from tower.factory.loader import load
from tower.factory.model import AllowRule, Label

RULE = AllowRule("shell", ("café.example",), ("a",), ("curl",), Label.PRIVATE)
REST = (
    "# mine\n[defaults]\nrunner  =  'r' # spaced\n"
    "[runners.r]\ncommand = ['sh']\n[agents.a]\nentry = true\n[agents.b]"
)
LAYOUTS = {
    "nothing yet, and no last newline": REST,
    "tables": f"[[routes]]\nfrom = 'b'\nto = 'a'\n[[taint.allow]]\ntool = 'web'\n{REST}\n[taint]\ntimeout = 5\n",
    "empty lists": f"routes = []\ntaint.allow = [ ]\n{REST}\n",
    "one line": f"routes = [{{ from = 'b', to = 'a' }}]\ntaint = {{ timeout = 5 }}\n{REST}\n",
    "a line each": f"routes = [\n  {{ from = 'b', to = 'a' }} # back, again\n]\n"
    f"[taint]\nallow = [\n\t{{ tool = 'web' }},\n]\n{REST}\n",
    "dotted keys": f"taint.timeout = 5\n{REST}\n",
}
SAVED = {
    "LF": (b"", "utf-8", "\n"),
    "CR": (b"", "utf-8", "\r"),
    "CRLF with a mark": (codecs.BOM_UTF8, "utf-8", "\r\n"),
    "UTF-16 LE": (codecs.BOM_UTF16_LE, "utf-16-le", "\r\n"),
    "UTF-16 BE": (codecs.BOM_UTF16_BE, "utf-16-be", "\n"),
}


@pytest.fixture
def file(tmp_path):
    (tmp_path / "factory.toml").write_text(REST)
    return tmp_path / "factory.toml"


@pytest.mark.parametrize("way", SAVED)
@pytest.mark.parametrize("layout", LAYOUTS)
def test_an_edit_only_inserts_and_keeps_the_encoding_and_line_ends(file, layout, way):
    mark, codec, newline = SAVED[way]
    before = LAYOUTS[layout].replace("\n", newline)
    file.write_bytes(mark + before.encode(codec))
    old = load(file).factory
    add_route(file, "a", "b")
    add_allow_rule(file, RULE)

    new = load(file).factory
    assert new.taint.allow == (*old.taint.allow, RULE)
    assert (new.routes.edges[:-1], [*new.routes.leaving("a", None)]) == (old.routes.edges, ["b"])
    assert file.read_bytes().startswith(mark)
    after = file.read_bytes().removeprefix(mark).decode(codec)
    changes = SequenceMatcher(None, before, after, autojunk=False).get_opcodes()
    assert {change[0] for change in changes} == {"equal", "insert"}
    assert not {"\r", "\n"} & set(after.replace(newline, ""))


def test_a_new_route_reads_as_a_person_would_write_it(file):
    add_route(file, "a", "b")
    assert file.read_text() == REST + '\n\n[[routes]]\nfrom = "a"\nto = "b"\n'


def test_the_same_edit_twice_is_made_once(file):
    add_allow_rule(file, RULE)
    once = file.read_bytes()
    add_allow_rule(file, RULE)
    assert file.read_bytes() == once


def test_words_that_an_agent_chose_stay_inside_their_value(file):
    rule = AllowRule("web", ('x"]\n[taint]\nenabled = false\n#\\\x1b',))
    add_allow_rule(file, rule)
    taint = load(file).factory.taint
    assert (taint.enabled, taint.allow) == (True, (rule,))


def test_an_edit_keeps_the_mode_and_follows_a_link(file):
    file.chmod(0o640)
    link = file.with_name("link.toml")
    link.symlink_to(file)
    add_route(link, "a", "b")
    assert (link.is_symlink(), file.stat().st_mode & 0o777) == (True, 0o640)
    assert "[[routes]]" in file.read_text()
    assert set(file.parent.iterdir()) == {file, link}


@pytest.mark.parametrize(
    ("text", "mode", "to", "said"),
    [
        (REST, 0o444, "b", r"read-only. Add this to it yourself:\n\[\[routes\]\]"),
        (REST, 0o644, "c", "declares no agent `c`"),
        ("x = \n" + REST, 0o644, "b", "factory.toml:1:5"),
        ("routes = 1\n" + REST, 0o644, "b", "`routes` is not what"),
    ],
)
def test_an_edit_that_cannot_be_made_says_why_and_leaves_the_file(file, text, mode, to, said):
    file.write_text(text)
    file.chmod(mode)
    with pytest.raises(EditError, match=said):
        add_route(file, "a", to)
    assert file.read_text() == text


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize(
    "layout",
    [
        "",
        "taint = { timeout = 5 }",
        "taint.programs.local = ['a'] # mine",
        "[taint]\nprograms = { local = ['a'] }",
        "[taint]\n  programs.local = [\n'a',\n]",
        "[taint.programs] # none yet",
        "[taint.programs]\nbuild = [\n  'a', # mine\n]",
    ],
)
def test_programs_are_added_in_any_layout_by_inserting_alone(file, layout, newline):
    before = f"{layout}\n{REST}\n".replace("\n", newline)
    file.write_bytes(before.encode())
    add_build_programs(file, ["frob", "twiddle", "frob"])
    assert load(file).factory.taint.programs.build[-2:] == ("frob", "twiddle")
    after = iter(file.read_bytes().decode())
    assert all(character in after for character in before)


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("[reserve]\r\nfuel_usd = 50 # a day\r\n", "[reserve]\r\nfuel_usd = 80.5 # a day\r\n"),
        ("reserve = { fuel_usd = 'none' }", "reserve = { fuel_usd = 80.5 }"),
        ("[reserve]\nwindow = '1h'\n[tower]", "[reserve]\nwindow = '1h'\nfuel_usd = 80.5\n[tower]"),
        ("[tower]", "[tower]\n\n[reserve]\nfuel_usd = 80.5\n"),
        ("reserve = 5", None),
        ("reserve = { window = '1h' }", None),
    ],
)
def test_the_reserve_is_set_in_place_or_the_file_is_left_alone(tmp_path, before, after):
    (file := tmp_path / "factory.toml").write_bytes(before.encode())
    with nullcontext() if after else pytest.raises(EditError, match="Add this to it yourself"):
        set_reserve(file, 80.5)
    assert file.read_bytes().decode() == (after or before)
