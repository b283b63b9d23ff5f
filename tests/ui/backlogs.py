"""A board with tasks in every state, which answers queries about them and records what it is asked to change."""

from tests.support import scenes
from tests.support.scenes import NOW
from tower.protocol.errors import Refused
from tower.protocol.task_requests import TaskChange

PATCH = '''\
diff --git a/src/cart.py b/src/cart.py
index 1111111..2222222 100644
--- a/src/cart.py
+++ b/src/cart.py
@@ -10,5 +10,6 @@ class Cart:
     def total(self) -> Decimal:
         """The price of everything in the cart, with tax."""
-        return round(sum(round(item.price * TAX, 2) for item in self.items), 2)
+        # Round once, so that cents do not add up.
+        return round(sum(item.price for item in self.items) * TAX, 2)
 \n     def is_empty(self) -> bool:
diff --git a/logo.png b/logo.png
index 1111111..2222222 100644
Binary files a/logo.png and b/logo.png differ
diff --git a/tests/test_cart.py b/tests/test_cart.py
new file mode 100644
index 0000000..2222222
--- /dev/null
+++ b/tests/test_cart.py
@@ -0,0 +1,2 @@
+def test_tax_is_rounded_once():
+    assert Cart(["0.05"] * 3).total() == Decimal("0.18")
'''
FAILURE = "collected 60 items\n" + "test_cart.py .\n" * 59 + f"E   assert 18 == 19\n\n{' 1 failed ':=^80}\n"
CHANGE = {"files": ["src/cart.py"], "added": 4, "removed": 1, "attempts": 1, "spent_usd": 0.42}


class BacklogScene(scenes.Scene):
    def __init__(self, folder):
        super().__init__(folder)
        self.board.factory["pipelines"] = [
            {
                "name": "build",
                "entry": "a",
                "description": "",
                "has_message": False,
                "merges": True,
                "trigger": "",
                "flags": {},
            }
        ]
        self.changes, self.refusal, self.patches = [], None, {}
        (folder / "seen").touch()
        self._changed = None

    def task(self, key, state, title=None, **facts):
        has_change = state not in ("waiting", "working")
        self.board.tasks[key] = {
            **dict.fromkeys(("reason", "detail", "commit", "spent_usd", "report")),
            **dict.fromkeys(("priority", "attempts", "added", "removed"), 0),
            **{name: [] for name in ("after", "itineraries", "files")},
            "id": key,
            "key": key,
            "title": title or f"Task {key}",
            "pipeline": "build",
            "state": state,
            "branch": f"tower/{key}" if has_change else None,
            "tip": f"{key}-tip" if has_change else None,
            "taint": "internal",
            "untrusted": False,
            "into": "main",
            "url": None,
            **dict.fromkeys(("remote", "pull_request", "pull_fault", "node")),
            "flaky": False,
            "paused": False,
            "added_at": 1.0,
            "changed_at": len(self.board.tasks) + 1.0,
            **(CHANGE if has_change else {}),
            **facts,
        }

    def pause(self, why):
        merging = [id for id, task in self.board.tasks.items() if task["state"] == "merging"]
        self.board.merge_queues["q"] = {"id": "q", "into": "main", "tasks": merging, "paused": why}
        return self

    def update(self, key, **facts):
        """Changes a task, as the engine's stream does."""
        self.board.tasks[key] = self.board.tasks[key] | facts
        self._changed(frozenset({"tasks"}))

    async def follow(self, changed):
        self._changed = changed
        await super().follow(changed)

    async def ask(self, request):
        if isinstance(request, TaskChange):
            if self.refusal:
                raise Refused(self.refusal)
            self.changes.append(request)
        return task_answer(self, request) or await super().ask(request)


def task_answer(scene, request):
    """The answer to a request about tasks, made from the board; or None for any other request."""
    tasks = scene.board.tasks
    if isinstance(request, TaskChange):
        return {"tasks": [], "known": [], "warnings": []}
    if request.op == "tasks.summary":
        review, blocked, done = (
            [task for task in tasks.values() if task["state"] == state]
            for state in ("review", "blocked", "done")
        )
        needs = [
            {"cause": "review", "text": "Ready for review; see `tower tasks diff`", "tasks": review},
            {"cause": "verify", "text": "The checks still fail; see `tower tasks show`", "tasks": blocked},
        ]
        costs = {"spent_usd": 2.1, "usd_per_merged": 2.1}
        return {"needs_you": needs, "merged": done, "done": [], "failed": blocked, "open": [], **costs}
    if request.op not in ("tasks.get", "tasks.patch"):
        return None
    if (task := tasks.get(request.id)) is None:
        raise Refused("there is no such task")
    if request.op == "tasks.patch":
        patch = getattr(scene, "patches", {}).get(task["tip"], PATCH)
        return {"patch": patch, "tip": task["tip"], "is_cut": False}
    result, output = ("failed", FAILURE) if task["reason"] else ("passed", "12 passed")
    check = {"result": result, "command": "pytest -q", "output": output, "in_queue": False, "node": None}
    checks = [{**check, "started_at": NOW - 9, "ended_at": NOW - 3}] * task["attempts"]
    return {
        "task": task,
        "body": "See the ticket.",
        "feedback": "",
        "trail": [],
        "untrusted_trail": [],
        "attempts": getattr(scene, "attempts", []),
        "checks": checks,
    }


def morning(folder):
    scene = BacklogScene(folder)
    scene.task("wrap", "done", "Add a gift wrap option", commit="c0ffee" * 6)
    scene.task("docs", "waiting", "Describe tax in the manual", after=["tax"])
    scene.task("search", "working", "Search by colour", attempts=2)
    scene.task("csv", "merging", "Export orders as CSV")
    scene.task(
        "euro", "blocked", "Show prices in euros", reason="verify", detail="`pytest -q` failed 3 times."
    )
    scene.task(
        "tax", "review", "Fix the rounding of tax", report="Tax was rounded twice. Now it is rounded once."
    )
    scene.task("stock", "review", "Warn when stock is low")
    return scene
