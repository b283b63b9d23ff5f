"""Labels: what a run carries, why, and what each file is worth."""

import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import lru_cache
from itertools import islice

from pathspec import GitIgnoreSpec

from tower.factory.clis import all_log_in_places
from tower.factory.model import Label, TaintPolicy

_LONGEST_TRAIL = 40

PRIVATE_FILES = (
    *(".env*", "!.env.example", "!.env*.example", "!.env.sample", "!.env.template"),
    *("*.pem", "*.key", "*.p12", "*.pfx", "*.jks", "*.keystore", "*.ppk"),
    *("id_rsa", "id_dsa", "id_ecdsa", "id_ed25519", "id_ecdsa_sk", "id_ed25519_sk"),
    *(".netrc", ".pypirc", ".pgpass", ".git-credentials"),
    # These are public certificates that libraries ship.
    *("!cacert.pem", "!**/etc/ssl/certs/*"),
)
PRIVATE_IN_HOME = (
    *(".ssh", ".aws", ".gnupg", ".kube", ".azure", ".config/gcloud", ".config/gh", ".docker/config.json"),
    ".npmrc",
)
_AFTER_A_NAME = re.compile(r":\d+:|-\d+-|[:-]")
_NUMBERED = re.compile(r"^\s*\d+[\s:]")
_ENVIRONMENT_OF_A_PROCESS = re.compile(r"/proc/[^/]+(/task/[^/]+)?/environ")


@dataclass(frozen=True)
class Taint:
    """A label, and the steps by which it came."""

    label: Label = Label.PUBLIC
    trail: tuple[str, ...] = ()
    files: tuple[str, ...] = ()
    """The files on the trail that carry a writer's label."""

    def then(self, step: str, *, file: str | None = None) -> "Taint":
        """The same label, one step further on. Public data needs no explaining."""
        if self.label is Label.PUBLIC:
            return self
        trail = (*self.trail, step)
        if len(trail) > _LONGEST_TRAIL:
            trail = (*trail[:4], "…", *trail[5 - _LONGEST_TRAIL :])
        return Taint(self.label, trail, (*self.files, file)[-_LONGEST_TRAIL:] if file else self.files)


def highest(taints: Iterable[Taint]) -> Taint:
    """The first with the highest label, so that a label only rises and keeps the reason that it rose."""
    return max(taints, key=lambda taint: taint.label, default=Taint())


def within(path: str, folder: str) -> bool:
    return path == folder or path.startswith(folder.rstrip("/") + "/")


def relative(path: str, folder: str) -> str:
    """The path as seen from a folder that holds it; otherwise unchanged."""
    return (path[len(folder) :].lstrip("/") or ".") if within(path, folder) else path


@lru_cache(maxsize=256)
def globs(patterns: tuple[str, ...]) -> GitIgnoreSpec:
    return GitIgnoreSpec.from_lines(patterns)


@dataclass(frozen=True)
class PathLabels:
    """The label that a file has by its place alone. Every path is absolute, with its links resolved."""

    policy: TaintPolicy
    workspaces: tuple[str, ...]
    """The folders that count as the workspace, and that the factory's globs start from."""
    factory_dir: str
    user_home: str
    private_places: tuple[str, ...]

    def of(self, path: str) -> Label:
        if self._is_built_in_private(path) or self._matches(self.policy.private, path):
            return Label.PRIVATE
        if self._matches(self.policy.public, path):
            return Label.PUBLIC
        return self.policy.workspace if self.in_workspace(path) else Label.INTERNAL

    def in_workspace(self, path: str) -> bool:
        return any(within(path, folder) for folder in self.workspaces)

    def _is_built_in_private(self, path: str) -> bool:
        # A folder called `.env` is a virtual environment, so only the file's own name counts.
        name = path if "/etc/ssl/" in path else path.rpartition("/")[2]
        return (
            globs(PRIVATE_FILES).match_file(name)
            or any(within(path, place) for place in self.private_places)
            or _ENVIRONMENT_OF_A_PROCESS.fullmatch(path) is not None
        )

    def _matches(self, patterns: tuple[str, ...], path: str) -> bool:
        if not patterns:
            return False
        roots = (root for root in (*self.workspaces, self.factory_dir) if within(path, root))
        if any(globs(patterns).match_file(relative(path, root)) for root in roots):
            return True
        rooted = (self.user_home + p[1:] if p.startswith("~/") else p for p in patterns)
        return globs(tuple(p for p in rooted if p.startswith("/"))).match_file(path)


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
        found.update(dict.fromkeys([word, *filter(None, cuts)]))
    return list(found)


def shows_in(result: str, name: str, contents: str, another_holds: Callable[[str, str], bool]) -> bool:
    """Whether a search's result shows any of a file's contents. A bare name in a listing does not.

    `another_holds` says whether a name is some other file's, and that file holds a text.
    """
    escaped = re.escape(name)
    if re.search(
        rf"(?:^|[\s/\"]|\\n){escaped}(?::\d+:|-\d+-|:(?!\d+(?:$|\\n|\")|\s*$))", result, re.MULTILINE
    ):
        return True
    shared = {line for line in map(str.strip, contents.splitlines()) if len(line) >= 6 and line in result}
    for number, line in enumerate(result.splitlines()):
        # `grep -oh` gives parts of lines with no name before them, to which `uniq -c` may add a number.
        piece = _NUMBERED.sub("", line).strip() if number < 2000 else ""
        if any(each in line for each in shared) or (len(piece) >= 8 and piece in contents):
            ways = (
                (line[: cut.start()], line[cut.end() :]) for cut in islice(_AFTER_A_NAME.finditer(line), 12)
            )
            if not any(another_holds(file, text) for file, text in ways):
                return True
    return False
