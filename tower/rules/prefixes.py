"""An id may be shortened to any prefix that no other has."""

from collections.abc import Mapping

from tower.rules.refusal import Refusal, quoted

MOST_CANDIDATES = 10
"""How many candidates a refusal lists. One more is enough to know that the list is cut."""


def expand(given: str, ids: Mapping[str, str]) -> str | Refusal:
    """Return the id that was meant. `ids` maps each id to how a refusal shows it.

    What matches none is returned as it is, for the caller to refuse in its own words.
    """
    if given in ids or not given:
        return given
    return choose(given, {key: shown for key, shown in ids.items() if key.startswith(given)})


def choose(given: str, candidates: Mapping[str, str]) -> str | Refusal:
    """Return the only candidate, or `given` if there is none."""
    if len(candidates) <= 1:
        return next(iter(candidates), given)
    listed = ", ".join(list(candidates.values())[:MOST_CANDIDATES])
    more = " and more" if len(candidates) > MOST_CANDIDATES else ""
    return Refusal("bad_request", f"{quoted(given)} could be any of {listed}{more}; type more of it")
