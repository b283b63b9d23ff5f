"""Decides whether a run resumes an earlier run's conversation, and what it is told about that."""

from dataclasses import replace

from tower.rules.flights.itinerary import was_displaced
from tower.rules.records import Flight, Resumption, Run, RunState

OPERATORS_WORDS = frozenset({Resumption.FOLLOW_UP, Resumption.TAKEOVER})
"""A flight's text is the operator's for these reasons, and Tower's for any other."""

CAUSES = {
    Resumption.OUTAGE: "Your last run was cut off by an outage.",
    Resumption.CRASH: "Your last run's process was lost.",
    Resumption.ATTEMPT: "Your task has come back for another attempt.",
    Resumption.FOLLOW_UP: "The operator has more to say.",
    Resumption.ANSWER: "Your last run was ended while it waited for the operator.",
    Resumption.TAKEOVER: "The operator took this work over and has handed it back. Files may have changed.",
}


def has_history(run: Run) -> bool:
    """Whether a model has answered in its conversation. A script has none."""
    # A CLI that is ended in the middle of its turn may have reported no tokens.
    has_asked = run.state is RunState.PARKED and run.conversation is not None
    return run.cli is not None and bool(
        run.tokens or run.resumes or has_asked or run.state is RunState.SUCCEEDED
    )


def why_afresh(run: Run, flight: Flight, earlier: Run) -> str | None:
    """Say why a run does not resume the conversation of `earlier`, or return `None` if it does."""
    if was_displaced(earlier):
        return "that run's work was not saved before its node failed"
    if flight.fresh:
        return "its CLI could not resume it" if was_rejected(earlier) else "the operator asked for that"
    if (run.cli, run.runner) != (earlier.cli, earlier.runner):
        return f"that was on another runner, {earlier.runner} ({earlier.cli})"
    if run.node != earlier.node:
        return f"that is kept on another host, {earlier.node or 'where the engine is'}"
    if earlier.conversation is None:
        return "its CLI never gave the conversation's id"
    return None


def resuming(run: Run, earlier: Run) -> Run:
    """The model remembers what it has read, so the run starts with the conversation's label."""
    return replace(
        run,
        conversation=earlier.conversation,
        resumes=earlier.id,
        began_in=earlier.first_run,
        taint=run.taint.join(earlier.taint),
    )


def was_rejected(run: Run) -> bool:
    """Whether a resumed run failed before any answer, for a cause that may lie in its conversation."""
    has_exited = run.ending is None and run.exit_code is not None and run.exit_code >= 0
    failed = run.state is RunState.FAILED and has_exited
    return run.resumes is not None and failed and not (run.tokens or run.outage or run.report)
