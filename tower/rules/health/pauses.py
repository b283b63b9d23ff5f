"""Decides for how long a runner pauses after a failure that is not the work's, and when the operator is needed."""

from collections.abc import Container, Mapping
from dataclasses import dataclass, replace

from tower.durations import brief
from tower.factory.model import Factory, Runner
from tower.rules.health.blame import Blame, Diagnosis, advice_in, advised

BACK_OFF = (15.0, 60.0, 300.0, 900.0)
"""Seconds until the next probe, after each failure in a row. The last is repeated."""
MOST_PASSING = 7
"""After this many failures in a row, which take about an hour, a fault is no longer taken to be passing."""
_LONGEST = 8 * 86400.0
_PAST_THE_RESET = 1.0
_KEEPS_FAILING = "Its model service keeps failing. Check the network and the provider."


@dataclass(frozen=True)
class RunnerPause:
    until: float
    """When the next probe may start."""
    why: str = "Its model service is limiting it."
    needs_operator: bool = False
    failures: int = 1
    failed_at: float = 0.0
    """When the fault was last met."""
    told: str = ""
    """The advice that the operator was last given during this pause."""
    met_on_node: bool = False
    """The fault has followed work from node to node."""

    @property
    def holds_nodes(self) -> bool:
        """A CLI or a log-in that the engine's machine lacks is no reason to hold work on other hosts."""
        return self.met_on_node or not _is_the_runners(self)


def back_off(failures: int) -> float:
    """Return the seconds until the next try, after this many failures in a row."""
    return BACK_OFF[min(failures, len(BACK_OFF)) - 1]


def paused(before: RunnerPause | None, found: Diagnosis, now: float, *, by_probe: bool) -> RunnerPause:
    """Begin a pause, or prolong one. Runs that were under way together count as one failure."""
    if before is None or by_probe:
        pause = _backed_off(before, found, now)
    else:
        pause = replace(before, until=max(before.until, _reset(found, now)), failed_at=now)
        if found.blame is Blame.RUNNER and not _is_the_runners(before):
            pause = replace(pause, why=found.why, needs_operator=True)
    told = before.told if before else ""
    return replace(pause, told=advice_in(pause.why) if pause.needs_operator else told)


def _backed_off(before: RunnerPause | None, found: Diagnosis, now: float) -> RunnerPause:
    is_passing = found.blame is Blame.PASSING
    # One network gap after hours without a log-in is not a service that keeps failing.
    failures = 1 if before is None or (is_passing and _is_the_runners(before)) else before.failures + 1
    until = _reset(found, now)
    if before or not until:
        until = max(until, now + back_off(failures))
    if is_passing and failures > MOST_PASSING:
        return RunnerPause(until, advised(_KEEPS_FAILING, found.why), True, failures, now)
    return RunnerPause(until, found.why, not is_passing, failures, now)


def _is_the_runners(pause: RunnerPause) -> bool:
    return pause.needs_operator and advice_in(pause.why) != _KEEPS_FAILING


def usable_runners(factory: Factory, name: str | None, environment: Container[str]) -> list[Runner]:
    """Return a runner and its fallbacks, without a fallback whose variables the engine does not have."""
    chain = factory.runner_chain(name)
    return [each for each in chain if each.name == name or all(key in environment for key in each.env_from)]


def why_held(pauses: Mapping[str, RunnerPause]) -> str:
    """Explain why a flight cannot fly, given the pauses of its runner and then of each fallback."""
    return " ".join(
        f"{'Its fallback' if index else 'the runner'} {runner} is paused. {pause.why}"
        for index, (runner, pause) in enumerate(pauses.items())
    )


def news_of_runner(runner: str, pause: RunnerPause, fallback: str | None = None) -> str:
    meanwhile = f"flies on {fallback}" if fallback else "waits"
    return f"The runner {runner} is paused, and its work {meanwhile}. {pause.why}"


def notice_of_runner(runner: str, pause: RunnerPause, now: float, fallback: str | None = None) -> str:
    """Add to the news when the runner is next tried."""
    news = news_of_runner(runner, pause, fallback)
    if pause.until <= now:
        return f"{news}\n  Its next flight tries it again."
    left = brief(max(1, round(pause.until - now)))
    return f"{news}\n  It is tried again in {left}, or at once by `tower probe`."


def _reset(found: Diagnosis, now: float) -> float:
    """Return when the service said that it can be used again, or else 0."""
    return min(max(found.resets_at, now) + _PAST_THE_RESET, now + _LONGEST) if found.resets_at else 0.0
