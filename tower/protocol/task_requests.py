"""The requests about tasks. Each `id` is a task's id, its key, or a unique prefix of either."""

from __future__ import annotations

from tower.protocol.requests import StoreChange, StoreQuery

TYPE_CHECKING = False
if TYPE_CHECKING:
    from tower.protocol import fields, task_views  # noqa: F401
    from tower.protocol.requests import R  # noqa: F401


class TaskChange(StoreChange["R"]):
    """A request that changes the backlog. When no engine runs, it is stored for the next."""


class ListTasks(StoreQuery["task_views.TaskList"], op="tasks.list"):
    recent: fields.Count | None = None
    """How many ended tasks it holds; all unless set."""


class GetTask(StoreQuery["task_views.TaskDetails"], op="tasks.get"):
    id: str


class GetTaskPatch(StoreQuery["task_views.TaskPatch"], op="tasks.patch"):
    id: str


class SummariseWork(StoreQuery["task_views.WorkSummary"], op="tasks.summary"):
    since: float | None = None
    """A day unless set."""


class AddTask(TaskChange["task_views.AddedTasks"], op="tasks.add"):
    title: str
    body: str = ""
    pipeline: str | None = None
    key: str | None = None
    after: fields.Texts | None = None
    priority: fields.Priority = 0


class ImportTasks(TaskChange["task_views.AddedTasks"], op="tasks.import"):
    """Adds all or nothing."""

    text: str
    """A backlog file's text."""
    source: str
    """Its name, for messages."""
    pipeline: str | None = None


class EditTask(TaskChange["task_views.EditedTask"], op="tasks.edit"):
    """Changes the fields that are given."""

    id: str
    title: str | None = None
    body: str | None = None
    after: fields.Texts | None = None
    priority: fields.Priority | None = None


class ApproveTasks(TaskChange["task_views.ChangedTasks"], op="tasks.approve"):
    ids: fields.Texts
    tip: str | None = None
    """The commit that the operator saw. The approval is refused if the task has another."""


class RetryTasks(TaskChange["task_views.ChangedTasks"], op="tasks.retry"):
    """Gives blocked tasks new attempts, and resumes the paused queues of those that are merging."""

    ids: fields.Texts
    fresh: bool = False


class DropTasks(TaskChange["task_views.ChangedTasks"], op="tasks.drop"):
    ids: fields.Texts


class RevertTask(TaskChange["task_views.ChangedTasks"], op="tasks.revert"):
    """Answers with the new task, which undoes the given one."""

    id: str


class TellTask(TaskChange["task_views.Told"], op="tell"):
    """`id` may also name a run or an itinerary."""

    id: str
    text: str
    fresh: bool = False
