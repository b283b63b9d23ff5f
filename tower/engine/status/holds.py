"""What waits for the operator in a running engine, and is not stored: prompts, questions, fuel and held pipelines."""

from collections.abc import Iterable

from tower.engine.status.live_state import EngineParts
from tower.rules.tasks.summary import Cause
from tower.store.store import Store
from tower.text import one_line


def holds(engine: EngineParts) -> list[Cause]:
    store, blank = engine.context.store, engine.context.secrets.blank
    causes = []
    for key, prompt in engine.approvals.all.items():
        text = f"{prompt.agent} wants to use {prompt.held.tool}; answer {key} with `tower gate`"
        causes.append(
            _cause(store, "prompt", text, (store.runs[run].itinerary for run in prompt.calls.values()))
        )
    for key, asked in engine.questions.all.items():
        text = f"{asked.agent} asks: {one_line(blank(asked.question), 200)} (`tower answer {key} TEXT`)"
        causes.append(_cause(store, "question", text, [store.runs[asked.run].itinerary]))
    for key in store.itineraries.live:
        if needs := engine.fuel.needs(key):
            text = f"{key} has spent its {needs}; use `tower refuel {key}` or `tower cancel {key}`"
            causes.append(_cause(store, "fuel", text, [key]))
    held = engine.scheduler.held()
    return causes + [
        Cause("pipeline", f"The tasks of {task.pipeline} wait: {task.detail}", [task]) for task in held
    ]


def _cause(store: Store, name: str, text: str, itineraries: Iterable[str]) -> Cause:
    tasks = map(store.task_of, itineraries)
    return Cause(name, text, list({task.id: task for task in tasks if task}.values()))
