"""The words on the command line of a fork server and its shims that say which factory they work for.

The kernel keeps them, so a client can find a factory's processes with no file to go by.
"""

import posix

_FIRST_WORD = "tower-shim"
LENGTH = 6


class Tag:
    """Every field is empty for processes that belong to no factory."""

    def __init__(
        self, state: str = "", stop_flag: str = "", factory: str = "", folder_id: str = "", engine: str = ""
    ) -> None:
        self.state = state
        """The path of the state folder when the engine started."""
        self.stop_flag = stop_flag
        self.factory = factory
        self.folder_id = folder_id
        """The `inode` of the factory's folder, which a rename keeps. Shims hold it open, so it is not reused."""
        self.engine = engine
        """The engine's pid and birth, if it is a process of its own."""

    def words(self) -> list[str]:
        return [_FIRST_WORD, self.state, self.stop_flag, self.factory, self.folder_id, self.engine]

    @staticmethod
    def parse(words: list[str]) -> "Tag | None":
        """Read the tag at the end of a command line."""
        if len(words) > LENGTH and words[-LENGTH] == _FIRST_WORD:
            return Tag(*words[1 - LENGTH :])
        return None

    def is_stopped(self) -> bool:
        """Whether the factory's Ground Stop flag is set."""
        return posix.access(self.stop_flag, posix.F_OK)


def inode(path: str) -> str:
    """Return a word that identifies a file or folder whatever its name, or "" if there is none."""
    try:
        found = posix.stat(path)
    except OSError:
        return ""
    return f"{found.st_dev}:{found.st_ino}"
