"""Whose change a file holds, judged by when it changed and by which calls were under way then."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from tower.rules.files.paths import ancestors


@dataclass
class Span:
    """The time in which one allowed call may have changed things."""

    itinerary: str
    start: float
    end: float


@dataclass(frozen=True)
class Footprint:
    """What a call is about to change."""

    named: Mapping[str, float | None] = field(default_factory=dict)
    """Real paths, each with when the file last changed, if there is one."""
    unnamed: bool = False
    """It runs code that may change any file."""
    commits: bool = False
    branches: tuple[str, ...] = ()
    """Those that it creates."""

    moves: tuple[tuple[str, str], ...] = ()
    """Real paths: each source, and where it may end up."""

    def __bool__(self) -> bool:
        return bool(self.named or self.unnamed or self.commits or self.branches)


@dataclass(frozen=True)
class Baseline:
    """The uncommitted work of others that a run found before its first change."""

    files: tuple[str, ...] = ()
    head: str | None = None
    is_tracked: bool = False
    """Whether git could be asked at all."""


@dataclass(frozen=True)
class OwnWork:
    """The stored part of `Ownership`, which outlasts the engine. Each span is its start and its end."""

    id: str
    """The itinerary's."""
    named: Mapping[str, Sequence[Sequence[float]]]
    unnamed: Sequence[Sequence[float]]
    commits: Sequence[Sequence[float]]
    mixed: Mapping[str, float]
    branches: tuple[str, ...]
    first_head: str | None


@dataclass(frozen=True)
class Ownership:
    """What is known of one itinerary's work."""

    itinerary: str
    named: Mapping[str, Sequence[Span]] = field(default_factory=dict)
    """The calls, of any itinerary, that named each path to write it."""
    unnamed: Sequence[Span] = ()
    commits: Sequence[Span] = ()
    mixed: Mapping[str, float] = field(default_factory=dict)
    """Files that held another's work at the given time, which a later change does not make its own."""
    branches: frozenset[str] = frozenset()
    first_head: str | None = None
    claims: Mapping[str, str] = field(default_factory=dict)
    """Who holds each real path that another run has claimed."""
    _busy: dict[float, str | None] = field(default_factory=dict, init=False, compare=False)
    """Whose unnamed span covers each time that has been asked about. Many files share one time."""

    def made(self, path: str, changed_at: float) -> bool:
        """A call that named the file counts before one that did not, and a later call before an earlier."""
        named = [span for each in ancestors(path) for span in self.named.get(each, ())]
        if changed_at not in self._busy:
            self._busy[changed_at] = _latest_at(changed_at, self.unnamed)
        return (_latest_at(changed_at, named) or self._busy[changed_at]) == self.itinerary

    def committed(self, at: int) -> bool:
        """Git keeps a commit's time in whole seconds."""
        return any(int(span.start) <= at <= span.end for span in self.commits)


def _latest_at(moment: float, spans: Sequence[Span]) -> str | None:
    during = [span for span in spans if span.start <= moment <= span.end]
    return max(during, key=lambda span: span.start).itinerary if during else None
