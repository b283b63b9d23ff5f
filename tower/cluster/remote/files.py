"""The files of another host. It keeps what the node has been told of labels, for the node's next process."""

from collections.abc import Mapping
from typing import TypeVar

from tower.cluster.channel import Channel
from tower.cluster.remote.forwarding import Forwarder
from tower.node.files.interface import FileName, Files, LabelChanges, ShellUse, WrittenLabel

_K = TypeVar("_K")
_V = TypeVar("_V")


class RemoteFiles(Forwarder):
    def __init__(self, channel: Channel) -> None:
        super().__init__(Files, channel, "files")
        self._labels: dict[FileName, WrittenLabel] = {}
        self._edits: dict[FileName, float] = {}
        self._shells: dict[str, ShellUse] = {}

    async def update_labels(self, changes: LabelChanges) -> None:
        """It does not wait: requests start in order, and this one takes effect as it starts."""
        _apply(self._labels, changes.labels)
        _apply(self._edits, changes.edits)
        _apply(self._shells, changes.shells)
        self._channel.notify("files.update_labels", changes)

    def restore(self) -> None:
        whole = LabelChanges(dict(self._labels), dict(self._edits), dict(self._shells))
        self._channel.notify("files.update_labels", whole)


def _apply(copy: dict[_K, _V], changes: Mapping[_K, _V | None]) -> None:
    for key, value in changes.items():
        if value is None:
            copy.pop(key, None)
        else:
            copy[key] = value
