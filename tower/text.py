"""Makes text from agents safe to print on a terminal."""

import re

_CONTROLS = r"\x00-\x08\x0b-\x1f\x7f-\x9f\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069\ud800-\udfff"
_INVISIBLE = r"\u200b-\u200d\u2060\ufeff\U000e0000-\U000e007f"
_SEQUENCE = (
    r"(?:\x1b\[|\x9b)[0-?]*[ -/]*[@-~]"  # cursor, colour and mode
    r"|(?:\x1b[\]PX^_]|[\x90\x98\x9d-\x9f])[^\x07\x1b\x9c\n]*(?:\x07|\x1b\\|\x9c)?"  # title and clipboard
    r"|\x1b[ -/]*[0-~]"
)
# Blink and conceal are left out: neither is a colour, and one hides text.
_COLOUR = (
    r"\x1b\[(?:(?:[34]8;5;\d{1,3}|[34]8;2(?:;\d{1,3}){3}|0?[0-4]|2[2-4]|[34][0-79]|9[0-7])(?:;|(?=m))){0,9}m"
)

# These stay uncompiled, as `re` caches them: most commands import this module and never need them.
_UNSAFE = f"{_SEQUENCE}|[{_CONTROLS}]"


def plain(text: str) -> str:
    """The text without escape sequences, control characters or direction overrides. Lines and tabs stay."""
    return text if text.isprintable() else re.sub(_UNSAFE, "", text)


def one_line(text: str, width: int | None = None) -> str:
    """Plain text on a single line, cut to `width` characters."""
    line = " ".join(plain(text if width is None else text[: width * 8]).split())
    return line if width is None or len(line) <= width else line[: width - 1] + "…"


def visible(text: str) -> str:
    """The text with each control or invisible character spelt out, for when nothing may be hidden."""
    return re.sub(f"[{_CONTROLS}{_INVISIBLE}]", lambda match: ascii(match[0])[1:-1], text)


def coloured(line: str) -> str:
    """One line of output as it was last redrawn, keeping its plain colours and nothing else."""
    if line.isprintable():
        return line
    drawn = line.rstrip("\r").rpartition("\r")[2]
    return re.sub(f"({_COLOUR})|{_UNSAFE}", lambda match: match[1] or "", drawn)


def sentence(clause: str, limit: int) -> str:
    """Return a message on one line, with a capital letter and a full stop."""
    line = one_line(clause, limit)
    return line[:1].upper() + line[1:] + ("" if line.endswith((".", "…")) else ".")
