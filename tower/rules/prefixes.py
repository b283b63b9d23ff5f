"""An id may be shortened to any prefix that no other has."""

from collections.abc import Iterable, Sequence

from tower.rules.refusal import Refusal, quoted

MOST_CANDIDATES = 10
"""How many candidates a refusal lists. One more is enough to know that the list is cut."""


def expand(given: str, ids: Iterable[str]) -> str | Refusal:
    """Return the id that was meant. What matches none is returned as it is, for the caller to refuse."""
    matches = [each for each in ids if each.startswith(given)] if given else []
    if given in matches or not matches:
        return given
    return ambiguous(given, matches) if matches[1:] else matches[0]


def ambiguous(given: str, candidates: Sequence[str]) -> Refusal:
    listed = ", ".join(candidates[:MOST_CANDIDATES])
    more = " and more" if len(candidates) > MOST_CANDIDATES else ""
    return Refusal("bad_request", f"{quoted(given)} could be any of {listed}{more}; type more of it")
