"""Parses TOML into plain values, and explains syntax errors."""

import re
import unicodedata
from typing import Any

import tomlkit
from tomlkit.exceptions import InvalidControlChar, TOMLKitError, UnexpectedEofError

from tower.factory.problems import Unreadable, dotted, position, quoted
from tower.factory.text.positions import locate

_UP_TO_A_BAD_ESCAPE = re.compile(r'(?>(?:[^\\]|\\[btnfre"\\\s]|\\u[0-9a-fA-F]{4}|\\U[0-9a-fA-F]{8})*)\\')
_TOO_DEEP = "nesting is deeper than 100 levels", "flatten it"
_CURLY = "“”‘’„«»"


def parse(text: str) -> dict[str, Any]:
    """Parse TOML. Raises `Unreadable` at the first syntax error, since nothing after it is reliable."""
    try:
        return tomlkit.parse(text).unwrap()
    except RecursionError:
        # tomlkit limits the depth of keys and of values, but not of the one inside the other.
        raise Unreadable(*_TOO_DEEP) from None
    except (TOMLKitError, ValueError) as error:
        offset, message, fix = _explain(text, error)
        raise Unreadable(message, fix, *position(text, offset)) from None


def _explain(text: str, error: Exception) -> tuple[int, str, str]:
    found = locate(text)
    if found.repeats:
        where, offset = found.repeats[0]
        first, _ = position(text, found.of(where))
        fix = "write [[routes]], with two brackets" if where == ("routes",) else "keep one of the two"
        return offset, f"{quoted(dotted(where))} is already defined on line {first}", fix

    stopped = min(found.stopped, len(text))
    reason = re.sub(r"( at line \d+ col \d+)+$", "", str(error)).rstrip(".")
    if "nested more than" in reason:
        return stopped, *_TOO_DEEP

    start = text.rfind("\n", 0, stopped) + 1
    line = text[start:].partition("\n")[0]
    value = found.unfinished
    if re.match(r"<{7}|={7}|>{7}", line):
        return start, "this is the marker of a merge conflict", "resolve the conflict"
    if line.lstrip().startswith("```"):
        return start, "this is a Markdown fence, not TOML", "remove the line"
    if curly := re.search(f"[{_CURLY}]", line):
        return start + curly.start(), f"{curly[0]} is a curly quote", 'write straight quotes, as in "text"'
    if (char := text[stopped : stopped + 1]) not in "\t\n" and not char.isprintable():
        name = unicodedata.name(char, "a control character").lower()
        return stopped, f"TOML does not allow U+{ord(char):04X} ({name}) here", "delete it, or type a space"
    if re.search(r'(^|[{,])\s*"[\w.-]+"\s*:', line) or line.strip() == "{":
        fix = (
            'write `key = value` for each `"key": value`; an MCP server goes under [agents.AGENT.mcp.SERVER]'
        )
        return start, "this is JSON, not TOML", fix
    if value is not None and (fault := _fault_in_value(text, value, stopped, error)):
        return fault
    if line.lstrip().startswith(("//", ";")):
        return start, "this is not a TOML comment", "start a comment with #"
    if value is None and re.match(r"\s*[\w.-]+\s*:", line):
        return start + line.index(":"), "a colon does not set a key in TOML", "write `key = value`"
    fix = "write each line as `key = value`, `[table]` or `# comment`"
    return stopped, f"this is not TOML ({reason[:1].lower()}{reason[1:120]})", fix


def _fault_in_value(text: str, value: int, stopped: int, error: Exception) -> tuple[int, str, str] | None:
    written = text[value:].partition("\n")[0]
    opener = written[:1]
    if opener in ("", "#"):
        return value, "this key has no value", "give it one, or remove the line"
    if opener in "\"'":
        if isinstance(error, UnexpectedEofError | InvalidControlChar):
            return value, "this text is never closed", 'end it with its quote; several lines go between """'
        if opener == '"' and (escape := _UP_TO_A_BAD_ESCAPE.match(text, value)):
            fix = "write \\\\ for a backslash, or put the text in 'single quotes'"
            return escape.end(), "a backslash here starts no escape that TOML knows", fix
        return None
    if opener in "[{":
        kind, closer = ("list", "]") if opener == "[" else ("table", "}")
        opened, _ = position(text, value)
        message = f"the {kind} that opens on line {opened} lacks a comma or its end"
        return stopped, message, f"put a comma between its items, and close it with {closer}"
    word = re.split(r"[,\]}#]", written)[0].strip()
    if word.lower() in ("true", "false", "yes", "no", "on", "off"):
        return value, f"{quoted(word)} is not a TOML value", "write true or false, in lower case"
    if text[:value].rstrip()[-1:] != "=" and (opener == "," or "=" in word):
        return value, "a list has a stray comma or lacks its end", "close it with ] after its last item"
    return value, "this value is not a number, true, false or quoted text", 'put text in quotes, as in "30m"'
