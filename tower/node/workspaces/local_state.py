"""Gives a new worktree what the checkout has and `git worktree add` leaves out: filters' state and submodules."""

import json
import os
import re
import shutil
from dataclasses import replace
from pathlib import Path

from tower.node.checkouts import common_dir, git_dir
from tower.node.jobs import in_thread
from tower.node.workspaces.git import GITLINK, Git, GitFailed
from tower.text import one_line

_GITS_OWN = re.compile(
    r"[A-Z_]+|.*\.(lock|pid|log)|(shared)?index(\..*)?|config(\.worktree)?|(fsmonitor|rebase|next-index)-.*"
    r"|branches|common|commondir|description|gitdir|hooks|info|locked|logs|lost-found|modules|objects"
    r"|packed-refs|refs|reftable|remotes|rr-cache|sequencer|shallow|svn|worktrees"
)
_SUBMODULE = re.compile(rf"\x00{GITLINK} [^\t]*\t([^\0]*)")
_NO_NETWORK = {"GIT_ALLOW_PROTOCOL": "file"}


async def link_filter_state(git: Git, repository: str) -> None:
    """Link into the worktree's git folder what other programs keep in the checkout's, such as git-crypt's keys."""
    state = await in_thread(_foreign_entries, repository)
    if state and await git.lookup("config", "--name-only", "--get-regexp", r"^filter\."):
        await in_thread(_link, state, git.folder)


async def copy_submodules(git: Git, checkout: str) -> None:
    """Check out each submodule that the checkout has, at any depth, by cloning the checkout's copy.

    One that its copy cannot supply, as after a pull without `git submodule update`, is left empty for `setup`.
    Git's words about it are kept in the file `ID.submodules` beside the worktree.
    """
    await in_thread(_record, git.folder, await _copy_submodules(git, checkout))


async def renew_submodules(git: Git, checkout: str) -> None:
    """Replace a worktree's submodules, after it has moved to another commit."""
    if await in_thread(os.path.isfile, f"{git.folder}/.gitmodules"):
        for path in await in_thread(_SUBMODULE.findall, "\0" + await git("ls-files", "-z", "--stage")):
            if await in_thread(os.path.isdir, f"{git.folder}/{path}"):
                await in_thread(_empty, f"{git.folder}/{path}")
        await copy_submodules(git, checkout)


async def declared_submodules(git: Git) -> list[str]:
    if not await in_thread(os.path.isfile, f"{git.folder}/.gitmodules"):
        return []
    listed = await git.lookup("config", "-z", "--file=.gitmodules", "--get-regexp", r"^submodule\..*\.path$")
    return [item.partition("\n")[2] for item in (listed or "").split("\0")[:-1]]


def empty_submodules(folder: str) -> list[str]:
    """Describe each submodule that could not be copied and is still empty. Blocks."""
    try:
        causes: dict[str, str] = json.loads(_record_of(folder).read_bytes())
    except FileNotFoundError:
        return []
    return [
        f"The submodule {one_line(path)} is empty, since your checkout's copy could not supply it ({cause}); "
        "run `git submodule update` in the checkout, or with `--init` in `setup`."
        for path, cause in causes.items()
        if not os.path.lexists(f"{folder}/{path}/.git")
    ]


def forget(folder: str) -> None:
    _record_of(folder).unlink(missing_ok=True)


async def _copy_submodules(git: Git, checkout: str) -> dict[str, str]:
    """Return git's words about each that is left empty, by its path."""
    causes: dict[str, str] = {}
    if not (declared := await declared_submodules(git)):
        return causes
    git = replace(git, environment={**git.environment, **_NO_NETWORK})
    if not (paths := await in_thread(_copyable, declared, checkout, git.folder)):
        return causes
    for line in (await git("ls-files", "-z", "--stage", "--", *paths)).split("\0")[:-1]:
        details, path = line.split("\t", 1)
        mode, commit, stage = details.split()
        if mode != GITLINK or stage != "0":
            continue
        source, inner = f"{checkout}/{path}", git.at(f"{git.folder}/{path}")
        try:
            await git("clone", "--quiet", "--no-checkout", "--origin=origin", "--", source, inner.folder)
            await inner("checkout", "--quiet", "--force", "--no-recurse-submodules", "--detach", commit)
            if url := await git.at(source).lookup("config", "remote.origin.url"):
                await inner("config", "--", "remote.origin.url", url)
        except GitFailed as error:
            causes[path] = str(error)
            await in_thread(_empty, inner.folder)
        else:
            causes |= {f"{path}/{each}": why for each, why in (await _copy_submodules(inner, source)).items()}
    return causes


def _record(folder: str, causes: dict[str, str]) -> None:
    if causes:
        _record_of(folder).write_text(json.dumps(causes))
    else:
        forget(folder)


def _record_of(folder: str) -> Path:
    return Path(f"{folder}.submodules")


def _empty(folder: str) -> None:
    if os.path.lexists(folder):
        shutil.rmtree(folder)
    os.mkdir(folder)


def _copyable(paths: list[str], checkout: str, folder: str) -> list[str]:
    """Return the submodules that the checkout has initialised and that no sparse checkout leaves out."""
    return [
        path
        for path in paths
        if {"", ".."}.isdisjoint(path.split("/"))
        and os.path.exists(f"{checkout}/{path}/.git")
        and os.path.isdir(f"{folder}/{path}")
    ]


def _foreign_entries(repository: str) -> dict[str, str]:
    folders = map(os.path.realpath, (common_dir(repository), git_dir(repository)))
    return {
        name: f"{folder}/{name}"
        for folder in folders
        for name in os.listdir(folder)
        if not _GITS_OWN.fullmatch(name)
    }


def _link(entries: dict[str, str], folder: str) -> None:
    for name, target in entries.items():
        if not os.path.lexists(link := f"{git_dir(folder)}/{name}"):
            os.symlink(target, link)
