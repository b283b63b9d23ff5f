"""The accumulated results of analysing a command, and the limits on that work."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace

from tower.rules.shell.analysis import (
    UNNAMED,
    Analysis,
    Doubt,
    GitCall,
    Part,
    PathChange,
    Reach,
    Search,
    Started,
)
from tower.rules.shell.harms import Harm

_MAX_DEPTH = 64
_MAX_STEPS = 20_000


class NotUnderstood(Exception):
    """The command cannot be analysed. The message is the reason that the operator sees."""


@dataclass
class Findings:
    parts: list[Part] = field(default_factory=list)
    reads: list[str] = field(default_factory=list)
    searches: list[Search] = field(default_factory=list)
    writes: list[str] = field(default_factory=list)
    changes: list[PathChange] = field(default_factory=list)
    git_calls: list[GitCall] = field(default_factory=list)
    guessed: set[str] = field(default_factory=set)
    spelled: set[str] = field(default_factory=set)
    """Paths whose names are computed, and those that the text gives to be changed. The same glob may be both."""
    mentions: list[str] = field(default_factory=list)
    scripts: list[str] = field(default_factory=list)
    removes: list[str] = field(default_factory=list)
    moves: list[tuple[str, str]] = field(default_factory=list)
    harms: list[Harm] = field(default_factory=list)
    branches: list[str] = field(default_factory=list)
    checked_out: dict[str, str] = field(default_factory=dict)
    """By folder, what git was last told to check out."""
    committed: set[str] = field(default_factory=set)
    """The last part of the name of each file whose committed contents the current pipeline prints."""
    chosen: dict[str, tuple[str, ...]] = field(default_factory=dict)
    """For each folder among `listed` that `find` went through, globs for what it chose there."""
    writes_listed: bool = False
    is_doubting: bool = False
    """The current command is being tried with no value for a variable whose likely value is known."""
    rewrites_input: bool = False
    past_the_index: bool = False
    invocations: list[Started] = field(default_factory=list)
    hooks: list[tuple[str, frozenset[str]]] = field(default_factory=list)
    earlier_searches: int = 0
    """How many of the searches came before the current pipeline."""
    listed: list[tuple[str, str]] = field(default_factory=list)
    """The files and folders whose names the current pipeline has printed, each with a glob for those in it."""
    documents: list[tuple[str, bool]] = field(default_factory=list)
    """The text of each here-document, and whether the shell expands it."""
    steps: int = 0
    depth: int = 0

    def unknown(self, why: str, doubt: Doubt | None = None) -> None:
        self.parts.append(Part(UNNAMED, Reach.OUTBOUND, (UNNAMED,), why, doubt, is_opaque=True))

    @contextmanager
    def guessing(self, program: str) -> Iterator[None]:
        """Mark the parts found meanwhile as ones that this program may run."""
        start, earlier = len(self.parts), len(self.invocations)
        try:
            yield
        except NotUnderstood as error:
            self.unknown(str(error))
        self.parts[start:] = [replace(part, inside=program) for part in self.parts[start:]]
        self.invocations[earlier:] = [
            replace(each, parts=tuple(replace(part, inside=program) for part in each.parts))
            for each in self.invocations[earlier:]
        ]

    @contextmanager
    def looking_into(self, program: str, destinations: Iterable[str]) -> Iterator[None]:
        """Mark the parts found meanwhile as ones that a rule for this program covers."""
        start, whole = len(self.parts), Part(program, Reach.OUTBOUND, tuple(destinations))
        yield
        self.parts[start:] = [replace(part, whole=whole) for part in self.parts[start:]]

    def spend(self, steps: int = 1) -> None:
        """Charge work against the budget. Rules read no clock, so work is bounded by counting it."""
        self.steps += steps
        if self.steps > _MAX_STEPS:
            raise NotUnderstood("too long to follow")

    @contextmanager
    def nested(self) -> Iterator[None]:
        self.spend()
        if self.depth >= _MAX_DEPTH:
            raise NotUnderstood("nested too deeply to follow")
        self.depth += 1
        try:
            yield
        finally:
            self.depth -= 1

    def analysis(self) -> Analysis:
        return Analysis(
            parts=tuple(dict.fromkeys(self.parts)),
            reads=tuple(dict.fromkeys(self.reads)),
            searches=tuple(dict.fromkeys(self.searches)),
            writes=tuple(dict.fromkeys(self.writes)),
            changes=tuple(dict.fromkeys(self.changes)),
            git_calls=tuple(self.git_calls),
            guesses=frozenset(self.guessed - self.spelled),
            mentions=tuple(dict.fromkeys([*self.mentions, *self.reads, *self.writes, *self.scripts])),
            scripts=tuple(dict.fromkeys(self.scripts)),
            removes=tuple(dict.fromkeys(self.removes)),
            moves=tuple(self.moves),
            harms=tuple(dict.fromkeys(self.harms)),
            branches=tuple(dict.fromkeys(self.branches)),
            writes_listed=self.writes_listed,
            rewrites_input=self.rewrites_input,
            past_the_index=self.past_the_index,
            invocations=tuple(self.invocations),
            hooks=tuple(dict.fromkeys(self.hooks)),
        )
