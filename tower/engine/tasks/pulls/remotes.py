"""The tasks that merge by pull request, with a worker for each repository and remote."""

from tower.engine.core.context import Context, Signal
from tower.engine.tasks.pulls.worker import RemoteWorker
from tower.engine.tasks.transitions import Transitions
from tower.engine.tasks.verifier import Verifier
from tower.node.github.interface import Remote
from tower.rules.tasks import pulls
from tower.rules.tasks.records import Task, TaskState


class PullRequests:
    def __init__(self, context: Context, transitions: Transitions, verifier: Verifier) -> None:
        self.rested: Signal[()] = Signal()
        """`is_busy` may have become false."""
        self._context = context
        self._transitions = transitions
        self._verifier = verifier
        self._tasks = context.store.tasks.index(_remote_of)
        self._workers: dict[Remote, RemoteWorker] = {}
        self._closing: dict[str, Remote] = {}
        """The dropped tasks whose pull requests have yet to be closed."""
        self._active: set[str] = set()
        """The tasks that were merging, and not paused, when they last changed."""

    @property
    def is_busy(self) -> bool:
        """Whether there is something to push, open or look at. An open pull request keeps no engine."""
        return not self._context.stopped and any(not worker.is_resting for worker in self._workers.values())

    def is_catching_up(self) -> bool:
        """Return whether a pull request may have ended while no engine ran."""
        return any(not worker.has_looked for worker in self._workers.values())

    def begin(self) -> None:
        self._transitions.changed.connect(self._task_changed)
        for remote in tuple(self._tasks.groups()):
            self._active.update(task.id for task in self._tasks.members(remote) if pulls.may_act(task))
            self._wake(remote, to_look=True)
        for task in self._context.store.tasks.select("state = ? AND pull IS NOT NULL", TaskState.DROPPED):
            self._task_changed(task, task.state)

    def look_now(self, task: Task) -> None:
        if (remote := _remote_of(task)) and (worker := self._workers.get(remote)):
            worker.wake(to_look=True)

    def _task_changed(self, task: Task, _before: TaskState | None) -> None:
        remote = _remote_of(task)
        if not (remote and pulls.must_close(task)):
            self._closing.pop(task.id, None)
        elif task.id not in self._closing:
            self._closing[task.id] = remote
            self._wake(remote, to_look=True)
        if not (remote and pulls.may_act(task)):
            self._active.discard(task.id)
        elif task.id not in self._active:
            self._active.add(task.id)
            self._wake(remote, to_look=task.pull is not None)

    def _members(self, remote: Remote) -> list[Task]:
        closing = (self._context.store.tasks.get(key) for key, at in self._closing.items() if at == remote)
        return [*self._tasks.members(remote), *filter(None, closing)]

    def _wake(self, remote: Remote, *, to_look: bool) -> None:
        if worker := self._workers.get(remote):
            worker.wake(to_look=to_look)
            return
        self._workers[remote] = worker = RemoteWorker(
            self._context,
            remote,
            lambda: self._members(remote),
            transitions=self._transitions,
            verifier=self._verifier,
        )
        worker.rested.connect(self._announce)
        self._context.spawn(self._work(remote, worker))

    async def _work(self, remote: Remote, worker: RemoteWorker) -> None:
        await worker.run()
        del self._workers[remote]
        self._announce()

    def _announce(self) -> None:
        self.rested()
        self._context.signals.wake()


def _remote_of(task: Task) -> Remote | None:
    """A task is followed from its first push to its end, in whatever state it is meanwhile."""
    is_followed = task.state is TaskState.MERGING or task.pull is not None
    return Remote(task.repository, task.remote) if task.repository and task.remote and is_followed else None
