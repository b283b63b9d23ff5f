"""`Taint`: the label that a run or a piece of data carries, and the trail that explains it."""

from dataclasses import dataclass

from tower.factory.model import Label

_LONGEST_TRAIL = 40


@dataclass(frozen=True)
class Taint:
    """How secret some data is, and whether a stranger could have written it. Each has its own trail."""

    label: Label = Label.PUBLIC
    trail: tuple[str, ...] = ()
    files: tuple[str, ...] = ()
    """The files on the trail that carry a writer's label."""
    mark: tuple[str, ...] = ()
    """The steps by which untrusted text came, from its origin on. Empty if none has."""

    @classmethod
    def marked(cls, origin: str) -> "Taint":
        """Public text that a stranger could have written. The origin is the first step of its trail."""
        return cls(mark=(origin,))

    @property
    def untrusted(self) -> bool:
        return bool(self.mark)

    def unmarked(self) -> "Taint":
        """The same label on data that the operator has vouched for."""
        return Taint(self.label, self.trail, self.files) if self.mark else self

    def beyond(self, place: Label) -> "Taint":
        """What a file in a place of that label must carry itself. No place is marked, so it keeps the mark."""
        return self if self.label.exceeds(place) else self.mark_alone()

    def mark_alone(self) -> "Taint":
        return Taint(mark=self.mark) if self.mark else BLANK

    @property
    def is_blank(self) -> bool:
        """Whether it is public and trusted, as data is that carries nothing."""
        return self.label is Label.PUBLIC and not self.mark

    def then(self, step: str, *, file: str | None = None) -> "Taint":
        """The same data, one step further on. What is public and trusted needs no explaining."""
        mark = self.mark and _extended(self.mark, step)
        if self.label is Label.PUBLIC:
            return Taint(mark=mark) if mark else self
        files = (*self.files, file)[-_LONGEST_TRAIL:] if file else self.files
        return Taint(self.label, _extended(self.trail, step), files, mark)

    def written(self, agent: str, shown: str, path: str) -> "Taint":
        """The label of a file that a run with this label has written."""
        return self.then(f"{agent} wrote {shown}", file=path)

    def exceeds(self, other: "Taint") -> bool:
        """Whether joining it would raise the other. Two may exceed each other, so keep their `join`."""
        return self.label.exceeds(other.label) or (bool(self.mark) and not other.mark)

    def join(self, *others: "Taint") -> "Taint":
        """The label of data that is made from all. Each axis keeps the trail of the first that has it."""
        joined = self
        for other in others:
            if other.exceeds(joined):
                higher = other if other.label.exceeds(joined.label) else joined
                joined = Taint(higher.label, higher.trail, higher.files, joined.mark or other.mark)
        return joined


BLANK = Taint()


def _extended(trail: tuple[str, ...], step: str) -> tuple[str, ...]:
    trail = (*trail, step)
    return trail if len(trail) <= _LONGEST_TRAIL else (*trail[:4], "…", *trail[5 - _LONGEST_TRAIL :])
