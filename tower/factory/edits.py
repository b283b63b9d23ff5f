"""Edits a factory file. Text is inserted, or one value is replaced, and every other byte is preserved."""

import os
import re
import stat
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import tomlkit

from tower.factory.model import AllowRule
from tower.factory.problems import Unreadable, quoted
from tower.factory.text import syntax
from tower.factory.text.positions import Positions, locate
from tower.factory.text.sources import LARGEST, decode, encoding_of, read_bytes

Entry = dict[str, Any]
Insertions = list[tuple[int, str]]


class EditError(Exception):
    """An edit failed and the file is unchanged. The message names the cause and the fix."""


def add_allow_rule(path: Path, rule: AllowRule) -> None:
    """Add an allow rule, unless the file already has it."""
    _add(path, ("taint", "allow"), [allow_entry(rule)], rule.agents)


def add_build_programs(path: Path, programs: Sequence[str]) -> None:
    """Add to the list `build` of `[taint.programs]`."""
    _add(path, ("taint", "programs", "build"), programs, ())


def as_block(key: tuple[str, ...], entry: Entry | str) -> str:
    """The text that adds an entry to the list at this key, in a file that has neither."""
    if isinstance(entry, str):
        return f"[{'.'.join(key[:-1])}]\n{tomlkit.dumps({key[-1]: [entry]})}"
    return f"[[{'.'.join(key)}]]\n{tomlkit.dumps(entry)}"


def allow_entry(rule: AllowRule) -> Entry:
    lists = {"to": rule.to, "agents": rule.agents, "programs": rule.programs}
    entry = {"tool": rule.tool, **{key: [*items] for key, items in lists.items() if items}}
    return entry | {"up_to": str(rule.up_to)} | ({"trusted_only": True} if rule.trusted_only else {})


def add_route(path: Path, sender: str, to: str) -> None:
    """Add a route, unless the file already has it."""
    _add(path, ("routes",), [{"from": sender, "to": to}], (sender, to))


def set_reserve(path: Path, usd: float) -> None:
    """Set `fuel_usd` under `[reserve]`."""
    real, key = Path(os.path.realpath(path)), ("reserve", "fuel_usd")
    block = f"[reserve]\nfuel_usd = {usd}\n"
    before, data = _read(real, path.name)
    with _or_by_hand(path.name, block):
        if not isinstance(reserve := data.setdefault("reserve", {}), dict):
            raise EditError("its `reserve` is not what `tower check` expects")
        reserve["fuel_usd"] = usd
        mark, codec = encoding_of(before)
        text = before[len(mark) :].decode(codec)
        parsed = _as_parsed(text)
        found = locate(parsed)
        if key in found.values:
            start, end = found.values[key]
            text = f"{text[:start]}{usd}{text[end:]}"
        else:
            text = _inserted(text, _in_table(parsed, found, key, str(usd)) or _at_end(parsed, block))
        _save(real, before, mark + text.encode(codec), data)


def _add(path: Path, key: tuple[str, ...], added: Sequence[Entry | str], agents: tuple[str, ...]) -> None:
    real = Path(os.path.realpath(path))
    block = "".join(as_block(key, entry) for entry in added)
    before, data = _read(real, path.name)
    declared = data.get("agents")
    for agent in agents:
        if not isinstance(declared, dict) or agent not in declared:
            raise EditError(f"{path.name} declares no agent {quoted(agent)}. Declare it, then try again.")
    with _or_by_hand(path.name, block):
        entries, after = _list_at(data, key), before
        for entry in added:
            if entry not in entries:
                entries.append(entry)
                after = _spliced(after, key, entry)
        _save(real, before, after, data)


def _read(path: Path, name: str) -> tuple[bytes, dict[str, Any]]:
    try:
        written = read_bytes(path)
        return written, syntax.parse(decode(written))
    except Unreadable as fault:
        raise EditError(f"{fault.problem(name)}. Then try again.") from None


@contextmanager
def _or_by_hand(name: str, block: str) -> Iterator[None]:
    try:
        yield
    except (EditError, OSError, Unreadable, UnicodeError) as error:
        cause = error.strerror if isinstance(error, OSError) else error
        raise EditError(f"{name} was not changed: {cause}. Add this to it yourself:\n{block}") from None


def _save(path: Path, before: bytes, after: bytes, meant: dict[str, Any]) -> None:
    if after == before:
        return
    if len(after) > LARGEST:
        raise EditError("it would grow past 1 MB")
    # NaN is not equal to itself, and a file may hold one.
    if repr(_sorted(syntax.parse(decode(after)))) != repr(_sorted(meant)):
        raise EditError("the way that it is laid out leaves no safe place")
    _replace(path, before, after)


def _list_at(data: dict[str, Any], key: tuple[str, ...]) -> list[Entry | str]:
    found: Any = data
    for name in key:
        kind = list if name == key[-1] else dict
        found = found.setdefault(name, kind())
        if not isinstance(found, kind):
            raise EditError(f"its {quoted(name)} is not what `tower check` expects")
    entries: list[Entry | str] = found
    return entries


def _sorted(value: object) -> object:
    if isinstance(value, dict):
        return [(key, _sorted(value[key])) for key in sorted(value)]
    return [*map(_sorted, value)] if isinstance(value, list) else value


def _spliced(data: bytes, key: tuple[str, ...], entry: Entry | str) -> bytes:
    mark, codec = encoding_of(data)
    text = data[len(mark) :].decode(codec)
    parsed = _as_parsed(text)
    found = locate(parsed)
    item = _inline(entry)
    around = next((key[:length] for length in range(len(key), 0, -1) if key[:length] in found.values), None)
    if around:
        rest = ".".join(key[len(around) :])
        insertions = _inside(parsed, found, around, f"{rest} = [{item}]" if rest else item)
    elif isinstance(entry, str) and (beside := _in_table(parsed, found, key, f"[{item}]")):
        insertions = beside
    else:
        insertions = _at_end(parsed, as_block(key, entry))
    return mark + _inserted(text, insertions).encode(codec)


def _as_parsed(text: str) -> str:
    """The parser rejects a lone carriage return, so it is replaced without changing offsets."""
    return re.sub(r"\r(?!\n)", "\n", text)


def _at_end(text: str, block: str) -> Insertions:
    return [(len(text), ("\n" if text.endswith("\n") else "\n\n") + block)]


def _inserted(text: str, insertions: Insertions) -> str:
    newline = match[0] if (match := re.search(r"\r\n|\r|\n", text)) else "\n"
    for offset, addition in reversed(insertions):
        text = text[:offset] + addition.replace("\n", newline) + text[offset:]
    return text


def _inline(entry: Entry | str) -> str:
    if isinstance(entry, str):
        return tomlkit.string(entry).as_string()
    table = tomlkit.inline_table()
    table.update(entry)
    return table.as_string()


def _in_table(text: str, found: Positions, key: tuple[str, ...], value: str) -> Insertions:
    """Add a key to a table that the file already has, by a header or by dotted keys."""
    siblings = [span for where, span in found.values.items() if where[:-1] == key[:-1]]
    name = r"\s*\.\s*".join(f"[\"']?{each}[\"']?" for each in key[:-1])
    if siblings:
        start, end = max(siblings)
        # What comes before the sibling's own name: its indent, and any dotted path.
        prefix = re.sub(r"""["']?\w+["']?\s*=\s*$""", "", text[text.rfind("\n", 0, start) + 1 : start])
    elif header := re.search(rf"^[ \t]*\[\s*{name}\s*\]", text, re.MULTILINE):
        prefix, end = "", header.end()
    else:
        return []
    rest_of_line = re.split(r"[\r\n]", text[end:], maxsplit=1)[0]
    return [(end + len(rest_of_line), f"\n{prefix}{key[-1]} = {value}")]


def _inside(text: str, found: Positions, key: tuple[str, ...], item: str) -> Insertions:
    """Append an item to an inline list or table."""
    start, end = found.values[key]
    spans = [span for span in found.values.values() if start < span[0] < end]
    if not spans:
        return [(start + 1, item)]
    last_start, last_end = max(spans, key=lambda span: span[1])
    tail = text[last_end : end - 1]
    if "\n" not in tail:
        return [(last_end, f", {item}")]
    # One item a line: the new one gets its own, and a comment stays beside the item that it is about.
    line = text[text.rfind("\n", 0, last_start) + 1 : last_start]
    indent = line[: len(line) - len(line.lstrip())]
    comma: Insertions = [] if "," in re.sub(r"#.*", "", tail) else [(last_end, ",")]
    return [*comma, (last_end + tail.rindex("\n") + 1, f"{indent}{item},\n")]


def _replace(path: Path, before: bytes, after: bytes) -> None:
    status = path.stat()
    # A rename would replace even a read-only file, so check write permission first.
    if not (status.st_mode & 0o222 and os.access(path, os.W_OK)):
        raise EditError("it is read-only")
    descriptor, draft = tempfile.mkstemp(dir=path.parent, prefix=f".{path.name}.")
    try:
        with os.fdopen(descriptor, "wb") as file:
            file.write(after)
            file.flush()
            with suppress(PermissionError):
                os.fchown(descriptor, status.st_uid, status.st_gid)
            os.fchmod(descriptor, stat.S_IMODE(status.st_mode))
            os.fsync(descriptor)
        if read_bytes(path) != before:
            raise EditError("something else saved it at the same moment")
        os.replace(draft, path)
    finally:
        Path(draft).unlink(missing_ok=True)
