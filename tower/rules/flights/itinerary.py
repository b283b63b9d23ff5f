"""Decides how runs and itineraries end, and which runs are retried."""

from collections.abc import Container, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from tower.factory.model import Factory
from tower.rules.health.blame import Blame, Diagnosis
from tower.rules.records import Flight, Itinerary, ItineraryState, Run, RunState
from tower.rules.refusal import Refusal, quoted

MOST_RESTARTS = 5
"""How often a flight starts again after an outage has cut off work that was paid for."""
UNFINISHED = "unfinished"
"""The key of the fault for work that is left in a git operation, or with conflict markers."""
TAKEN_OVER = "taken over"
"""The key of the fault for work that the operator took over, and has not sent on."""
_REFUSED = " ✗ "
_REPORTED = " reported"

Outcome = Literal["done", "failed", "blocked"]
_REPORTED_FAILURES = {"failed": "reported failed", "blocked": "reported blocked"}


@dataclass(frozen=True)
class Evidence:
    """What is known of a run once its last process has exited."""

    exit_code: int | None
    start_error: str | None = None
    finished_ok: bool | None = None
    """What its final result said, if it gave one."""
    detail: str = ""
    reaped: bool = False
    diagnosis: Diagnosis | None = None
    """Of the last error that its CLI reported, unless it went on working after that."""
    cut_short: str = ""
    """The background work that was still running when it was reaped."""


def ended(run: Run, seen: Evidence, at: float) -> Run:
    """Decide a run's final state.

    Tower's own action takes precedence, then the run's result, then its exit code.
    A run that would have succeeded fails if its agent reported `failed` or `blocked`.
    """
    state, outcome = _verdict(run, seen)
    found = seen.diagnosis
    # A CLI may retry for longer than the run's timeout.
    may_be_outage = run.ending is RunState.TIMED_OUT or (
        run.ending is None and state is not RunState.SUCCEEDED
    )
    if found is not None and found.blame is not Blame.WORK and may_be_outage:
        return replace(
            run, state=RunState.FAILED, outcome=found.why, outage=True, exit_code=seen.exit_code, ended_at=at
        )
    if state is RunState.SUCCEEDED and reported_failure(run):
        state, outcome = RunState.FAILED, run.outcome
    return replace(run, state=state, outcome=outcome, exit_code=seen.exit_code, ended_at=at)


def _verdict(run: Run, seen: Evidence) -> tuple[RunState, str | None]:
    if run.ending is not None:
        return run.ending, run.outcome
    if seen.start_error is not None:
        return RunState.FAILED, seen.start_error
    if seen.finished_ok and seen.cut_short:
        return RunState.SUCCEEDED, f"its unfinished background work was ended: {seen.cut_short}"
    if seen.finished_ok and (seen.reaped or seen.exit_code is None):
        return (
            RunState.SUCCEEDED,
            "it gave its result but did not exit, so it was reaped" if seen.reaped else None,
        )
    if seen.exit_code == 0 and seen.finished_ok is not False:
        return RunState.SUCCEEDED, None
    if seen.exit_code is None:
        return RunState.INTERRUPTED, "its process was lost"
    how = f"killed by signal {-seen.exit_code}" if seen.exit_code < 0 else f"exit code {seen.exit_code}"
    return RunState.FAILED, f"{how}: {seen.detail}" if seen.detail else how


def reported(run: Run, itinerary: Itinerary, outcome: Outcome | None, words: str) -> tuple[Run, Itinerary]:
    """Apply a report's outcome. A failure becomes the first fault; `done` removes every reported failure."""
    itinerary = replace(itinerary, outcome=outcome)
    if outcome is None:
        return run, itinerary
    failure = _REPORTED_FAILURES.get(outcome)
    if run.ending is None:
        run = replace(run, outcome=failure)
    if failure is None:
        return run, without_faults(itinerary, {key for key in itinerary.faults if key.endswith(_REPORTED)})
    key, fault = run.id + _REPORTED, f"{run.agent} {failure}" + (f": {words}" if words else "")
    return run, replace(itinerary, faults={key: fault, **without_faults(itinerary, {key}).faults})


def reported_fault(itinerary: Itinerary) -> str | None:
    """Return the words of the last agent that reported a failure, unless a later one reported `done`."""
    return next((why for key, why in itinerary.faults.items() if key.endswith(_REPORTED)), None)


def reported_failure(run: Run) -> bool:
    """Whether its agent's report is the only thing that fails the run."""
    return run.outcome in _REPORTED_FAILURES.values()


def blameless(run: Run) -> bool:
    """Whether something other than its own work ended it."""
    return run.outage or run.state is RunState.INTERRUPTED


def was_displaced(run: Run) -> bool:
    """Whether it was ended because its node was lost or unfit. Its work is not in the next run's worktree."""
    return run.outage and run.ending is RunState.INTERRUPTED


def is_cut_off(run: Run) -> bool:
    """Whether it ended in the middle of work that a later run may go on with."""
    return blameless(run) or run.state is RunState.PARKED


def flies_again(factory: Factory, run: Run) -> bool:
    """Whether a run whose process was lost gets another attempt."""
    was_lost = run.state is RunState.INTERRUPTED
    return was_lost and _recovers(factory, run) and run.attempt <= factory.max_recovery_attempts


def restarts_after(factory: Factory, run: Run, flight: Flight, *, has_acted: bool) -> int | None:
    """Return the `restarts` with which a flight goes back to the queue after an outage, or `None` if it does not.

    A run that called no tool leaves nothing to repeat, so its agent's `recovery` does not apply.
    """
    restarts = flight.restarts + (has_acted or bool(run.tokens))
    may_repeat = not has_acted or _recovers(factory, run)
    return restarts if run.outage and may_repeat and restarts <= MOST_RESTARTS else None


def _recovers(factory: Factory, run: Run) -> bool:
    agent = factory.agents.get(run.agent)
    return agent is not None and agent.recovery == "automatic" and factory.max_recovery_attempts > 0


def no_such_run(key: str, runs: Sequence[Run]) -> Refusal:
    """Build the refusal for an unknown run id. If the id is an itinerary's, `runs` are its runs."""
    named = ", ".join(f"{run.id} ({run.agent}, {run.state})" for run in runs[-10:])
    if named:
        return Refusal("not_found", f"{key} is an itinerary; name one of its runs: {named}")
    return Refusal("not_found", f"there is no run {quoted(key)}; see `tower status`")


def may_retry(factory: Factory, run: Run) -> Refusal | None:
    """Check a manual retry. Any ended run may be retried, unless its agent forbids recovery."""
    if run.state is RunState.RUNNING:
        return Refusal("not_now", f"{run.id} is still running; cancel it first")
    agent = factory.agents.get(run.agent)
    if agent is not None and agent.recovery == "never" and blameless(run):
        return Refusal("not_permitted", f'{run.agent} has `recovery = "never"`; send a new flight instead')
    return None


def with_fault(itinerary: Itinerary, key: str, fault: str) -> Itinerary:
    return replace(itinerary, faults={**itinerary.faults, key: fault})


def without_faults(itinerary: Itinerary, keys: Container[str]) -> Itinerary:
    return replace(itinerary, faults={key: why for key, why in itinerary.faults.items() if key not in keys})


def refusal_key(sender: str, to: str, code: str) -> str:
    return f"{sender}{_REFUSED}{to} {code}"


def reopened(
    itinerary: Itinerary, flight: Flight, attempts: Sequence[Run], *, others_aborted: bool
) -> Itinerary:
    """Reopen an itinerary for a retry, clearing only the faults of that flight's attempts and their consequences."""

    def is_anothers(key: str) -> bool:
        if _REFUSED in key:
            return not key.startswith((flight.to + _REFUSED, refusal_key(flight.sender, flight.to, "")))
        return key.startswith("run-") and key.removesuffix(_REPORTED) not in {run.id for run in attempts}

    kept = {key: why for key, why in itinerary.faults.items() if is_anothers(key)}
    flying = replace(itinerary, state=ItineraryState.FLYING, ended_at=None, outcome=None)
    return replace(flying, faults=kept, aborted=others_aborted)


def unparked(before: Itinerary, as_reopened: Itinerary) -> Itinerary:
    """An answer is not a retry: what was cancelled or refused before the wait still counts."""
    refused = {key: why for key, why in before.faults.items() if _REFUSED in key}
    return replace(as_reopened, aborted=before.aborted, faults={**refused, **as_reopened.faults})


def leads_to_an_end(factory: Factory, pipeline: str | None, agent: str) -> bool:
    declared = factory.pipelines.get(pipeline or "")
    return declared is not None and not factory.routes.reachable([agent], pipeline).isdisjoint(
        declared.ends_at
    )


def visited_by(factory: Factory, itinerary: Itinerary, agent: str) -> Itinerary:
    """Record that a run starts. One of the pipeline's `ends_at` sees every change up to now."""
    itinerary = replace(
        itinerary, runs=itinerary.runs + 1, visited=tuple(dict.fromkeys((*itinerary.visited, agent)))
    )
    if agent in _ends(factory, itinerary):
        return replace(itinerary, tree_at_end=None, changed_after_end=False)
    return itinerary


def works_after_an_end(factory: Factory, itinerary: Itinerary, agent: str) -> bool:
    """Whether a change by this agent would have to go back to one of `ends_at`, which has had the work before.

    That holds only where Tower verifies or merges the work. An agent that lies beyond them, such as a
    publisher, could never send it back.
    """
    pipeline, ends = factory.pipelines.get(itinerary.pipeline or ""), _ends(factory, itinerary)
    return (
        pipeline is not None
        and pipeline.checks_work
        and not itinerary.changed_after_end
        and agent not in ends
        and any(end in itinerary.visited for end in ends)
        and leads_to_an_end(factory, itinerary.pipeline, agent)
    )


def concluded(factory: Factory, itinerary: Itinerary, at: float) -> Itinerary:
    """Decide the final state of an itinerary that has nothing left running."""
    itinerary = replace(itinerary, paused=False)
    if itinerary.aborted:
        return replace(itinerary, state=ItineraryState.ABORTED, ended_at=at)
    if not itinerary.faults and (ends := _unreached_ends(factory, itinerary)):
        again = " again after its last change" if itinerary.changed_after_end else ""
        fault = f"stalled: it ended without reaching {' or '.join(ends)}{again}"
        itinerary = with_fault(itinerary, "stalled", fault)
    state = ItineraryState.FAILED if itinerary.faults else ItineraryState.SUCCEEDED
    return replace(itinerary, state=state, ended_at=at)


def _ends(factory: Factory, itinerary: Itinerary) -> tuple[str, ...]:
    pipeline = factory.pipelines.get(itinerary.pipeline or "")
    return pipeline.ends_at if pipeline else ()


def _unreached_ends(factory: Factory, itinerary: Itinerary) -> tuple[str, ...]:
    ends = _ends(factory, itinerary)
    reached = not itinerary.changed_after_end and any(end in itinerary.visited for end in ends)
    if reached or itinerary.handed_on:
        return ()
    side_job = itinerary.parent is not None and not leads_to_an_end(
        factory, itinerary.pipeline, itinerary.entry
    )
    return () if side_job else ends
