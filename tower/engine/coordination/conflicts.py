"""Noticing unmerged paths in a checkout while a run works in it."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path

from tower.engine.core.context import Context
from tower.node import files
from tower.node.checkouts import git_dir
from tower.node.workspaces.git import GitFailed, git
from tower.rules.briefing import scrubbed
from tower.rules.friction import FrictionSignal
from tower.rules.records import Run


class Conflicts:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._conflicted: set[str] = set(context.store.setting("conflicted", []))
        self._unwatch: dict[str, Callable[[], None]] = {}
        self._looked_at: dict[str, float | None] = {}
        """For each project, the time of the index that git was last asked about."""
        context.signals.run_started.connect(self._run_started)
        context.signals.run_ended.connect(self._run_ended)

    def _run_started(self, run: Run) -> None:
        if _index(run).parent.is_dir():
            self._unwatch[run.id] = self._context.watcher.watch(_index(run), partial(self._look, run))
            self._look(run)

    def _run_ended(self, run: Run) -> None:
        if unwatch := self._unwatch.pop(run.id, None):
            unwatch()
            self._look(run)

    def _look(self, run: Run) -> None:
        changed_at = files.changed_at(str(_index(run)))
        if changed_at != self._looked_at.get(run.project):
            self._looked_at[run.project] = changed_at
            self._context.spawn(self._ask_git(run, changed_at))

    async def _ask_git(self, run: Run, changed_at: float | None) -> None:
        context = self._context
        with suppress(GitFailed):
            unmerged = bool(
                await git(run.project, "ls-files", "--unmerged", environment=scrubbed(context.environment))
            )
            is_news = unmerged != (run.project in self._conflicted)
            if is_news and (unmerged or self._looked_at[run.project] == changed_at):
                self._conflicted ^= {run.project}
                context.attempt(
                    lambda: context.store.set("conflicted", sorted(self._conflicted), durable=False)
                )
                if unmerged:
                    context.friction(FrictionSignal.MERGE_CONFLICT, run)


def _index(run: Run) -> Path:
    return Path(git_dir(run.project), "index")
