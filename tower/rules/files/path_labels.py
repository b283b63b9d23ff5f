"""Decides which label a file has because of its name and its folder."""

import fnmatch
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property, lru_cache

from tower.factory.clis import all_log_in_places
from tower.factory.model import Label
from tower.rules.files.paths import globs, relative, within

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
_ENVIRONMENT_OF_A_PROCESS = re.compile(r"/proc/[^/]+(/task/[^/]+)?/environ")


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
