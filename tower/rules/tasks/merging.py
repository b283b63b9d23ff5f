"""The state machine of a merge queue.

The engine tells the machine what it sees and asks for the next step. It takes that step, reports the
result, and asks again.

    BUILD ──► VERIFY ──all passed──► ADVANCE ──► BUILD, or IDLE
      │        ▲  │                     │
      │        │  ├──a prefix passed────┘ and the search goes on in the rest
      │        └──┤ a failure is not yet explained
      │           ├──a task failed, the target passed, the task failed──► BLAME ──► BUILD
      │           └──the target failed twice──► BUILD and VERIFY each task alone ──► ADVANCE, or PAUSE
      └──a task conflicts with the target, or adds nothing to it──► REJECT

BUILD     Squash a batch onto the target's tip, one commit for each task. A batch is the first tasks of
          the oldest one's pipeline, so a task is only ever judged by its own pipeline's check.
REJECT    Hand back a task that gave no commit on the bare target. One that gave none on top of other tasks
          just waits for the next batch, since those may never merge.
VERIFY    Check some commits side by side. First that is the whole batch. If it fails, it is repeated once,
          beside evenly spaced prefixes of it, and each round narrows the search to the shortest that failed.
ADVANCE   Move the target to the longest prefix that passed. So the search ends with its suspect at the
          head of the batch, on the bare target.
BLAME     The suspect has failed both before and after the target passed. In any other order, what broke
          may be the machine.
PAUSE     The target fails, and no task fixes it. A task that arrives is still tried.

With four checks at a time, twenty tasks take one round, or at most five if one of them breaks the check.

Nothing here is stored. When the target moves or a task leaves the batch, what depended on it is forgotten,
and after a restart everything is.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import takewhile

_FAILURES_TO_BE_SURE = 2
_MOST_IN_A_BATCH = 32
"""Without a limit, a long queue takes so long to build that the target moves first, and so it only grows."""


@dataclass(frozen=True)
class Candidate:
    """A task in the queue."""

    task: str
    pipeline: str
    tip: str | None
    """The commit that was approved."""
    checks_at_once: int
    """Zero if its pipeline has no check."""


Selection = tuple[Candidate, ...]


@dataclass(frozen=True)
class Built:
    """What came of squashing a task onto those before it."""

    candidate: Candidate
    commit: str | None
    """`None` if it conflicts, or changes nothing."""
    conflicts: tuple[str, ...] = ()


@dataclass(frozen=True)
class BuildStep:
    selections: tuple[Selection, ...]
    """Each is squashed onto the target, apart from the others."""


@dataclass(frozen=True)
class RejectStep:
    built: Built


@dataclass(frozen=True)
class VerifyStep:
    pipeline: str
    commits: tuple[str, ...]


@dataclass(frozen=True)
class AdvanceStep:
    merged: tuple[Built, ...]
    is_flaky: bool


@dataclass(frozen=True)
class BlameStep:
    built: Built


@dataclass(frozen=True)
class PauseStep:
    pipeline: str
    """The one whose check the target fails."""


QueueStep = BuildStep | RejectStep | VerifyStep | AdvanceStep | BlameStep | PauseStep


class MergeMachine:
    def __init__(self) -> None:
        self.tip: str | None = None
        self._waiting: Selection = ()
        self._selections: list[Selection] = []
        """What was last built."""
        self._rejected: list[Built] = []
        self._batches: list[list[Built]] = []
        """There are several only while tasks are tried alone."""
        self._results: list[tuple[str, bool]] = []
        """Each commit that was checked for those batches, and whether it passed, oldest first."""
        self._tried: dict[str, set[Selection]] = {}
        """For each pipeline whose check the target fails: what has been built to fix it."""

    def holds(self, tip: str | None, waiting: Sequence[Candidate]) -> bool:
        """Return whether the work under way is still of use."""
        built = {each.candidate for batch in (self._rejected, *self._batches) for each in batch}
        return tip == self.tip and built <= set(waiting)

    def see(self, tip: str, waiting: Sequence[Candidate]) -> None:
        """Take in the target's tip, and the queue in its order."""
        if tip != self.tip:
            self._tried.clear()
        if not self.holds(tip, waiting):
            self._rejected, self._batches = [], []
        self.tip, self._waiting = tip, tuple(waiting)

    def next_step(self) -> QueueStep | None:
        """Return what to do, or `None` if the queue is empty."""
        if self._rejected:
            return RejectStep(self._rejected[0])
        if self._batches:
            if step := self._try_fixes() if self._target_fails else self._search(self._batches[0]):
                return step
            self._batches = []
        return self._choose()

    def built(self, batches: Sequence[Sequence[Built]]) -> None:
        """Take in the results of a `BuildStep`."""
        self._selections = [tuple(each.candidate for each in batch) for batch in batches]
        leading = (takewhile(lambda each: each.commit is None, batch) for batch in batches)
        self._rejected = list({each.candidate: each for batch in leading for each in batch}.values())
        self._batches = list(filter(None, ([each for each in batch if each.commit] for batch in batches)))
        self._results = []

    def checked(self, commit: str, *, passed: bool) -> None:
        """Take in a result of a `VerifyStep`, in the order of its commits."""
        self._results.append((commit, passed))

    def rejected(self) -> None:
        """The task of a `RejectStep` has left the queue."""
        del self._rejected[0]

    def advanced(self, commit: str) -> None:
        """The target has moved to a commit, and the tasks up to it have left the queue."""
        batch = self._batches[0] if self._batches else []
        commits = [each.commit for each in batch]
        rest = batch[commits.index(commit) + 1 :] if commit in commits else []
        self.tip, self._batches = commit, [rest] if rest else []
        self._tried.clear()

    @property
    def _target_fails(self) -> bool:
        return self._batches[0][0].candidate.pipeline in self._tried

    def _choose(self) -> BuildStep | PauseStep | None:
        for pipeline in dict.fromkeys(each.pipeline for each in self._waiting):
            members = tuple(each for each in self._waiting if each.pipeline == pipeline)
            if (tried := self._tried.get(pipeline)) is None:
                return BuildStep((members[:_MOST_IN_A_BATCH],))
            selections = dict.fromkeys((members, *((each,) for each in members)))
            if untried := [each for each in selections if each not in tried]:
                return BuildStep(tuple(untried[: members[0].checks_at_once]))
        return PauseStep(self._waiting[0].pipeline) if self._waiting else None

    def _search(self, batch: list[Built]) -> QueueStep | None:
        """Return the next step with a batch, or `None` if the target turns out to fail."""
        pipeline, width = batch[0].candidate.pipeline, batch[0].candidate.checks_at_once
        if not width:
            return AdvanceStep(tuple(batch), is_flaky=False)
        commits = [str(each.commit) for each in batch]
        if passed := [index for index, commit in enumerate(commits) if self._count(commit, passed=True)]:
            return self._advance(batch[: passed[-1] + 1])
        failed = [index for index, commit in enumerate(commits) if self._count(commit, passed=False)]
        if not failed:
            return VerifyStep(pipeline, (commits[-1],))
        if failed[0] == 0:
            return self._confirm(batch, commits[0])
        repeated = commits[-1:] if self._count(commits[-1], passed=False) < _FAILURES_TO_BE_SURE else []
        cuts = min(width - len(repeated), failed[0])
        lengths = ((failed[0] + 1) * cut // (cuts + 1) for cut in range(1, cuts + 1))
        return VerifyStep(pipeline, (*(commits[length - 1] for length in lengths), *repeated))

    def _confirm(self, batch: list[Built], suspect: str) -> VerifyStep | BlameStep | None:
        """Find whether the first task of a batch fails, or the target under it."""
        first, target = batch[0].candidate, str(self.tip)
        since = self._results[self._results.index((suspect, False)) :]
        if (target, True) in since:
            has_failed_again = (suspect, False) in since[since.index((target, True)) :]
            return BlameStep(batch[0]) if has_failed_again else VerifyStep(first.pipeline, (suspect,))
        if since.count((target, False)) < _FAILURES_TO_BE_SURE:
            return VerifyStep(first.pipeline, (target, suspect)[: first.checks_at_once])
        self._tried[first.pipeline] = {(first,), *self._selections}
        return None

    def _try_fixes(self) -> VerifyStep | AdvanceStep | None:
        """Return the next step with batches on a target that fails, or `None` if none of them fixes it."""
        pipeline = self._batches[0][0].candidate.pipeline
        ends = [str(batch[-1].commit) for batch in self._batches]
        for batch, end in zip(self._batches, ends, strict=True):
            if self._count(end, passed=True):
                return self._advance(batch)
        if unchecked := [end for end in dict.fromkeys(ends) if not self._count(end, passed=False)]:
            return VerifyStep(pipeline, tuple(unchecked))
        self._tried[pipeline].update(self._selections)
        return None

    def _advance(self, merged: list[Built]) -> AdvanceStep:
        return AdvanceStep(tuple(merged), is_flaky=self._count(str(merged[-1].commit), passed=False) > 0)

    def _count(self, commit: str, *, passed: bool) -> int:
        return self._results.count((commit, passed))
