"""The `.env` file that Gemini CLI loads: only the nearest one, in the dialect of Node's `dotenv`."""

import re
from pathlib import Path

from tower.process.readable import IfReadable

_START = r"^[^\S\n]*(?:export\s+)?(?P<name>[\w.-]+)"
_ASSIGNMENT = re.compile(
    _START
    + r"""(?:\s*=|:\s)[^\S\n]*
    (?:(?P<quote>["'`])(?P<quoted>(?>(?:\\(?P=quote)|(?!(?P=quote)).)*))(?P=quote)(?=[^\S\n]*(?:\#|$))
    |(?P<bare>[^\#\n]*))""",
    re.MULTILINE | re.DOTALL | re.VERBOSE,
)
_POSSIBLE_NAME = re.compile(rf"(?={_START}\s*[=:])", re.MULTILINE)


def nearest(folder: Path, home: Path, *, plain: bool = True) -> Path | None:
    """Find the file for a folder. Unless `plain`, one that is outside `.gemini` counts only in the home."""
    for place in (folder, *folder.parents, home):
        for name in (".gemini/.env", ".env") if plain or place == home else (".gemini/.env",):
            if (place / name).is_file():
                return place / name
    return None


def variables(path: Path | None) -> dict[str, str]:
    found = _ASSIGNMENT.finditer(_text(path))
    return {each["name"]: each["quoted"] or (each["bare"] or "").strip() for each in found}


def possible_names(path: Path) -> set[str]:
    """Return every name that the file could set, so that no guard depends on pairing quotes as the CLI does."""
    return set(_POSSIBLE_NAME.findall(_text(path)))


def _text(path: Path | None) -> str:
    """To the CLI, a file that cannot be read is empty."""
    text = ""
    with IfReadable():
        text = path.read_text(encoding="utf-8", errors="replace") if path else ""
    # To JavaScript, these are a space and two line breaks.
    return text.translate({0xFEFF: " ", 0x2028: "\n", 0x2029: "\n"})
