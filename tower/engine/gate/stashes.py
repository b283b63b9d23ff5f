"""Gives runs turns at a repository's stash, and so knows whose each entry is."""

import asyncio
import time
from contextlib import suppress
from dataclasses import dataclass, field

from tower.engine.core.context import Context
from tower.engine.core.live_runs import LiveRun
from tower.rules.shell.shared_git import StashUse, stash_objection

_LONGEST_WAIT = 60.0
_BRIEF_TURN = 1.0
"""How long a command that runs nothing slow keeps its turn, if its end is not reported."""
_BUSY = (
    "another run's command is using the stash, which every worktree shares; try again later, or compare with "
    "a copy of HEAD in a temporary folder (`git archive HEAD | tar -x -C FOLDER`)"
)


@dataclass
class _Turn:
    run: str
    itinerary: str
    use: StashUse
    in_background: bool
    lapses_at: float
    ended_at: float | None = None
    ended: asyncio.Event = field(default_factory=asyncio.Event)


class Stashes:
    def __init__(self, context: Context) -> None:
        self._store = context.store
        self._turns: dict[str, _Turn] = {}
        """The latest in each repository."""
        self._owners: dict[str, dict[str, str]] = {}
        """By repository and commit: the itinerary that made each entry."""
        context.signals.run_ended.connect(lambda run: self.end_turn(run.id, has_ended=True))

    def end_turn(self, run: str, *, has_ended: bool = False) -> None:
        """The run's command is over: its result or its next call has come, or the run has ended."""
        for turn in self._turns.values():
            if turn.run == run and turn.ended_at is None and (has_ended or not turn.in_background):
                turn.ended_at = time.time()
                turn.ended.set()

    async def waited(self, run: LiveRun, use: StashUse) -> bool:
        """Wait for another run's turn to end. If so, the stash must be looked at again."""
        if turn := self._anothers_turn(run, use):
            with suppress(TimeoutError):
                await asyncio.wait_for(turn.ended.wait(), min(_LONGEST_WAIT, turn.lapses_at - time.time()))
            return turn.use.is_brief or self._anothers_turn(run, use) is not turn
        latest = self._turns.get(use.repository)
        return latest is not None and use.seen_at < (latest.ended_at or 0) <= time.time()

    def objection(self, run: LiveRun, use: StashUse) -> str | None:
        if self._anothers_turn(run, use):
            return _BUSY
        itinerary, owners = self._store.itineraries[run.record.itinerary], self._owners_now(use)
        task = self._store.tasks.live.get(itinerary.task or "")
        # These outlast the engine's memory, and cover what a script stashed unasked.
        branches = (
            (f"tower/{itinerary.id}", itinerary.branch, task and task.branch) if itinerary.repository else ()
        )
        own = {
            entry.commit
            for entry in use.entries
            if owners.get(entry.commit) == itinerary.id or entry.branch in branches
        }
        return stash_objection(use, own)

    def begin_turn(self, run: LiveRun, use: StashUse, *, in_background: bool) -> None:
        self._owners[use.repository] = self._owners_now(use)
        lapses_at = time.time() + _BRIEF_TURN if use.is_brief else float("inf")
        self._turns[use.repository] = _Turn(run.id, run.record.itinerary, use, in_background, lapses_at)

    def _anothers_turn(self, run: LiveRun, use: StashUse) -> _Turn | None:
        turn = self._turns.get(use.repository)
        is_open = turn and turn.run != run.id and turn.ended_at is None and time.time() < turn.lapses_at
        return turn if is_open else None

    def _owners_now(self, use: StashUse) -> dict[str, str]:
        """An entry that appeared on a run's branch during its turn is its itinerary's."""
        known = self._owners.get(use.repository, {})
        owners = {entry.commit: known[entry.commit] for entry in use.entries if entry.commit in known}
        if turn := self._turns.get(use.repository):
            made = [
                entry.commit
                for entry in reversed(use.entries)
                if entry not in turn.use.entries
                and (entry.branch == turn.use.branch or turn.use.switches_branch)
                and entry.at <= (turn.ended_at or time.time())
            ]
            pushes = sum(step.action == "push" for step in turn.use.steps)
            owners |= dict.fromkeys(made[:pushes], turn.itinerary)
        return owners
