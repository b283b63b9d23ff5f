"""Moves a target so that a crash at any point neither loses a task nor merges one twice.

1. The commits that passed are stored as intents.
2. The node moves the target, if it is still where the first of them expects it.
3. Once the target is known to hold the commits, their branches are deleted.
4. One transaction makes the tasks done, and deletes the intents.

Steps 2 and 3 can be repeated. A queue that has intents does nothing else until they are settled.
"""

from collections.abc import Mapping

from tower.engine.core.context import Context
from tower.engine.flights.merged_labels import label_merged_files
from tower.engine.tasks.merging.branches import delete_merged
from tower.engine.tasks.merging.target import GIT_LIMITS, MergeTarget
from tower.engine.tasks.transitions import Transitions
from tower.node.repositories.interface import Advance
from tower.protocol import events
from tower.rules.tasks.merging import AdvanceStep
from tower.rules.tasks.records import MergeIntent, TaskState
from tower.rules.tasks.states import TaskEvent, may_move


class MergeIntents:
    def __init__(self, context: Context, transitions: Transitions, target: MergeTarget) -> None:
        self._context = context
        self._store = context.store
        self._repositories = context.node.repositories
        self._transitions = transitions
        self._target = target

    @property
    def stored(self) -> list[MergeIntent]:
        """In the order of their commits."""
        return [each for each in self._store.merge_intents.live.values() if each.queue == self._target.id]

    def store(self, step: AdvanceStep, onto: str) -> None:
        with self._store.transaction():
            for built in step.merged:
                key, approved, commit = built.candidate.task, str(built.candidate.tip), str(built.commit)
                self._store.merge_intents.put(
                    MergeIntent(key, self._target.id, approved, onto, commit, step.is_flaky)
                )
                # Before the files arrive, so that no run can read one that has no label yet.
                label_merged_files(self._context, self._store.tasks[key])
                onto = commit

    def are_wanted(self) -> bool:
        """Return whether every task is still in the queue, with the commit that was squashed."""
        tasks = ((each, self._store.tasks.live.get(each.id)) for each in self.stored)
        return all(
            task and task.state is TaskState.MERGING and not task.paused and task.tip == each.approved
            for each, task in tasks
        )

    async def advance(self) -> Advance:
        intents = self.stored
        return await self._repositories.advance(
            *self._target, intents[0].parent, intents[-1].commit, GIT_LIMITS
        )

    async def find_on_target(self) -> dict[str, str]:
        """Return, by task, the commits that the target has. The operator may have rebased it since it moved."""
        intents = self.stored
        held = await self._repositories.reachable(
            *self._target, [each.commit for each in intents], GIT_LIMITS
        )
        found = {each.id: each.commit for each in intents if each.commit in held}
        if len(found) == len(intents):
            return found
        return await self._repositories.merged_tasks(*self._target, [intents[0].parent], GIT_LIMITS) | found

    async def settle(self, on_target: Mapping[str, str]) -> None:
        """Make the tasks that the target has done, and forget the other intents."""
        store, (repository, into), intents = self._store, self._target, self.stored
        merged = [each for each in intents if each.id in on_target]
        branches = {store.tasks[each.id].branch: each.approved for each in merged}
        await delete_merged(self._context, repository, branches)
        with store.transaction():
            for each in intents:
                store.merge_intents.delete(each.id)
            if merged:
                tasks, commit = [each.id for each in merged], on_target[merged[-1].id]
                store.events.add(
                    events.MergeQueueAdvanced(
                        repository=repository, into=into, commit=commit, tasks=tasks, flaky=merged[0].flaky
                    )
                )
            for each in merged:
                if not may_move(store.tasks[each.id], TaskEvent.MERGE):
                    # Its branch has gone, so from now on its change is measured on the target.
                    self._transitions.move(
                        each.id,
                        TaskEvent.MERGE,
                        commit=on_target[each.id],
                        base=each.parent,
                        tip=each.commit,
                        flaky=each.flaky,
                    )
