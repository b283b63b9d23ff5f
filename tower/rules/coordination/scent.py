"""The scent field: decaying marks that keep runs from working on the same thing."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from math import exp2, log2
from typing import TypeVar

from tower.factory.model import Label, ScentKind
from tower.rules.taint import Taint

GONE_BELOW = 0.05
BINDS_FROM = 0.3
CAP = 3.0
CLAIM = 2.0
MAX_SCENTS = 100_000
SYNC_LINES = 15
WHOLE_PROJECT = "."
PLACEHOLDER = "(withheld)"

Place = tuple[str, ScentKind, str]
"""Project, kind and target."""
_Key = TypeVar("_Key")


@dataclass(frozen=True)
class Scent:
    project: str
    run: str
    kind: ScentKind
    target: str
    intensity: float
    at: float
    agent: str
    label: Label = Label.PUBLIC
    """The label of the run that chose the target's words."""
    untrusted: bool = False

    @property
    def place(self) -> Place:
        return self.project, self.kind, self.target


@dataclass(frozen=True)
class Reading:
    """The scents of one place, summed over their runs."""

    place: Place
    strength: float
    scents: tuple[Scent, ...]

    @property
    def agents(self) -> list[str]:
        return sorted({scent.agent for scent in self.scents})


class Field:
    """The scents, indexed so that a claim costs the same however many there are."""

    def __init__(self, half_lives: Mapping[ScentKind, float], scents: Iterable[Scent] = ()) -> None:
        self.half_lives = half_lives
        self._places: dict[Place, dict[str, Scent]] = {}
        self._beneath: dict[Place, set[Place]] = {}
        self._claims: dict[str, set[Place]] = {}
        self._paused_at: dict[str, float] = {}
        self._count = 0
        for scent in scents:
            self._put(scent)

    def __len__(self) -> int:
        return self._count

    def strength(self, scent: Scent, now: float) -> float:
        if self.is_paused(scent):
            now = min(now, self._paused_at[scent.run])
        return scent.intensity * exp2(-max(0.0, now - scent.at) / self.half_lives[scent.kind])

    def is_paused(self, scent: Scent) -> bool:
        return scent.kind is ScentKind.CLAIMED and scent.run in self._paused_at

    def lapses_in(self, claim: Scent, now: float) -> float:
        """Return seconds until a claim no longer keeps others out."""
        return self.half_lives[claim.kind] * log2(max(self.strength(claim, now) / BINDS_FROM, 1.0))

    def find(self, place: Place, run: str) -> Scent | None:
        return self._places.get(place, {}).get(run)

    def deposit(self, scent: Scent) -> Scent | None:
        """Merge a deposit into its run's scent at that place, and return the result."""
        if not scent.target:
            return None
        earlier = self.find(scent.place, scent.run)
        left = self.strength(earlier, scent.at) if earlier else 0.0
        folded = replace(scent, intensity=min(CAP, scent.intensity + (left if left >= GONE_BELOW else 0.0)))
        self._put(folded)
        return folded

    def remove(self, scent: Scent) -> None:
        runs = self._places[scent.place]
        del runs[scent.run]
        self._count -= 1
        if scent.kind is ScentKind.CLAIMED:
            _discard(self._claims, scent.run, scent.place)
        if not runs:
            del self._places[scent.place]
            if scent.kind is ScentKind.CLAIMED:
                for folder in _folders_above(scent.target):
                    _discard(self._beneath, (scent.project, scent.kind, folder), scent.place)

    def binding(self, place: Place, now: float, *, besides: str) -> Iterator[Scent]:
        """Return other runs' scents that still apply to a target: on it, on a parent folder, or claims beneath it."""
        project, kind, target = place
        above = ((project, kind, folder) for folder in _folders_above(target))
        for overlapping in (place, *above, *self._beneath.get(place, ())):
            for scent in self._places.get(overlapping, {}).values():
                if scent.run != besides and self.strength(scent, now) >= BINDS_FROM:
                    yield scent

    def holder(self, project: str, target: str, now: float, *, besides: str) -> Scent | None:
        return next(self.binding((project, ScentKind.CLAIMED, target), now, besides=besides), None)

    def claims_of(self, run: str) -> list[Scent]:
        return [self._places[place][run] for place in self._claims.get(run, ())]

    def pause(self, run: str, now: float) -> None:
        """Stop a run's claims from decaying while it cannot work."""
        self._paused_at.setdefault(run, now)

    def resume(self, run: str, now: float) -> list[Scent]:
        """Resume the decay of a run's claims, and return them."""
        if run not in self._paused_at:
            return []
        paused_at = self._paused_at.pop(run)
        claims = [replace(c, at=c.at + max(0.0, now - max(paused_at, c.at))) for c in self.claims_of(run)]
        for claim in claims:
            self._put(claim)
        return claims

    def read(self, place: Place, now: float) -> Reading | None:
        weighed = [(scent, self.strength(scent, now)) for scent in self._places.get(place, {}).values()]
        present = [(scent, strength) for scent, strength in weighed if strength >= GONE_BELOW]
        if not present:
            return None
        return Reading(place, sum(strength for _, strength in present), tuple(scent for scent, _ in present))

    def readings(self, now: float, project: str | None = None) -> list[Reading]:
        """Return the readings, strongest first and then by target."""
        places = (place for place in self._places if project in (None, place[0]))
        found = filter(None, (self.read(place, now) for place in places))
        return sorted(found, key=lambda reading: (-reading.strength, reading.place[2], reading.place[1]))

    def __iter__(self) -> Iterator[Scent]:
        return (scent for runs in self._places.values() for scent in runs.values())

    def _put(self, scent: Scent) -> None:
        runs = self._places.setdefault(scent.place, {})
        self._count += scent.run not in runs
        runs[scent.run] = scent
        if scent.kind is ScentKind.CLAIMED:
            self._claims.setdefault(scent.run, set()).add(scent.place)
            for folder in _folders_above(scent.target):
                self._beneath.setdefault((scent.project, scent.kind, folder), set()).add(scent.place)


def sync_block(readings: list[Reading], reader: Taint, is_path: Callable[[str], bool]) -> str:
    """Format the field for a run. Free text from a run with a higher label, or a mark, is withheld."""
    lines = []
    for reading in readings[:SYNC_LINES]:
        _, kind, target = reading.place
        if _is_above(reading, reader) and not is_path(target):
            target = PLACEHOLDER
        who = reading.scents[0].agent if len(reading.scents) == 1 else f"{len(reading.scents)} agents"
        lines.append(f"{kind.upper()} {target} ({reading.strength:.1f}) by {who}")
    if len(readings) > SYNC_LINES:
        lines.append(f"and {len(readings) - SYNC_LINES} weaker")
    return "\n".join(lines)


def withheld_unless_paths(readings: list[Reading], reader: Taint) -> list[str]:
    """Return the targets that `sync_block` shows only if they are paths."""
    return [reading.place[2] for reading in readings[:SYNC_LINES] if _is_above(reading, reader)]


def withheld_for_a_mark(
    readings: list[Reading], reader: Taint, is_path: Callable[[str], bool]
) -> list[Scent]:
    """Return the scents whose words `sync_block` would show to the reader only if it were marked."""
    return [
        scent
        for reading in readings[:SYNC_LINES]
        if _is_above(reading, reader) and not is_path(reading.place[2])
        for scent in reading.scents
        if not scent.label.exceeds(reader.label)
    ]


def _is_above(reading: Reading, reader: Taint) -> bool:
    return all(
        scent.label.exceeds(reader.label) or (scent.untrusted and not reader.untrusted)
        for scent in reading.scents
    )


def _folders_above(target: str) -> Iterator[str]:
    if target != WHOLE_PROJECT and not target.startswith("/"):
        yield WHOLE_PROJECT
    while target := target.rpartition("/")[0]:
        yield target


def _discard(index: dict[_Key, set[Place]], key: _Key, place: Place) -> None:
    index[key].discard(place)
    if not index[key]:
        del index[key]
