"""Builds the banners: what waits for the operator, most urgent first, and current problems."""

from collections.abc import Iterator
from typing import Literal, NamedTuple

from tower.amounts import count
from tower.client.board import Board
from tower.protocol.cluster import ClusterView, news
from tower.protocol.task_views import TaskRow
from tower.protocol.views import PromptRow, RunnerPauseRow
from tower.text import one_line
from tower.ui import words
from tower.ui.desk import Desk
from widgets.bar import Item
from widgets.spans import Line

NEEDS_OPERATOR = ("review", "blocked")


class Wait(NamedTuple):
    kind: Literal["prompt", "question", "fuel", "runner", "queue", "change"]
    id: str
    summary: str


def needing_operator(board: Board) -> list[TaskRow]:
    return [task for task in board.tasks.values() if task["state"] in NEEDS_OPERATOR]


def waits(board: Board) -> list[Wait]:
    return [Wait(kind, id, one_line(summary, 200)) for kind, id, summary in _waits(board)]


def _held(prompt: PromptRow) -> str:
    if losses := prompt["losses"]:
        # The banner is cut at its end, so one name must not pass for the whole loss.
        return f"wants to destroy {'several things, such as ' * (len(losses) > 1)}{losses[0]}"
    where = f" → {prompt['destination']}" if prompt["destination"] else ""
    return words.wish(prompt) or f"wants {prompt['tool']}{where} with {prompt['taint']} data"


def _parked(runs: int) -> str:
    return f" ({runs} runs parked)" if runs > 1 else " (parked)" * runs


def _waits(board: Board) -> Iterator[Wait]:
    for id, prompt in board.prompts.items():
        yield Wait("prompt", id, f"{words.asker(prompt)} {_held(prompt)}{_parked(prompt['parked'])}")
    for id, question in board.questions.items():
        asks = "is parked, and asks" if question["parked"] else "asks"
        yield Wait("question", id, f"{words.asker(question)} {asks}: {question['question']}")
    for id, itinerary in board.itineraries.items():
        if (needs := itinerary["needs"]) and needs != "reserve":
            task = board.tasks.get(itinerary["task"] or "")
            name = words.quoted(task["title"]) if task else itinerary["pipeline"] or itinerary["entry"]
            yield Wait("fuel", id, f"{name} has spent its {needs}")
    if held := [id for id, itinerary in board.itineraries.items() if itinerary["needs"] == "reserve"]:
        many = f", which holds {len(held)} itineraries" if held[1:] else ""
        yield Wait("fuel", held[0], f"The factory has spent its reserve{many}")
    for runner, pause in board.summary["paused_runners"].items() if board.summary else ():
        if pause["needs_operator"]:
            meanwhile = f", and its work flies on {pause['fallback']}" if pause["fallback"] else ""
            yield Wait("runner", runner, f"The runner {runner} is paused{meanwhile}. {pause['why']}")
    for id, queue in board.merge_queues.items():
        if queue["paused"]:
            yield Wait("queue", id, f"Merging into {queue['into']} is paused: {queue['paused']}")
    if board.factory and (changes := board.factory["waiting_change"]):
        yield Wait("change", "\n".join(changes), f"The factory has changed: {'; '.join(changes)}")


def stop_banner(desk: Desk) -> list[Item]:
    assert desk.board.summary is not None
    frozen = count(desk.board.summary["frozen"], "process", "processes")
    meaning = Item([("Nothing starts, and nothing is lost.", "")])
    if nodes := desk.board.summary.get("unanswered"):
        named = ", ".join(nodes) if len(nodes) <= 3 else count(len(nodes), "node")
        frozen, meaning = (
            f"no answer from {named}; {frozen}",
            Item([("A node freezes itself at its lease.", "")]),
        )
    return [
        Item([(f"‖ GROUND STOP: {frozen} frozen", "strong")], 3),
        meaning,
        Item([(desk.key("app.release"), "strong"), (" Release", "")], 2, "screen.release", right=True),
        Item([(desk.key("app.abort"), "strong"), (" Abort", "")], 2, "screen.abort", right=True),
    ]


def wait_banner(desk: Desk, waiting: list[Wait]) -> list[Item]:
    more = f"{len(waiting) - 1} more · " if waiting[1:] else ""
    return [
        Item([("◆ ", "warn-strong"), (waiting[0].summary, "warn-strong")], 2, "screen.attend", elastic=True),
        Item(
            [(more, "warn"), (f" {desk.key('app.attend')} Open ", "warn-pill")],
            1,
            "screen.attend",
            right=True,
        ),
    ]


def notice(desk: Desk) -> list[Item]:
    """Return the banner for the most serious problem that needs no answer."""
    board = desk.board
    if trouble := desk.link.outage or (board.summary and board.summary["trouble"]):
        return [Item([("✗ ", "bad"), words.span(trouble, "bad-strong")])]
    if board.summary is None or board.factory is None or not board.factory["loaded"]:
        return []
    if error := next((each for each in board.factory["problems"] if each["severity"] == "error"), None):
        action = "screen.show('preflight')"
        return [
            Item([("✗ ", "bad"), words.span(error["text"], "bad")], 2, action, elastic=True),
            Item([("The last good factory stays in use.", "muted")], 1, action, right=True),
        ]
    if board.cluster and not _has_only_lost_nodes(board.cluster):
        return _cluster_notice(desk, board.cluster)
    return _factory_notice(desk) or (_cluster_notice(desk, board.cluster) if board.cluster else [])


def _has_only_lost_nodes(cluster: ClusterView) -> bool:
    """A lost node holds up no work and may be gone for good, so it must not hide other news."""
    return len(news(cluster)) == sum(node["state"] == "lost" for node in cluster["nodes"])


def _cluster_notice(desk: Desk, cluster: ClusterView) -> list[Item]:
    if not (faults := news(cluster)):
        return []
    action, more = "screen.show('nodes')", f"{len(faults) - 1} more · " if faults[1:] else ""
    way: Line = [(more, "warn"), (desk.key("view.nodes"), "accent-strong"), (" Nodes", "muted")]
    return [
        Item([words.span(f"! {faults[0]}", "warn")], 2, action, elastic=True),
        Item(way, 1, action, right=True),
    ]


def _factory_notice(desk: Desk) -> list[Item]:
    board = desk.board
    assert board.summary is not None
    if shortage := board.summary["shortage"]:
        return [Item([words.span(f"‖ {shortage}", "warn")])]
    if board.summary["draining"]:
        return [
            Item([("Draining: no new work is taken, and Tower ends when what is running has ended.", "warn")])
        ]
    faults = [*board.summary["source_faults"], *_stalled_pulls(board)]
    return [Item([words.span(f"! {fault}", "warn")], elastic=True) for fault in faults] + [
        Item([words.span(f"‖ {runner} {_waiting(pause, desk.now())}: {pause['why']}", "warn")], elastic=True)
        for runner, pause in board.summary["paused_runners"].items()
        if not pause["needs_operator"]
    ]


def _stalled_pulls(board: Board) -> list[str]:
    faults = [task["pull_fault"] for task in board.tasks.values() if task["pull_fault"]]
    return [f"{count(len(faults), 'pull request')} stalled: {faults[0]}"] if faults else []


def _waiting(pause: RunnerPauseRow, now: float) -> str:
    state = (
        f"is paused until {words.clock(pause['until'], now)}"
        if pause["until"] > now
        else "is being tried again"
    )
    return f"{state}, and its work flies on {pause['fallback']}" if pause["fallback"] else state
