"""A fixed board for each state that the screen can be in."""

from tests.support import scenes
from tests.support.scenes import NOW
from tests.ui import backlogs
from tower.protocol.errors import NoEngine, Refused
from tower.protocol.requests import StoreQuery

PROBLEM = {
    "severity": "error",
    "text": "factory.toml:3:1: error: no key `entri`",
    "line": 3,
    "source": "entri = 1",
}
QUERIES = {
    "events": [
        {
            "id": 1,
            "at": NOW - 9,
            "kind": "gate.denied",
            "agent": "publisher",
            "tool": "shell",
            "taint": "private",
        },
        {"id": 2, "at": NOW - 5, "kind": "gate.held", "agent": "設計", "tool": "web", "trail": ["a", "b"]},
    ],
    "labels.list": [{"path": "/srv/shop/計算.md", "taint": "private", "untrusted": True, "agent": "analyst"}],
    "notes.list": [],
    "preflight": {"text": "Worst case\n  4 runs for each itinerary\n"},
    "spend": [
        {
            "pipeline": "build",
            "agent": "analyst",
            "runs": 2,
            "unmetered": 1,
            "usd": 0.4,
            "estimated": True,
            "tokens": 9,
        }
    ],
}


def empty(folder):
    return scenes.Scene(folder)


def flying(folder):
    """Has a row of every kind in every view."""
    scene = scenes.busy(folder)
    board = scene.board
    flags = {"slow": {"default": False, "description": "Run the slow tests"}}
    pipeline = {
        "name": "build",
        "entry": "analyst",
        "description": "",
        "has_message": False,
        "merges": False,
        "trigger": "by hand",
    }
    board.factory |= {"pipelines": [{**pipeline, "flags": flags}], "templates": ["web"], "flags": flags}
    scene.itinerary(
        "itn-2", "Publish", 50, state="failed", ended_at=NOW - 9, fault="a run failed", private_files=["a.md"]
    )
    scene.run(
        "run-4", "publisher", "itn-2", 50, "exit code 1", state="failed", ended_at=NOW - 9, denied=["web"]
    )
    scene.run("run-5", "reviewer", "itn-1", 2, "Read src/cart.py", senders=["developer"])
    for state in ("waiting", "queued", "parked", "deferred"):
        flight = {"id": state, "itinerary": "itn-1", "sender": "analyst", "to": "publisher", "title": "Later"}
        board.flights[state] = {**flight, "state": state, "due_at": NOW + 60 if state == "deferred" else None}
    board.refusals["ref-2"] = {
        **board.refusals["ref-1"],
        "id": "ref-2",
        "at": NOW,
        "from": "reviewer",
        "to": "developer",
    }
    board.grants["grt-1"] = {"id": "grt-1", "covers": "publisher may run curl to example.com"}
    history = [{"from": None, "to": "asleep", "by": "operator", "at": NOW - 30, "note": "registered"}]
    for id, state in (("svc-1", "live"), ("svc-2", "asleep")):
        service = {"id": id, "state": state, "subjects": [f"web.{id}"], "address": None, "history": history}
        board.services[id] = {**service, "running": state == "live"}
    (folder / "svc-1").write_text("\x1b[31mlistening\x1b[0m 日本語 e\u0301 👩\u200d💻 ❤\ufe0f\n" * 80)
    return scene


def gate_prompt(folder):
    return flying(folder).prompt(files=["a.md"], input={"command": "curl 設計\n" * 30, "options": {"a": 1}})


def question(folder):
    """A question, an itinerary without fuel and a change to the factory all wait for the operator."""
    scene = flying(folder)
    scene.question("developer", "Which one? " * 40, task_title="Fix the rounding of tax")
    scene.board.itineraries["itn-1"]["needs"] = "fuel"
    scene.board.factory["waiting_change"] = ["add the route developer → publisher"]
    return scene


def ground_stop(folder):
    return flying(folder).stop()


def broken_factory(folder):
    scene = empty(folder)
    scene.board.factory |= {"loaded": False, "problems": [PROBLEM]}
    return scene


def engine_gone(folder):
    scene = gate_prompt(folder)
    scene.outage = "The engine is down, and its runs are frozen"
    return scene


def starting(folder):
    scene = empty(folder)
    scene.board.summary = scene.board.factory = None
    return scene


def unknown_values(folder):
    """The engine reports states and labels that the screen has no symbol for."""
    scene = flying(folder)
    scene.board.runs["run-2"] |= {"state": "new", "held_for": "new", "taint": "new"}
    for row in (
        scene.board.itineraries["itn-2"],
        scene.board.flights["queued"],
        scene.board.services["svc-2"],
    ):
        row["state"] = "new"
    scene.answers["events"] = [{"id": 1, "at": NOW, "kind": "gate.new"}]
    return scene


def tasks(folder):
    scene = backlogs.morning(folder).pause("main fails `pytest -q`")
    scene.task("odd", "new", "[/bold] 設計" * 40, reason="new")
    return scene


def unseen_work(folder):
    scene = backlogs.morning(folder)
    (folder / "seen").unlink()
    return scene


def after_a_night(folder):
    """Much has merged, and something of nearly every kind waits."""
    scene = unseen_work(folder).pause("main fails `pytest -q`").prompt(parked=1, expires_at=None)
    for number in range(17):
        scene.task(f"part-{number}", "done", f"Translate page {number + 1}", commit="c0ffee" * 6)
    scene.question("developer", "Round up or down?", task_title="Search by colour")
    scene.itinerary("itn-1", "Search by colour", 80, task="search", needs="fuel")
    pause = {"needs_operator": True, "fallback": None, "until": NOW + 60, "why": "Its log-in has lapsed."}
    scene.board.summary["paused_runners"] = {"codex": pause}
    node = {"name": "full", "state": "unfit", "tags": [], "slots": 2, "used": 0, "why": "Its disk is full."}
    nodes = [node | {"name": "big", "state": "up", "why": None}, node]
    scene.board.cluster = {"address": "tls://hub:8786", "nodes": nodes, "fault": None, "unserved": []}
    return scene


def clustered(folder):
    scene = flying(folder)
    nodes = [
        {"name": "big", "state": "up", "tags": ["gpu", "linux"], "slots": 8, "used": 2, "why": None},
        {
            "name": "full",
            "state": "unfit",
            "tags": [],
            "slots": 2,
            "used": 0,
            "why": "[b]Its disk\x1b[2J is full.",
        },
        {"name": "gone", "state": "silent", "tags": [], "slots": 0, "used": 1, "why": None},
    ]
    scene.board.cluster = {"address": "tls://hub:8786", "nodes": nodes, "fault": None, "unserved": []}
    scene.board.runs["run-5"]["node"], scene.board.runs["run-4"]["node"] = "big", "full"
    return scene


def crowded(folder):
    return scenes.overloaded(folder)


STATES = (
    starting,
    empty,
    flying,
    gate_prompt,
    question,
    ground_stop,
    broken_factory,
    engine_gone,
    unknown_values,
    crowded,
    clustered,
    tasks,
    after_a_night,
)


def responsive(scene, random):
    """Makes a scene answer every request. It refuses half of those that would change something."""

    async def ask(request):
        op = request.op
        if scene.outage or scene.board.summary is None:
            raise NoEngine("shop")
        if op == "run" and (run := scene.board.runs.get(request.id)):
            return {
                "run": run,
                "briefing": "Fix it\n" * 50,
                "trail": [],
                "untrusted_trail": ["analyst searched the web"],
                "outcome": None,
                "work_dir": "/srv/shop",
            }
        if op in (answers := QUERIES | scene.answers):
            return answers[op]
        is_query = isinstance(request, StoreQuery) and op != "run"
        if op == "run" or (not is_query and random.random() < 0.5):
            raise Refused("that is not possible now")
        return backlogs.task_answer(scene, request) or {"cleared": [], "unanswered": []}

    def set_stop(engaged):
        async def change():
            if scene.board.summary:
                scene.board.summary["ground_stop"] = engaged

        return change

    scene.ask, scene.engage, scene.release = ask, set_stop(True), set_stop(False)
    return scene
