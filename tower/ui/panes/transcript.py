"""The panes that show the output of the selected run or service."""

from abc import abstractmethod
from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import BindingType

from tower.ui.desk import RUN, SERVICE, TIME, Desk
from tower.ui.keys import bind
from tower.ui.panes.base import Pane
from tower.ui.transcript_file import TranscriptFile
from widgets.log_view import LogView


class _Output(Pane):
    FILTERS = True
    WHEN_NONE: ClassVar[str]
    BINDINGS: ClassVar[list[BindingType]] = [
        bind("transcript.follow", "follow"),
        bind("transcript.earlier", "find(-1)"),
        bind("transcript.later", "find(1)"),
    ]

    def __init__(self, desk: Desk) -> None:
        super().__init__(desk)
        self.lines = LogView()
        self._id: str | None = None
        self._file: TranscriptFile | None = None
        self._found = True

    def compose(self) -> ComposeResult:
        yield self.lines

    @abstractmethod
    def source(self) -> tuple[str, str] | None:
        """Return the id and name of the selected run or service."""

    def redraw(self) -> None:
        id, name = self.source() or (None, "")
        if id != self._id:
            self._id, self._file = id, TranscriptFile(self.desk.link.home.transcript(id), id) if id else None
            self.lines.clear()
        if self._file and (growth := self._file.read()):
            self.lines.extend(*growth)
        self.lines.when_empty([("It has printed nothing." if id else self.WHEN_NONE, "muted")])
        follow = "" if self.lines.following else f"{self.desk.key('transcript.follow')} follows"
        self.caption("no match" if self.filter and not self._found else "", follow, id or "", subject=name)

    def set_filter(self, text: str) -> None:
        self._found = self.lines.search(text)
        if not text:
            self.lines.follow()
        super().set_filter(text)

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        return action != "find" or bool(self.filter)

    def action_follow(self) -> None:
        self.lines.follow(not self.lines.following)

    def action_find(self, direction: int) -> None:
        self._found = self.lines.find(direction)
        self.redraw()

    def on_log_view_changed(self) -> None:
        self.redraw()


class TranscriptPane(_Output):
    TITLE = "Transcript"
    HELP = (
        "What the selected run says and does: › is a tool call, └ its result, ✗ an error, │ a subagent's work, "
        "┃ your own words, and · a note from Tower."
    )
    WHEN_NONE = "Select a run in Flights to read along."
    TOPICS = frozenset({"runs", TIME, RUN})

    def source(self) -> tuple[str, str] | None:
        run = self.desk.board.runs.get(self.desk.run or "")
        return (run["id"], run["agent"]) if run else None


class ServiceOutputPane(_Output):
    TITLE = "Output"
    HELP = "What the selected service has printed, over all its starts."
    WHEN_NONE = "Select a service to see what it prints."
    TOPICS = frozenset({"services", TIME, SERVICE})

    def source(self) -> tuple[str, str] | None:
        service = self.desk.board.services.get(self.desk.service or "")
        return (service["id"], service["subjects"][0]) if service else None
