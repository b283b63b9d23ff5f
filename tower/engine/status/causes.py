"""What waits for the operator, as causes in a summary. One cause is listed once, with all its tasks."""

from collections.abc import Iterable, Mapping

from tower.amounts import count
from tower.protocol import views
from tower.protocol.cluster import ClusterView, faults
from tower.rules.tasks.records import Task
from tower.rules.tasks.sources import news_of_source
from tower.rules.tasks.summary import PAUSED, TAKEN_OVER, Cause
from tower.store.store import Store
from tower.text import one_line


def of_requests(
    store: Store, prompts: Iterable[views.PromptRow], questions: Iterable[views.QuestionRow]
) -> list[Cause]:
    causes = []
    for prompt in prompts:
        parked = f", with {count(prompt['parked'], 'run')} parked" if prompt["parked"] else ""
        text = f"{prompt['agent']} wants to use {prompt['tool']}{parked}; answer {prompt['id']} with `tower gate`"
        causes.append(_cause(store, "prompt", text, (store.runs[run].itinerary for run in prompt["runs"])))
    for asked in questions:
        who = f"{asked['agent']} is parked, and" if asked["parked"] else asked["agent"]
        text = f"{who} asks: {one_line(asked['question'], 200)} (`tower answer {asked['id']} TEXT`)"
        causes.append(_cause(store, "question", text, [store.runs[asked["run"]].itinerary]))
    return causes


def of_stranded_runs(store: Store) -> list[Cause]:
    causes = []
    for run in store.stranded(store.parked.runs.live.values()):
        text = f"{run.id} is parked: {run.outcome}. Fix that, or use `tower cancel {run.id}`"
        causes.append(_cause(store, "parked", text, [run.itinerary]))
    return causes


def of_pipelines(held: Iterable[Task]) -> list[Cause]:
    """`held` has the task that shows why, for each pipeline that starts none."""
    return [Cause("pipeline", f"The tasks of {task.pipeline} wait: {task.detail}", [task]) for task in held]


def of_fuel(store: Store, needs: Mapping[str, str]) -> list[Cause]:
    """`needs` says what each itinerary has spent."""
    causes = []
    if shared := [key for key, spent in needs.items() if spent == "reserve"]:
        text = (
            f"The factory has spent its reserve, which holds {count(len(shared), 'itinerary', 'itineraries')}; "
            f"raise `fuel_usd` under [reserve], or let one go on with `tower refuel {shared[0]}`"
        )
        causes.append(_cause(store, "fuel", text, shared))
    for key, spent in needs.items():
        if spent != "reserve":
            text = f"{key} has spent its {spent}; use `tower refuel {key}` or `tower cancel {key}`"
            causes.append(_cause(store, "fuel", text, [key]))
    return causes


def of_change(changes: Iterable[str]) -> Cause:
    text = "\n  ".join(("A change to the factory waits; `tower reload` applies it:", *changes))
    return Cause("change", text, ())


def of_cluster(cluster: ClusterView) -> list[Cause]:
    return [Cause("node" if fault.node else "cluster", fault.text, ()) for fault in faults(cluster)]


def of_steering(store: Store) -> list[Cause]:
    """List the work that the operator has paused or taken over, since nothing else will move it."""
    live = store.itineraries.live
    frozen = {run.itinerary for run in store.runs.live.values() if run.paused}
    taken = [key for key, each in live.items() if each.takeover]
    paused = [key for key, each in live.items() if (each.paused or key in frozen) and not each.takeover]
    # A task that is itself paused says so in its own record.
    paused = [key for key in paused if not ((task := store.task_of(key)) and task.paused)]
    causes = []
    for name, keys, advice in (
        ("paused", paused, PAUSED),
        ("taken_over", taken, TAKEN_OVER),
    ):
        if of_tasks := [key for key in keys if live[key].task]:
            causes.append(_cause(store, name, advice, of_tasks))
        causes += (Cause(name, f"{key}: {advice}", ()) for key in keys if not live[key].task)
    return causes


def _cause(store: Store, name: str, text: str, itineraries: Iterable[str]) -> Cause:
    tasks = map(store.task_of, itineraries)
    return Cause(name, text, list({task.id: task for task in tasks if task}.values()))


def news_of_pulls(store: Store) -> list[str]:
    faults = (task.pull.fault for task in store.tasks.live.values() if task.pull and task.pull.fault)
    return [f"A pull request cannot be opened or followed: {fault}" for fault in dict.fromkeys(faults)]


def news_of_sources(store: Store) -> list[str]:
    return [news_of_source(pipeline, fault) for pipeline, fault in store.source_faults().items()]
