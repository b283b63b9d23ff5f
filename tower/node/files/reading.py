"""The label of what a run reads: one file, or the files that a search of a folder shows."""

import os
import re
from collections.abc import Callable, Iterator
from fnmatch import fnmatchcase
from functools import lru_cache

from tower.factory.model import Label
from tower.node.checkouts import checkout_of, git_dir
from tower.node.files import disk
from tower.node.files.indexer import IndexClient
from tower.node.files.interface import FOLDER
from tower.node.files.run_paths import RunPaths
from tower.node.files.tree_index import DEPENDENCIES, scan
from tower.node.files.written import Writers
from tower.process.readable import IfReadable
from tower.rules.files.paths import relative
from tower.rules.files.shown import shows_in
from tower.rules.taint import BLANK, Taint
from tower.text import one_line

Shown = Callable[[str, str], bool]
"""Given a file's real path and its name within the folder searched, whether the search shows any of it."""

MOST_COMPARED = 64 * 1024 * 1024
"""A larger file is taken to show in any search that can reach it."""
_PLAIN_TEXT = re.compile(r"[\w =:/@,'\"-]+")
_LARGEST_CERTIFICATES = 1024 * 1024
_CERTIFICATES = re.compile(
    rb"(?>(?:(?>(?:\s|#[^\n]*+)*)"
    rb"-----BEGIN (CERTIFICATE|(?:RSA )?PUBLIC KEY)-----[\w\s+/=]++-----END \1-----)+)\s*+"
)


class Reader:
    """Answers the questions of one request."""

    def __init__(self, paths: RunPaths, label: Taint, writers: Writers, index: IndexClient) -> None:
        self.paths = paths
        self.writers = writers
        self._label = label
        self._index = index

    def of_file(self, path: str, verb: str = "read", *, by_a_server: bool = False) -> Taint:
        """A proxied server is outside the sandbox, so nothing is hidden from it."""
        paths = self.paths
        if not by_a_server and paths.is_hidden(path):
            return BLANK
        taint = Taint(label_as_read(path, paths)).join(self.writers.taint_of(path))
        return taint.then(one_line(f"{paths.scope.agent} {verb} {paths.name(path)}", 300))

    def of_search(self, folder: str, shown: Shown, result: str = "", names: str = "*") -> Taint:
        """The label of the files under a folder whose contents a search shows."""
        paths = self.paths
        usual = Taint(paths.tree.usual_in(folder)).then(f"{paths.scope.agent} searched {paths.name(folder)}")
        found = BLANK if paths.is_hidden(folder) else usual
        suspects = self.suspects(folder, result)
        while self._may_rise(self._label.join(found)) and (suspect := next(suspects, None)):
            path, name = suspect
            if fnmatchcase(os.path.basename(name), names):
                taint = self.of_file(path, "searched")
                if taint.exceeds(self._label.join(found)) and shown(path, name):
                    found = found.join(taint)
        return found

    def _may_rise(self, taint: Taint) -> bool:
        return taint.label is not Label.PRIVATE or (not taint.untrusted and self.writers.may_mark())

    def suspects(self, folder: str, result: str = "") -> Iterator[tuple[str, str]]:
        """The files under a folder that may have a higher label than is usual there.

        Each comes as its real path and its name within the folder. A dependency folder is searched
        only if `result` names it.
        """
        seen: set[str] = set()
        for path in self._candidates(folder, result):
            if path not in seen:
                seen.add(path)
                yield os.path.realpath(path) if os.path.islink(path) else path, relative(path, folder)

    def _candidates(self, folder: str, result: str) -> Iterator[str]:
        def is_skipped(path: str) -> bool:
            name = os.path.basename(path)
            return name in DEPENDENCIES and f"{name}/" not in result

        writers = self.writers
        since = writers.raised_since(folder)
        waiting = [self._index.notable(self.paths, folder, since)]
        while waiting:
            notable = waiting.pop()
            yield from notable.files
            yield from notable.links
            for raised in notable.folders:
                yield from (entry.path for entry in disk.walk(raised, lambda inner: is_skipped(inner.path)))
            for changed in notable.changed:
                paths = (entry.path for entry in disk.entries(changed))
                yield from (path for path in paths if since and disk.changed_since(path, since))
            waiting += (
                scan(path, self.paths.tree, since) for path in notable.dependencies if not is_skipped(path)
            )

        labelled = [folder] if any(writers.folders_above(folder)) else []
        for path, label in writers.record.labelled_under(folder):
            if label.digest == FOLDER:
                labelled.append(path)
            else:
                yield path
        for path in labelled:
            yield from (entry.path for entry in disk.walk(path, lambda _: False))


def label_as_read(path: str, paths: RunPaths) -> Label:
    """A file's label by its place, except that a committed certificate is not private for its name alone."""
    label = paths.label(path)
    if label is not Label.PRIVATE or not path.endswith(".pem"):
        return label
    if paths.tree.is_private_by_place(path) or checkout_of(os.path.dirname(path)) is None:
        return label
    contents = disk.start_of(path, _LARGEST_CERTIFICATES + 1) or b""
    is_public = len(contents) <= _LARGEST_CERTIFICATES and _CERTIFICATES.fullmatch(contents)
    return paths.tree.usual_in(os.path.dirname(path)) if is_public and _Tracked()(path) else label


def in_result(result: str, cwd: str, *, tracked_only: bool = False) -> Shown:
    """For a search whose result Tower has."""
    read = lru_cache(maxsize=16)(_contents)
    is_tracked = _Tracked()

    def shown(path: str, name: str) -> bool:
        def another_holds(written: str, text: str) -> bool:
            if not text or len(written) > disk.LONGEST_PATH:
                return False
            other = os.path.realpath(os.path.join(cwd, written.replace("\0", "")))
            return other != path and text in (read(other) or "")

        if (tracked_only and not is_tracked(path)) or (contents := _contents(path)) is None:
            return False
        return _is_too_large(path) or shows_in(result, name, contents, another_holds)

    return shown


def foreseen(pattern: str | None, *, tracked_only: bool = False, dotfiles: bool = True) -> Shown:
    """For a search whose result Tower will not see. Any pattern but plain text is taken to match every file."""
    is_tracked = _Tracked()

    def shown(path: str, name: str) -> bool:
        if (not dotfiles and "/." in f"/{name}") or (tracked_only and not is_tracked(path)):
            return False
        if (contents := _contents(path)) is None:
            return False
        if pattern is None or not _PLAIN_TEXT.fullmatch(pattern) or _is_too_large(path):
            return True
        return pattern.casefold() in contents.casefold()

    return shown


class _Tracked:
    """Whether git may track a file. False only when git's index plainly lacks it.

    The index is searched as bytes: at 100,000 files that takes 9 ms, and `git ls-files` takes 24.
    """

    def __init__(self) -> None:
        self._indexes: dict[str, bytes] = {}

    def __call__(self, path: str) -> bool:
        checkout = checkout_of(os.path.dirname(path))
        if checkout is None:
            return True
        if checkout not in self._indexes:
            self._indexes[checkout] = b""
            with IfReadable(), open(f"{git_dir(checkout)}/index", "rb") as file:
                self._indexes[checkout] = file.read()
        index = self._indexes[checkout]
        # Version 4 shortens its names, and a split index keeps most of them in another file.
        is_plain = index[7:8] in (b"\2", b"\3") and b"link\0" not in index
        return bool(index) and (not is_plain or os.fsencode(relative(path, checkout)) + b"\0" in index)


def _contents(path: str) -> str | None:
    contents = disk.start_of(path, min(MOST_COMPARED, _size(path) + 65536))
    return None if contents is None else contents.decode(errors="replace")


def _is_too_large(path: str) -> bool:
    return _size(path) > MOST_COMPARED


def _size(path: str) -> int:
    status = disk.status(path)
    return status.st_size if status else 0
