"""Tasks as clients see them."""

from collections.abc import Sequence

from tower.protocol import task_views
from tower.rules.records import Itinerary, Run
from tower.rules.tasks.records import Check, Task
from tower.store.store import Store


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
        "spent_usd": record.spent_usd,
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


def attempt(record: Itinerary, runs: Sequence[Run]) -> task_views.AttemptRow:
    return {
        "itinerary": record.id,
        "node": record.node,
        "state": record.state.value,
        "cause": record.cause,
        "fault": next(iter(record.faults.values()), None),
        "reports": [(run.agent, run.report) for run in runs if run.report],
        "runs": [run.id for run in runs],
        "spent_usd": round(record.spent_usd, 9) if record.metered else None,
        "started_at": record.started_at,
        "ended_at": record.ended_at,
    }


def check(record: Check) -> task_views.CheckRow:
    return {
        "result": record.result.value,
        "command": record.command,
        "output": record.output,
        "in_queue": record.in_queue,
        "started_at": record.started_at,
        "ended_at": record.ended_at,
    }
