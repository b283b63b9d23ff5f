"""Why a task is attempted again, and what that attempt is told about the earlier ones."""

from dataclasses import replace

from tower.rules.tasks.records import Task, TaskState, TaskText
from tower.rules.tasks.states import TaskEvent
from tower.text import one_line

_LONGEST_CAUSE = 1000
_PASSED = (TaskEvent.FINISH, TaskEvent.HOLD, TaskEvent.QUEUE)


def with_feedback(text: TaskText, event: TaskEvent, words: str) -> TaskText:
    """The operator's words hold for every later attempt. Tower's last finding holds until an attempt passes."""
    if words and event is TaskEvent.SEND_BACK:
        said = f"The operator sent this task back, saying:\n{words}"
        return replace(text, told=_paragraphs(text.told, said), feedback=_paragraphs(text.feedback, said))
    if words or event in _PASSED:
        return replace(text, feedback=_paragraphs(words, text.told))
    return text


def with_cause(text: TaskText, event: TaskEvent, task: Task, words: str) -> TaskText:
    """Note why a task, as it is after an event, waits for another attempt. Several causes add up."""
    if task.state is not TaskState.WAITING:
        return replace(text, cause="", fresh=False)
    operators = f"the operator said: {words}" if words else "the operator retried it"
    cause = {TaskEvent.REATTEMPT: task.detail, TaskEvent.SEND_BACK: operators}.get(event)
    return replace(text, cause=one_line("; ".join(filter(None, (text.cause, cause))), _LONGEST_CAUSE))


def finding(text: TaskText) -> str:
    """Return the part of the feedback that does not come from the operator."""
    return text.feedback.removesuffix(text.told).rstrip()


def _paragraphs(*parts: str) -> str:
    return "\n\n".join(filter(None, parts))
