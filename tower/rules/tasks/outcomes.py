"""Decides what becomes of a task once an attempt has ended, and once its work has been checked."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from tower.factory.model import Agent, Pipeline
from tower.rules.files.paths import ancestors, globs, relative, within
from tower.rules.flights.itinerary import TAKEN_OVER, UNFINISHED, reported_fault
from tower.rules.records import Itinerary, ItineraryState
from tower.rules.refusal import listing
from tower.rules.tasks.records import Check, CheckResult, Reason, Task
from tower.rules.tasks.states import TaskEvent

CI_CONFIGURATION = (
    *("/.github/workflows", "/.github/actions", "/.gitea/workflows", "/.forgejo/workflows"),
    *("/.gitlab-ci.yml", "/.gitlab/ci", "/.circleci", "/.buildkite", "/.woodpecker*", "/.drone.yml"),
    *("/.travis.yml", "/.cirrus.yml", "/appveyor.yml", "/.appveyor.yml", "/bitbucket-pipelines.yml"),
    *("azure-pipelines*.yml", "/.azure-pipelines", "Jenkinsfile", "cloudbuild.y*ml", "buildspec.yml"),
)


@dataclass(frozen=True)
class TaskMove:
    event: TaskEvent
    reason: Reason | None = None
    detail: str | None = None
    feedback: str | None = None


@dataclass(frozen=True)
class Conduct:
    """What `merge = "auto"` asks of the way in which a task's work was made."""

    reported_done: bool
    denied: Sequence[str]
    """The calls that were denied, in any attempt."""
    protected: Sequence[str]
    """The protected files that it changes."""
    inherited: Sequence[str] = ()
    """The tasks whose work it started from, by a spawn or a deferral, and that may not merge themselves."""


def before_attempt(task: Task, entry: Agent) -> TaskMove | None:
    """Block a marked task whose entry agent is `trusted_only`. No run sends its flight, so the gate cannot hold it."""
    has_passed_the_gate = task.added_in is not None and not task.attempts
    if not (task.is_untrusted and entry.trusted_only) or task.admitted or has_passed_the_gate:
        return None
    detail = (
        f"{entry.name} is `trusted_only`; read the task, and retry it to let it through: {task.taint.mark[0]}"
    )
    return TaskMove(TaskEvent.BLOCK, Reason.UNTRUSTED, detail)


def after_failure(attempt: Itinerary) -> TaskMove | None:
    """Block the task of an attempt that did not succeed."""
    if attempt.state is ItineraryState.SUCCEEDED:
        return None
    if words := attempt.faults.get(TAKEN_OVER):
        return _blocked(Reason.TAKEOVER, words)
    if attempt.state is ItineraryState.ABORTED:
        return TaskMove(TaskEvent.BLOCK, Reason.CANCELLED, "its attempt was cancelled")
    if words := reported_fault(attempt):
        return _blocked(Reason.AGENT, words)
    if list(attempt.faults) == [UNFINISHED]:
        return _blocked(Reason.CONFLICT, attempt.faults[UNFINISHED])
    return TaskMove(TaskEvent.BLOCK, Reason.RUN_FAILED, next(iter(attempt.faults.values())))


def without_change(task: Task, attempt: Itinerary, pipeline: Pipeline) -> TaskMove | None:
    """Block a task that has nothing to merge, or nothing to merge it into."""
    if pipeline.merge == "none":
        return None
    if task.into is None or attempt.base is None:
        detail = "its attempt began before its pipeline was set to merge; retry it"
        return TaskMove(TaskEvent.BLOCK, Reason.RUN_FAILED, detail)
    if task.files:
        return None
    return _blocked(Reason.NO_CHANGE, "it changed no file" + (f": {task.report}" if task.report else ""))


def after_check(check: Check) -> TaskMove | None:
    """Decide what a check that did not pass leads to. No attempt can fix a command that does not start."""
    if check.result is CheckResult.PASSED:
        return None
    if check.result is CheckResult.NOT_STARTED:
        return TaskMove(TaskEvent.BLOCK, Reason.VERIFY, f"`{check.command}` could not start: {check.output}")
    failure = f"`{check.command}` {'timed out' if check.result is CheckResult.TIMED_OUT else 'failed'}"
    last_line = check.output.strip().rpartition("\n")[2]
    return TaskMove(
        TaskEvent.REATTEMPT,
        Reason.VERIFY,
        f"{failure}: {last_line}".removesuffix(": "),
        f"Tower checked the last attempt's work, and {failure}. The end of its output:\n{check.output}",
    )


def after_passing(task: Task, pipeline: Pipeline, conduct: Conduct) -> TaskMove:
    if pipeline.merge == "none":
        return TaskMove(TaskEvent.FINISH)
    # A task that began under another `merge` goes where it was made for, but not unasked.
    if (pipeline.merge == "review" or task.remote != pipeline.pushes_to) and not task.is_untrusted:
        return TaskMove(TaskEvent.HOLD)
    doubts = []
    if task.is_untrusted:
        doubts.append((Reason.UNTRUSTED, f"its work follows untrusted text: {task.taint.mark[0]}"))
    if task.is_private:
        doubts.append((Reason.PRIVATE, "its work carries the label private"))
    if conduct.protected:
        doubts.append((Reason.PROTECTED, f"it changes protected files: {listing(conduct.protected, most=5)}"))
    if conduct.inherited:
        sources = listing(conduct.inherited, most=3)
        doubts.append((Reason.INHERITED, f"it includes the work of {sources}, which has not been accepted"))
    # A pull request is itself reviewed, so it is held only for what a push could do.
    if conduct.denied and not task.remote:
        doubts.append((Reason.DENIED, f"calls were denied: {listing(conduct.denied, most=3)}"))
    if not (conduct.reported_done or task.remote):
        doubts.append((Reason.NO_OUTCOME, "it did not end with a report whose outcome is `done`"))
    if not doubts:
        return TaskMove(TaskEvent.QUEUE)
    return TaskMove(TaskEvent.HOLD, doubts[0][0], "; ".join(why for _, why in doubts))


def protected_files(
    task: Task, pipeline: Pipeline, factory_dir: str, factory_files: Iterable[str]
) -> list[str]:
    """Return the files of a task that always need review. All paths but the task's are absolute.

    The pipeline's globs start from the repository's root, and also from the factory's folder.
    """
    root, own = str(task.repository), globs(pipeline.protected)
    # A changed file that stands where one of their folders does is a link, or a submodule.
    factory = {above.casefold() for path in factory_files for above in ancestors(path)}

    def is_protected(file: str) -> bool:
        path = f"{root}/{file}"
        return (
            path.casefold() in factory
            or globs(CI_CONFIGURATION).match_file(file)
            or own.match_file(file)
            or (within(path, factory_dir) and own.match_file(relative(path, factory_dir)))
        )

    return list(filter(is_protected, task.files))


def _blocked(reason: Reason, detail: str) -> TaskMove:
    return TaskMove(TaskEvent.BLOCK, reason, detail, f"The last attempt ended like this: {detail}")
