"""Numbers frames, so that each is delivered once and in order however often it is sent."""

from collections import deque
from itertools import islice

from tower.cluster.sessions.messages import PIECE, FrameBatch, FrameKind, WireFrame


def split(kind: FrameKind, request: int, data: bytes) -> list[WireFrame]:
    """Return the frames that carry some data. All but the last are parts."""
    *parts, last = (data[start : start + PIECE] for start in range(0, len(data) or 1, PIECE))
    return [*(WireFrame(FrameKind.PART, request, part) for part in parts), WireFrame(kind, request, last)]


class FrameOutbox:
    def __init__(self) -> None:
        self.waiting: deque[WireFrame] = deque()
        """Frames that have never been sent, and so have no number."""
        self._kept: deque[WireFrame] = deque()
        self._acknowledged = 0
        self._sent = 0
        self._backlog_end = 0
        self.unfinished: set[int] = set()
        """Requests of which the latest frame sent was a part."""

    @property
    def has_unsent(self) -> bool:
        return bool(self.waiting) or self._sent < self._acknowledged + len(self._kept)

    @property
    def is_empty(self) -> bool:
        return not self.waiting and not self._kept

    @property
    def has_caught_up(self) -> bool:
        """Whether every frame from before the last `rewind` has been acknowledged."""
        return self.is_empty or self._acknowledged >= self._backlog_end

    def take(self) -> FrameBatch:
        """Return the next frames to send, and keep them until they are acknowledged."""
        batch, size = FrameBatch(self._sent, []), 0
        for frame in islice(self._kept, self._sent - self._acknowledged, None):
            if size >= PIECE:
                break
            batch.frames.append(frame)
            size += frame.cost
        while self.waiting and size < PIECE:
            frame = self.waiting.popleft()
            self._kept.append(frame)
            if frame.kind is FrameKind.PART:
                self.unfinished.add(frame.request)
            else:
                self.unfinished.discard(frame.request)
            batch.frames.append(frame)
            size += frame.cost
        self._sent += len(batch.frames)
        return batch

    def acknowledge(self, received: int) -> list[WireFrame]:
        """Forget the first `received` frames, and return those that were still kept."""
        done = [self._kept.popleft() for _ in range(received - self._acknowledged)]
        self._acknowledged += len(done)
        self._sent = max(self._sent, self._acknowledged)
        return done

    def withdraw(self, request: int) -> None:
        """Drop the frames of a request that has never been sent."""
        self.waiting = deque(frame for frame in self.waiting if frame.request != request)

    def rewind(self) -> None:
        """Send again whatever has not been acknowledged."""
        self._backlog_end = self._acknowledged + len(self._kept) + len(self.waiting)
        self._sent = self._acknowledged


class FrameInbox:
    def __init__(self) -> None:
        self.received = 0
        self._early: dict[int, WireFrame] = {}

    def accept(self, batch: FrameBatch) -> list[WireFrame]:
        """Return the frames whose turn has come."""
        for number, frame in enumerate(batch.frames, batch.first):
            if number >= self.received:
                self._early[number] = frame
        due = []
        while self.received in self._early:
            due.append(self._early.pop(self.received))
            self.received += 1
        return due
