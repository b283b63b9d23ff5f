"""Finds the files that a model is shown without naming them in a call: by a mention, or in a search's result."""

import re
from collections.abc import Callable
from functools import lru_cache
from itertools import islice

_AFTER_A_NAME = re.compile(r":\d+:|-\d+-|[:-]")
_NUMBERED = re.compile(r"^\s*\d+[\s:]")


def mentions(prompt: str) -> list[str]:
    """Each `@path` that a CLI might read unasked, with and without trailing punctuation or lines."""
    found: dict[str, None] = {}
    for quoted, bare in re.findall(r'(?<![\w@])@(?:"([^"\n]{1,4096})"|((?:\\ |\S){1,4096}))', prompt):
        word = quoted or bare.replace("\\ ", " ")
        cuts = [word[: stop.start()] for stop in re.finditer(r"[^\w/-]", word[:256])][:16]
        # Slashes alone are an alias for imports, such as "@/*", and no CLI reads the whole disk for them.
        found.update(dict.fromkeys(path for path in (word, *cuts) if path.strip("/")))
    return list(found)


def shows_in(result: str, name: str, contents: str, another_holds: Callable[[str, str], bool]) -> bool:
    """Whether a search's result shows any of a file's contents. A bare name in a listing does not.

    `another_holds` says whether a name is some other file's, and that file holds a text.
    """
    escaped = re.escape(name)
    if name in result and re.search(
        rf"(?:^|[\s/\"]|\\n){escaped}(?::\d+:|-\d+-|:(?!\d+(?:$|\\n|\")|\s*$))", result, re.MULTILINE
    ):
        return True
    shared = {line for line in map(str.strip, contents.splitlines()) if len(line) >= 6 and line in result}
    for line, piece in _lines_of(result):
        if (piece and piece in contents) or (shared and any(each in line for each in shared)):
            ways = (
                (line[: cut.start()], line[cut.end() :]) for cut in islice(_AFTER_A_NAME.finditer(line), 12)
            )
            if not any(another_holds(file, text) for file, text in ways):
                return True
    return False


@lru_cache(maxsize=1)
def _lines_of(result: str) -> list[tuple[str, str]]:
    """Each line, with its text if that is long enough to tell. One result is compared with many files."""
    # `grep -oh` gives parts of lines with no name before them, to which `uniq -c` may add a number.
    pieces = {line: _NUMBERED.sub("", line).strip() for line in result.splitlines()}
    return [(line, piece if len(piece) >= 8 else "") for line, piece in pieces.items()]
