"""Stores what runs and the operator write in the agents' notes and the factory's logbook."""

from tower.engine.core.context import Context
from tower.factory.model import Label
from tower.protocol import events
from tower.protocol.note_requests import EditNotes
from tower.rules.records import OPERATOR, Notes, Run
from tower.rules.refusal import Refusal, listing, nearest, quoted
from tower.rules.steering import notes as rules
from tower.rules.taint import Taint


class Notebooks:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._store = context.store

    def read(self, key: str) -> Notes:
        return self._store.notes.get(key) or rules.blank(key)

    def write(self, run: Run, text: str, *, append: bool, shared: bool) -> Refusal | None:
        """Write for a run. It can only add to the logbook, which holds the entries of others."""
        taint = run.taint.then(f"{run.agent} wrote {'in the logbook' if shared else 'its notes'}")
        if shared or append:
            notes = self._extended(rules.LOGBOOK if shared else run.agent, text, taint, run.agent)
        else:
            notes = Notes(run.agent, text, taint)
        if isinstance(notes, Refusal):
            return notes
        written = events.NotesWritten(
            run=run.id, agent=run.agent, taint=run.taint.label, append=append or shared, shared=shared
        )
        self._keep(notes, written)
        return None

    def edit(self, request: EditNotes) -> Notes | Refusal:
        if isinstance(key := self._find(request.agent), Refusal):
            return key
        text = self._context.secrets.blank(request.text)
        label = Label(request.label) if request.label else None
        if request.append:
            taint = Taint(label or Label.PUBLIC).then("the operator added to the notes")
            notes = self._extended(key, text, taint, OPERATOR)
        else:
            notes = rules.edit(self.read(key), text, was=request.was, label=label, trusted=request.trusted)
        if not isinstance(notes, Refusal):
            self._keep(notes, events.NotesEdited(agent=request.agent, taint=notes.taint.label))
        return notes

    def clear(self, agent: str | None) -> Notes | Refusal:
        if isinstance(key := self._find(agent), Refusal):
            return key
        self._keep(notes := rules.blank(key), events.NotesCleared(agent=agent))
        return notes

    def _extended(self, key: str, text: str, taint: Taint, author: str) -> Notes | Refusal:
        if key == rules.LOGBOOK:
            return rules.add_entry(self.read(key), text, taint, author=author, at=self._context.clock.now())
        return rules.append(self.read(key), text, taint)

    def _find(self, agent: str | None) -> str | Refusal:
        """An agent that has left the factory still counts while it has notes."""
        agents = self._context.factory.agents
        if agent is None:
            return rules.LOGBOOK
        if agent in agents or (agent and self._store.notes.get(agent)):
            return agent
        hint = f"{quoted(agent)}{nearest(agent, agents)}"
        return Refusal("no_such_agent", f"there is no agent {hint}; the agents are: {listing(agents)}")

    def _keep(self, notes: Notes, event: events.AuditEvent) -> None:
        with self._store.transaction():
            if notes.text:
                self._store.notes.put(notes)
            else:
                self._store.notes.delete(notes.id)
            self._store.events.add(event)
