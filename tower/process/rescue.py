"""What a client can do about live runs when the engine is dead or does not answer. Quick to import."""

from tower.process import trees
from tower.process.record import Record
from tower.process.trees import open_table

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable


def freeze_folders(folders: "Iterable[str]") -> int:
    """Freeze the live trees of these launch folders and count their processes. Writes nothing."""
    return len(trees.freeze(open_table(), _unfinished(folders))[0])


def owner_among(folders: "Iterable[str]", pid: int) -> str | None:
    """The launch folder whose tree the process belongs to, if any."""
    record = trees.owner(open_table(), _unfinished(folders), pid)
    return record.folder if record else None


def _unfinished(folders: "Iterable[str]") -> list[Record]:
    records = (Record(folder).load() for folder in folders)
    return [record for record in records if record.shim and record.code is None]
