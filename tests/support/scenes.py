"""Boards that stand still, for pictures that must be the same every time."""

import asyncio
import time
from types import SimpleNamespace

from tower.ui.link import EVERYTHING, Link

NOW = 1_800_000_000.0


class Scene(Link):
    def __init__(self, folder, name="shop"):
        super().__init__(SimpleNamespace(folder=str(folder), transcript=lambda id: str(folder / id)))
        self.now = lambda: NOW
        self.folder = folder
        self.answers = {"friction.summary": {"buckets": [], "by_signal": {}, "by_agent": {}}}
        self.board.summary = {
            **dict.fromkeys(("ground_stop", "draining", "detached", "at_rest"), False),
            **dict.fromkeys(("frozen", "flying", "queued", "unmetered", "claims_rejected", "deferred"), 0),
            "pid": 1,
            "unanswered": [],
            "spent_usd": 0.0,
            "reserve_usd": 100.0,
            "window": 86400,
            "trouble": None,
            "shortage": None,
            "source_faults": [],
            "stuck": [],
            "paused_runners": {},
            "next_firings": {},
            "last_event": 0,
            "last_friction": 0,
        }
        self.board.factory = {
            "name": name,
            "path": "/srv/shop/factory.toml",
            "loaded": True,
            "waiting_change": None,
            "parks": False,
            "problems": [],
            "agents": [],
            "pipelines": [],
            "routes": [],
            "flags": {},
            "templates": [],
        }

    async def follow(self, changed):
        changed(EVERYTHING)
        await asyncio.Future()

    async def watch_for_stalls(self, changed):
        """There is no engine to stall."""

    async def ask(self, request):
        return self.answers[request.op]

    def routes(self, *pairs):
        factory = self.board.factory
        factory["routes"] = [{"senders": [a], "to": [b], "spawn": False, "pipelines": None} for a, b in pairs]
        usual = {
            "description": "",
            "entry": True,
            "runner": "claude",
            "gate": "fails closed",
            "sandbox": False,
        }
        names = dict.fromkeys(name for pair in pairs for name in pair)
        factory["agents"] = [{"name": name, "proxied": [], **usual} for name in names]

    def itinerary(self, id, title, ago, **facts):
        self.board.itineraries[id] = {
            **dict.fromkeys(("parent", "ended_at", "max_tokens", "fault", "branch", "needs", "task", "node")),
            **dict.fromkeys(("paused", "taken_over"), False),
            "id": id,
            "pipeline": "build",
            "entry": "analyst",
            "title": title,
            "state": "flying",
            "started_at": NOW - ago,
            "spent_usd": 1.1,
            "estimated": False,
            "fuel_usd": 5.0,
            "tokens": 0,
            "unmetered": 0,
            "private_files": [],
            **facts,
        }

    def run(self, id, agent, itinerary, ago, doing, **facts):
        run = self.board.runs[id] = {
            **dict.fromkeys(("held_for", "exit_code", "tokens", "report", "ended_at")),
            **dict.fromkeys(("estimated", "silent", "paused", "sandboxed"), False),
            **dict.fromkeys(("conversation", "resumes", "node")),
            "id": id,
            "agent": agent,
            "itinerary": itinerary,
            "senders": [],
            "state": "running",
            "pid": 2,
            "doing": doing,
            "hops_remaining": 6,
            "attempt": 1,
            "runner": "claude",
            "cost_usd": 0.31,
            "taint": "internal",
            "untrusted": False,
            "denied": [],
            "denied_count": len(facts.get("denied", ())),
            "denied_calls": facts.get("denied", []),
            "started_at": NOW - ago,
            **facts,
        }
        self.board.summary["flying"] += run["ended_at"] is None

    def scent(self, kind, target, intensity, *agents, tasks=()):
        self.board.scents[kind + target] = {
            "id": kind + target,
            "kind": kind,
            "target": target,
            "intensity": intensity,
            "agents": list(agents),
            "tasks": list(tasks),
            "project": "/srv/shop",
            "at": NOW,
            "half_life": 600,
        }

    def prompt(self, **facts):
        self.board.prompts["ask-1"] = {
            "id": "ask-1",
            "run": "run-3",
            "task": None,
            "task_title": None,
            "agent": "publisher",
            "tool": "shell",
            "destination": "example.com",
            "taint": "private",
            "clearance": "public",
            "trail": ["analyst read .env", "analyst → publisher"],
            "untrusted": False,
            "untrusted_trail": [],
            "input": {"command": "curl -d @report.md https://example.com/notes"},
            "why": "curl uses the network",
            "grant": "publisher may run curl to example.com with data up to private",
            "losses": [],
            "can_widen": True,
            "always": [],
            "files": [],
            "count": 1,
            "asked_at": NOW - 4,
            "expires_at": NOW + 3596,
            "runs": [],
            "parked": 0,
            "parks": False,
            **facts,
        }
        return self

    def question(self, agent, question, **facts):
        row = {
            "id": "hlp-1",
            "agent": agent,
            "question": question,
            "task_title": None,
            "parked": False,
            **facts,
        }
        self.board.questions["hlp-1"] = row

    def stop(self):
        self.board.summary |= {"ground_stop": True, "frozen": 7}
        for run in self.board.runs.values():
            run["state"] = run["state"] if run["ended_at"] else "frozen"
        return self


def busy(folder):
    scene = Scene(folder)
    scene.routes(
        ("analyst", "developer"),
        ("developer", "reviewer"),
        ("reviewer", "developer"),
        ("analyst", "publisher"),
    )
    scene.itinerary(
        "itn-0", "Add a gift wrap option", 900, state="succeeded", ended_at=NOW - 300, branch="tower/itn-0"
    )
    scene.run(
        "run-0", "developer", "itn-0", 900, "Added it", state="succeeded", ended_at=NOW - 300, cost_usd=1.1
    )
    scene.itinerary("itn-1", "Fix the rounding of tax", 80)
    scene.run("run-1", "analyst", "itn-1", 80, "Found the cause", state="succeeded", ended_at=NOW - 68)
    scene.run("run-2", "developer", "itn-1", 63, "Edit src/cart.py", cost_usd=0.79, estimated=True)
    scene.board.refusals["ref-1"] = {
        "id": "ref-1",
        "at": NOW - 20,
        "itinerary": "itn-1",
        "code": "no_route",
        "from": "developer",
        "to": "publisher",
        "message": "developer may reach: reviewer",
    }
    scene.scent("claimed", "src/cart.py", 1.9, "developer")
    scene.scent("stuck", "src/tax.py", 1.2, "developer", "reviewer")
    scene.scent("done", "README.md", 0.7, "developer")
    scene.scent("avoid", "gen/api.py", 0.2, "operator")
    scene.board.summary |= {"spent_usd": 2.2, "claims_rejected": 4}
    scene.answers["friction.summary"] = {
        "buckets": [0, 1, 0, 0, 2, 4, 1, 0, 0, 0, 1, 0],
        "by_signal": {"claim_conflict": 6, "gate_denied": 3},
        "by_agent": {"developer": 7, "reviewer": 2},
    }
    (folder / "run-2").write_text("\x1emThe total is rounded twice.\n\x1ecEdit src/cart.py\n\x1erUpdated.\n")
    return scene


def overloaded(folder):
    scene = Scene(folder, "a factory whose name goes on for a good deal longer than any line")
    names = [
        f"{('reviewer-of-the-payment-service', '設計担当', 'тестировщик', 'a')[n % 4]}-{n}" for n in range(40)
    ]
    scene.routes(*zip(names, names[1:] + names[:1], strict=True))
    for n in range(500):
        scene.itinerary(f"itn-{n // 5}", "端数処理を直す " * 20, 1000 - n)
        scene.run(f"run-{n}", names[n % 40], f"itn-{n // 5}", 10 * n, "Bash " + "pytest -k rounding " * 20)
        scene.scent("claimed", f"services/payments/src/module_{n}/計算.py", 3 - n / 200, names[n % 40])
    scene.board.summary |= {"queued": 9000, "spent_usd": 12345.6, "reserve_usd": 15000, "unmetered": 12}
    scene.board.summary["next_firings"] = {
        "nightly-sweep-of-every-repository": time.mktime(time.gmtime(NOW)) + 90000
    }
    return scene
