"""A git worktree for each itinerary that asks for one. Whatever is left in it is committed before it goes."""

import asyncio
import os
import shutil
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from tower.engine.core.child_env import child_environment
from tower.engine.core.context import Context, Signal
from tower.engine.core.transcripts import last_words, put_away
from tower.factory.model import Agent, Pipeline
from tower.node.checkouts import checkout_of
from tower.node.workspaces.git import GitFailed, git
from tower.node.workspaces.snapshots import Snapshots
from tower.process.interface import Exit, Launch
from tower.protocol import events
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
        self._snapshots = Snapshots(scrubbed(context.environment))
        self._turn = asyncio.Lock()
        self._busy: set[str] = set()
        self._failures: dict[str, Refusal] = {}
        self._unwanted: dict[str, asyncio.Future[None]] = {}
        """For each worktree that is being made, what is done once no flight needs it."""

    @property
    def preparing(self) -> int:
        return len(self._unwanted)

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
        self._unwanted[key] = asyncio.get_running_loop().create_future()
        self._context.spawn(self._prepare(key, pipeline, agent))
        return False

    def close(self, itinerary: Itinerary) -> bool:
        """Whether the itinerary's worktree is out of the way. If not, `closed` says when it is."""
        if (unwanted := self._unwanted.get(itinerary.id)) and not unwanted.done():
            unwanted.set_result(None)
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
        finally:
            del self._unwanted[key]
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
        start = (
            [folder, branch]
            if await self._snapshots.tip(repository, branch)
            else ["-b", branch, folder, base]
        )
        await self._git(repository, "worktree", "add", "--force", "--force", "--quiet", *start)
        with self._store.transaction():
            self._change(itinerary.id, branch=branch)
            self._inherit_labels(itinerary)
            self._store.events.add(events.WorktreeAdded(itinerary=itinerary.id, branch=branch, path=folder))

    async def _starting_point(self, itinerary: Itinerary, repository: str) -> str:
        source = self._store.itineraries.get(itinerary.source or "")
        if source is not None and source.branch and os.path.isdir(self._folder(source.id)):
            return await self._snapshots.take(self._folder(source.id))
        for revision in (*((source.branch, source.base) if source else ()), "HEAD"):
            if revision and (commit := await self._snapshots.tip(repository, revision)):
                return commit
        raise GitFailed(f"{repository} has no commit to start from; make one")

    async def _set_up(self, key: str, pipeline: Pipeline, agent: Agent) -> None:
        context, unwanted = self._context, self._unwanted[key]
        released = context.spawn(context.released.wait())
        await asyncio.wait((released, unwanted), return_when=asyncio.FIRST_COMPLETED)
        released.cancel()
        if unwanted.done():
            raise _SetUpFailed("it was cancelled")
        folder = Path(context.home.live, f"{key}.{os.urandom(3).hex()}")
        folder.mkdir(mode=0o700)
        argv = expand(pipeline.setup, {"factory_dir": str(context.factory.folder), "name": pipeline.name})
        environment = child_environment(context, (), {})
        cwd = Path(self.work_dir(self._store.itineraries[key], agent))
        cwd.mkdir(parents=True, exist_ok=True)
        tree = context.processes.start(Launch(folder, argv, environment, cwd))
        unwanted.add_done_callback(lambda _: tree.end())
        exited: asyncio.Future[Exit] = asyncio.get_running_loop().create_future()
        tree.on_exit(exited.set_result)
        deadline = context.timers.after(pipeline.timeout or context.factory.timeout, tree.end)
        exit = await asyncio.shield(exited)
        deadline.cancel()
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
                self._store.events.add(events.WorktreeClosed(itinerary=key, branch=kept, fault=fault))
            self._done(key)

        self._context.insist(record)

    async def _remove(self, itinerary: Itinerary, repository: str) -> str | None:
        """Returns the branch, if there is any work on it."""
        folder, branch = self._folder(itinerary.id), f"tower/{itinerary.id}"
        if os.path.isdir(folder):
            # From here on the folder may be half deleted, and must never be taken for the itinerary's work.
            if itinerary.branch is not None:
                await self._snapshots.keep(folder, branch, str(itinerary.base))
            os.replace(folder, doomed := f"{folder}.{os.urandom(3).hex()}.gone")
            await asyncio.to_thread(shutil.rmtree, doomed, ignore_errors=True)
        with suppress(GitFailed):
            await self._git(repository, "worktree", "remove", "--force", "--force", folder)
        tip = await self._snapshots.tip(repository, branch)
        if tip is not None and tip == itinerary.base:
            await self._git(repository, "branch", "--delete", "--force", branch)
            return None
        return branch if tip else None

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
