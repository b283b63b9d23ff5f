"""Lists all that waits for the operator, most urgent first."""

from collections.abc import Iterator
from operator import itemgetter
from typing import Literal, NamedTuple

from tower.client.board import Board
from tower.protocol.cluster import faults
from tower.protocol.task_views import TaskRow
from tower.protocol.views import PromptRow, QuestionRow
from tower.text import one_line
from tower.ui import words

NEEDS_OPERATOR = ("review", "blocked")
Kind = Literal[
    "prompt", "question", "fuel", "runner", "queue", "stuck", "change",
    "node", "cluster", "source", "stalled", "review", "blocked", "paused", "paused_flight", "taken_over",
]  # fmt: skip
OF_TASKS = ("stalled", "review", "blocked", "paused")
"""The kinds whose id is a task's."""
OF_STEERING = ("paused_flight", "taken_over")
"""The kinds whose id is that of an itinerary which the operator has stopped."""


class Wait(NamedTuple):
    kind: Kind
    id: str
    summary: str
    """Not yet sanitised: there may be thousands, and few are shown."""

    @property
    def key(self) -> str:
        return f"{self.kind} {self.id}"


def needing_operator(board: Board) -> list[TaskRow]:
    return [task for task in board.tasks.values() if task["state"] in NEEDS_OPERATOR]


def waits(board: Board) -> list[Wait]:
    return [
        *_requests(board),
        *_budgets(board),
        *_pauses(board),
        *_faults(board),
        *_tasks(board),
        *_steered(board),
    ]


def _requests(board: Board) -> Iterator[Wait]:
    for id, prompt in board.prompts.items():
        runs = prompt["parked"]
        parked = f"{runs} runs parked" if runs > 1 else "parked" * runs
        yield Wait("prompt", id, _request(prompt, _wish(prompt), parked))
    for id, question in board.questions.items():
        parked = "parked" if question["parked"] else ""
        yield Wait("question", id, _request(question, f"asks: {question['question']}", parked))


def _request(asked: PromptRow | QuestionRow, wants: str, parked: str) -> str:
    """Say what an agent wants before where it stands, because the line is cut at its end."""
    title = asked["task_title"]
    where = ", ".join(filter(None, (title and f"on {words.quoted(title, 32)}", parked)))
    return f"{asked['agent']} {wants}" + (f" ({where})" if where else "")


def _wish(prompt: PromptRow) -> str:
    if losses := prompt["losses"]:
        # The line is cut at its end, so one name must not pass for the whole loss.
        return f"wants to destroy {'several things, such as ' * (len(losses) > 1)}{losses[0]}"
    where = f" → {words.host(prompt['destination'])}" if prompt["destination"] else ""
    return words.wish(prompt) or f"wants {prompt['tool']}{where} with {prompt['taint']} data"


def _budgets(board: Board) -> Iterator[Wait]:
    for id, itinerary in board.itineraries.items():
        if (needs := itinerary["needs"]) and needs != "reserve":
            task = board.tasks.get(itinerary["task"] or "")
            name = words.quoted(task["title"]) if task else itinerary["pipeline"] or itinerary["entry"]
            yield Wait("fuel", id, f"{name} has spent its {needs}")
    if held := [id for id, itinerary in board.itineraries.items() if itinerary["needs"] == "reserve"]:
        many = f", which holds {len(held)} itineraries" if held[1:] else ""
        yield Wait("fuel", held[0], f"The factory has spent its reserve{many}")


def _pauses(board: Board) -> Iterator[Wait]:
    for runner, pause in board.summary["paused_runners"].items() if board.summary else ():
        if pause["needs_operator"]:
            meanwhile = f", and its work flies on {pause['fallback']}" if pause["fallback"] else ""
            yield Wait("runner", runner, f"The runner {runner} is paused{meanwhile}. {pause['why']}")
    for id, queue in board.merge_queues.items():
        if queue["paused"]:
            yield Wait("queue", id, f"Merging into {queue['into']} is paused: {queue['paused']}")
    for why in board.summary["stuck"] if board.summary else ():
        yield Wait("stuck", why, why)
    if board.factory and (changes := board.factory["waiting_change"]):
        yield Wait("change", "\n".join(changes), f"The factory has changed: {'; '.join(changes)}")


def _faults(board: Board) -> Iterator[Wait]:
    for node, text in faults(board.cluster) if board.cluster else ():
        yield Wait("node" if node else "cluster", node or text, text)
    for fault in board.summary["source_faults"] if board.summary else ():
        yield Wait("source", fault, fault)


def _tasks(board: Board) -> Iterator[Wait]:
    for task in board.tasks.values():
        if task["pull_fault"]:
            yield Wait("stalled", task["id"], f"{task['title']}: {task['pull_fault']}")
    needy = sorted(needing_operator(board), key=itemgetter("changed_at"))
    for task in needy:
        if task["state"] == "review":
            yield Wait("review", task["id"], task["title"])
    for task in needy:
        if task["state"] == "blocked":
            why = task["detail"] or (task["reason"] or "").replace("_", " ")
            why = why.split(" reported blocked: ", 1)[-1]
            yield Wait(
                "blocked", task["id"], f"{one_line(task['title'], 36)}: {why}" if why else task["title"]
            )
    for task in board.tasks.values():
        if task["paused"] and task["state"] not in NEEDS_OPERATOR:
            yield Wait("paused", task["id"], task["title"])


def _steered(board: Board) -> Iterator[Wait]:
    for id, why in board.standstills().items():
        if why == "parked" or (itinerary := board.itineraries.get(id)) is None:
            continue
        task = board.tasks.get(itinerary["task"] or "")
        title = (
            task["title"] if task else f"{itinerary['pipeline'] or itinerary['entry']}: {itinerary['title']}"
        )
        if why == "taken over":
            yield Wait("taken_over", id, title)
        elif not (task and task["paused"]):
            yield Wait("paused_flight", id, title)
