"""A git worktree for each itinerary that asks for one. Whatever is left in it is committed before it goes."""

import asyncio
import os
import shutil
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from tower.engine.children import child_environment
from tower.engine.context import Context, Signal
from tower.engine.git import GitFailed, checkout_of, git
from tower.engine.transcripts import last_words, put_away
from tower.factory.model import Agent, Pipeline
from tower.process.interface import Exit, Launch, Tree
from tower.rules.briefing import scrubbed
from tower.rules.itinerary import with_fault
from tower.rules.records import Itinerary
from tower.rules.refusal import Refusal
from tower.rules.taint import relative, within
from tower.runners.placeholders import expand
from tower.store.opening import StoreError
from tower.text import one_line


class _SetUpFailed(Exception):
    pass


class Worktrees:
    def __init__(self, context: Context) -> None:
        self.closed: Signal[str] = Signal()
        self._context = context
        self._store = context.store
        self._git = partial(git, environment=scrubbed(context.environment))
        self._turn = asyncio.Lock()
        self._busy: set[str] = set()
        self._failures: dict[str, Refusal] = {}
        self._set_ups: dict[str, Tree] = {}

    def work_dir(self, itinerary: Itinerary, agent: Agent) -> str:
        """An agent that works inside the repository works at the same place in the worktree."""
        folder = os.path.realpath(agent.work_dir)
        if itinerary.repository is None or not within(folder, itinerary.repository):
            return folder
        return os.path.normpath(f"{self._folder(itinerary.id)}/{relative(folder, itinerary.repository)}")

    def readiness(self, key: str, agent: Agent) -> Refusal | bool:
        """False while the itinerary's worktree is being made."""
        itinerary = self._store.itineraries[key]
        pipeline = self._context.factory.pipelines.get(itinerary.pipeline or "")
        if key in self._busy:
            return False
        if (
            pipeline is None
            or not pipeline.per_itinerary
            or (itinerary.set_up and os.path.isdir(self._folder(key)))
        ):
            return True
        if key in self._failures:
            return self._failures.pop(key)
        self._busy.add(key)
        self._context.spawn(self._prepare(key, pipeline, agent))
        return False

    def interrupt(self, key: str) -> None:
        if set_up := self._set_ups.get(key):
            set_up.end()

    def close(self, itinerary: Itinerary) -> bool:
        """Whether the itinerary's worktree is out of the way. If not, `closed` says when it is."""
        if itinerary.id in self._busy:
            return False
        if itinerary.repository is None:
            self._failures.pop(itinerary.id, None)
            return True
        self._busy.add(itinerary.id)
        self._context.spawn(self._close(itinerary, itinerary.repository))
        return False

    async def _prepare(self, key: str, pipeline: Pipeline, agent: Agent) -> None:
        try:
            async with self._turn:
                await self._add(self._store.itineraries[key], agent)
            if pipeline.setup:
                await self._set_up(key, pipeline, agent)
            self._change(key, set_up=True)
        except (GitFailed, _SetUpFailed, StoreError, OSError) as error:
            self._failures[key] = Refusal("workspace_failed", f"its worktree could not be made: {error}")
        self._done(key)

    async def _add(self, itinerary: Itinerary, agent: Agent) -> None:
        folder, branch = self._folder(itinerary.id), f"tower/{itinerary.id}"
        repository = itinerary.repository or checkout_of(os.path.realpath(agent.work_dir))
        if repository is None:
            raise GitFailed(
                f'{agent.work_dir} is in no git repository; run `git init`, or use `workspace = "shared"`'
            )
        if os.path.lexists(planted := f"{repository}/.git/commondir"):
            raise GitFailed(f"{planted} would have git take its settings from elsewhere; delete it")
        base = itinerary.base or await self._starting_point(itinerary, repository)
        # Stored first, so that a crash part-way leaves nothing that the next engine does not know of.
        self._change(itinerary.id, repository=repository, base=base)
        if itinerary.branch is not None and os.path.isdir(folder):
            return
        shutil.rmtree(folder, ignore_errors=True)
        start = [folder, branch] if await self._tip(repository, branch) else ["-b", branch, folder, base]
        await self._git(repository, "worktree", "add", "--force", "--force", "--quiet", *start)
        with self._store.transaction():
            self._change(itinerary.id, branch=branch)
            self._inherit_labels(itinerary)
            self._store.events.add("worktree.added", itinerary=itinerary.id, branch=branch, path=folder)

    async def _starting_point(self, itinerary: Itinerary, repository: str) -> str:
        source = self._store.itineraries.get(itinerary.source or "")
        if source is not None and source.branch and os.path.isdir(self._folder(source.id)):
            return await self._snapshot(source)
        for revision in (*((source.branch, source.base) if source else ()), "HEAD"):
            if revision and (commit := await self._tip(repository, revision)):
                return commit
        raise GitFailed(f"{repository} has no commit to start from; make one")

    async def _snapshot(self, itinerary: Itinerary) -> str:
        """A commit of all that is in a worktree, made without touching its index or its branch."""
        folder = self._folder(itinerary.id)
        index = Path(f"{folder}.index")
        aside = partial(
            git, folder, environment={**scrubbed(self._context.environment), "GIT_INDEX_FILE": str(index)}
        )
        for stale in (index, Path(f"{index}.lock")):
            stale.unlink(missing_ok=True)
        try:
            await aside("read-tree", "HEAD")
            await aside("add", "--all")
            tree = await aside("write-tree")
        finally:
            index.unlink(missing_ok=True)
        head, committed = (await aside("rev-parse", "HEAD", "HEAD^{tree}")).split()
        message = f"Keep what {itinerary.id} left uncommitted"
        return (
            head
            if tree == committed
            else await aside("commit-tree", "--no-gpg-sign", "-p", head, "-m", message, tree)
        )

    async def _set_up(self, key: str, pipeline: Pipeline, agent: Agent) -> None:
        context = self._context
        await context.released.wait()
        folder = Path(context.home.live, f"{key}.{os.urandom(3).hex()}")
        folder.mkdir(mode=0o700)
        argv = expand(pipeline.setup, {"factory_dir": str(context.factory.folder), "name": pipeline.name})
        environment = child_environment(context, (), {})
        cwd = Path(self.work_dir(self._store.itineraries[key], agent))
        cwd.mkdir(parents=True, exist_ok=True)
        tree = self._set_ups[key] = context.trees.start(Launch(folder, argv, environment, cwd))
        exited: asyncio.Future[Exit] = asyncio.get_running_loop().create_future()
        tree.on_exit(exited.set_result)
        deadline = context.timers.after(pipeline.timeout or context.factory.timeout, tree.end)
        exit = await asyncio.shield(exited)
        deadline.cancel()
        del self._set_ups[key]
        complaint = exit.error or last_words(context, folder)
        await put_away(context, folder, keep=False)
        if exit.code != 0:
            raise _SetUpFailed(f"`setup` ended with code {exit.code}: {one_line(complaint, 300)}")

    async def _close(self, itinerary: Itinerary, repository: str) -> None:
        key = itinerary.id
        kept: str | None = itinerary.branch
        fault = None
        try:
            async with self._turn:
                kept = await self._remove(itinerary, repository)
        except (GitFailed, OSError) as error:
            fault = f"its work could not be committed, so {self._folder(key)} stays: {error}"

        def record() -> None:
            with self._store.transaction():
                closed = self._change(key, repository=None, set_up=False, branch=kept)
                if fault:
                    self._store.itineraries.put(with_fault(closed, "worktree", fault))
                self._store.events.add("worktree.closed", itinerary=key, branch=kept, fault=fault)
            self._done(key)

        self._context.insist(record)

    async def _remove(self, itinerary: Itinerary, repository: str) -> str | None:
        """Returns the branch, if there is any work on it."""
        folder, branch = self._folder(itinerary.id), f"tower/{itinerary.id}"
        if os.path.isdir(folder):
            # From here on the folder may be half deleted, and must never be taken for the itinerary's work.
            if itinerary.branch is not None:
                await self._keep_work(itinerary, branch)
            os.replace(folder, doomed := f"{folder}.{os.urandom(3).hex()}.gone")
            await asyncio.to_thread(shutil.rmtree, doomed, ignore_errors=True)
        with suppress(GitFailed):
            await self._git(repository, "worktree", "remove", "--force", "--force", folder)
        tip = await self._tip(repository, branch)
        if tip is not None and tip == itinerary.base:
            await self._git(repository, "branch", "--delete", "--force", branch)
            return None
        return branch if tip else None

    async def _keep_work(self, itinerary: Itinerary, branch: str) -> None:
        folder = self._folder(itinerary.id)
        commit = await self._snapshot(itinerary)
        added = await self._git(folder, "diff-tree", "-r", "--diff-filter=AM", str(itinerary.base), commit)
        if any(line.split()[1] == "160000" for line in added.splitlines()):
            raise GitFailed("it holds another repository, whose files no commit here would keep")
        tip = await self._tip(folder, branch)
        if tip and await self._git(folder, "rev-list", "--max-count=1", tip, f"^{commit}"):
            # An agent left the branch after committing to it; both lines of work are kept.
            message = f"Keep both lines of {itinerary.id}'s work"
            parents = ("-p", commit, "-p", tip)
            commit = await self._git(
                folder, "commit-tree", "--no-gpg-sign", *parents, "-m", message, f"{commit}^{{tree}}"
            )
        await self._git(folder, "update-ref", f"refs/heads/{branch}", commit)

    async def _tip(self, repository: str, revision: str) -> str | None:
        try:
            return await self._git(repository, "rev-parse", "--verify", "--quiet", f"{revision}^{{commit}}")
        except GitFailed:
            return None

    def _inherit_labels(self, itinerary: Itinerary) -> None:
        """A file is no less private for having come by way of a branch."""
        if itinerary.source is not None:
            old, new = self._folder(itinerary.source), self._folder(itinerary.id)
            for file in tuple(self._store.files.live.values()):
                if within(file.id, old):
                    self._store.files.put(
                        replace(file, id=f"{new}/{relative(file.id, old)}", itinerary=itinerary.id)
                    )

    def _change(self, key: str, **changes: Any) -> Itinerary:
        with self._store.transaction():
            return self._store.itineraries.put(replace(self._store.itineraries[key], **changes))

    def _done(self, key: str) -> None:
        self._busy.discard(key)
        self._context.insist(partial(self.closed, key))

    def _folder(self, key: str) -> str:
        return f"{self._context.home.worktrees}/{key}"
