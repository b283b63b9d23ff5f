"""The requests about notes. An `agent` of `None` means the factory's logbook."""

from __future__ import annotations

from tower.protocol.requests import StoreChange, StoreQuery

TYPE_CHECKING = False
if TYPE_CHECKING:
    from tower.protocol import fields, views  # noqa: F401


class ListNotes(StoreQuery["list[views.NotesRow]"], op="notes.list"):
    pass


class EditNotes(StoreChange["views.NotesRow"], op="notes.edit"):
    agent: str | None = None
    text: str
    append: bool = False
    was: str | None = None
    """The text from which the edit began, so that nothing written since is lost."""
    label: fields.LabelName | None = None
    trusted: bool = False


class ClearNotes(StoreChange["views.NotesRow"], op="notes.clear"):
    agent: str | None = None
