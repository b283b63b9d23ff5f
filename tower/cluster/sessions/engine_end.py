"""Keeps up the engine's connection to one node, and knows that node's state."""

import asyncio
import logging
import pickle
import secrets
import time
from collections.abc import Callable
from contextlib import suppress

from tower.cluster.channel import ClusterError, Greeting
from tower.cluster.sessions.carrier import Carrier, ClusterMember
from tower.cluster.sessions.frames import FrameInbox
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
from tower.cluster.sessions.requests import RequestChannel
from tower.node.cluster import NodeState

_log = logging.getLogger("tower")
_SENDERS = 4
_RETRY_SECONDS = (0.02, 1.0)
_REFUSED_RETRY_SECONDS = 2.0
_GOODBYE_SECONDS = 3.0


class NodeConnection:
    def __init__(
        self,
        name: str,
        greeting: Greeting,
        carrier: Carrier,
        on_change: Callable[[], None],
        on_seated: Callable[["NodeConnection", int], None],
    ) -> None:
        self.name = name
        self.channel = RequestChannel(name)
        self.member: ClusterMember | None = None
        """As the scheduler last described it. It is still used when the scheduler has gone."""
        self.session: str | None = None
        self.used = 0
        self.used_by_others = 0
        self._greeting = greeting
        self._carrier = carrier
        self._on_change = on_change
        self._on_seated = on_seated
        self._engine = secrets.token_hex(8)
        self._inbox = FrameInbox()
        self._round = 0
        self._stamp = 0.0
        self._heard_at = time.monotonic()
        self._heard_from: str | None = None
        self._answers = False
        self._was_tried = False
        self.is_given_up = False
        self._refusal: str | None = None
        self._flushed = asyncio.Event()
        self._task: asyncio.Task[None] | None = None

    @property
    def state(self) -> NodeState:
        if self._answers:
            return NodeState.RETURNED if self.is_given_up else NodeState.UP
        if self._refusal:
            return NodeState.REFUSED
        return NodeState.LOST if self.channel.lost else NodeState.SILENT

    @property
    def is_joining(self) -> bool:
        return self.member is not None and not self._was_tried

    @property
    def silent_for(self) -> float:
        return time.monotonic() - self._heard_at

    @property
    def why(self) -> str | None:
        if self._answers or self._refusal:
            return self._refusal
        if self.member is None:
            return "it has not joined the scheduler; start `tower cluster node` on it"
        return self.member.silence

    @property
    def _patience(self) -> float:
        """How late an answer may be. With a poll's own wait, it is a third of any but the shortest lease."""
        return min(max(self._greeting.lease / 4, 1.0), 8.0)

    def greet_with(self, greeting: Greeting) -> None:
        self._greeting = greeting
        self._reconnect()

    def meet(self, member: ClusterMember) -> None:
        if member != self.member:
            self.member = member
            self._reconnect()

    def vacate(self, ticket: int) -> None:
        self.channel.send(WireFrame(FrameKind.VACATE, ticket))

    def give_up(self) -> None:
        self._engine, self.session = secrets.token_hex(8), None
        self.is_given_up, self._answers = True, False
        self.channel.abandon(f"the node {self.name} was given up")
        self._reconnect()

    def readmit(self) -> None:
        if self.is_given_up and not self.channel.lost:
            self.is_given_up = False
            self._reconnect()

    async def close(self) -> None:
        """Send what is waiting and end the session. A node that does not answer freezes at its lease."""
        with suppress(OSError):
            async with asyncio.timeout(_GOODBYE_SECONDS):
                while self._answers and not self.channel.outbox.is_empty:
                    self._flushed.clear()
                    await self._flushed.wait()
        self.channel.abandon("the engine is closing", asyncio.CancelledError)
        self._round += 1
        task, self._task = self._task, None
        if task:
            task.cancel()
            await asyncio.wait([task])
        if self.member and self.session and self._answers:
            with suppress(OSError):
                goodbye = EngineGoodbye(self._greeting.factory, self.session)
                await self._ask(self.member, goodbye, _GOODBYE_SECONDS)

    def _reconnect(self) -> None:
        self._round += 1
        if self._task:
            self._task.cancel()
        if self.member:
            self._task = asyncio.create_task(self._stay_connected(self.member))

    async def _stay_connected(self, member: ClusterMember) -> None:
        if self._heard_from not in (None, member.host):
            # Another host has taken the name. Runs on the first may go on until its lease lapses.
            self._set_answers(False)
            await asyncio.sleep(self._greeting.lease - self.silent_for)
        pause, longest = _RETRY_SECONDS
        while True:
            was_greeted = False
            try:
                await self._greet(member)
                was_greeted, pause = True, _RETRY_SECONDS[0]
                await self._converse(member)
            except* ClusterError as refusals:
                self._set_answers(False, str(refusals.exceptions[0]))
                pause = _REFUSED_RETRY_SECONDS
            except* OSError as failures:
                # A connection that merely closed gets one more try before the node counts as silent.
                if not was_greeted or failures.subgroup(TimeoutError):
                    self._set_answers(False)
            except* Exception:
                _log.exception("the connection to the node %s failed", self.name)
                self._set_answers(False)
                pause = _REFUSED_RETRY_SECONDS
            # A task group drops a cancellation that comes together with a failure of one of its tasks.
            if self._task is not asyncio.current_task():
                return
            await asyncio.sleep(pause)
            pause = min(pause * 2, longest)

    async def _greet(self, member: ClusterMember) -> None:
        self._round += 1
        this_round = self._round
        await self._carrier.reach(member)
        answer: object = OtherSession(None)
        while isinstance(answer, OtherSession):
            renews = not self.is_given_up
            hello = NodeHello(self._greeting, self.name, self._engine, this_round, answer.session, renews)
            answer = await self._ask(member, hello, self._patience)
        if this_round != self._round:
            raise asyncio.CancelledError
        if isinstance(answer, NodeRefusal):
            raise ClusterError(answer.why)
        assert isinstance(answer, NodeWelcome)
        self._stamp, self.used_by_others = answer.stamp, answer.used_by_others
        self._heard_at, self._heard_from = time.monotonic(), member.host
        if answer.session != self.session:
            self.session, self._inbox = answer.session, FrameInbox()
            self.channel.start_afresh()
            self._on_change()
        self.channel.outbox.rewind()
        self._set_answers(True)

    async def _converse(self, member: ClusterMember) -> None:
        """Exchange frames until an exchange fails."""
        this_round, senders = self._round, asyncio.Semaphore(_SENDERS)

        async def poll() -> None:
            while True:
                await self._take_turn(member, this_round, None)

        async def send(batch: FrameBatch) -> None:
            await self._take_turn(member, this_round, batch)
            senders.release()

        async with asyncio.TaskGroup() as exchanges:
            exchanges.create_task(poll())
            while True:
                await senders.acquire()
                while not self.channel.outbox.has_unsent:
                    self.channel.has_frames.clear()
                    await self.channel.has_frames.wait()
                exchanges.create_task(send(self.channel.take()))

    async def _take_turn(self, member: ClusterMember, this_round: int, batch: FrameBatch | None) -> None:
        if this_round != self._round or self.session is None:
            raise ConnectionAbortedError
        turn = EngineTurn(
            self._greeting.factory,
            self.session,
            this_round,
            self._stamp,
            not self.is_given_up,
            self.channel.outbox.has_caught_up,
            self.used,
            self._inbox.received,
            batch,
        )
        answer = await self._ask(member, turn, self._patience + poll_seconds(self._greeting.lease))
        if this_round != self._round or not isinstance(answer, NodeTurn):
            raise ConnectionResetError
        self._stamp, self._heard_at = max(self._stamp, answer.stamp), time.monotonic()
        self.channel.acknowledge(answer.received)
        self._flushed.set()
        for frame in self._inbox.accept(answer.batch):
            if frame.kind is FrameKind.SEATED:
                self._on_seated(self, frame.request)
            else:
                self.channel.deliver(frame)
        if answer.used_by_others != self.used_by_others:
            self.used_by_others = answer.used_by_others
            self._on_change()

    async def _ask(self, member: ClusterMember, message: object, seconds: float) -> object:
        async with asyncio.timeout(seconds):
            return pickle.loads(await self._carrier.exchange(member, pickle.dumps(message)))

    def _set_answers(self, answers: bool, refusal: str | None = None) -> None:
        if (answers, refusal, True) != (self._answers, self._refusal, self._was_tried):
            self._answers, self._refusal, self._was_tried = answers, refusal, True
            self._flushed.set()
            self._on_change()
