"""The handlers of the requests that change notes. They are the same with and without an engine."""

from typing import TYPE_CHECKING

from tower.engine.coordination.notes import Notebooks
from tower.engine.core.context import Context
from tower.engine.status import rows
from tower.protocol.note_requests import ClearNotes, EditNotes
from tower.protocol.views import NotesRow
from tower.rules.records import Notes
from tower.rules.refusal import Refusal

if TYPE_CHECKING:
    from tower.protocol.requests import Route


def note_routes(context: Context) -> "list[Route]":
    notebooks = Notebooks(context)
    return [
        EditNotes.served_by(lambda it: _row(notebooks.edit(it))),
        ClearNotes.served_by(lambda it: _row(notebooks.clear(it.agent))),
    ]


def _row(changed: Notes | Refusal) -> NotesRow | Refusal:
    return changed if isinstance(changed, Refusal) else rows.notes(changed)
