"""The node's end of every engine's connection. It outlives the Dask worker through which it is reached."""

import asyncio
import logging
import pickle
import secrets
from collections import defaultdict, deque
from collections.abc import Callable

from tower.cluster.channel import OpenServed, Served
from tower.cluster.sessions.execution import RequestExecutor
from tower.cluster.sessions.frames import FrameInbox, FrameOutbox
from tower.cluster.sessions.lease import NodeLease
from tower.cluster.sessions.messages import (
    EngineGoodbye,
    EngineTurn,
    FrameBatch,
    FrameKind,
    NodeHello,
    NodeRefusal,
    NodeTurn,
    NodeWelcome,
    OtherSession,
    WireFrame,
    poll_seconds,
)
from tower.process.lease_mark import stamp

_log = logging.getLogger("tower")
_LINGER_SECONDS = 0.05
"""How long an exchange that brought requests waits for a result. Later ones go with the long poll."""
_MOST_LINGERING = 2


class NodeSession:
    """One engine's dealings with one `Served` object."""

    def __init__(self, hello: NodeHello, served: Served) -> None:
        self.id = secrets.token_hex(8)
        self.engine = hello.engine
        self.served = served
        self.lease = NodeLease(served, hello.greeting.lease)
        self.used = 0
        self._round = hello.round
        self._round_began_frozen = False
        self._inbox, self._outbox = FrameInbox(), FrameOutbox()
        self._executor = RequestExecutor(served, self._send)
        self._seats: dict[int, asyncio.Event] = {}
        self._polls: deque[asyncio.Future[None]] = deque()
        self._lingering: deque[asyncio.Future[None]] = deque()
        self._is_waking = False
        self._watching = asyncio.create_task(self.lease.watch())

    def begin_round(self, hello: NodeHello) -> None:
        if hello.round >= self._round:
            self._round, self._round_began_frozen = hello.round, self.lease.has_lapsed
            self.lease.resize(hello.greeting.lease)
            self._outbox.rewind()
            self._release_exchanges()

    async def exchange(self, turn: EngineTurn) -> tuple[int, FrameBatch] | None:
        """Return the count of frames received and the frames to send, or None if the turn is out of date."""
        if turn.round != self._round or not self.lease.covers(turn.stamp):
            return None
        # Nothing thaws until the requests that waited have started, because one may be an order to stay frozen.
        if self.lease.has_lapsed and not self._round_began_frozen:
            return None
        is_catching_up = self.lease.has_lapsed and not turn.has_caught_up
        if turn.renews and not is_catching_up:
            if self.lease.has_lapsed:
                await asyncio.sleep(0)  # A request that has been accepted starts at the loop's next turn.
            await self.lease.renew(turn.stamp)
            self._round_began_frozen = False
        if turn.round != self._round:
            return None
        self.used = turn.used
        self._outbox.acknowledge(turn.received)
        if turn.batch is None:
            await self._wait(
                self._polls, _LINGER_SECONDS if is_catching_up else poll_seconds(self.lease.seconds)
            )
        else:
            for frame in self._inbox.accept(turn.batch):
                self._accept(frame)
            if len(self._lingering) >= _MOST_LINGERING:
                _wake_first(self._lingering)
            if all(frame.kind is not FrameKind.PART for frame in turn.batch.frames):
                await self._wait(self._lingering, _LINGER_SECONDS)
        if turn.round != self._round:
            return None
        batch = self._outbox.take()
        self._wake_one()
        return self._inbox.received, batch

    async def hold_slot(self, ticket: int) -> None:
        """Return when the engine releases the slot, or has gone."""
        vacated = self._seats.setdefault(ticket, asyncio.Event())
        self._send(WireFrame(FrameKind.SEATED, ticket))
        try:
            while not vacated.is_set() and not self.lease.has_lapsed:
                try:
                    await asyncio.wait_for(vacated.wait(), poll_seconds(self.lease.seconds))
                except TimeoutError:
                    continue
        finally:
            self._seats.pop(ticket, None)

    async def close(self) -> None:
        self._round = -1
        self._release_exchanges()
        for vacated in self._seats.values():
            vacated.set()
        await self._executor.close()
        self._watching.cancel()
        await self.served.close()

    def _accept(self, frame: WireFrame) -> None:
        if frame.kind is not FrameKind.VACATE:
            self._executor.accept(frame)
        elif vacated := self._seats.get(frame.request):
            vacated.set()

    def _send(self, frame: WireFrame) -> None:
        self._outbox.waiting.append(frame)
        if not self._is_waking:
            self._is_waking = True
            asyncio.get_running_loop().call_soon(self._wake_one)

    def _wake_one(self) -> None:
        self._is_waking = False
        if self._outbox.has_unsent and not _wake_first(self._lingering):
            _wake_first(self._polls)

    def _release_exchanges(self) -> None:
        while _wake_first(self._lingering) or _wake_first(self._polls):
            pass

    async def _wait(self, queue: deque[asyncio.Future[None]], seconds: float) -> None:
        if self._outbox.has_unsent:
            return
        woken = asyncio.get_running_loop().create_future()
        queue.append(woken)
        try:
            async with asyncio.timeout(seconds):
                await woken
        except TimeoutError:
            pass
        finally:
            queue.remove(woken)


def _wake_first(queue: deque[asyncio.Future[None]]) -> bool:
    for woken in queue:
        if not woken.done():
            woken.set_result(None)
            return True
    return False


class NodeHost:
    """Keeps a session for each factory."""

    def __init__(self, open_served: OpenServed) -> None:
        self.sessions: dict[str, NodeSession] = {}
        self.say: Callable[[str], None] = _log.info
        self._open_served = open_served
        self._replaced: deque[str] = deque(maxlen=1000)
        self._greeting: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)

    async def exchange(self, data: bytes) -> bytes:
        """Answer a message. Only a turn is interrupted when its connection closes."""
        answer: object = None
        match message := pickle.loads(data):
            case EngineTurn():
                answer = await self._take_turn(message)
            case NodeHello():
                answer = await asyncio.shield(self._greet(message))
            case EngineGoodbye():
                await asyncio.shield(self._part(message.factory, message.session))
        return pickle.dumps(answer)

    async def hold_slot(self, factory: str, sessions: frozenset[str], ticket: int) -> None:
        """Hold a slot, unless it was asked for before the present session began."""
        session = self.sessions.get(factory)
        if session and session.id in sessions:
            await session.hold_slot(ticket)

    async def close(self) -> None:
        await asyncio.gather(*(self._part(factory, each.id) for factory, each in self.sessions.items()))

    async def _take_turn(self, turn: EngineTurn) -> NodeTurn | OtherSession:
        session = self.sessions.get(turn.factory)
        if session and session.id == turn.session and (answer := await session.exchange(turn)):
            return NodeTurn(stamp(), self._used_by_others(session), *answer)
        return OtherSession(session.id if session else None)

    async def _greet(self, hello: NodeHello) -> NodeWelcome | OtherSession | NodeRefusal:
        factory = hello.greeting.factory
        async with self._greeting[factory]:
            if hello.engine in self._replaced:
                return NodeRefusal(
                    "another engine with a copy of this factory's store has taken it over; "
                    "stop one of the two, and restart the other"
                )
            session = self.sessions.get(factory)
            if session is None or session.engine != hello.engine:
                present = session.id if session else None
                if hello.replaces != present:
                    return OtherSession(present)
                await self._end(factory)
                try:
                    session = await self._begin(hello)
                except Exception as error:
                    return NodeRefusal(f"it cannot open its state folder: {error}; fix that on the node")
            session.begin_round(hello)
            return NodeWelcome(session.id, stamp(), self._used_by_others(session))

    async def _begin(self, hello: NodeHello) -> NodeSession:
        session = NodeSession(hello, await self._open_served(hello.greeting, hello.node))
        self.sessions[hello.greeting.factory] = session
        if not hello.renews:
            await session.lease.end()
        self.say(f"Serving the factory {hello.greeting.name}.")
        return session

    async def _part(self, factory: str, session: str) -> None:
        async with self._greeting[factory]:
            if factory in self.sessions and self.sessions[factory].id == session:
                await self._end(factory)

    async def _end(self, factory: str) -> None:
        if session := self.sessions.pop(factory, None):
            self._replaced.append(session.engine)
            try:
                await session.close()
            except Exception:
                _log.exception("the node could not close its last engine's session")

    def _used_by_others(self, session: NodeSession) -> int:
        others = (each for each in self.sessions.values() if each is not session)
        return sum(each.used for each in others if not each.lease.has_lapsed)
