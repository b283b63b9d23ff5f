"""Keeps the operator's messages, and gives each to its run once and in order.

A message is stored as `sending` before the reply that carries it is written, and as `delivered` after. If
the engine dies between the two, the CLI's own record of its conversation says whether the reply arrived. A
script's client repeats its call instead, under the same operation id.
"""

import asyncio
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial

from tower.engine.core.context import Context
from tower.engine.core.live_runs import LiveRun
from tower.node.cluster import NodeLost
from tower.protocol import events
from tower.rules.flights.itinerary import was_displaced
from tower.rules.records import Flight, Itinerary, Run, RunState
from tower.rules.steering import messages as rules
from tower.rules.steering.messages import Delivery, Message

_RECORD_LAG = 0.5
"""Seconds that a CLI may take to write down what it has been given."""


class Messages:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._store = store = context.store
        self._by_run = store.messages.index(lambda message: message.run)
        self._by_work = store.messages.index(lambda message: message.work)
        self._in_reply: set[str] = set()
        """The runs to which this engine is writing a reply with messages."""
        self._flying = set(store.itineraries.live)
        store.itineraries.listeners.append(self._itinerary_changed)

    def waits_for(self, run: str) -> bool:
        return bool(self._by_run.count(run))

    def count_waiting(self, itinerary: Itinerary) -> int:
        return self._by_work.count(_work(itinerary))

    def add(self, text: str, itinerary: Itinerary, run: Run | None) -> list[Message]:
        """Store a message for a run, or for the next one of its agent. With no run, it is for any next one.

        A long one to a live CLI is stored as several.
        """
        store, work, text = self._store, _work(itinerary), self._context.secrets.blank(text)
        texts = rules.parts(text) if run and run.cli and run.ended_at is None else [text]
        agent, key = (run.agent, run.id) if run else (None, None)
        added = []
        with store.transaction():
            for number, part in enumerate(texts, store.messages.count("work = ?", work) + 1):
                message = Message(store.messages.new_id("msg"), work, number, part, itinerary.id, agent, key)
                store.events.add(events.MessageSent(message=message.id, itinerary=itinerary.id, run=key))
                added.append(store.messages.put(message))
        return added

    def for_briefing(self, live: LiveRun, flight: Flight) -> list[Message]:
        """Deliver what waits for a run that starts. One that goes on without its conversation hears all again."""
        store, run = self._store, live.record
        work = _work(store.itineraries[run.itinerary])
        has_forgotten = run.resumes is None and bool(flight.resumes or flight.repeats)
        to_go_on = {each.repeats for each in store.pending(run.itinerary) if each.repeats}

        def is_due(message: Message) -> bool:
            if message.run == run.id:
                return True
            key = message.run or ""
            is_anothers = key in store.runs.live or key in to_go_on or key in store.parked
            is_free = not is_anothers and message.agent in (None, run.agent)
            return is_free and (has_forgotten or message.state is not Delivery.DELIVERED)

        due = list(filter(is_due, store.messages.select("work = ?", work, order="number")))
        new = [each for each in due if (each.run, each.state) != (run.id, Delivery.DELIVERED)]
        self._deliver(live, [replace(each, run=run.id, agent=run.agent, in_briefing=True) for each in new])
        return due

    async def next_for_cli(self, live: LiveRun, *, after_a_call: bool) -> Sequence[Message]:
        """Return what the reply to a hook should carry. Pass it to `begin_reply` if that reply can."""
        if live.id in self._in_reply:
            return ()
        if in_doubt := self._in_doubt(live.id):
            if after_a_call:
                return ()  # What came with a call's permission may be recorded only with its result.
            if missing := await self._unrecorded(live.record, in_doubt):
                await asyncio.sleep(_RECORD_LAG)
                missing = await self._unrecorded(live.record, in_doubt)
            if in_doubt == self._in_doubt(live.id):
                self._take_back(missing)
                self._deliver(live, [each for each in in_doubt if each not in missing])
        return rules.batch(self._waiting(live.id), self._context.tokens.seal(live.record))

    def next_for_script(self, live: LiveRun, operation: str | None) -> Sequence[Message]:
        """Return what a tool's result should carry. Pass it to `begin_reply`."""
        if live.id in self._in_reply:
            return ()
        if in_doubt := self._in_doubt(live.id):
            if in_doubt[0].operation in (None, operation):
                self._take_back(in_doubt)
            else:  # The script has gone on to another call, so it had the last result.
                self._deliver(live, in_doubt)
        return self._waiting(live.id)

    def carried_by(self, live: LiveRun, operation: str | None) -> list[str]:
        """Return the texts that a script's call has been given before. It repeats one whose result it lost."""
        given = "run = ? AND operation = ? AND state = 'delivered'"
        found = self._store.messages.select(given, live.id, operation, order="number") if operation else ()
        return [message.text for message in found]

    def begin_reply(self, live: LiveRun, batch: Sequence[Message], operation: str | None = None) -> bool:
        """Reserve messages for a reply, unless another has taken them. If so, `end_reply` must follow."""
        if not batch or live.is_over or live.id in self._in_reply:
            return False
        if self._of(live.id)[: len(batch)] != list(batch):
            return False
        sending = [replace(each, state=Delivery.SENDING, operation=operation) for each in batch]
        if is_stored := self._context.attempt(partial(self._put, sending)):
            self._in_reply.add(live.id)
        return is_stored

    def end_reply(self, live: LiveRun, *, was_written: bool) -> None:
        self._in_reply.discard(live.id)
        if was_written:
            self._context.attempt(partial(self._deliver, live, self._in_doubt(live.id)))

    def restore_notes(self, live: LiveRun) -> None:
        """Show again the deliveries that an adopted run's transcript lost when it was rewound."""
        lost = "run = ? AND state = 'delivered' AND noted_at >= ?"
        found = self._store.messages.select(lost, live.id, live.transcript.size, order="number")
        self._context.attempt(partial(self._put, [_noted(live, each) for each in found]))

    async def missed_by(self, run: Run) -> list[Message]:
        """Return what an exited CLI was given but never put in its conversation."""
        given = self._store.messages.select("run = ? AND state != 'waiting'", run.id, order="number")
        if not was_displaced(run):
            with suppress(NodeLost):
                return await self._unrecorded(run, given) if given and run.cli else []
        return given  # Its conversation stays on the node.

    def close(self, live: LiveRun, state: RunState, missed: Collection[Message]) -> bool:
        """Keep what an ended run has not heard for the next one, and return whether there is any."""
        # Taking back the briefing of a run that succeeded could fly it again without end.
        self._take_back(each for each in missed if not (each.in_briefing and state is RunState.SUCCEEDED))
        if live.record.cli:
            self._deliver(live, self._in_doubt(live.id))
        else:
            self._take_back(self._in_doubt(live.id))
        for message in (kept := self._waiting(live.id)):
            note = f"The run ended before it read message {message.number}, which is kept for the next run."
            self._store.after_commit(partial(live.transcript.write, "note", note))
        return bool(kept)

    def _waiting(self, run: str) -> list[Message]:
        return [each for each in self._of(run) if each.state is Delivery.WAITING]

    def _in_doubt(self, run: str) -> list[Message]:
        return [each for each in self._of(run) if each.state is Delivery.SENDING]

    def _of(self, run: str) -> list[Message]:
        return sorted(self._by_run.members(run), key=lambda message: message.number)

    async def _unrecorded(self, run: Run, given: Sequence[Message]) -> list[Message]:
        headings = {rules.heading(each, self._context.tokens.seal(run)): each for each in given}
        return [
            headings[each]
            for each in await self._context.nodes.of(run.id).launches.unrecorded(run.id, [*headings])
        ]

    def _deliver(self, live: LiveRun, messages: Sequence[Message]) -> None:
        if not messages:
            return
        with self._store.transaction():
            for message in messages:
                self._store.messages.put(replace(_noted(live, message), state=Delivery.DELIVERED))
                self._store.events.add(events.MessageDelivered(message=message.id, run=live.id))

    def _take_back(self, messages: Iterable[Message]) -> None:
        self._put([replace(each, state=Delivery.WAITING, in_briefing=False) for each in messages])

    def _put(self, messages: Sequence[Message]) -> None:
        if messages:
            with self._store.transaction():
                for message in messages:
                    self._store.messages.put(message)

    def _itinerary_changed(self, key: str) -> None:
        store = self._store
        if key in store.itineraries.live:
            self._flying.add(key)
        elif key in self._flying:
            self._flying.remove(key)
            self._announce_kept(key)

    def _announce_kept(self, key: str) -> None:
        store = self._store
        if (itinerary := store.itineraries.get(key)) and (kept := self._by_work.members(_work(itinerary))):
            event = events.MessagesKept(itinerary=key, messages=[each.id for each in kept])
            self._context.insist(partial(store.events.add, event))
            self._context.signals.operator_needed_for(key, f"{key} ended before it read your message")


def _work(itinerary: Itinerary) -> str:
    return itinerary.task or itinerary.id


def _noted(live: LiveRun, message: Message) -> Message:
    at = live.transcript.size
    live.transcript.write("operator", f"Message {message.number} from the operator: {message.text}")
    return replace(message, noted_at=at)
