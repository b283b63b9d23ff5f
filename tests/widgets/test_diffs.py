import os
import subprocess

import pytest
from textual.app import App

from tests.support.hostile import HOSTILE, is_harmless
from tests.support.screen import Operator
from widgets import diff_view, patches
from widgets.diff_view import DiffView
from widgets.patches import DiffLine, parse_patch
from widgets.spans import text_of
from widgets.syntax import highlighted, language_of
from widgets.timely_app import TimelyApp

ODD_NAMES = ["a b/c d.txt", 'say "hi"\t\\.txt', "計算.py", "two\nlines", "--force"]


@pytest.fixture(scope="module")
def patch(tmp_path_factory):
    """What real git prints for every kind of change."""
    folder = tmp_path_factory.mktemp("repository")

    def git(*arguments):
        env = {"HOME": str(folder), "PATH": os.environ["PATH"]}
        return subprocess.check_output(["git", *arguments], cwd=folder, env=env).decode()

    def tree(files):
        for name, content in files.items():
            (folder / name).parent.mkdir(exist_ok=True)
            (folder / name).write_bytes(content)
        git("add", "--all")
        return git("write-tree").strip()

    git("init", "--quiet")
    before = tree({"old": b"kept\n", "gone": b"-- a\n", "run.sh": b"true\n", "cart.py": b"a\nb\nc\n"})
    (folder / "old").rename(folder / "new é")
    (folder / "gone").unlink()
    (folder / "run.sh").chmod(0o755)
    (folder / "link").symlink_to("cart.py")
    changed = {"cart.py": b"a\nB\r\n++ b\nc", "logo.png": b"\0\1", "empty": b""}
    return git("diff", "-M", before, tree(changed | dict.fromkeys(ODD_NAMES, b"diff --git a/x b/x\n")))


def added(*lines, path="a.py"):
    body = "".join(f"+{line}\n" for line in lines)
    return f"diff --git a/{path} b/{path}\n@@ -0,0 +1,{len(lines)} @@\n{body}"


def test_each_file_is_named_with_what_happened_to_it(patch):
    assert {line.path: line.text for line in parse_patch(patch).lines if line.kind == "file"} == {
        **dict.fromkeys((*ODD_NAMES, "empty"), "new file"),
        "cart.py": "",
        "gone": "deleted",
        "link": "new symbolic link",
        "logo.png": "new file, binary",
        "new é": "renamed from old",
        "run.sh": "mode 100644 → 100755",
    }


def test_a_line_has_its_number_in_the_new_file_unless_it_was_removed(patch):
    assert [line[1:] for line in parse_patch(patch).lines if line.path == "cart.py"][2:] == [
        ("context", "a", 1),
        ("removed", "b", 2),
        ("removed", "c", 3),
        ("added", "B\r", 2),
        ("added", "++ b", 3),
        ("added", "c", 4),
        ("note", " No newline at end of file", None),
    ]


def test_a_patch_that_is_cut_anywhere_keeps_the_lines_before_the_cut(patch):
    whole = [line for line in parse_patch(patch).lines if line.number]
    for end in range(0, len(patch), 7):
        lines = parse_patch(patch[:end], "cut").lines
        kept = [line for line in lines if line.number]
        assert (kept, lines[-1].text) == (whole[: len(kept)], "cut")
    assert parse_patch(added("a", "b", "c")[:-2]).lines[-1] == DiffLine("a.py", "added", "b", 2)


def test_a_huge_file_is_counted_and_hides_no_other(monkeypatch):
    monkeypatch.setattr(patches, "MOST_OF_A_FILE", 3)
    monkeypatch.setattr(patches, "MOST_IN_ALL", 8)
    diff = parse_patch(added(*"abcde") + added("f", path="b.py") + added("g", path="c.py"))
    assert [(file.path, file.added) for file in diff.files] == [("a.py", 5), ("b.py", 1), ("c.py", 1)]
    assert [line.text for line in diff.lines if line.kind in ("added", "note")] == [
        *("a", "b", "Lines of this file that are not shown: 3"),
        *("f", "Lines of this file that are not shown: 2"),
    ]


def test_a_hunk_that_makes_no_sense_is_still_shown():
    lines = parse_patch(added("a") + "stray\n+b\n").lines
    assert [line.text for line in lines[2:]] == ["+a", "stray", "+b"]


@pytest.mark.parametrize("path", ["a.py", "a.md", "a.json", "a.unknown", "Makefile"])
@pytest.mark.parametrize("code", ["", '  if x: return "[b]計算', "# a", "x" * 999])
def test_colouring_changes_no_character(path, code):
    assert text_of(highlighted(code, language_of(path))) == code


@pytest.mark.anyio
async def test_no_character_is_hidden_or_reaches_the_terminal_raw():
    async with App().run_test(size=(60, 70)) as pilot:
        operator, view = Operator(pilot), DiffView()
        await pilot.app.mount(view)
        view.show(parse_patch(added(HOSTILE, "crlf\r", "¤" * 150, "計" * 150, "§" * 1_000_000)), {})
        await operator.sees("[/bold]", "\\x1b[2J", "crlf\\r", "998,000")
        assert [operator.text.count(each) for each in "¤計§"] == [150, 150, 2000]
        assert is_harmless(operator.text)


@pytest.mark.anyio
async def test_only_the_visible_lines_of_a_huge_diff_are_coloured(monkeypatch):
    coloured = set()
    monkeypatch.setattr(diff_view, "highlighted", lambda code, _: coloured.add(code) or [(code, "")])
    diff = parse_patch(added(*(f"n = {n}" for n in range(5000))) + added("last", path="b.py"))
    async with TimelyApp().run_test(size=(60, 20)) as pilot:
        operator, view = Operator(pilot), DiffView()
        await pilot.app.mount(view)
        view.show(diff, {})
        view.focus()
        await operator.sees("n = 0")
        await operator.press("end")
        await operator.sees("n = 4999", "last")
        view.show(diff, {view.selected: "Why?"})
        await operator.resize(40, 20)
        await operator.sees("» Why?")
        assert (view.selected, view.file_index) == (DiffLine("b.py", "added", "last", 1), 1)
        view.step_file(1)
        assert view.selected.path == "a.py"
    assert len(coloured) < 60
