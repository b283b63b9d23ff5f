"""The entry points of the node's helper processes: the workers, and the indexer that they share."""

import os
import pickle
import socket
from collections.abc import Mapping, Sequence
from functools import lru_cache, partial
from typing import Any

from tower.node.files import inspection, survey
from tower.node.files.damage.assessment import Assessment
from tower.node.files.damage.work import OthersWork
from tower.node.files.indexer import IndexClient, Indexer
from tower.node.files.interface import Facts, FileName, MountPlan, MountRequest, Outdated, RunScope, Surveyed
from tower.node.files.mounts import Mounts
from tower.node.files.reading import Reader, in_result
from tower.node.files.run_paths import Machine, RunPaths
from tower.node.files.written import WriteRecord, Writers
from tower.node.workers import serving
from tower.node.workers.wire import WorkerChannel
from tower.rules.calls import Call
from tower.rules.damage.losses import Loss
from tower.rules.damage.ownership import Baseline, Ownership
from tower.rules.files.path_labels import PRIVATE_FILES
from tower.rules.files.paths import globs
from tower.rules.shell import analyse
from tower.rules.taint import Taint

# Done once before forking, so that a new worker's first request is as quick as any other.
analyse("cat a | grep -r b . > c")
globs(PRIVATE_FILES)


def run_worker(requests: socket.socket, index: socket.socket) -> None:
    serving.serve(WorkerChannel(requests), partial(FileService, index=IndexClient(WorkerChannel(index))))


def run_indexer(control: socket.socket) -> None:
    Indexer().serve(control)


class FileService:
    """The blocking side of `Files`, which documents each method. A scope given as bytes is a pickle."""

    def __init__(self, machine: Machine, index: IndexClient) -> None:
        self._paths = lru_cache(maxsize=1024)(partial(RunPaths, machine))
        self._unpacked = lru_cache(maxsize=1024)(lambda scope: self._paths(pickle.loads(scope)))
        self._record = WriteRecord(machine.home.worktrees, self._paths)
        self._index = index
        self._environment = machine.environment

    def update(self, changes: Mapping[Any, Any]) -> None:
        self._record.update(changes)

    def inspect(self, scope: bytes, label: Taint, call: Call) -> Facts:
        return inspection.CallInspector(self._reader(scope, label), call).before()

    def inspect_result(self, scope: bytes, label: Taint, call: Call, result: str) -> Facts:
        return inspection.CallInspector(self._reader(scope, label), call).after(result)

    def losses(self, scope: bytes, call: Call, ownership: Ownership) -> list[Loss]:
        return Assessment(self._unpacked(scope), call, ownership, self._environment).losses(
            analyse(call.command)
        )

    def baseline(self, scope: bytes, ownership: Ownership) -> Baseline:
        return OthersWork(self._unpacked(scope), ownership, self._environment).baseline()

    def inspect_prompt(self, scope: bytes, label: Taint, instructed_by: Sequence[str], prompt: str) -> Facts:
        return inspection.inspect_prompt(self._reader(scope, label), instructed_by, prompt)

    def inspect_check(self, scope: bytes, label: Taint, files: Sequence[str], output: str) -> Taint:
        reader = self._reader(scope, label)
        found = [reader.of_file(os.path.realpath(path), "was given") for path in files]
        if output:
            shown = in_result(output, reader.paths.scope.work_dir)
            # A merged file has its label in the repository, and not in the check's copy of it.
            folders = filter(None, (reader.paths.workspace, reader.paths.scope.repository))
            found += (reader.of_search(folder, shown, output) for folder in folders)
        return label.join(*found)

    def survey(self, scope: RunScope) -> list[Surveyed]:
        return survey.survey(self._paths(scope), Writers(self._record))

    def outdated_labels(self, files: Sequence[FileName]) -> list[Outdated]:
        writers = Writers(self._record)
        for path in (file.under(self._record.worktrees) for file in files):
            if label := self._record.labels.get(path):
                writers.still_holds(path, label)
        return list(writers.outdated.values())

    def plan_mounts(self, request: MountRequest) -> MountPlan:
        return Mounts(request, self._paths(request.scope), self._index).plan()

    def _reader(self, scope: bytes, label: Taint) -> Reader:
        return Reader(self._unpacked(scope), label, Writers(self._record), self._index)
