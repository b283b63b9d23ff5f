"""The transcript file: UTF-8 lines with secrets blanked, which the engine appends to and clients read.

A line is `MARK LETTER [CALL "\\t" PARENT MARK] TEXT`, or else the runner's plain output. The letter is its kind.
The part in brackets opens an entry, whose other lines follow without it; release 1 never wrote that part.
The text is still the agent's, so clean it before it is shown.
"""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

MARK = "\x1e"
LETTERS = {
    "stderr": "e",
    "message": "m",
    "call": "c",
    "result": "r",
    "error": "x",
    "note": "n",
    "operator": "o",
}
_KINDS = {letter: kind for kind, letter in LETTERS.items()}
_MARKS = {kind: (MARK + letter).encode() for kind, letter in LETTERS.items()}
_LONGEST_ID = 100


class Entry(NamedTuple):
    kind: str
    text: str
    """It may hold several lines."""
    call: str = ""
    """The id of the tool call that this is, or is the result of."""
    parent: str = ""
    """If it is a subagent's, the id of the call that started the subagent."""


def encode(kind: str, text: str, call: str = "", parent: str = "") -> bytes:
    lines = text.replace(MARK, "").removesuffix("\n").encode("utf-8", "replace")
    if (mark := _MARKS.get(kind)) is None:
        return lines + b"\n"
    if not (call.isprintable() and parent.isprintable()):
        call = parent = ""
    ids = "" if kind == "stderr" else f"{call[-_LONGEST_ID:]}\t{parent[-_LONGEST_ID:]}{MARK}"
    return b"".join((mark, ids.encode(), lines.replace(b"\n", b"\n" + mark), b"\n"))


def decode(line: bytes) -> tuple[str, str]:
    """Return the kind and the text of one line."""
    kind, _, text = _split(line)
    return kind, text


def entries(lines: Iterable[bytes]) -> Iterator[Entry]:
    """Group lines into entries. Each line of a program's own output is one, as is each of release 1's calls."""
    kind, ids = "", ""
    texts: list[str] = []
    for line in lines:
        its_kind, its_ids, text = _split(line)
        if its_ids or its_kind != kind or not (ids or kind in ("message", "result")):
            if texts:
                yield Entry(kind, "\n".join(texts), *ids.split("\t")[:2])
            kind, ids, texts = its_kind, its_ids, []
        texts.append(text)
    if texts:
        yield Entry(kind, "\n".join(texts), *ids.split("\t")[:2])


def _split(line: bytes) -> tuple[str, str, str]:
    text = line.decode(errors="replace").removesuffix("\n")
    if not text.startswith(MARK):
        return "output", "", text
    ids, _, rest = text[2:].rpartition(MARK)
    return _KINDS.get(text[1:2], "output"), ids, rest
