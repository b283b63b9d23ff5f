"""The `.env` file that Gemini CLI loads: only the nearest one, in the dialect of Node's `dotenv`."""

import re
from pathlib import Path

_ASSIGNMENT = re.compile(
    r"""^[^\S\n]*(?:export\s+)?(?P<name>[\w.-]+)(?:\s*=|:\s)[^\S\n]*
    (?:(?P<quote>["'`])(?P<quoted>(?:\\(?P=quote)|(?!(?P=quote)).)*+)(?P=quote)|(?P<bare>[^\#\n]*))""",
    re.MULTILINE | re.DOTALL | re.VERBOSE,
)


def nearest(folder: Path, home: Path, *, plain: bool = True) -> Path | None:
    """Find the file for a folder. Unless `plain`, one that is outside `.gemini` counts only in the home."""
    for place in (folder, *folder.parents, home):
        for name in (".gemini/.env", ".env") if plain or place == home else (".gemini/.env",):
            if (place / name).is_file():
                return place / name
    return None


def variables(path: Path | None) -> dict[str, str]:
    """Return a file's variables. To the CLI, one that cannot be read has none."""
    try:
        text = path.read_text(encoding="utf-8", errors="replace") if path else ""
    except OSError:
        return {}
    # To JavaScript, these are a space and two line breaks.
    text = text.translate({0xFEFF: " ", 0x2028: "\n", 0x2029: "\n"})
    found = _ASSIGNMENT.finditer(text)
    return {each["name"]: each["quoted"] or (each["bare"] or "").strip() for each in found}
