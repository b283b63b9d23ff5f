"""Turns each destructive step of a command into the losses that it would cause now."""

import glob
import os
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from fnmatch import fnmatchcase
from functools import cache
from itertools import islice

from tower.node.checkouts import checkout_of
from tower.node.files import disk
from tower.node.files.damage import branches
from tower.node.files.damage.checkout import Checkout, GitError
from tower.node.files.damage.work import IGNORED, REPOSITORY, UNTRACKED, Found, OthersWork
from tower.node.files.run_paths import RunPaths
from tower.rules.calls import Call
from tower.rules.damage.losses import MOST_COUNTED, Loss
from tower.rules.damage.ownership import Ownership
from tower.rules.files.paths import globs, relative, within
from tower.rules.shell import Analysis
from tower.rules.shell.harms import Delete, Discard, ForcePush, Harm, MoveBranch, Overwrite, Unclear
from tower.rules.shell.words import join

_TEMPORARY = ("/tmp", "/var/tmp", "/var/folders", "/dev/shm")
_IN_GIT = re.compile(
    r"(.*/\.git)(/(HEAD|config|index|packed-refs|(objects|refs|logs|modules|worktrees)(/.*)?))?(?<!\.lock)"
)
_MAKE_FOLDERS = ("mkdir", "git clone", "git init", "git worktree")
_OUTSIDE = "outside the workspace"


class Assessment:
    def __init__(
        self, paths: RunPaths, call: Call, ownership: Ownership, environment: Mapping[str, str]
    ) -> None:
        self._paths = paths
        self._ownership = ownership
        self._work = OthersWork(paths, ownership, environment)
        self._cwd = disk.resolve(call.cwd or ".", paths.scope.work_dir, paths.user_home)
        temporary = (*_TEMPORARY, environment.get("TMPDIR") or "/tmp")
        self._temporary = tuple(map(os.path.realpath, temporary))
        self._resolve = cache(disk.resolve)
        self._checkout_of = cache(checkout_of)
        self._writable = tuple(map(os.path.realpath, paths.scope.writable))
        self._workspaces = (paths.workspace, paths.project, *filter(None, [paths.origin]), *paths.workspaces)

    def losses(self, analysis: Analysis) -> list[Loss]:
        makes_folders = any(part.program in _MAKE_FOLDERS for part in analysis.parts)
        found: list[Loss] = []
        # The plain paths of one program are checked with one call of git.
        to_check: dict[str, list[str]] = defaultdict(list)
        for harm in analysis.harms:
            for folder in self._folders(harm.folders, makes_folders):
                found += self._collect(harm.program, self._losses_of(harm, folder, to_check[harm.program]))
        for program, paths in to_check.items():
            found += self._collect(program, self._as_losses(program, self._uncommitted(paths)))
        return list(dict.fromkeys(found))

    def _collect(self, program: str, losses: Iterator[Loss]) -> list[Loss]:
        try:
            return list(islice(losses, MOST_COUNTED))
        except GitError as error:
            return [Loss(program, "any uncommitted work", f"git could not list it: {error}")]

    def _folders(self, words: tuple[str, ...], makes_folders: bool) -> list[str]:
        """Return the folders that a step may run in. The first word counts alone, unless a `cd` to it may fail."""
        found: list[str] = []
        for word in words:
            matches = disk.expand(word, self._cwd, self._paths.user_home)
            found += filter(self._can_enter, matches)
            if word.startswith("*"):  # it is computed
                found.append(self._cwd)
            elif word == words[0] and not found:
                # Once it is made, `..` and absolute paths lead from it to what exists now.
                found.append(matches[0])
                if not makes_folders:
                    continue
            if word == words[0]:
                break
        return list(dict.fromkeys(found))

    def _can_enter(self, folder: str) -> bool:
        """Whether the run would find this folder. A sandbox has temporary folders of its own."""
        if self._paths.scope.sandboxed and not self._in_a_workspace(folder):
            for top in ("/tmp", "/var/tmp"):
                if within(folder, top) and not any(within(folder, each) for each in self._writable):
                    return os.path.isdir(f"{self._paths.launch}/tmp/{relative(folder, top)}")
        return os.path.isdir(folder)

    def _losses_of(self, harm: Harm, folder: str, to_check: list[str]) -> Iterator[Loss]:
        """Yield one step's losses, and add to `to_check` the paths that git must still be asked about."""
        root = checkout_of(folder) if os.path.isdir(folder) and not self._is_scratch(folder) else None
        checkout = self._work.checkout(root) if root else None
        match harm:
            case Delete():
                for path in self._named(harm.path, folder):
                    yield from self._as_losses(harm.program, self._deleted(harm, path, to_check))
            case Overwrite() if harm.moves and self._is_temporary(harm.target, folder):
                # Nothing keeps a temporary folder, and a sandbox's goes with its run.
                gone = Delete(harm.program, harm.folders, harm.source, recursive=True)
                yield from self._losses_of(gone, folder, to_check)
            case Overwrite():
                to_check += (path for path in self._overwritten(harm, folder) if self._has_work(path))
            case Discard(in_submodules=True) if checkout:
                for inner in checkout.submodules():
                    yield from self._losses_of(replace(harm, in_submodules=False), inner, to_check)
            case Discard() if checkout:
                yield from self._as_losses(harm.program, self._discarded(harm, checkout, folder))
            case MoveBranch() if checkout:
                yield from branches.moved(harm, checkout, self._ownership)
            case ForcePush():
                yield from branches.pushed(harm, checkout, self._ownership)
            case Unclear():
                yield Loss(harm.program, harm.what, "not known")

    def _as_losses(self, program: str, found: Iterable[Found]) -> Iterator[Loss]:
        for path, why in found:
            version = "" if why == REPOSITORY else str(disk.changed_at(path))
            yield Loss(program, self._paths.name(path), why, f"{path} {version}", self._work.holder(path))

    def _named(self, word: str, folder: str) -> Iterator[str]:
        """What exists under a name. A link is itself what goes, unless a slash follows it."""
        home, pattern = self._paths.user_home, join(".", word)
        start = self._cwd if word.startswith("/") else folder
        if not os.path.isdir(start):
            start, pattern = "/", os.path.normpath(join(start, pattern))
        for match in disk.matches(pattern, start, home):
            above, name = os.path.split(match)
            if word.endswith(("/", "/.")) or name in ("", ".", "..") or (not above and name[0] == "~"):
                path = disk.resolve(match, start, home)
            else:
                path = os.path.join(self._resolve(above or ".", start, home), name)
            if os.path.lexists(path):
                yield path

    def _deleted(self, harm: Delete, path: str, to_check: list[str]) -> Iterator[Found]:
        is_folder = _is_folder(path)
        if (is_folder and not harm.recursive) or self._is_scratch(path) or harm.names == ():
            return
        if inside := _IN_GIT.fullmatch(path):
            if _chooses(harm, path, f"{path}/HEAD") and not self._work.made_repository(inside[1]):
                yield Found(path, REPOSITORY if path == inside[1] else "part of a repository")
        elif "/.git/" in path:
            return
        elif not self._in_a_workspace(path) and (is_folder or glob.has_magic(harm.path) or harm.names):
            files = self._work.files(path, _OUTSIDE, spares_output=False)
            if any(_chooses(harm, path, each.path) for each in files):
                yield Found(path, f"a folder {_OUTSIDE}" if is_folder else _OUTSIDE)
        else:
            git = f"{path}/.git"
            reaches_git = not harm.spares_git and _chooses(harm, path, f"{git}/HEAD")
            if is_folder and reaches_git and not self._work.made_repository(git):
                yield Found(git, REPOSITORY)
            if harm.names is not None:
                yield from (each for each in self._uncommitted([path]) if _chooses(harm, path, each.path))
            elif self._has_work(path):
                to_check.append(path)

    def _overwritten(self, harm: Overwrite, folder: str) -> Iterator[str]:
        home = self._paths.user_home
        target = disk.resolve(join(".", harm.target), folder, home)
        if not os.path.isdir(target):
            yield from filter(os.path.isfile, [target])
            return
        for source in disk.matches(join(".", harm.source), folder, home):
            real = disk.resolve(source, folder, home)
            place = target if harm.source.endswith("/.") else f"{target}/{os.path.basename(source)}"
            if os.path.isdir(real) and os.path.isdir(place):
                inner = (relative(entry.path, real) for entry in disk.walk(real, lambda _: False))
                yield from filter(os.path.isfile, (f"{place}/{name}" for name in inner))
            elif os.path.isfile(place):
                yield place

    def _uncommitted(self, paths: Iterable[str]) -> Iterator[Found]:
        by_root: dict[str | None, list[str]] = defaultdict(list)
        for path in dict.fromkeys(paths):
            by_root[self._checkout_of(path if _is_folder(path) else os.path.dirname(path))].append(path)
        for root, group in by_root.items():
            yield from self._work.under(root, group)

    def _discarded(self, harm: Discard, checkout: Checkout, folder: str) -> Iterator[Found]:
        if harm.unless_revision and checkout.commit(harm.unless_revision):
            return
        if "/.git/" in f"{folder}/":
            folder = checkout.root
        home = self._paths.user_home
        pathspecs = [home + word[1:] if word.startswith("~/") else word for word in harm.pathspecs]
        entries = [
            (code, path)
            for code, path in checkout.status(folder, pathspecs, untracked=harm.untracked or harm.ignored)
            if _reaches(harm, code) and (harm.enters_folders or not os.path.isdir(path))
        ]
        for found in self._work.among(checkout, entries):
            if not globs(harm.excluded).match_file(relative(found.path, checkout.root)):
                yield found

    def _has_work(self, path: str) -> bool:
        """Whether a path can hold uncommitted work: it is in a workspace, or in a checkout that is not scratch."""
        return self._in_a_workspace(path) or (not self._is_scratch(path) and checkout_of(path) is not None)

    def _in_a_workspace(self, path: str) -> bool:
        return any(within(path, folder) for folder in self._workspaces)

    def _is_temporary(self, word: str, folder: str) -> bool:
        inside = f"{self._resolve(word, folder, self._paths.user_home)}/_"
        return self._is_scratch(inside) and not any(within(inside, kept) for kept in self._writable)

    def _is_scratch(self, path: str) -> bool:
        """Whether it is scratch space. A workspace or a home is not, even under a temporary folder."""
        home = self._paths.user_home
        if self._in_a_workspace(path) or any(within(kept, path) for kept in (*self._workspaces, home)):
            return False
        return any(within(path, folder) for folder in self._writable) or any(
            within(path, folder) and not (within(path, home) and within(home, folder))
            for folder in self._temporary
        )


def _is_folder(path: str) -> bool:
    return os.path.isdir(path) and not os.path.islink(path)


def _chooses(harm: Delete, top: str, path: str) -> bool:
    """Whether the names that a deletion is limited to match a file, or a folder on the way to it."""
    if harm.names is None:
        return True
    steps = relative(path, os.path.dirname(top)).split("/")[top != path and harm.path == "." :]
    return any(
        fnmatchcase(path, name) or fnmatchcase(path, f"{name}/*")
        if "/" in name
        else any(fnmatchcase(step, name) for step in steps)
        for name in harm.names
    )


def _reaches(harm: Discard, code: str) -> bool:
    if code in (UNTRACKED, IGNORED):
        return harm.untracked if code == UNTRACKED else harm.ignored
    return (harm.staged and code[0] not in " D") or (harm.unstaged and code[1] != " ")
