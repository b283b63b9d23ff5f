"""The files of another host. It keeps what the node has been told of labels, for the node's next process."""

import time
from collections.abc import Mapping
from math import floor, inf
from typing import TypeVar

from tower.cluster.channel import Channel
from tower.cluster.remote.forwarding import Forwarder, repeated
from tower.node.files.interface import FileName, Files, LabelChanges, ShellUse, WrittenLabel

_COMPARED_EVERY = 60.0
_TRIES = 3
_TICK = 1 / 64
"""Less than `CLOCK_SLACK`, and a power of two, so that adding it to a time and taking it away is exact."""

_K = TypeVar("_K")
_V = TypeVar("_V")


class RemoteFiles(Forwarder):
    def __init__(self, channel: Channel) -> None:
        super().__init__(Files, channel, "files")
        self._labels: dict[FileName, WrittenLabel] = {}
        self._edits: dict[FileName, float] = {}
        self._shells: dict[str, ShellUse] = {}
        self._ahead = 0.0
        self._compared_at = -inf

    async def compare_clocks(self) -> None:
        """Labels compare the engine's times with those of files, so the node must know how far its clock is ahead.

        Any error makes it seem less ahead than it is, which labels too much and never too little.
        """
        if time.monotonic() - self._compared_at < _COMPARED_EVERY:
            return
        for _ in range(_TRIES):
            sent = time.time()
            there = await repeated(self._channel, "files.now")
            least, most = there - time.time(), there - sent
            if most - least < _TICK:
                break
        self._compared_at = time.monotonic()
        if not least - _TICK <= self._ahead <= most:
            self._ahead = floor(least / _TICK) * _TICK
            self.restore()

    async def update_labels(self, changes: LabelChanges) -> None:
        """It does not wait: requests start in order, and this one takes effect as it starts."""
        _apply(self._labels, changes.labels)
        _apply(self._edits, changes.edits)
        _apply(self._shells, changes.shells)
        self._channel.notify("files.update_labels", changes)

    def restore(self) -> None:
        self._channel.notify("files.set_ahead", self._ahead)
        whole = LabelChanges(dict(self._labels), dict(self._edits), dict(self._shells))
        self._channel.notify("files.update_labels", whole)


def _apply(copy: dict[_K, _V], changes: Mapping[_K, _V | None]) -> None:
    for key, value in changes.items():
        if value is None:
            copy.pop(key, None)
        else:
            copy[key] = value
