"""Words after expansion: plain strings, with a mark wherever a piece is known only at run time.

The marks are control characters that `analyse` does not accept in a command, so they cannot be forged.
"""

import posixpath
import re
from collections.abc import Iterable

UNKNOWN = "\0"
"""Any text, within one word."""
LOOSE = UNKNOWN + "\1"
"""Any text, unquoted, so that it may be several words."""
LISTED = UNKNOWN + "\2"
"""The name of a file that another program listed, as `find` does for `xargs`."""
REVISION = LISTED + "\2"
"""The name of a commit or a branch, which git has listed."""
START = "/\3"
"""The folder in which the command starts, wherever the shell has gone since."""
SCRATCH = "/tmp/tmp." + UNKNOWN
"""A file or folder that `mktemp` has just made."""
HERE_DOCUMENT = "\4"
HERE_STRING = "\5"
"""These start the name in a redirection that stands for one."""

RESERVED = re.compile("[\0-\5]")
MARKS = re.compile("[\0-\2]+")
_LONGEST_PATH = 4096


def computed(word: str) -> bool:
    return UNKNOWN in word


def splits(word: str) -> bool:
    return LOOSE[-1] in word


def is_glob(word: str) -> bool:
    return "*" in word or "?" in word or "[" in word


def paths(words: Iterable[str], folders: tuple[str, ...]) -> list[str]:
    """Return each word that could be a path, relative to each folder that the shell may be in."""
    found = []
    for word in words:
        if word and word != "-" and "\n" not in word:
            found += [join(folder, MARKS.sub("*", word)) for folder in folders]
    # The system opens no longer path, but a program may shorten one before it asks.
    shortened = (path if len(path) <= _LONGEST_PATH else posixpath.normpath(path) for path in found)
    return [path for path in shortened if len(path) <= _LONGEST_PATH]


def join(folder: str, path: str) -> str:
    """Join paths. `..` is kept, since after a symlink its meaning depends on the file system."""
    whole = (path if path.startswith("~") else posixpath.join(folder, path)).replace(START, ".")
    steps = [step for step in whole.split("/") if step not in ("", ".")]
    return ("/" if whole.startswith("/") else "") + "/".join(steps) or "."


def embedded(word: str) -> list[str]:
    """Return the word and the paths that may sit inside it: `--opt=f`, `-d@f`, `-Tf`, `HEAD:f`, `file://f`."""
    found = [] if word.startswith("-") else [word]
    if word.startswith("-") and not word.startswith("--") and not word[2:].isalnum():
        found.append(word[2:])
    if word.lower().startswith("file:"):
        found.append("/" + word[5:].removeprefix("//localhost").lstrip("/"))
    elif "://" not in word:
        found += [word.partition(sign)[2].partition(";")[0] for sign in "=@<:" if sign in word]
    return found
