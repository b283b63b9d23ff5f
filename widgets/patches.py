"""Reads a patch, as git prints it, into the lines that a diff view shows."""

import re
from collections.abc import Iterator
from itertools import pairwise
from typing import Literal, NamedTuple

MOST_OF_A_FILE, MOST_IN_ALL = 10_000, 30_000
"""How many lines are parsed. Beyond that a file has its heading, and a note that counts what is left out."""
_FILE, _HUNK = re.compile("\ndiff --git "), re.compile("\n@@ -")
_STARTS = re.compile(r"@@ -(\d+)\S* \+(\d+)\S* @@")
_FACT = re.compile(
    r"^((?:rename|copy) (?:from|to)|(?:old|new|new file|deleted file) mode|Binary files) (.*)", re.MULTILINE
)
_SIGNS: dict[str, "LineKind"] = {"+": "added", "-": "removed", " ": "context"}
_KINDS_OF_FILE = {"100755": "executable", "120000": "symbolic link", "160000": "submodule"}

LineKind = Literal["file", "hunk", "note", "added", "removed", "context"]


class DiffLine(NamedTuple):
    """One line of a diff. Equal lines of two patches are the same place, so it also serves as a comment's key."""

    path: str
    kind: LineKind
    text: str
    """For a file's heading, what happened to the file, such as `renamed from a.py`."""
    number: int | None = None
    """Its line number in the new file or, if it was removed, in the old one."""


class DiffFile(NamedTuple):
    path: str
    start: int
    """The index of its heading among the lines."""
    added: int
    removed: int


class Diff(NamedTuple):
    lines: tuple[DiffLine, ...] = ()
    files: tuple[DiffFile, ...] = ()


def parse_patch(patch: str, cut_note: str = "") -> Diff:
    """Parse a patch, which may end anywhere. `cut_note`, if given, becomes its last line."""
    lines: list[DiffLine] = []
    files = []
    for section in _split(_FILE, patch[: patch.rfind("\n") + 1]):
        header = _split(_HUNK, section)[0]
        heading, body = _heading(header), section[len(header) :]
        files.append(DiffFile(heading.path, len(lines), body.count("\n+"), body.count("\n-")))
        rest = body.split("\n", max(min(MOST_OF_A_FILE, MOST_IN_ALL - len(lines)), 0))[-1]
        lines.append(heading)
        for hunk in _split(_HUNK, body[: len(body) - len(rest)]):
            lines += _hunk_lines(heading.path, hunk)
        if left_out := rest.count("\n"):
            lines.append(
                DiffLine(heading.path, "note", f"Lines of this file that are not shown: {left_out:,}")
            )
    if cut_note:
        lines.append(DiffLine("", "note", cut_note))
    return Diff(tuple(lines), tuple(files))


def _split(start: re.Pattern[str], text: str) -> list[str]:
    """Split before each line that `start` finds. Searching for a literal is much faster than for `^`."""
    cuts = (0, *(found.start() + 1 for found in start.finditer(text)), len(text))
    return [text[begin:end] for begin, end in pairwise(cuts) if begin < end]


def _heading(header: str) -> DiffLine:
    """Read a file's header. unidiff is not used for this: it rejects a name that contains ` b/`."""
    facts = dict(_FACT.findall(header))
    # Unless the file was renamed or copied, the first line has the same name twice.
    names = header.partition("\n")[0].removeprefix("diff --git ")
    moved_to = facts.get("rename to") or facts.get("copy to")
    path = _unquoted(moved_to) if moved_to else _unquoted(names[len(names) // 2 + 1 :]).removeprefix("b/")
    return DiffLine(path, "file", ", ".join(_changes(facts)))


def _changes(facts: dict[str, str]) -> Iterator[str]:
    if mode := facts.get("new file mode"):
        yield f"new {_KINDS_OF_FILE.get(mode, 'file')}"
    if "deleted file mode" in facts:
        yield "deleted"
    for fact, verb in (("rename from", "renamed"), ("copy from", "copied")):
        if fact in facts:
            yield f"{verb} from {_unquoted(facts[fact])}"
    if "new mode" in facts:
        yield f"mode {facts.get('old mode')} → {facts['new mode']}"
    if "Binary files" in facts:
        yield "binary"


def _unquoted(name: str) -> str:
    """Undo the C-style quoting that git gives to unusual names."""
    if not name.startswith('"'):
        return name
    return name[1:-1].encode().decode("unicode_escape").encode("latin-1").decode(errors="replace")


def _hunk_lines(path: str, hunk: str) -> Iterator[DiffLine]:
    from unidiff.errors import UnidiffParseError  # The first frame needs only this module's types.
    from unidiff.patch import PatchSet

    header, _, body = hunk.partition("\n")
    yield DiffLine(path, "hunk", header)
    # The lines are counted again, as by `git apply --recount`, because the patch may have been cut or redacted.
    added, removed, context = (hunk.count(f"\n{sign}") for sign in _SIGNS)
    recounted = _STARTS.sub(rf"@@ -\1,{context + removed} +\2,{context + added} @@", header, count=1)
    lines = body.split("\n")[:-1]
    try:
        # Only the hunk is checked and placed: unidiff's own line objects take several times as long to make.
        [[parsed]] = PatchSet(f"--- a\n+++ b\n{recounted}\n{body}", metadata_only=True)
    except (UnidiffParseError, ValueError):
        # A reviewer must see every line, even of a hunk that makes no sense.
        yield from (DiffLine(path, "note", line) for line in lines)
        return
    old, new = parsed.source_start - 1, parsed.target_start - 1
    for line in lines:
        if (kind := _SIGNS.get(line[:1])) is None:
            yield DiffLine(path, "note", line.removeprefix("\\"))
            continue
        old, new = old + (kind != "added"), new + (kind != "removed")
        yield DiffLine(path, kind, line[1:], old if kind == "removed" else new)
