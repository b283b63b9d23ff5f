"""Fuel accounting: what an itinerary has spent, and when it must stop."""

from dataclasses import replace
from math import isfinite
from typing import Literal

from tower.factory.model import Reserve
from tower.rules.records import Itinerary, Run

Shortage = Literal["fuel", "tokens", "reserve"]

# Ten steps of $0.10 add up to slightly less than $1.00.
_ROUNDING = 1e-9
_MOST = 10**15


def shortage(
    itinerary: Itinerary, reserve: Reserve | None = None, window_spent: float = 0.0
) -> Shortage | None:
    rails = itinerary.rails
    if _reached(itinerary.spent_usd, rails.fuel_usd):
        return "fuel"
    if _reached(itinerary.tokens, rails.max_tokens):
        return "tokens"
    if reserve and _reached(window_spent, reserve.fuel_usd):
        return "reserve" if _reached(itinerary.spent_usd, itinerary.past_reserve_usd) else None
    return None


def charge(
    run: Run, itinerary: Itinerary, *, usd: float | None, tokens: int | None, estimated: bool
) -> tuple[Run, Itinerary]:
    """Apply a run's new running totals. They fall only when the CLI's own figure replaces an estimate."""
    cost = run.cost_usd
    if usd is None or not isfinite(usd) or not 0 <= usd < _MOST:
        estimated = run.estimated
    else:
        cost = usd if run.estimated and not estimated else max(usd, cost or 0.0)
    used = max(tokens, run.tokens or 0) if tokens is not None and 0 <= tokens < _MOST else run.tokens
    charged = replace(
        itinerary,
        spent_usd=max(0.0, itinerary.spent_usd + (cost or 0.0) - (run.cost_usd or 0.0)),
        tokens=itinerary.tokens + (used or 0) - (run.tokens or 0),
        metered=itinerary.metered + (run.cost_usd is None and cost is not None),
        estimates=itinerary.estimates + estimated - run.estimated,
    )
    return replace(run, cost_usd=cost, tokens=used, estimated=estimated), charged


def refuelled(itinerary: Itinerary, *, usd: float, tokens: int) -> Itinerary:
    """Raise the itinerary's existing caps. The added dollars may also be spent beyond the reserve."""
    rails = itinerary.rails
    rails = replace(
        rails,
        fuel_usd=None if rails.fuel_usd is None else rails.fuel_usd + usd,
        max_tokens=None if rails.max_tokens is None else rails.max_tokens + tokens,
    )
    past_reserve = max(itinerary.past_reserve_usd, itinerary.spent_usd) + usd
    return replace(itinerary, rails=rails, past_reserve_usd=past_reserve)


def remaining_usd(itinerary: Itinerary) -> float | None:
    fuel = itinerary.rails.fuel_usd
    return None if fuel is None else round(max(0.0, fuel - itinerary.spent_usd), 6)


def _reached(spent: float, cap: float | None) -> bool:
    return cap is not None and spent >= cap - _ROUNDING
