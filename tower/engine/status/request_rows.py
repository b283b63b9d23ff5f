"""The rows of prompts and questions. Those of parked runs need no engine."""

from collections.abc import Callable, Iterator, Sequence

from tower.node.secrets import blank_tokens
from tower.protocol import views
from tower.rules.steering.parking import HeldCall
from tower.store.store import Store


def prompt(
    store: Store,
    key: str,
    runs: Sequence[str],
    asked: HeldCall,
    asked_at: float,
    blank: Callable[[str], str] = blank_tokens,
) -> views.PromptRow:
    """An engine adds what only it knows: the clock, and whether `always` is offered."""
    run, held, taint = store.runs[runs[0]], asked.held, asked.taint
    task, grants = store.task_of(run.itinerary), asked.grants(run.agent)
    return {
        "id": key,
        "run": run.id,
        "runs": list(dict.fromkeys(runs)),
        "agent": run.agent,
        "task": task.id if task else None,
        "task_title": task.title if task else None,
        "tool": held.tool,
        "destination": held.destination and blank(held.destination),
        "taint": taint.label.value,
        "clearance": held.clearance.value,
        "trail": [blank(step) for step in taint.trail],
        "untrusted": taint.untrusted,
        "untrusted_trail": [blank(step) for step in taint.mark],
        "input": dict(asked.input),
        "why": blank("; ".join(held.reasons)),
        "losses": [blank(line) for line in held.losses],
        "grant": blank("; ".join(dict.fromkeys(grant.describe() for grant in grants))),
        "can_widen": asked.grants(run.agent, anywhere=True) != grants,
        "always": [],
        "files": [path for path in taint.files if path in store.files.live],
        "count": len(runs),
        "parked": len(store.parked.waiting_on(key)),
        "parks": False,
        "asked_at": asked_at,
        "expires_at": None,
    }


def question(store: Store, key: str, run: str, text: str, asked_at: float) -> views.QuestionRow:
    record = store.runs[run]
    task = store.task_of(record.itinerary)
    return {
        "id": key,
        "run": run,
        "agent": record.agent,
        "task": task.id if task else None,
        "task_title": task.title if task else None,
        "question": text,
        "parked": bool(store.parked.waiting_on(key)),
        "asked_at": asked_at,
    }


def parked_prompts(store: Store) -> Iterator[views.PromptRow]:
    for each in store.parked.unanswered():
        if each.call is not None:
            runs = [waiting.run for waiting in store.parked.waiting_on(each.request)]
            yield prompt(store, each.request, runs, each.call, each.asked_at)


def parked_questions(store: Store) -> Iterator[views.QuestionRow]:
    for each in store.parked.unanswered():
        if each.question is not None:
            yield question(store, each.request, each.run, each.question, each.asked_at)
