"""What `tower run` and `tower tasks run` say as the board changes. Each thing is said once."""

import time
from collections.abc import Iterator

from tower import amounts, durations, text
from tower.cli import reach, wording
from tower.cli.operating.gate import describe_prompt
from tower.cli.progress import Progress
from tower.client.board import Board
from tower.client.denials import denied_lines
from tower.client.merged import target_of
from tower.protocol import cluster, views
from tower.protocol.errors import TowerError
from tower.protocol.home import Home
from tower.protocol.task_requests import GetTask
from tower.protocol.task_views import TaskRow

News = tuple[str, str | None]
"""Words, and their style."""
_ENDED = ("succeeded", "failed", "aborted", "done", "dropped")


class Commentary:
    """Follows the itinerary `root`, with its task and all that it spawns; or with no root, the whole backlog."""

    def __init__(self, home: Home, progress: Progress, *, attended: bool, root: str | None = None) -> None:
        self.progress = progress
        self.itineraries: dict[str, views.ItineraryRow] = {}
        self.tasks: dict[str, TaskRow] = {}
        self._root = root
        self._home = home
        self._attended = attended
        self._said: set[object] = set()
        self._conditions: set[News] = set()
        self._past: set[str] | None = None
        """The ids of what had ended before the watch began, which is not reported."""

    def tell(self, board: Board) -> None:
        moved = self._adopt(board)
        ours = (run for run in board.runs.values() if run["itinerary"] in self.itineraries)
        runs = {run["id"]: run for run in ours if run["id"] not in (self._past or ())}
        conditions = list(self._standing(board))
        news = [condition for condition in conditions if condition not in self._conditions]
        self._conditions = set(conditions)
        ended = (line for task in moved for line in _task_moved(task))
        for words, style in (*news, *self._happened(board, runs), *ended):
            self.progress.note(words, style)
        live = (run for run in runs.values() if run["ended_at"] is None)
        doing = [f"● {run['agent']}{self._on(run)}: {run['doing'] or run['state']}" for run in live]
        doing += (
            f"checking {wording.name(task)}" for task in self.tasks.values() if board.is_being_checked(task)
        )
        counts = wording.tally(wording.by_state(self.tasks.values()))
        self.progress.now(" · ".join(filter(None, (counts, *doing))))

    def _adopt(self, board: Board) -> list[TaskRow]:
        """Take the rows that are ours from the board, and return the tasks whose state has changed."""
        is_first = self._past is None
        if self._past is None:
            rows = (*board.itineraries.values(), *board.tasks.values())
            self._past = {row["id"] for row in rows if row["state"] in _ENDED}
            if not self._root:
                self._past.update(id for id, run in board.runs.items() if run["ended_at"] is not None)
        tasks = set(self.tasks) if self._root else board.tasks.keys() - self._past
        for id, row in board.itineraries.items():
            is_attempt = row["task"] in tasks and id not in self._past
            if id == self._root or row["parent"] in self.itineraries or is_attempt:
                self.itineraries[id] = row
                tasks.update(filter(None, [row["task"]]))
        now = {id: task for id, task in board.tasks.items() if id in tasks}
        moved = [task for id, task in now.items() if _stage(task) != _stage(self.tasks.get(id))]
        self.tasks |= now
        return [] if is_first and not self._root else moved

    def _task_of(self, run: views.RunRow) -> TaskRow | None:
        return self.tasks.get(self.itineraries[run["itinerary"]]["task"] or "")

    def _on(self, run: views.RunRow) -> str:
        """Names a run's task, where there may be several."""
        task = self._task_of(run)
        return f" on {wording.name(task)}" if task and not self._root else ""

    def _run_started(self, run: views.RunRow) -> Iterator[News]:
        task = self._task_of(run)
        if task and task["attempts"] > 1 and self._is_new("attempt", run["itinerary"]):
            yield f"↻ {wording.name(task)}, attempt {task['attempts']}{self._why_again(task, run)}", "yellow"
        where = f", on the node {run['node']}" if run["node"] else ""
        words = f"● {run['agent']} started{self._on(run)} ({run['id']}{where})"
        is_unknown = task and not self._root and self._is_new("title", task["id"])
        yield f"{words}: {task['title']}" if task and is_unknown else words, None

    def _why_again(self, task: TaskRow, run: views.RunRow) -> str:
        """The cause of a run's attempt. The board is too coarse to show the moment between attempts."""
        try:
            attempts = reach.query(self._home, GetTask(id=task["id"]))["attempts"]
        except TowerError:
            return ""
        cause = next((each["cause"] for each in attempts if each["itinerary"] == run["itinerary"]), None)
        return f": {text.one_line(cause, 300)}" if cause else ""

    def _is_new(self, *key: object) -> bool:
        known = key in self._said
        self._said.add(key)
        return not known

    def _command(self, words: str) -> str:
        return f"`{reach.command_line(self._home, words)}`"

    def _standing(self, board: Board) -> Iterator[News]:
        """Yield the conditions that hold now. One that ends and comes back is reported again."""
        if board.factory:
            if change := board.factory["waiting_change"]:
                listed = "".join(f"\n  {text.one_line(line)}" for line in change)
                yield (
                    "A change to the factory waits, so this flies the last applied one. "
                    f"While an engine runs, {self._command('reload')} applies:{listed}",
                    "yellow",
                )
            for problem in board.factory["problems"]:
                if problem["severity"] == "error":
                    yield (
                        f"The file does not load, so this flies the last applied one: {problem['text']}",
                        "red",
                    )
        if board.summary:
            if board.summary["ground_stop"]:
                yield f"Ground Stop: all is frozen until {self._command('ground-stop --release')}.", "red"
            if board.summary["trouble"]:
                yield board.summary["trouble"], "red"
            if board.summary["shortage"]:
                yield board.summary["shortage"], "yellow"
            yield from ((fault, "yellow") for fault in board.summary["source_faults"])
            for runner, pause in board.summary["paused_runners"].items():
                yield from _runner_paused(runner, pause)
        if board.cluster:
            yield from ((line, "yellow") for line in cluster.news_of_nodes(board.cluster))
        for queue in board.merge_queues.values():
            if queue["paused"] and not self.tasks.keys().isdisjoint(queue["tasks"]):
                yield text.one_line(f"◆ Merging into {queue['into']} is paused: {queue['paused']}"), "yellow"
        for id, itinerary in self.itineraries.items():
            if self._attended and (needs := itinerary["needs"]):
                task = self.tasks.get(itinerary["task"] or "")
                whose = wording.name(task) if task else id
                refuel = self._command(f"refuel {id} AMOUNT{' --tokens' if needs == 'tokens' else ''}")
                yield f"◆ {whose} has spent its {needs}. Add more with {refuel}, or press Ctrl-C.", "yellow"

    def _happened(self, board: Board, runs: dict[str, views.RunRow]) -> Iterator[News]:
        for id, run in runs.items():
            if self._is_new("started", id):
                yield from self._run_started(run)
            if run["silent"] and self._is_new("silent", id):
                yield f"  {run['agent']}{self._on(run)} has gone silent", "yellow"
            if run["ended_at"] is not None and self._is_new("ended", id):
                yield from _run_ended(run, run["ended_at"], self._on(run))
        for id, refusal in board.refusals.items():
            if refusal["itinerary"] in self.itineraries and self._is_new("refused", id):
                words = f"✗ {refusal['from']} → {refusal['to']}: {refusal['code']}: {refusal['message']}"
                yield text.one_line(words, 300), "red"
        for id, prompt in board.prompts.items():
            if not runs.keys().isdisjoint(prompt["runs"]) and self._is_new("prompt", id):
                yield describe_prompt(self._home, prompt), "yellow"
        for id, question in board.questions.items():
            if question["run"] in runs and self._is_new("question", id):
                task = f", on {question['task']} ({question['task_title']})," if question["task"] else ""
                asks = text.one_line(f"◆ {question['agent']}{task} asks: {question['question']}")
                yield f"{asks}\n  Answer with {self._command(f'answer {id} TEXT')}.", "yellow"
        for id, itinerary in self.itineraries.items():
            if itinerary["state"] != "flying" and self._is_new("over", id):
                if self._root or not itinerary["task"]:
                    yield from _itinerary_ended(itinerary)
                for flight in board.flights.values():
                    if flight["itinerary"] == id:
                        yield (
                            f"  It deferred {flight['id']}, to {flight['to']}; `tower status` says until when.",
                            "yellow",
                        )


def _runner_paused(runner: str, pause: views.RunnerPauseRow) -> Iterator[News]:
    """A pause that is being probed may be over, so it is not reported."""
    if pause["until"] <= time.time():
        return
    why = f"Its work flies on {pause['fallback']}. {pause['why']}" if pause["fallback"] else pause["why"]
    if pause["needs_operator"]:
        yield text.one_line(f"◆ The runner {runner} is paused. {why}"), "yellow"
    else:
        until = time.strftime("%d %b %H:%M:%S", time.localtime(pause["until"]))
        yield text.one_line(f"The runner {runner} is paused until {until}. {why}"), "yellow"


def _run_ended(run: views.RunRow, ended_at: float, on: str) -> Iterator[News]:
    if run["state"] == "parked":
        yield text.one_line(f"◆ {run['agent']} is parked{on}: {run['doing']}", 300), "yellow"
        return
    well = run["state"] == "succeeded"
    took = durations.brief(max(0, ended_at - run["started_at"]))
    cost = "" if run["cost_usd"] is None else f", {amounts.dollars(run['cost_usd'], run['estimated'])}"
    detail = text.one_line(run["doing"] or "", 300)
    words = f"{'✓' if well else '✗'} {run['agent']} {run['state']}{on} ({took}{cost})"
    style = "red" if not well else "yellow" if run["denied"] else "green"
    yield f"{words}: {detail}" if detail else words, style
    for call in denied_lines(run):
        yield f"  it was denied: {text.one_line(call)}", "yellow"


def _itinerary_ended(itinerary: views.ItineraryRow) -> Iterator[News]:
    words = f"{itinerary['id']} {itinerary['state']}"
    if itinerary["fault"]:
        words += f": {text.one_line(itinerary['fault']).rstrip('.')}"
    words += f". Cost: {amounts.dollars(itinerary['spent_usd'], itinerary['estimated'])}"
    if itinerary["unmetered"] and itinerary["spent_usd"] is not None:
        words += f", and {amounts.count(itinerary['unmetered'], 'unmetered run')}"
    yield words + ".", "bold"
    if itinerary["branch"]:
        yield f"  Its work is on the branch {itinerary['branch']}.", None
    if files := itinerary["private_files"]:
        yield (
            f"  It left private files (see `tower labels`): {text.one_line(', '.join(files), 400)}",
            "yellow",
        )


def _stage(task: TaskRow | None) -> tuple[str, int, bool] | None:
    return task and (task["state"], task["attempts"], wording.is_proposed(task))


def _task_moved(task: TaskRow) -> Iterator[News]:
    name, detail = wording.name(task), text.one_line(task["detail"] or "", 300)
    why = f": {detail}" if detail else "."
    match task["state"]:
        case "review":
            yield f"◆ {name} is ready for review ({wording.size(task)}){why}", "yellow"
        case "merging" if wording.is_proposed(task):
            yield f"→ {name} has the pull request {task['pull_request']}", "cyan"
        case "blocked":
            yield f"✗ {name} is blocked{why}", "red"
        case "done" if task["commit"]:
            yield f"✓ {name} is merged into {target_of(task)} as {task['commit'][:10]}.", "green"
        case "done":
            yield f"✓ {name} is done.", "green"
        case "dropped":
            yield f"✗ {name} was dropped.", "red"
