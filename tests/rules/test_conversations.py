"""When a run resumes a conversation, and what it is told."""

from dataclasses import replace
from pathlib import Path

import pytest

from tower.factory.model import Agent, Label, Rails
from tower.rules.briefing import Briefing, Continuation
from tower.rules.records import Flight, Itinerary, Resumption, Run, RunState
from tower.rules.steering.conversations import CAUSES, has_history, resuming, was_rejected, why_afresh
from tower.rules.taint import Taint

NEW = Run("run-2", "coder", "itn-1", "flt-2", 3, 0, "/new", "/new", "main", cli="claude")
EARLIER = replace(NEW, id="run-1", conversation="abc", tokens=10, taint=Taint(Label.PRIVATE))
FLIGHT = Flight("flt-2", "itn-1", "operator", "coder", 4, 0, resumes="run-1")
REJECTED = replace(resuming(NEW, EARLIER), state=RunState.FAILED, exit_code=1)


def test_a_resumed_run_keeps_the_conversation_its_first_run_and_its_label():
    assert why_afresh(NEW, FLIGHT, EARLIER) is None
    third = resuming(replace(NEW, id="run-3"), resuming(NEW, EARLIER))
    assert (third.conversation, third.resumes, third.first_run) == ("abc", "run-2", "run-1")
    assert third.taint.label is Label.PRIVATE


@pytest.mark.parametrize(
    ("earlier", "fresh", "why"),
    [
        (EARLIER, True, "the operator asked"),
        (REJECTED, True, "could not resume"),
        (replace(EARLIER, cli="codex"), False, "another runner"),
        (replace(EARLIER, runner="spare"), False, "another runner"),
        (replace(EARLIER, conversation=None), False, "never gave"),
    ],
)
def test_a_fresh_start_has_a_reason(earlier, fresh, why):
    assert why in why_afresh(NEW, replace(FLIGHT, fresh=fresh), earlier)


def test_there_is_nothing_to_resume_until_a_model_has_answered():
    assert has_history(EARLIER)
    assert has_history(REJECTED)
    assert not has_history(replace(EARLIER, tokens=None))
    assert not has_history(replace(EARLIER, cli=None))


@pytest.mark.parametrize(
    "change",
    [
        {"resumes": None},
        {"tokens": 10},
        {"outage": True},
        {"ending": RunState.FAILED},
        {"exit_code": -9},
        {"exit_code": None},
    ],
)
def test_a_failure_with_another_cause_does_not_give_up_the_conversation(change):
    assert was_rejected(REJECTED)
    assert not was_rejected(replace(REJECTED, **change))


def briefing(continuation):
    itinerary, agent = Itinerary("itn-1", "coder", Rails(), 0), Agent("coder", Path("/new"))
    bodies = [("operator", "Fix the cart.")]
    return Briefing(
        agent, resuming(NEW, EARLIER), itinerary, [], 3, bodies, "5ea1", continuation=continuation
    ).text()


@pytest.mark.parametrize("reason", Resumption)
def test_only_the_operators_words_are_headed_as_theirs(reason):
    text = briefing(Continuation([(reason, "Words.")], knows_flights=True))
    speaker = "the operator" if reason in ("follow_up", "takeover") else "Tower"
    assert text.endswith(f"## Message from {speaker} [5ea1]\nWords.\n")
    assert CAUSES[reason] in text
    assert "Fix the cart." not in text


def test_a_resumed_run_hears_of_a_new_folder_and_a_changed_task():
    text = briefing(Continuation([(Resumption.ATTEMPT, "")], moved_from="/old"))
    assert "Your working folder is now /new. Use no path under /old." in text
    assert "Fix the cart." in text
