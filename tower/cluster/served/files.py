"""A node's files, for an engine on another host. The gate's questions are answered from this disk."""

import time
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache

from tower.cluster.paths import Paths
from tower.cluster.served.mapping import Mapped, inward, outward
from tower.node.files.interface import (
    Facts,
    FileName,
    Files,
    LabelChanges,
    Location,
    MountPlan,
    MountRequest,
    Outdated,
    RunScope,
    ShellUse,
    Surveyed,
    Write,
    WrittenLabel,
)
from tower.rules.calls import Call
from tower.rules.damage.losses import Loss
from tower.rules.damage.ownership import Baseline, Ownership, Span
from tower.rules.taint import Taint


class ServedFiles(Mapped):
    """`keys` are where this machine keeps the cluster's keys."""

    def __init__(self, local: Files, paths: Paths, node: str, keys: Sequence[str]) -> None:
        super().__init__(local, paths)
        self._local = local
        self._node = node
        self._keys = tuple(keys)
        self._scope = lru_cache(maxsize=1024)(self._scope_here)
        self._labels: dict[FileName, dict[FileName, WrittenLabel]] = {}
        """For each file outside the worktrees, its labels by the engine's names. One in a clone may have two."""
        self._ahead = 0.0

    async def now(self) -> float:
        return time.time()

    async def set_ahead(self, seconds: float) -> None:
        """Note how far this machine's clock is ahead of the engine's. Every label must be sent again."""
        self._ahead = seconds
        self._scope.cache_clear()

    async def update_labels(self, changes: LabelChanges) -> None:
        await self._local.update_labels(
            LabelChanges(
                {self._here(file): self._label(file, label) for file, label in changes.labels.items()},
                {self._here(file): at and at + self._ahead for file, at in changes.edits.items()},
                {run: shell and self._shell(shell) for run, shell in changes.shells.items()},
            )
        )

    async def inspect(self, scope: RunScope, label: Taint, call: Call) -> Facts:
        return self._facts(await self._local.inspect(self._scope(scope), label, call))

    async def inspect_result(self, scope: RunScope, label: Taint, call: Call, result: str) -> Facts:
        return self._facts(await self._local.inspect_result(self._scope(scope), label, call, result))

    async def losses(self, scope: RunScope, call: Call, ownership: Ownership) -> Sequence[Loss]:
        return await self._local.losses(self._scope(scope), call, self._ownership(ownership))

    async def baseline(self, scope: RunScope, ownership: Ownership) -> Baseline:
        return await self._local.baseline(self._scope(scope), self._ownership(ownership))

    async def inspect_prompt(
        self, scope: RunScope, label: Taint, instructed_by: Sequence[str], prompt: str
    ) -> Facts:
        return self._facts(await self._local.inspect_prompt(self._scope(scope), label, instructed_by, prompt))

    async def inspect_check(self, scope: RunScope, label: Taint, files: Sequence[str], output: str) -> Taint:
        return await self._local.inspect_check(
            self._scope(scope), label, [*map(self._paths.place, files)], output
        )

    async def survey(self, scope: RunScope) -> Sequence[Surveyed]:
        found = await self._local.survey(self._scope(scope))
        return [replace(each, write=self._write(each.write)) for each in found]

    async def outdated_labels(self, files: Sequence[FileName]) -> Sequence[Outdated]:
        return self._outdated(await self._local.outdated_labels([*map(self._here, files)]))

    async def plan_mounts(self, request: MountRequest) -> MountPlan:
        request = replace(inward(self._paths, request), scope=self._scope(request.scope))
        return outward(self._paths, await self._local.plan_mounts(request))

    async def locate(self, work_dir: str) -> Location:
        return outward(self._paths, await self._local.locate(self._paths.place(work_dir)))

    async def existing(self, project: str, names: Sequence[str]) -> Sequence[str]:
        return await self._local.existing(self._paths.place(project), names)

    def _scope_here(self, scope: RunScope) -> RunScope:
        """The engine's keys stay guarded too, since a node may share its disk."""
        return replace(
            inward(self._paths, scope),
            policy=replace(scope.policy, mirror=self._paths.mirrored),
            keys=(*self._keys, *scope.keys),
            started_at=scope.started_at + self._ahead,
        )

    def _ownership(self, ownership: Ownership) -> Ownership:
        def later(spans: Sequence[Span]) -> list[Span]:
            return [Span(span.itinerary, span.start + self._ahead, span.end + self._ahead) for span in spans]

        ownership = inward(self._paths, ownership)
        return replace(
            ownership,
            named={path: later(spans) for path, spans in ownership.named.items()},
            unnamed=later(ownership.unnamed),
            commits=later(ownership.commits),
            mixed={path: since + self._ahead for path, since in ownership.mixed.items()},
        )

    def _shell(self, shell: ShellUse) -> ShellUse:
        windows = tuple((taint, since + self._ahead) for taint, since in shell.windows)
        return ShellUse(self._scope(shell.scope), shell.since + self._ahead, windows)

    def _here(self, file: FileName) -> FileName:
        """A file of the engine's machine stands for its copy in a clone, if it has one."""
        if file.workspace:
            return file
        if file.node == self._node:
            return file.on_its_node()
        return FileName("", self._paths.place(f"/{file.path}").removeprefix("/"))

    def _label(self, file: FileName, label: WrittenLabel | None) -> WrittenLabel | None:
        label = label and _later(label, self._ahead)
        if file.workspace:
            return label
        labels = self._labels.pop(here := self._here(file), {})
        labels.pop(file, None)
        if label:
            labels[file] = label
        if not labels:
            return None
        self._labels[here] = labels
        first, *others = labels.values()
        return replace(first, taint=first.taint.join(*(each.taint for each in others)))

    def _facts(self, facts: Facts) -> Facts:
        if footprint := facts.footprint:
            named = {path: at and at - self._ahead for path, at in footprint.named.items()}
            facts = replace(facts, footprint=replace(footprint, named=named))
        return replace(
            outward(self._paths, facts),
            writes=tuple(map(self._write, facts.writes)),
            carried=tuple((self._write(write), taint) for write, taint in facts.carried),
            outdated=self._outdated(facts.outdated),
        )

    def _write(self, write: Write) -> Write:
        return replace(write, file=write.file.of_node(self._node))

    def _outdated(self, found: Sequence[Outdated]) -> tuple[Outdated, ...]:
        return tuple(
            Outdated(file, _later(label, -self._ahead), each.changed_at and each.changed_at - self._ahead)
            for each in found
            for file, label in self._labels.get(each.file, {each.file: each.label}).items()
        )


def _later(label: WrittenLabel, seconds: float) -> WrittenLabel:
    """A time of zero stands for always."""
    return replace(label, at=label.at + seconds) if label.at else label
