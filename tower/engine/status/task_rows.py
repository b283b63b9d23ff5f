"""Tasks as clients see them."""

from collections.abc import Sequence

from tower.protocol import task_views
from tower.protocol.node_events import WorkSetAside
from tower.rules.records import Itinerary, Run, RunState
from tower.rules.tasks.records import Check, Task
from tower.store.store import Store

_MOST_SET_ASIDE = 10_000


def task(record: Task, store: Store) -> task_views.TaskRow:
    flying = store.itineraries.live.get(record.itineraries[-1]) if record.itineraries else None
    return {
        "id": record.id,
        "key": record.key,
        "url": record.url,
        "title": record.title,
        "pipeline": record.pipeline,
        "state": record.state.value,
        "reason": record.reason and record.reason.value,
        "detail": record.detail,
        "after": list(record.after),
        "priority": record.priority,
        "attempts": record.attempts,
        "itineraries": list(record.itineraries),
        "node": flying.node if flying else None,
        "branch": record.branch,
        "commit": record.commit,
        "files": list(record.files),
        "added": record.added,
        "removed": record.removed,
        "spent_usd": spent_so_far(record, store),
        "report": record.report,
        "taint": record.taint.label.value,
        "untrusted": record.taint.untrusted,
        "into": record.into,
        "remote": record.remote,
        "pull_request": record.pull.url if record.pull else None,
        "pull_fault": record.pull.fault if record.pull and not record.ended_at else None,
        "tip": record.tip,
        "flaky": record.flaky,
        "paused": record.paused,
        "added_at": record.added_at,
        "changed_at": record.changed_at,
    }


def spent_so_far(record: Task, store: Store) -> float | None:
    """Count the attempt that is flying too, which the record includes only once it has ended."""
    if record.last_attempt not in store.itineraries.live:
        return record.spent_usd
    attempts = filter(None, map(store.itineraries.get, record.itineraries))
    costs = [each.spent_usd for each in attempts if each.metered]
    return round(sum(costs), 6) if costs else record.spent_usd


def attempt(record: Itinerary, store: Store) -> task_views.AttemptRow:
    runs = store.runs.select("itinerary = ?", record.id)
    return {
        "itinerary": record.id,
        "node": record.node,
        "state": record.state.value,
        "cause": record.cause,
        "fault": next(iter(record.faults.values()), None),
        "reports": [(run.agent, run.report) for run in runs if run.report],
        "runs": [run.id for run in runs],
        "set_aside": _side_branches(record, runs, store),
        "spent_usd": round(record.spent_usd, 9) if record.metered else None,
        "started_at": record.started_at,
        "ended_at": record.ended_at,
    }


def _side_branches(record: Itinerary, runs: Sequence[Run], store: Store) -> list[str]:
    """Only the events name them, and those are read only for an attempt that has left a node."""
    if not any(run.node and (run.node != record.node or run.state is RunState.INTERRUPTED) for run in runs):
        return []
    events = store.events.read(since=record.started_at, kinds=[WorkSetAside.kind], limit=_MOST_SET_ASIDE)
    return [each["branch"] for each in events if each["itinerary"] == record.id and each["branch"]]


def check(record: Check) -> task_views.CheckRow:
    return {
        "result": record.result.value,
        "command": record.command,
        "output": record.output,
        "in_queue": record.in_queue,
        "node": record.node,
        "started_at": record.started_at,
        "ended_at": record.ended_at,
    }
