"""Builds the banners: the Ground Stop, the first thing that waits for the operator, and current problems."""

from tower.amounts import count
from tower.client.board import Board
from tower.protocol.cluster import ClusterView, news
from tower.protocol.views import RunnerPauseRow
from tower.ui import words
from tower.ui.desk import Desk
from tower.ui.waits import OF_STEERING, OF_TASKS, Wait
from widgets.bar import Item
from widgets.spans import Line, Paragraph

_NO_BANNER = ("node", "cluster", "source", "stalled", "paused", *OF_STEERING)
"""`notice` reports the faults, and the operator knows of their own pauses."""
_LEADS = {"review": "Ready for review: ", "blocked": "Blocked: "}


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


def wait_banner(desk: Desk, waiting: list[Wait], view: str) -> list[Item]:
    first = next((wait for wait in waiting if wait.kind not in _NO_BANNER), None)
    if first is None or (first.kind in OF_TASKS and view == "tasks"):
        return []
    more = f"{len(waiting) - 1:,} more · " if waiting[1:] else ""
    says = words.span(f"◆ {_LEADS.get(first.kind, '')}{first.summary}", "warn-strong")
    return [
        Item([says], 2, "screen.attend", elastic=True),
        Item(
            [(more, "warn"), (f" {desk.key('app.attend')} Open ", "warn-pill")],
            1,
            "screen.attend",
            right=True,
        ),
    ]


def fault(desk: Desk) -> list[Paragraph]:
    """Return a fault of the engine or of the factory file. It wraps, since its end has the fix."""
    board = desk.board
    gutter: Line = [("✗ ", "bad")]
    if trouble := desk.link.outage or (board.summary and board.summary["trouble"]):
        return [Paragraph(words.cell(trouble, "bad-strong"), gutter)]
    problems = board.factory["problems"] if board.factory and board.factory["loaded"] else ()
    if not (errors := [each["text"] for each in problems if each["severity"] == "error"]):
        return []
    meanwhile: Line = [
        ("The last good factory stays in use. ", "muted"),
        (desk.key("view.preflight"), "accent-strong"),
        (f" shows {count(len(errors), 'error')}.", "muted"),
    ]
    return [Paragraph(words.cell(errors[0], "bad"), gutter), Paragraph(meanwhile, [("  ", "")])]


def notice(desk: Desk) -> list[Item]:
    """Return the banner for the most serious of the other problems that need no answer."""
    board = desk.board
    if board.summary is None or board.factory is None or not board.factory["loaded"]:
        return []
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
