"""Decides how a takeover changes an itinerary.

An itinerary is stored as aborted from the moment it is taken over. So however the takeover is lost, the
itinerary ends with its work committed and its task blocked. Only the operator's choice undoes that.
"""

from dataclasses import replace

from tower.rules.flights.itinerary import TAKEN_OVER, with_fault, without_faults
from tower.rules.records import Itinerary, ItineraryState, Takeover
from tower.rules.refusal import Refusal

_LOST = "the operator took it over, and the terminal closed; its work is kept"
_LEFT = "the operator took it over, and left it; its work is kept"


def refuse_taken(itinerary: Itinerary | None) -> Refusal | None:
    """Refuse to touch an itinerary in which the operator is working."""
    if itinerary is None or itinerary.takeover is None:
        return None
    name = itinerary.task or itinerary.id
    return Refusal("not_now", f"{name} is taken over in a terminal; finish there, or close that terminal")


def taken(itinerary: Itinerary, takeover: Takeover) -> Itinerary:
    flying = replace(itinerary, state=ItineraryState.FLYING, ended_at=None, paused=False)
    return with_fault(replace(flying, takeover=takeover, aborted=True), TAKEN_OVER, _LOST)


def left(itinerary: Itinerary, *, by_choice: bool) -> Itinerary:
    return with_fault(replace(itinerary, takeover=None), TAKEN_OVER, _LEFT if by_choice else _LOST)


def handed_back(itinerary: Itinerary) -> Itinerary:
    return without_faults(replace(itinerary, takeover=None, aborted=False), {TAKEN_OVER})


def finished(itinerary: Itinerary) -> Itinerary:
    """The operator's choice counts as a report of `done`, and as the visit to one of `ends_at`."""
    return replace(itinerary, takeover=None, aborted=False, faults={}, outcome="done", handed_on=True)
