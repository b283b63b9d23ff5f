"""Labels: what a run carries, why, and what each file is worth."""

import fnmatch
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import islice

from pathspec import GitIgnoreSpec

from tower.factory.clis import all_log_in_places
from tower.factory.model import Label

_LONGEST_TRAIL = 40

_EXAMPLES = ("example", "sample", "template", "tmpl", "dist")

PRIVATE_FILES = (
    *(".env*", *(f"!.env*{sign}{word}" for word in _EXAMPLES for sign in ".-_")),
    *("*.pem", "*.key", "*.p12", "*.pfx", "*.jks", "*.keystore", "*.ppk"),
    *("id_rsa", "id_dsa", "id_ecdsa", "id_ed25519", "id_ecdsa_sk", "id_ed25519_sk"),
    *(".netrc", ".pypirc", ".pgpass", ".git-credentials", "gemini-credentials.json"),
    # These are public certificates that libraries ship.
    *("!cacert.pem", "!**/etc/ssl/certs/*"),
)
"""In lower case. They match a name in any case."""
PRIVATE_IN_HOME = (
    *(".ssh", ".aws", ".gnupg", ".kube", ".azure", ".config/gcloud", ".config/gh", ".docker/config.json"),
    ".npmrc",
)
_AFTER_A_NAME = re.compile(r":\d+:|-\d+-|[:-]")
_NUMBERED = re.compile(r"^\s*\d+[\s:]")
_ENVIRONMENT_OF_A_PROCESS = re.compile(r"/proc/[^/]+(/task/[^/]+)?/environ")


@dataclass(frozen=True)
class Taint:
    """How secret some data is, and whether a stranger could have written it. Each has its own trail."""

    label: Label = Label.PUBLIC
    trail: tuple[str, ...] = ()
    files: tuple[str, ...] = ()
    """The files on the trail that carry a writer's label."""
    mark: tuple[str, ...] = ()
    """The steps by which untrusted text came, from its origin on. Empty if none has."""

    @classmethod
    def marked(cls, origin: str) -> "Taint":
        """Public text that a stranger could have written. The origin is the first step of its trail."""
        return cls(mark=(origin,))

    @property
    def untrusted(self) -> bool:
        return bool(self.mark)

    def unmarked(self) -> "Taint":
        """The same label on data that the operator has vouched for."""
        return Taint(self.label, self.trail, self.files) if self.mark else self

    def beyond(self, place: Label) -> "Taint":
        """What a file in a place of that label must carry itself. No place is marked, so it keeps the mark."""
        return self if self.label.exceeds(place) else self.mark_alone()

    def mark_alone(self) -> "Taint":
        return Taint(mark=self.mark) if self.mark else BLANK

    @property
    def is_blank(self) -> bool:
        """Whether it is public and trusted, as data is that carries nothing."""
        return self.label is Label.PUBLIC and not self.mark

    def then(self, step: str, *, file: str | None = None) -> "Taint":
        """The same data, one step further on. What is public and trusted needs no explaining."""
        mark = self.mark and _extended(self.mark, step)
        if self.label is Label.PUBLIC:
            return Taint(mark=mark) if mark else self
        files = (*self.files, file)[-_LONGEST_TRAIL:] if file else self.files
        return Taint(self.label, _extended(self.trail, step), files, mark)

    def written(self, agent: str, shown: str, path: str) -> "Taint":
        """The label of a file that a run with this label has written."""
        return self.then(f"{agent} wrote {shown}", file=path)

    def exceeds(self, other: "Taint") -> bool:
        """Whether joining it would raise the other. Two may exceed each other, so keep their `join`."""
        return self.label.exceeds(other.label) or (bool(self.mark) and not other.mark)

    def join(self, *others: "Taint") -> "Taint":
        """The label of data that is made from all. Each axis keeps the trail of the first that has it."""
        joined = self
        for other in others:
            if other.exceeds(joined):
                higher = other if other.label.exceeds(joined.label) else joined
                joined = Taint(higher.label, higher.trail, higher.files, joined.mark or other.mark)
        return joined


BLANK = Taint()


def _extended(trail: tuple[str, ...], step: str) -> tuple[str, ...]:
    trail = (*trail, step)
    return trail if len(trail) <= _LONGEST_TRAIL else (*trail[:4], "…", *trail[5 - _LONGEST_TRAIL :])


def within(path: str, folder: str) -> bool:
    return path == folder or path.startswith(folder.rstrip("/") + "/")


def relative(path: str, folder: str) -> str:
    """The path as seen from a folder that holds it; otherwise unchanged."""
    return (path[len(folder) :].lstrip("/") or ".") if within(path, folder) else path


def ancestors(path: str) -> Iterator[str]:
    """An absolute path, then each folder above it."""
    while path:
        yield path
        path = path.rpartition("/")[0]
    yield "/"


def condensed(paths: Iterable[str], most: int) -> dict[str, list[str]]:
    """Group absolute paths so that no folder holds more than `most` groups.

    A group is either one path under its own name, or all the paths beneath a folder. The deepest
    folders are grouped first, so as few other files as possible come under one.
    """
    groups = {path: [path] for path in paths}
    if len(groups) <= most:
        return groups
    by_depth: dict[int, dict[str, list[str]]] = {}

    def pass_up(path: str, keys: list[str]) -> None:
        folder = path.rpartition("/")[0]
        by_depth.setdefault(folder.count("/"), {}).setdefault(folder, []).extend(keys)

    for path in groups:
        pass_up(path, [path])
    for depth in range(max(by_depth, default=0), -1, -1):
        for folder, keys in by_depth.get(depth, {}).items():
            name = folder or "/"
            if len(keys) > most:
                groups[name] = [path for key in {*keys, name} for path in groups.pop(key, ())]
                keys = [name]
            if folder:
                pass_up(folder, keys)
    return groups


@lru_cache(maxsize=256)
def globs(patterns: tuple[str, ...]) -> GitIgnoreSpec:
    return GitIgnoreSpec.from_lines(patterns)


def has_private_name(path: str) -> bool:
    return globs(PRIVATE_FILES).match_file(path.lower())


@dataclass(frozen=True)
class Mirror:
    """The folder under which a cluster's node has its clones, each at the engine's path for it."""

    folder: str
    user_home: str
    """What `~` stands for at the engine."""


@dataclass(frozen=True)
class PathPolicy:
    """The keys of `[taint]` that label files."""

    private: tuple[str, ...]
    public: tuple[str, ...]
    workspace: Label
    mirror: Mirror | None = None
    """The patterns match a file in it as they would match the engine's own."""


@dataclass(frozen=True)
class PathLabels:
    """The label that a file has by its place alone. Every path is absolute, with its links resolved."""

    policy: PathPolicy
    workspaces: tuple[str, ...]
    """The folders that count as the workspace, and that the factory's globs start from."""
    factory_dir: str
    user_home: str
    private_places: tuple[str, ...]
    skills: tuple[str, ...] = ()
    """The folders of the user's skills. Like instruction files, they are written for the model to read."""

    def of(self, path: str) -> Label:
        if self._is_built_in_private(path) or self._matches(self.policy.private, path):
            return Label.PRIVATE
        if self._matches(self.policy.public, path):
            return Label.PUBLIC
        if self.in_workspace(path):
            return self.policy.workspace
        return Label.PUBLIC if self.in_skills(path) else Label.INTERNAL

    def is_private_by_place(self, path: str) -> bool:
        """Whether it would be private even without the built-in names."""
        return f"{path}/".startswith(self._private_prefixes) or self._matches(self.policy.private, path)

    def unusual_in(self, folder: str, names: Iterable[str]) -> Iterable[str]:
        """Those names that may have a higher label than a file in the folder that no pattern names.

        It is a quick filter, so that `of` need not be asked about every file of a large tree.
        """
        if self._matches(self.policy.public, f"{folder}/_"):
            return names
        return filter(_last_parts(self.policy.private, self.private_places).match, names)

    def in_workspace(self, path: str) -> bool:
        return any(within(path, folder) for folder in self.workspaces)

    def in_skills(self, path: str) -> bool:
        return any(within(path, folder) for folder in self.skills)

    @cached_property
    def _private_prefixes(self) -> tuple[str, ...]:
        return tuple(f"{place.rstrip('/')}/" for place in self.private_places)

    def _is_built_in_private(self, path: str) -> bool:
        # A folder called `.env` is a virtual environment, so only the file's own name counts.
        name = path.rpartition("/")[2]
        is_suspect = _last_parts((), ()).match(name) is not None
        return (
            (is_suspect and has_private_name(path if "/etc/ssl/" in path else name))
            or f"{path}/".startswith(self._private_prefixes)
            or _ENVIRONMENT_OF_A_PROCESS.fullmatch(path) is not None
        )

    def _matches(self, patterns: tuple[str, ...], path: str) -> bool:
        if not patterns:
            return False
        roots = (root for root in (*self.workspaces, self.factory_dir) if within(path, root))
        if any(globs(patterns).match_file(relative(path, root)) for root in roots):
            return True
        home, mirror = self.user_home, self.policy.mirror
        if mirror and path.startswith(f"{mirror.folder}/"):
            home, path = mirror.user_home, path.removeprefix(mirror.folder)
        rooted = (home + p[1:] if p.startswith("~/") else p for p in patterns)
        return globs(tuple(p for p in rooted if p.startswith("/"))).match_file(path)


@lru_cache(maxsize=256)
def _last_parts(patterns: tuple[str, ...], places: tuple[str, ...]) -> re.Pattern[str]:
    """Matches at least the name of each file that is private while its folder as a whole is not."""
    parts = {
        pattern.strip().rpartition("/")[2] for pattern in (*PRIVATE_FILES, *patterns) if pattern[:1] != "!"
    }
    if not any(pattern.startswith("!") for pattern in patterns):
        parts -= {"*", "**"}
    # Git reads brackets and backslashes otherwise than `fnmatch` does.
    globbed = ("." if {"[", "\\"} & set(part) else fnmatch.translate(part) for part in parts)
    literal = (re.escape(place.rpartition("/")[2]) + "$" for place in (*places, "environ"))
    return re.compile("|".join((*globbed, *literal)), re.DOTALL | re.IGNORECASE)


def private_places(user_home: str, environment: Mapping[str, str]) -> tuple[str, ...]:
    return (
        *(f"{user_home}/{place}" for place in PRIVATE_IN_HOME),
        *all_log_in_places(user_home, environment),
    )


def mentions(prompt: str) -> list[str]:
    """Each `@path` that a CLI might read unasked, with and without trailing punctuation or lines."""
    found: dict[str, None] = {}
    for quoted, bare in re.findall(r'(?<![\w@])@(?:"([^"\n]{1,4096})"|((?:\\ |\S){1,4096}))', prompt):
        word = quoted or bare.replace("\\ ", " ")
        cuts = [word[: stop.start()] for stop in re.finditer(r"[^\w/-]", word[:256])][:16]
        # Slashes alone are an alias for imports, such as "@/*", and no CLI reads the whole disk for them.
        found.update(dict.fromkeys(path for path in (word, *cuts) if path.strip("/")))
    return list(found)


def shows_in(result: str, name: str, contents: str, another_holds: Callable[[str, str], bool]) -> bool:
    """Whether a search's result shows any of a file's contents. A bare name in a listing does not.

    `another_holds` says whether a name is some other file's, and that file holds a text.
    """
    escaped = re.escape(name)
    if name in result and re.search(
        rf"(?:^|[\s/\"]|\\n){escaped}(?::\d+:|-\d+-|:(?!\d+(?:$|\\n|\")|\s*$))", result, re.MULTILINE
    ):
        return True
    shared = {line for line in map(str.strip, contents.splitlines()) if len(line) >= 6 and line in result}
    for line, piece in _lines_of(result):
        if (piece and piece in contents) or (shared and any(each in line for each in shared)):
            ways = (
                (line[: cut.start()], line[cut.end() :]) for cut in islice(_AFTER_A_NAME.finditer(line), 12)
            )
            if not any(another_holds(file, text) for file, text in ways):
                return True
    return False


@lru_cache(maxsize=1)
def _lines_of(result: str) -> list[tuple[str, str]]:
    """Each line, with its text if that is long enough to tell. One result is compared with many files."""
    # `grep -oh` gives parts of lines with no name before them, to which `uniq -c` may add a number.
    pieces = {line: _NUMBERED.sub("", line).strip() for line in result.splitlines()}
    return [(line, piece if len(piece) >= 8 else "") for line, piece in pieces.items()]
