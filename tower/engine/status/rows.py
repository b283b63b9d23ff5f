"""Records as clients see them. A live engine knows more than the store, and passes that in."""

import json
from collections.abc import Sequence
from typing import Literal, cast

from tower.protocol import views
from tower.rules.coordination.scent import Field, Place, Reading
from tower.rules.flights.fuel import Shortage
from tower.rules.records import (
    MOST_FILES_LISTED,
    Flight,
    Itinerary,
    LabelledFile,
    Notes,
    RefusedFlight,
    Run,
    RunState,
    Service,
)
from tower.store.denials import Denials
from tower.store.store import Store


def itinerary(
    record: Itinerary, private_files: Sequence[str], needs: Shortage | None = None
) -> views.ItineraryRow:
    return {
        "id": record.id,
        "pipeline": record.pipeline,
        "entry": record.entry,
        "title": record.title,
        "state": record.state.value,
        "parent": record.parent,
        "task": record.task,
        "started_at": record.started_at,
        "ended_at": record.ended_at,
        "spent_usd": round(record.spent_usd, 9) if record.metered else None,
        "estimated": record.estimates > 0,
        "fuel_usd": record.rails.fuel_usd,
        "tokens": record.tokens,
        "max_tokens": record.rails.max_tokens,
        "unmetered": record.unmetered,
        "fault": None if record.takeover else next(iter(record.faults.values()), None),
        "branch": record.branch,
        "private_files": list(private_files[:MOST_FILES_LISTED]),
        "needs": needs,
        "paused": record.paused,
        "taken_over": record.takeover is not None,
        "node": record.node,
    }


def run(
    record: Run, denials: Denials, parked_for: Literal["gate", "help", "fuel"] | None = None
) -> views.RunRow:
    """With no engine, a run that has not ended is frozen."""
    well = record.state is RunState.SUCCEEDED
    return {
        "id": record.id,
        "agent": record.agent,
        "itinerary": record.itinerary,
        "senders": list(record.senders),
        "state": "frozen" if record.state is RunState.RUNNING else cast(views.RunState, record.state.value),
        "held_for": parked_for,
        "doing": (well and record.report) or ": ".join(filter(None, (record.outcome, record.report))),
        "node": record.node,
        "pid": record.pid,
        "exit_code": record.exit_code,
        "hops_remaining": record.hops_remaining,
        "attempt": record.attempt,
        "runner": record.runner,
        "cost_usd": record.cost_usd,
        "estimated": record.estimated,
        "tokens": record.tokens,
        "taint": record.taint.label.value,
        "untrusted": record.taint.untrusted,
        "report": record.report,
        "silent": False,
        "paused": record.paused and record.ended_at is None,
        "denied": list(record.denied),
        "denied_count": denials.count,
        "denied_calls": list(denials.calls),
        "sandboxed": record.sandboxed,
        "conversation": record.conversation,
        "resumes": record.resumes,
        "started_at": record.started_at,
        "ended_at": record.ended_at,
    }


def flight(record: Flight, title: str) -> views.FlightRow:
    """Of one that has yet to fly."""
    return {
        "id": record.id,
        "itinerary": record.itinerary,
        "sender": record.sender,
        "to": record.to,
        "state": cast(Literal["waiting", "queued", "parked", "deferred"], record.state.value),
        "sent_at": record.sent_at,
        "due_at": record.due_at,
        "title": title,
    }


def refusal(record: RefusedFlight) -> views.RefusalRow:
    return {
        "id": record.id,
        "at": record.ended_at,
        "itinerary": record.itinerary,
        "code": record.code,
        "from": record.sender,
        "to": record.to,
        "message": record.message,
    }


def labelled_file(record: LabelledFile) -> views.LabelledFileRow:
    return {
        "path": record.id,
        "taint": record.taint.label.value,
        "untrusted": record.taint.untrusted,
        "agent": record.agent,
        "itinerary": record.itinerary,
        "at": record.at,
    }


def service(record: Service) -> views.ServiceRow:
    return {
        "id": record.id,
        "template": record.template,
        "name": record.name,
        "state": record.state.value,
        "subjects": [record.subject],
        "address": f"127.0.0.1:{record.port}" if record.running else None,
        "running": record.running,
        "history": json.loads(json.dumps(record.history)),
    }


def scent(reading: Reading, store: Store) -> views.ScentRow:
    project, kind, target = reading.place
    return {
        "kind": kind.value,
        "target": target,
        "intensity": reading.strength,
        "agents": reading.agents,
        "tasks": store.task_names(each.run for each in reading.scents),
        "project": project,
    }


def scent_id(place: Place) -> str:
    return "\0".join(place)


def fading_scent(field: Field, reading: Reading, store: Store, now: float) -> views.FadingScentRow:
    fades = not all(map(field.is_paused, reading.scents))
    half_life = field.half_lives[reading.place[1]] if fades else None
    return {**scent(reading, store), "id": scent_id(reading.place), "at": now, "half_life": half_life}


def notes(record: Notes) -> views.NotesRow:
    taint = record.taint
    return {
        "agent": record.id or None,
        "text": record.text,
        "taint": taint.label,
        "trail": list(taint.trail),
        "untrusted": taint.untrusted,
        "untrusted_trail": list(taint.mark),
    }
