"""The pre-flight view: the factory's agents, pipelines, problems and report."""

from collections.abc import Iterator, Sequence

from tower.protocol import requests, results, views
from tower.text import plain
from tower.ui import words
from tower.ui.desk import Desk
from tower.ui.panes.base import TablePane, TextPane
from widgets.spans import Paragraph, Span
from widgets.table_view import Column, Row
from widgets.tones import Tone


class AgentsPane(TablePane):
    TITLE = "Agents"
    HELP = (
        "What gates each agent. Hooks that fail closed block a call when Tower cannot be reached; "
        "with best-effort hooks, the CLI may run it."
    )
    TOPICS = frozenset({"factory"})
    COLUMNS = (Column("AGENT", 12, grow=1), Column("RUNNER", 8, grow=1), Column("GUARDS", 36, grow=3))

    def __init__(self, desk: Desk) -> None:
        super().__init__(desk)
        self._agents: dict[str, views.AgentRow] = {}

    def row(self, key: str) -> Row:
        agent = self._agents[key]
        tone: Tone = "muted" if agent["gate"] == "fails closed" or agent["sandbox"] else "warn-fading"
        return [
            words.cell(key),
            words.cell(agent["runner"] or "", "muted"),
            words.cell(words.guards(agent), tone),
        ]

    def redraw(self) -> None:
        factory = self.desk.board.factory
        self._agents = {agent["name"]: agent for agent in factory["agents"]} if factory else {}
        self.show(self.filtered(self._agents))
        self.caption()


class PipelinesPane(TablePane):
    TITLE = "Pipelines"
    HELP = "The entry points, and when each fires next."
    TOPICS = frozenset({"factory", "summary"})
    COLUMNS = (Column("PIPELINE", 10, grow=1), Column("TRIGGER", 10, grow=2), Column("NEXT", 12))

    def __init__(self, desk: Desk) -> None:
        super().__init__(desk)
        self._pipelines: dict[str, views.PipelineRow] = {}

    def row(self, key: str) -> Row:
        summary = self.desk.board.summary
        at = summary["next_firings"].get(key) if summary else None
        trigger = words.cell(self._pipelines[key]["trigger"], "muted")
        return [words.cell(key), trigger, words.cell(words.clock(at, self.desk.now()) if at else "")]

    def redraw(self) -> None:
        factory = self.desk.board.factory
        self._pipelines = {each["name"]: each for each in factory["pipelines"]} if factory else {}
        advice = "A [pipelines.NAME] gives an entry point its own trigger and limits."
        self.show(self.filtered(self._pipelines), [("No pipelines.", "")], [(advice, "muted")])
        self.caption()


class ReportPane(TextPane):
    TITLE = "Pre-flight report"
    HELP = "What `tower check` says: problems, the worst case, cycles, and each way out for private data."
    TOPICS = frozenset({"factory"})

    def __init__(self, desk: Desk) -> None:
        super().__init__(desk)
        self._report = ""

    def redraw(self) -> None:
        if factory := self.desk.board.factory:
            self.fetch(factory, self._take, requests.GetPreflight())
            self.document.show([*_problems(factory["problems"]), *map(_hanging, self._report.splitlines())])

    def _take(self, report: results.PreflightText) -> None:
        self._report = plain(report["text"])


class ProblemsPane(TextPane):
    TITLE = "The factory does not load"
    HELP = "Each problem, with its line and how to fix it."
    TOPICS = frozenset({"factory"})

    def redraw(self) -> None:
        if factory := self.desk.board.factory:
            advice = words.prose(f"Fix {factory['path']} and save it; Tower then opens by itself.", "muted")
            self.document.show([Paragraph(), *_problems(factory["problems"]), *advice])


def _problems(problems: Sequence[views.ProblemRow]) -> Iterator[Paragraph]:
    for problem in problems:
        mark: Span = ("✗ ", "bad") if problem["severity"] == "error" else ("! ", "warn")
        first, *rest = plain(problem["text"]).splitlines()
        yield Paragraph([(first, mark[1])], [mark])
        yield from (Paragraph([(line.strip(), "")], [("  ", "")]) for line in rest)
        if problem["source"] is not None:
            yield Paragraph(
                [(plain(problem["source"]).expandtabs(4), "")], [(f"{problem['line']:>6} │ ", "faint")]
            )
        yield Paragraph()


def _hanging(line: str) -> Paragraph:
    text = line.lstrip()
    indent = line[: len(line) - len(text)]
    return Paragraph([(text, "" if indent else "strong")], [(indent, "")])
