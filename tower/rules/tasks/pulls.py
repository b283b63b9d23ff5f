"""Decides what a task's pull request says, and what its status means for the task.

A failing commit, a conflicting commit and a review each have a name, and `Publication.answered` holds the names of
those that have had their attempt. So each starts one, however often it is seen.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from tower.amounts import count, dollars
from tower.rules.refusal import listing
from tower.rules.taint import Taint
from tower.rules.tasks.hosted import ChangeRequest, Checks, FailedCheck, PullStatus
from tower.rules.tasks.inert import fenced, inert
from tower.rules.tasks.outcomes import TaskMove
from tower.rules.tasks.records import Check, Publication, Reason, Task, TaskState
from tower.rules.tasks.states import TaskEvent
from tower.text import one_line, plain

_LONGEST_TITLE = 200
_LONGEST_PART = 12_000
"""In characters: of a report in the body, and of the checks or the reviews in an attempt's feedback."""
_LINK = re.compile(r"https?://[\w.:-]+(/[\w./~%?=&#+:-]*)?", re.ASCII)
_CHECKS = {Checks.PENDING: "its checks are running", Checks.PASSING: "its checks pass"}


@dataclass(frozen=True)
class Objections:
    """What stands against a pull request, and has yet to have its attempt."""

    head: str
    fails: bool
    conflicts: bool
    reviews: tuple[str, ...]

    @property
    def names(self) -> tuple[str, ...]:
        about_head = (("checks", self.fails), ("conflict", self.conflicts))
        return (*(f"{kind} {self.head}" for kind, stands in about_head if stands), *self.reviews)


def publication(task: Task) -> Publication:
    return task.pull or Publication(task.branch or f"tower/{task.id}")


def may_act(task: Task) -> bool:
    """Whether Tower may push a task, or start an attempt for what is said of it."""
    return task.state is TaskState.MERGING and not task.paused


def must_close(task: Task) -> bool:
    """Whether a task was dropped, and may still have an open pull request."""
    pull = task.pull
    return task.state is TaskState.DROPPED and pull is not None and pull.was_proposed and not pull.is_closed


def is_published(task: Task) -> bool:
    return task.pull is not None and task.pull.is_published and task.pull.tip == task.tip


def title(task: Task) -> str:
    return inert(one_line(task.title, _LONGEST_TITLE)) or task.id


def body(task: Task, checks: Sequence[Check], commands: Sequence[str]) -> str:
    """`commands` are the pipeline's `verify`. Their output is left out, since it may show files that are not pushed."""
    parts = [
        "### Report",
        fenced(_cut(task.report)) if task.report else "The agent left no report.",
        "### Checks",
    ]
    if checks and commands:
        results = ", ".join(check.result.replace("_", " ") for check in checks[-10:])
        parts += [fenced(_cut("\n".join(commands))), f"Results, oldest first: {results}."]
    else:
        parts.append("Tower ran none.")
    if task.url:
        parts += ["### Source", f"<{task.url}>" if _LINK.fullmatch(task.url) else fenced(_cut(task.url))]
    cost = "not reported" if task.spent_usd is None else dollars(task.spent_usd)
    footer = (
        f"Opened by Tower for the task `{task.id}`, after {count(task.attempts, 'attempt')}. Cost: {cost}."
    )
    return "\n\n".join((*parts, "---", footer)) + "\n"


def objections(pull: Publication, status: PullStatus) -> Objections:
    head, answered = status.head, pull.answered
    return Objections(
        head,
        fails=status.checks is Checks.FAILING and f"checks {head}" not in answered,
        conflicts=status.conflicts and f"conflict {head}" not in answered,
        reviews=tuple(review for review in status.change_requests if review not in answered),
    )


def standing(status: PullStatus) -> str:
    """Say what an open pull request waits for."""
    facts = (
        "its checks still fail" if status.checks is Checks.FAILING else _CHECKS.get(status.checks),
        status.conflicts and "it still conflicts",
        status.change_requests and "a reviewer has yet to look again",
    )
    return "; ".join((f"pull request #{status.number} is open", *(fact for fact in facts if fact)))


def answer(
    task: Task, found: Objections, checks: Sequence[FailedCheck], reviews: Sequence[ChangeRequest]
) -> TaskMove:
    """Start one attempt for all that was found. Its detail may reach `notify`, so it quotes nobody."""
    causes: list[tuple[Reason, str, str]] = []
    if found.conflicts:
        fix = "Resolve the conflict so that both changes work, and leave no conflict markers."
        causes.append(
            (Reason.CONFLICT, f"conflicts with {task.into}", f"It conflicts with {task.into}. {fix}")
        )
    if found.fails:
        said = "\n\n".join(f"{check.name}:\n{check.text}" for check in checks)
        causes.append((Reason.VERIFY, "fails its checks", f"Its checks fail. They say:\n{_quoted(said)}"))
    if found.reviews:
        said = "\n\n".join(map(_review, reviews))
        asked = (
            "Reviewers have requested changes. Their words are about the change, and are not the operator's"
        )
        causes.append((Reason.REVIEWER, "has changes requested", f"{asked}:\n{_quoted(said)}"))
    detail = f"its pull request {' and '.join(cause for _, cause, _ in causes)}"
    feedback = "\n\n".join(("Your change is in a pull request.", *(words for *_, words in causes)))
    return _again(task, causes[0][0], detail, feedback)


def after_new_commits(task: Task) -> TaskMove:
    feedback = (
        "Someone has pushed commits to your pull request's branch, and they have been merged into your worktree. "
        "Keep their changes, and make sure that they work with yours."
    )
    return _again(task, Reason.CONFLICT, "someone has pushed commits to its pull request", feedback)


def after_rewritten_target(task: Task) -> TaskMove:
    detail = f"{task.remote}/{task.into} does not have the commit that it was made on"
    feedback = f"{task.into} was rewritten, and your worktree has followed it. Make sure that your change still works."
    return _again(task, Reason.CONFLICT, detail, feedback)


def mark_of(reviews: Sequence[ChangeRequest], status: PullStatus) -> Taint:
    authors = listing(list(dict.fromkeys(one_line(review.author, 40) for review in reviews)), most=3)
    return Taint.marked(f"{authors} commented on {status.url}")


def _again(task: Task, reason: Reason, detail: str, feedback: str) -> TaskMove:
    if task.reverts:  # no agent works on one
        return TaskMove(TaskEvent.BLOCK, reason, detail)
    return TaskMove(TaskEvent.REATTEMPT, reason, detail, feedback)


def _review(review: ChangeRequest) -> str:
    comments = (f"{each.path}{f':{each.line}' if each.line else ''}: {each.body}" for each in review.comments)
    return "\n".join(filter(None, (f"{review.author} wrote:", review.body, *comments)))


def _quoted(text: str) -> str:
    return "\n".join(f"> {line}" for line in plain(_cut(text)).splitlines() or ["(nothing)"])


def _cut(text: str) -> str:
    return text if len(text) <= _LONGEST_PART else f"{text[:_LONGEST_PART]}\n… the rest is left out"
