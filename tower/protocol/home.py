"""Where a factory's state lives. Paths are plain strings, since the quick commands cannot afford pathlib."""

import hashlib
import os
import sys

CLONES = "clones"
"""The folder, in `root`, in which a cluster's node keeps its copies of engines' repositories."""


def root() -> str:
    """The folder that holds the state of every factory of this user."""
    if chosen := os.environ.get("TOWER_HOME"):
        return os.path.realpath(os.path.expanduser(chosen))
    if sys.platform == "linux":
        # The same answer as platformdirs gives, without the cost of importing it.
        base = os.environ.get("XDG_STATE_HOME", "").strip() or os.path.expanduser("~/.local/state")
        return os.path.realpath(os.path.join(base, "tower"))
    import platformdirs

    return os.path.realpath(platformdirs.user_state_dir("tower"))


def factory_file(given: str | None = None) -> str:
    """Return the real path of the factory that a command names. A folder means its `factory.toml`."""
    path = given or os.environ.get("TOWER_FACTORY") or "factory.toml"
    return os.path.realpath(os.path.join(path, "factory.toml") if os.path.isdir(path) else path)


class Home:
    """One factory's state folder. It depends on the file's path alone, so a broken file hides nothing."""

    def __init__(self, factory: str | os.PathLike[str]) -> None:
        self.factory = os.path.realpath(factory)
        parent = os.path.basename(os.path.dirname(self.factory))
        hint = "".join(c if c.isascii() and c.isalnum() else "-" for c in parent).strip("-")[:24]
        digest = hashlib.sha256(os.fsencode(self.factory)).hexdigest()[:12]
        self.folder = os.path.join(root(), f"{hint or 'factory'}-{digest}")
        self.lock = f"{self.folder}/engine.lock"
        self.socket = f"{self.folder}/engine.sock"
        self.log = f"{self.folder}/engine.log"
        self.store = f"{self.folder}/tower.db"
        self.live = f"{self.folder}/live"
        """A folder for each run or service process that may be alive; it moves to `ended` afterwards."""
        self.ended = f"{self.folder}/ended"
        self.detached = f"{self.folder}/detached"
        self.transcripts = f"{self.folder}/transcripts"
        self.worktrees = f"{self.folder}/worktrees"
        self.conversations = f"{self.folder}/conversations"
        """A folder for each conversation, named after its first run."""
        self.caches = f"{self.folder}/caches"
        """The package caches that no sandbox is using, by label."""
        self.log_ins = f"{self.folder}/mcp-log-ins"
        self.terminals = f"{self.folder}/terminals"
        """A file for each takeover, which its command keeps locked."""
        self.bin = f"{self.folder}/bin"

    def create(self) -> None:
        for folder in (
            root(),
            self.folder,
            self.live,
            self.ended,
            self.transcripts,
            self.worktrees,
            self.bin,
        ):
            os.makedirs(folder, mode=0o700, exist_ok=True)

    def transcript(self, run_or_service: str) -> str:
        return f"{self.transcripts}/{run_or_service}"

    def live_folders(self) -> list[str]:
        try:
            return [f"{self.live}/{name}" for name in os.listdir(self.live)]
        except (FileNotFoundError, NotADirectoryError):
            return []


class StopFlag:
    """The Ground Stop's flag file. It is set by renaming a spare, which needs no room on the disk."""

    def __init__(self, home: Home | str) -> None:
        """Takes a factory's `Home`, or the path of a state folder."""
        self.path = f"{home if isinstance(home, str) else home.folder}/ground-stop"
        self._spare = f"{self.path}.off"

    def is_set(self) -> bool:
        return os.path.exists(self.path)

    def prepare(self) -> None:
        if not self.is_set():
            _touch(self._spare)

    def set(self) -> None:
        try:
            os.replace(self._spare, self.path)
        except FileNotFoundError:
            _touch(self.path)
        _sync_folder_of(self.path)

    def clear(self) -> None:
        try:
            os.replace(self.path, self._spare)
        except FileNotFoundError:
            return
        _sync_folder_of(self.path)


class AbortMark:
    """A file that makes a state folder's next engine abort the work there, whose runs a client has killed."""

    def __init__(self, folder: str) -> None:
        self.path = f"{folder}/abort"
        self._deferred = f"{folder}/abort-deferred"

    def is_set(self) -> bool:
        return os.path.exists(self.path)

    def covers_deferred_work(self) -> bool:
        """True after an abort. `tower stop --now` keeps deferred work."""
        return os.path.exists(self._deferred)

    def set(self, *, deferred_too: bool = False) -> None:
        if deferred_too:
            _touch(self._deferred)
        _touch(self.path)
        _sync_folder_of(self.path)

    def clear(self) -> None:
        if self.covers_deferred_work():
            os.unlink(self._deferred)
        if self.is_set():
            os.unlink(self.path)
            _sync_folder_of(self.path)


class Anchors:
    """Notices when one of some files or folders is moved, deleted or replaced."""

    def __init__(self) -> None:
        self._inodes: dict[str, tuple[int, int]] = {}
        self._held: list[int] = []

    def add(self, path: str) -> None:
        """Watch a path, if it exists.

        An inode's number can be reused unless it is open. This keeps a folder open; the caller must keep a file open.
        """
        if os.path.isdir(path) and os.access(path, os.R_OK):
            self._held.append(os.open(path, os.O_RDONLY))
        if os.path.exists(path):
            found = os.stat(path)
            self._inodes[path] = found.st_dev, found.st_ino

    def first_lost(self) -> str | None:
        for path, inode in self._inodes.items():
            try:
                found = os.stat(path)
            except (FileNotFoundError, NotADirectoryError):
                return path
            except OSError:
                continue
            if (found.st_dev, found.st_ino) != inode:
                return path
        return None

    def close(self) -> None:
        self._inodes.clear()
        while self._held:
            os.close(self._held.pop())


def _sync_folder_of(path: str) -> None:
    folder = os.open(os.path.dirname(path), os.O_RDONLY)
    try:
        os.fsync(folder)
    finally:
        os.close(folder)


def _touch(path: str) -> None:
    os.close(os.open(path, os.O_WRONLY | os.O_CREAT, 0o600))
