"""Finds the uncommitted work under a path that is not an itinerary's own."""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cache, partial
from itertools import islice
from typing import NamedTuple

from tower.node.checkouts import checkout_of
from tower.node.files import disk
from tower.node.files.damage.checkout import Checkout, GitError
from tower.node.files.run_paths import RunPaths
from tower.rules.damage import output
from tower.rules.damage.ownership import Baseline, Ownership
from tower.rules.files.path_labels import has_private_name
from tower.rules.files.paths import ancestors, within

UNTRACKED, IGNORED = "??", "!!"
REPOSITORY = "a repository, with its history"
_MOST_IN_A_BASELINE = 20_000
_MOST_PATHSPECS = 200


class Found(NamedTuple):
    path: str
    why: str


class OthersWork:
    def __init__(self, paths: RunPaths, ownership: Ownership, environment: Mapping[str, str]) -> None:
        self._paths = paths
        self._ownership = ownership
        self.checkout: Callable[[str], Checkout] = cache(partial(Checkout, environment=environment))
        self._tracks = cache(Checkout.tracks)

    def baseline(self) -> Baseline:
        if (root := checkout_of(self._paths.workspace)) is None:
            return Baseline()
        checkout = self.checkout(root)
        try:
            found = self.among(checkout, checkout.status(root, (), untracked=True))
            files = tuple(each.path for each in islice(found, _MOST_IN_A_BASELINE))
        except GitError:
            return Baseline()
        return Baseline(files, checkout.commit("HEAD"), is_tracked=True)

    def under(self, root: str | None, paths: Sequence[str]) -> Iterator[Found]:
        """All that is in or under these paths, which are in the checkout at `root` or in none."""
        if root is None:
            for path in paths:
                if not any(map(partial(output.is_output, ignored=False), self._paths.name(path).split("/"))):
                    yield from self.files(path, "not in git", spares_output=True)
            return
        checkout, wanted = self.checkout(root), set(paths)
        pathspecs = [f":(literal){path}" for path in paths] if len(paths) <= _MOST_PATHSPECS else []
        entries = checkout.status(root, pathspecs, untracked=True)
        reached = [(code, path) for code, path in entries if not wanted.isdisjoint(ancestors(path))]
        # Git may name only the untracked folder that a path is in.
        folders = {path: code for code, path in entries if code in (UNTRACKED, IGNORED)}
        reached += ((folders[up], path) for path in paths for up in ancestors(path) if up in folders)
        yield from self.among(checkout, reached)
        for inner in checkout.submodules():
            if not wanted.isdisjoint(ancestors(inner)):
                yield from self.under(inner, [inner])

    def among(self, checkout: Checkout, entries: Sequence[tuple[str, str]]) -> Iterator[Found]:
        """Yield the work of others among some entries of `git status`."""
        for code, path in entries:
            if code not in (UNTRACKED, IGNORED):
                if self.is_anothers(path):
                    yield Found(path, "uncommitted changes")
            elif not self._is_in_output(checkout, path, ignored=code == IGNORED):
                why = "ignored, and not build output" if code == IGNORED else "untracked"
                yield from self.files(path, why, spares_output=True, ignored=code == IGNORED)

    def files(self, top: str, why: str, *, spares_output: bool, ignored: bool = False) -> Iterator[Found]:
        """Each file of another's at or under a path, in a steady order."""
        waiting = [top]
        while waiting:
            path = waiting.pop()
            name = os.path.basename(path)
            if spares_output and output.is_output(name, ignored=ignored):
                continue
            if name == ".git":
                if not self.made_repository(path):
                    yield Found(path, REPOSITORY)
            elif os.path.islink(path):
                continue  # It holds no work of its own.
            elif not os.path.isdir(path):
                if self.is_anothers(path):
                    yield Found(path, why)
            elif not (spares_output and _is_marked(path)):
                waiting += sorted((entry.path for entry in disk.entries(path)), reverse=True)

    def is_anothers(self, path: str) -> bool:
        ownership, changed_at = self._ownership, disk.changed_at(path)
        if changed_at is None:
            return False
        if self.holder(path):
            return True
        if self._paths.origin and within(path, self._paths.workspace):
            return False
        if not ownership.made(path, changed_at):
            return True
        if (since := ownership.mixed.get(path)) is None:
            return False
        root = checkout_of(os.path.dirname(path))
        return not (root and self.checkout(root).committed_since(path, since))

    def holder(self, path: str) -> str | None:
        """Return who has claimed a path, or a folder above it."""
        return next(filter(None, map(self._ownership.claims.get, ancestors(path))), None)

    def made_repository(self, git_folder: str) -> bool:
        """Whether the itinerary made a repository, judged by a file that git creates and seldom touches again."""
        if self._paths.origin and within(os.path.dirname(os.path.dirname(git_folder)), self._paths.workspace):
            return True
        parts = (f"{git_folder}/description", f"{git_folder}/objects/info", git_folder)
        made_at = next(filter(None, map(disk.changed_at, parts)), None)
        return made_at is None or self._ownership.made(git_folder, made_at)

    def _is_in_output(self, checkout: Checkout, path: str, *, ignored: bool) -> bool:
        """Whether a folder above it is build output. One that also holds tracked files is source."""
        above = (up for up in ancestors(path) if up != checkout.root and within(up, checkout.root))
        named = (
            up for up in above if output.is_output(os.path.basename(up), ignored=ignored) or _is_marked(up)
        )
        if ignored and not has_private_name(path):
            return any(named)
        return any(not self._tracks(checkout, folder) for folder in named)


def _is_marked(folder: str) -> bool:
    return any(os.path.exists(f"{folder}/{marker}") for marker in output.MARKERS)
