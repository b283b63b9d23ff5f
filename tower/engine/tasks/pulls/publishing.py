"""Pushes a task and opens its pull request, so that a crash at any point leaves one branch and one pull request.

1. One commit is made of the tree that passed, on top of whatever the remote's branch has, and is stored.
2. It is pushed, unless the remote has it. The push is never forced.
3. The pull request is opened, unless its branch has ever had one; or else its text is renewed.
4. Its number is stored.

The agents' own commits are never pushed: they may hold files and words that nobody has checked or reviewed.
"""

import shlex
from dataclasses import replace

from tower.engine.core.context import Context
from tower.engine.tasks.merging.target import GIT_LIMITS, squash_of
from tower.engine.tasks.pulls.steps import GH_LIMITS, PullSteps
from tower.engine.tasks.transitions import Transitions
from tower.engine.tasks.verifier import Verifier
from tower.node.github.interface import Proposal, Remote
from tower.protocol import events
from tower.rules.refusal import listing
from tower.rules.tasks import outcomes, pulls
from tower.rules.tasks.hosted import PullStatus
from tower.rules.tasks.outcomes import TaskMove
from tower.rules.tasks.records import Reason, Task
from tower.rules.tasks.states import TaskEvent


class Publisher(PullSteps):
    def __init__(
        self, context: Context, transitions: Transitions, remote: Remote, verifier: Verifier
    ) -> None:
        super().__init__(context, transitions, remote)
        self._verifier = verifier

    async def find_lost(self, task: Task) -> None:
        """Store the pull request that may have been opened without its reply being heard."""
        if status := await self._github.find(self._remote, pulls.publication(task).branch, GH_LIMITS):
            self._record_opened(task, status)
        else:
            self._note(task, was_proposed=False)

    async def publish(self, task: Task) -> None:
        target, head = await self._fetch(task)
        commit = await self._commit(task, target, head)
        if not self._is_wanted(task):
            return
        if isinstance(commit, TaskMove):
            self._transitions.apply(task.id, commit)
            return
        remote, branch = self._remote, pulls.publication(task).branch
        self._note(task, tip=task.tip, commit=commit, is_published=False)
        if head is None or not await self._holds(head, commit):
            if not self._is_wanted(task):
                return
            await self._repositories.push(remote.repository, remote.name, commit, branch, GIT_LIMITS)
            self._store.events.add(
                events.TaskPushed(task=task.id, remote=remote.name, branch=branch, commit=commit)
            )
        if self._is_wanted(task):
            await self._propose(self._store.tasks[task.id])

    async def _commit(self, task: Task, target: str, head: str | None) -> str | TaskMove:
        """Return the commit to push, or what must happen to the task first."""
        pull, repository = pulls.publication(task), self._remote.repository
        if head and not pull.commit:
            taken = f"{task.remote} has a branch {pull.branch} that Tower did not push; rename it, and retry"
            return TaskMove(TaskEvent.BLOCK, Reason.MERGE, taken)
        if head and pull.commit and pull.tip == task.tip and await self._holds(head, pull.commit):
            return pull.commit
        if task.reverts:
            return await self._revert(task, target)
        # Otherwise the push would publish commits that are in no diff of the task's.
        if not await self._holds(target, str(task.base)):
            return pulls.after_rewritten_target(task)
        if head and head != pull.commit and not await self._holds(str(task.tip), head):
            return pulls.after_new_commits(task)
        return await self._repositories.commit_for_push(repository, squash_of(task), head, GIT_LIMITS)

    async def _revert(self, task: Task, target: str) -> str | TaskMove:
        """A revert has had no attempt, so it is made and checked here."""
        repository = self._remote.repository
        [made] = await self._repositories.squash(repository, target, [squash_of(task)], GIT_LIMITS)
        if made.conflicts:
            return TaskMove(
                TaskEvent.BLOCK,
                Reason.CONFLICT,
                f"it conflicts with {task.into} in {listing(made.conflicts)}",
            )
        if made.commit is None:
            return TaskMove(
                TaskEvent.BLOCK, Reason.MERGE, made.fault or f"{task.into} already has its change"
            )
        if (pipeline := self._context.factory.pipelines.get(task.pipeline)) and pipeline.verify:
            found = await self._verifier.verify(pipeline, repository, made.commit, task.taint)
            check = found.store_for(self._store, task.id, made.commit, in_queue=True)
            if move := outcomes.after_check(check):
                return replace(move, event=TaskEvent.BLOCK, feedback=None)
        return made.commit

    async def _propose(self, task: Task) -> None:
        pull, blank = pulls.publication(task), self._context.secrets.blank
        pipeline = self._context.factory.pipelines.get(task.pipeline)
        commands = [blank(shlex.join(command)) for command in (pipeline.verify if pipeline else ())]
        title = pulls.title(task)
        body = blank(pulls.body(task, self._store.checks.select("task = ?", task.id), commands))
        status = None
        if pull.number is None:
            self._note(task, was_proposed=True)
            proposal = Proposal(pull.branch, str(task.into), title, body)
            status = await self._github.open(self._remote, proposal, GH_LIMITS)
        else:
            await self._github.describe(self._remote, pull.number, title, body, GH_LIMITS)
        with self._store.transaction():
            if status:
                self._record_opened(task, status)
            self._note(task, is_published=True, fault=None)
            if self._is_wanted(task):
                number = status.number if status else pull.number
                self._transitions.update(task.id, detail=f"pull request #{number} is open")

    def _record_opened(self, task: Task, status: PullStatus) -> None:
        with self._store.transaction():
            self._note(task, number=status.number, url=status.url)
            self._store.events.add(
                events.PullRequestOpened(task=task.id, number=status.number, url=status.url)
            )
