"""Finds, freezes and kills a factory's processes without its engine, and without its state folder if need be."""

import _signal  # type: ignore[import-not-found]
import posix
import time

from tower.process import trees
from tower.process.record import LOCK_FD, Record
from tower.process.table import GONE, ProcessTable, ProcTable
from tower.process.tag import Tag, inode

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable

_KILL_PATIENCE = 10.0
_RECHECK = 0.01


class Survey:
    """A factory's trees at one moment: those in its launch folders, and those found only by their tag."""

    def __init__(self, folders: "Callable[[], Iterable[str]]", factory: Tag | None = None) -> None:
        self._table = trees.open_table()
        tagged = _tagged(self._table, factory) if factory else {}
        # Read after the scan, so that a shim that started meanwhile is not taken for an unrecorded one.
        recorded = [record for folder in folders() if (record := Record(folder).load()).shim]
        known = {(record.shim, record.shim_birth) for record in recorded}
        roots = [Record.rooted_at(pid, birth) for pid in tagged if (birth := self._table.birth(pid))]
        shims = [root for root in roots if trees.session_of(root.shim) == root.shim]
        self._servers = [root for root in roots if root not in shims]
        self.unrecorded = [shim for shim in shims if (shim.shim, shim.shim_birth) not in known]
        """Trees whose state folder has gone, or is the one of the factory's former path."""
        self.all = [record for record in recorded if record.code is None] + self.unrecorded
        self._tags = tagged

    def freeze(self) -> tuple[int, list[int]]:
        """Freeze every tree. Returns the number of processes, and the pids that were not seen to stop."""
        stopped, missed = trees.freeze(self._table, self.all)
        return len(stopped), missed

    def owner(self, pid: int) -> Record | None:
        return trees.owner(self._table, self.all, pid)

    def members(self, records: list[Record]) -> list[int]:
        """List the live processes of some trees, without the shims."""
        shims = {record.shim for record in records}
        found = trees.walk(self._table, records)
        return [pid for pid in found if pid not in shims and self._table.state(pid) != GONE]

    def is_alive(self, record: Record) -> bool:
        """Whether any process of a tree is left, counting its shim."""
        return any(self._table.state(pid) != GONE for pid in trees.walk(self._table, [record]))

    def other_state_folders(self) -> set[str]:
        """List the state folders, where they are now, of the unrecorded trees."""
        return {folder for record in self.unrecorded if (folder := self.state_folder(record))}

    def state_folder(self, record: Record) -> str | None:
        """Return where an unrecorded tree's state folder is now, if that can be found."""
        try:
            lock = posix.readlink(f"/proc/{record.shim}/fd/{LOCK_FD}")
        except OSError:
            folder = self._tags[record.shim].state
            return folder if inode(folder) else None
        state, live, _, _ = ("///" + lock).rsplit("/", 3)
        return state.removeprefix("///") if live == "live" and inode(lock) else None

    def other_engines(self) -> list[int]:
        """List the live engines that started the unrecorded trees."""
        names = {self._tags[record.shim].engine.partition(" ") for record in self.unrecorded}
        return [
            int(pid) for pid, _, birth in names if pid.isdecimal() and self._table.birth(int(pid)) == birth
        ]

    def kill_unrecorded(self) -> list[int]:
        """Kill the unrecorded trees with their shims and engine. Returns the pids that survive."""
        survivors = []
        for engine in {self._tags[record.shim].engine for record in self.unrecorded}:
            survivors += kill_process(engine)
        deadline = time.monotonic() + _KILL_PATIENCE
        while (
            sum(trees.kill(self._table, record) for record in self.unrecorded) and time.monotonic() < deadline
        ):
            time.sleep(_RECHECK)
        for record in self.unrecorded:
            if left := self.members([record]):
                survivors += left  # its shim stays, so that they can be found again
            else:
                survivors += kill_process(f"{record.shim} {record.shim_birth}")
        return survivors

    def survivors(self) -> list[int]:
        """List every live process of the factory's, after giving the fork servers time to kill their orphans."""
        deadline = time.monotonic() + trees.PATIENCE
        while (orphans := self._orphans()) and time.monotonic() < deadline:
            for server in self._servers:
                if trees.has_shim(self._table, server):
                    trees.send(server.shim, _signal.SIGCONT)
            time.sleep(_RECHECK)
        return self.members(self.all) + orphans

    def _orphans(self) -> list[int]:
        table = self._table
        if not isinstance(table, ProcTable):
            return []
        servers = [server.shim for server in self._servers if trees.has_shim(table, server)]
        children = [pid for server in servers for pid in table.children(server)]
        # A process that is exiting has no command line.
        return [pid for pid in children if (words := table.command(pid)) and not Tag.parse(words)]


def _tagged(table: ProcessTable, factory: Tag) -> dict[int, Tag]:
    """Find the factory's fork servers and shims. A process inside a tree is neither, whatever its tag."""
    tags = {
        pid: tag for pid in table.pids() if (tag := Tag.parse(table.command(pid))) and _is_same(tag, factory)
    }
    shims = {pid for pid in tags if trees.session_of(pid) == pid}

    def is_in_a_tree(pid: int) -> bool:
        seen = set()
        while pid > 1 and pid not in seen:
            seen.add(pid)
            if (pid := table.parent(pid)) in shims:
                return True
        return False

    return {pid: tag for pid, tag in tags.items() if not is_in_a_tree(pid)}


def _is_same(found: Tag, wanted: Tag) -> bool:
    """Whether a tag is the factory's, from this path or from before its folder was renamed."""
    if found.state == wanted.state:
        return True
    (root, _, _), (wanted_root, _, _) = found.state.rpartition("/"), wanted.state.rpartition("/")
    return (
        found.folder_id == wanted.folder_id != ""
        and found.factory.rpartition("/")[2] == wanted.factory.rpartition("/")[2]
        # Under another TOWER_HOME the same file is another factory, unless that state has gone.
        and (root == wanted_root or not inode(found.state))
    )


def own_name() -> str:
    """Return this process's pid and birth, in the form that `kill_process` takes."""
    return f"{posix.getpid()} {trees.open_table().birth(posix.getpid())}"


def kill_process(name: str) -> list[int]:
    """Kill the process of an `own_name`, if it is alive, and wait for it. Returns its pid if it survives."""
    number, _, birth = name.partition(" ")
    table, deadline = trees.open_table(), time.monotonic() + _KILL_PATIENCE
    while number.isdecimal() and table.birth(pid := int(number)) == birth:
        if not trees.send(pid, _signal.SIGKILL) or time.monotonic() > deadline:
            return [pid] if table.birth(pid) == birth else []
        time.sleep(_RECHECK)
    return []
