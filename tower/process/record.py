"""The files in a launch's folder, from which any process can find its tree and learn how it ended.

    shim     locked for as long as the shim lives. The engine writes who the shim is, and only
             then lets it start the program; the shim adds who the program is
    orders   a FIFO from the engine to the shim, on which end of file means that the engine has gone
    exit     how the program ended, put in place by rename once nothing of the tree is left

All three carry lines of a word and its values. Every shim imports this, hence `posix` for `os`.
"""

import posix

from tower.process.descriptors import read

SHIM = "shim"
ORDERS = "orders"
EXIT = "exit"
STDOUT = "stdout"
STDERR = "stderr"

MARKER = b"TOWER_TREE"
"""The environment variable that identifies a process of the tree when no shim is its ancestor."""

PRIVATE = 0o600
CANNOT_START = 127
_NO_FOLDER = "/dev/null"
_NO_MARKER = "\0"

# The shim's descriptors, besides the program's own three.
LOCK_FD = 3
ORDERS_FD = 4


def line(*words: object) -> bytes:
    return " ".join(map(str, words)).replace("\n", " ").encode(errors="replace") + b"\n"


class Record:
    """A process is identified by its pid and its birth (start time and boot), since pids are reused."""

    def __init__(self, folder: str) -> None:
        self.folder = folder
        self.shim = self.program = 0
        self.shim_birth = self.program_birth = self.marker = ""
        self.code: int | None = None
        self.error: str | None = None

    @staticmethod
    def rooted_at(pid: int, birth: str) -> "Record":
        """Make a record, with no folder, of the descendants of a process."""
        record = Record(_NO_FOLDER)
        record.shim, record.shim_birth, record.marker = pid, birth, _NO_MARKER
        return record

    def is_launched(self) -> bool:
        """Whether the program may ever have run. Raises rather than guess."""
        try:
            return posix.stat(f"{self.folder}/{SHIM}").st_size > 0
        except FileNotFoundError:
            return False

    def load(self) -> "Record":
        self.absorb(read(f"{self.folder}/{SHIM}"))
        self.absorb(read(f"{self.folder}/{EXIT}"))
        return self

    def absorb(self, content: bytes) -> None:
        """Parse complete lines, skipping any that a power cut or a full disk has truncated."""
        for text in content.decode(errors="replace").split("\n")[:-1]:
            match text.split(" "):
                case ["shim", pid, birth, marker] if pid.isdecimal():
                    self.shim, self.shim_birth, self.marker = int(pid), birth, marker
                case ["program", pid, birth] if pid.isdecimal():
                    self.program, self.program_birth = int(pid), birth
                case ["exit", code, *error] if code.removeprefix("-").isdecimal():
                    self.code, self.error = int(code), " ".join(error) or None

    def save_exit(self, code: int, error: str = "") -> bool:
        """Write the exit status. Returns false if that failed."""
        content = line("exit", code, error)
        draft = f"{self.folder}/{EXIT}.new"
        try:
            fd = posix.open(draft, posix.O_WRONLY | posix.O_CREAT | posix.O_TRUNC, PRIVATE)
            try:
                if posix.write(fd, content) < len(content):
                    return False
            finally:
                posix.close(fd)
            posix.rename(draft, f"{self.folder}/{EXIT}")
        except OSError:
            return False
        return True
