"""What `tower run` says about its itineraries as the board changes. Each thing is said once."""

from collections.abc import Iterator

from tower import amounts, durations, text
from tower.cli import reach
from tower.cli.operating.gate import describe_prompt
from tower.cli.progress import Progress
from tower.client.board import Board
from tower.client.denials import denied_lines
from tower.protocol import views
from tower.protocol.home import Home

News = tuple[str, str | None]
"""Words, and their style."""


class Commentary:
    def __init__(self, home: Home, root: str, progress: Progress, *, attended: bool) -> None:
        self.root = root
        self.progress = progress
        self._home = home
        self._attended = attended
        self._ours: dict[str, views.ItineraryRow] = {}
        self._said: set[object] = set()
        self._conditions: set[News] = set()

    def is_over(self) -> bool:
        return bool(self._ours) and all(row["state"] != "flying" for row in self._ours.values())

    def tell(self, board: Board) -> None:
        for itinerary in board.itineraries.values():
            if itinerary["id"] == self.root or itinerary["parent"] in self._ours:
                self._ours[itinerary["id"]] = itinerary
        runs = {id: run for id, run in board.runs.items() if run["itinerary"] in self._ours}
        conditions = list(self._standing(board))
        news = [condition for condition in conditions if condition not in self._conditions]
        self._conditions = set(conditions)
        for words, style in (*news, *self._happened(board, runs)):
            self.progress.note(words, style)
        live = (run for run in runs.values() if run["ended_at"] is None)
        self.progress.now("  ".join(f"● {run['agent']}: {run['doing'] or run['state']}" for run in live))

    def _is_new(self, *key: object) -> bool:
        known = key in self._said
        self._said.add(key)
        return not known

    def _command(self, words: str) -> str:
        return f"`{reach.command_line(self._home, words)}`"

    def _standing(self, board: Board) -> Iterator[News]:
        """What holds for a while, and is said again if it comes back."""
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
            for runner in board.summary["paused_runners"]:
                yield f"The runner {runner} is paused by its model service, and resumes by itself.", "yellow"
        for id, itinerary in self._ours.items():
            if self._attended and (needs := itinerary["needs"]):
                refuel = self._command(f"refuel {id} AMOUNT{' --tokens' if needs == 'tokens' else ''}")
                yield f"◆ {id} has spent its {needs}. Add more with {refuel}, or press Ctrl-C.", "yellow"

    def _happened(self, board: Board, runs: dict[str, views.RunRow]) -> Iterator[News]:
        for id, run in runs.items():
            if self._is_new("started", id):
                yield f"● {run['agent']} started ({id})", None
            if run["silent"] and self._is_new("silent", id):
                yield f"  {run['agent']} has gone silent", "yellow"
            if run["ended_at"] is not None and self._is_new("ended", id):
                yield from _run_ended(run, run["ended_at"])
        for id, refusal in board.refusals.items():
            if refusal["itinerary"] in self._ours and self._is_new("refused", id):
                words = f"✗ {refusal['from']} → {refusal['to']}: {refusal['code']}: {refusal['message']}"
                yield text.one_line(words, 300), "red"
        for id, prompt in board.prompts.items():
            if prompt["run"] in runs and self._is_new("prompt", id):
                yield describe_prompt(self._home, prompt), "yellow"
        for id, question in board.questions.items():
            if question["run"] in runs and self._is_new("question", id):
                asks = f"◆ {question['agent']} asks: {text.one_line(question['question'])}"
                yield f"{asks}\n  Answer with {self._command(f'answer {id} TEXT')}.", "yellow"
        for id, itinerary in self._ours.items():
            if itinerary["state"] != "flying" and self._is_new("over", id):
                yield from _itinerary_ended(itinerary)
                for flight in board.flights.values():
                    if flight["itinerary"] == id:
                        yield (
                            f"  It deferred {flight['id']}, to {flight['to']}; `tower status` says until when.",
                            "yellow",
                        )


def _run_ended(run: views.RunRow, ended_at: float) -> Iterator[News]:
    well = run["state"] == "succeeded"
    took = durations.brief(max(0, ended_at - run["started_at"]))
    cost = "" if run["cost_usd"] is None else f", {amounts.dollars(run['cost_usd'], run['estimated'])}"
    detail = text.one_line(run["doing"] or "", 300)
    words = f"{'✓' if well else '✗'} {run['agent']} {run['state']} ({took}{cost})"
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
