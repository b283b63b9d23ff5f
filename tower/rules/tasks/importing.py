"""Reading a backlog file: a Markdown task list, a JSON array or JSON Lines."""

import json
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

from tower.rules.refusal import Refusal
from tower.rules.tasks.markdown_backlog import BacklogEntry, BrokenLine, markdown_entries
from tower.text import one_line

_JSON_NAMES = (".json", ".jsonl", ".ndjson")
_JSON_START = re.compile(r'\s*(\{|\[\s*([{"]|\]?\s*\Z))')
"""A bracket alone does not make JSON, since Markdown may begin with a link."""
_SPACE = re.compile(r"\s*")
_BETWEEN_ELEMENTS = re.compile(r"[\s,]*")
_URL = re.compile(r"https?://[^\s<>]{1,2000}", re.IGNORECASE)
_PRIORITY = re.compile(r"[-+]?[0-9]{1,9}")


@dataclass(frozen=True)
class BacklogItem:
    title: str
    body: str = ""
    key: str | None = None
    after: tuple[str, ...] = ()
    """The keys or ids of the tasks that must be done first, in this file or already in the backlog."""
    priority: int = 0
    line: int = 1
    """Where it begins in the file."""
    url: str | None = None


def read_backlog(text: str, source: str, *, is_unattended: bool = False) -> list[BacklogItem] | Refusal:
    """The tasks in a file, or its first mistake. `source` is the file's name.

    A list that is empty, or whose items are all ticked, is no mistake. `is_unattended` is for text that
    nobody has looked at, and that may be an error message.
    """
    text = re.sub(r"\r\n?", "\n", text.removeprefix("\ufeff"))
    is_json = source.lower().endswith(_JSON_NAMES) or _JSON_START.match(text)
    try:
        entries = list(_json_entries(text)) if is_json else markdown_entries(text)
        if is_unattended:
            _require_keys(entries)
        if entries or (is_json and text.strip()):
            return _open_items(entries)
    except BrokenLine as mistake:
        return Refusal("bad_request", f"{source}, line {mistake.line}: {mistake}. Nothing was imported")
    if is_unattended:
        found = f"begins {one_line(text.lstrip(), 60)!r}" if text.strip() else "is empty"
        fix = "print a JSON array, which is `[]` when there are none, or Markdown with `- [ ] TITLE` lines"
        return Refusal("bad_request", f"{source} is no list of tasks: it {found}; {fix}")
    return Refusal(
        "bad_request",
        f"{source} holds no tasks; write each as a line `- [ ] TITLE`, as a section `## TITLE`, "
        'or in JSON as {"title": "TITLE"}',
    )


def _require_keys(entries: list[BacklogEntry]) -> None:
    """An error message can have headings and bullets, or be a JSON object with a title. It has no key."""
    for entry in entries:
        if not entry.is_explicit and not _names(entry, "key"):
            fix = "give each task a `key`, or list them with checkboxes or in a JSON array"
            start = one_line(str(entry.fields.get("title", entry.fields)), 80)
            raise BrokenLine(entry.line, f"{start!r} may be an error message; if it is not, {fix}")


def _open_items(entries: list[BacklogEntry]) -> list[BacklogItem]:
    """The entries that are not ticked. One that is ticked is finished, so nothing waits for it."""
    items = [_item(entry) for entry in entries if not entry.is_ticked]
    lines: dict[str, int] = {}
    for item in items:
        if item.key in lines:
            raise BrokenLine(item.line, f"the task on line {lines[item.key]} has the key {item.key!r} too")
        if item.key:
            lines[item.key] = item.line
    ticked = {name for entry in entries if entry.is_ticked for name in _names(entry, "key")} - set(lines)
    return [replace(item, after=tuple(name for name in item.after if name not in ticked)) for item in items]


def _item(entry: BacklogEntry) -> BacklogItem:
    if not (title := one_line(_text(entry, "title"))):
        raise BrokenLine(entry.line, "this task needs a title")
    keys = _names(entry, "key")
    if len(keys) > 1:
        raise _wrong(entry, "key", "one word, such as fix-rounding")
    priority = str(entry.fields.get("priority", "")).strip() or "0"
    if not _PRIORITY.fullmatch(priority):
        raise _wrong(entry, "priority", "a whole number of up to 9 digits; higher goes first")
    url = _text(entry, "url").strip()
    if url and not (_URL.fullmatch(url) and url.isprintable()):
        raise _wrong(entry, "url", "an http or https address")
    return BacklogItem(
        title=title,
        body=_text(entry, "body").replace("\r\n", "\n").strip("\n").rstrip(),
        key=keys[0] if keys else None,
        after=_names(entry, "after"),
        priority=int(priority),
        line=entry.line,
        url=url or None,
    )


def _text(entry: BacklogEntry, name: str) -> str:
    value = entry.fields.get(name, "")
    if not isinstance(value, str):
        raise _wrong(entry, name, "text in quotes")
    # JSON can spell half of a surrogate pair, which cannot be stored.
    return value.encode(errors="replace").decode()


def _names(entry: BacklogEntry, name: str) -> tuple[str, ...]:
    """The keys in a field, without the marks that people put around them, as in `#12` or `[a, b]`."""
    value = entry.fields.get(name, [])
    parts = value if isinstance(value, list) else [value]
    if any(type(part) not in (str, int) for part in parts):
        raise _wrong(entry, name, "a word or a whole number for each key")
    words = (word.strip("#`'\"[]") for part in parts for word in re.split(r"[\s,;]+", one_line(str(part))))
    return tuple(dict.fromkeys(filter(None, words)))


def _wrong(entry: BacklogEntry, name: str, wanted: str) -> BrokenLine:
    written = one_line(json.dumps(entry.fields[name], ensure_ascii=False), 60)
    return BrokenLine(entry.field_lines.get(name, entry.line), f"`{name}` is {written}; write {wanted}")


def _json_entries(text: str) -> Iterator[BacklogEntry]:
    line, counted = 1, 0
    for start, value, is_element in _json_values(text):
        line, counted = line + text.count("\n", counted, start), start
        if not isinstance(value, dict):
            raise BrokenLine(line, 'write each task as an object, such as {"title": "Fix the rounding"}')
        yield BacklogEntry(line, _json_fields(value), is_explicit=is_element)


def _json_fields(written: Mapping[str, object]) -> dict[str, object]:
    given = {name.strip().lower(): value for name, value in written.items() if value not in (None, "")}
    for name, other in (("body", "description"), ("key", "id"), ("key", "number")):
        if other in given:
            given.setdefault(name, given[other])
    # In the REST APIs of GitHub and others, `url` is the API's own address for the item.
    if page := given.get("html_url") or given.get("web_url"):
        given["url"] = page
    return given


def _json_values(text: str) -> Iterator[tuple[int, object, bool]]:
    """Each value in the text, or each element of one that is an array: its offset, and whether it is an element."""
    start = _skip(_SPACE, text, 0)
    while start < len(text):
        value, end = _decode(text, start)
        if isinstance(value, list):
            start += 1
            for element in value:
                start = _skip(_BETWEEN_ELEMENTS, text, start)
                yield start, element, True
                _, start = _decode(text, start)
        else:
            yield start, value, False
        start = _skip(_SPACE, text, end)


def _skip(pattern: re.Pattern[str], text: str, start: int) -> int:
    match = pattern.match(text, start)
    return match.end() if match else start


def _number(written: str) -> float:
    """Tables export 12 as 12.0."""
    number = float(written)
    return int(number) if number.is_integer() else number


def _decode(text: str, start: int) -> tuple[object, int]:
    try:
        return json.JSONDecoder(parse_float=_number).raw_decode(text, start)
    except json.JSONDecodeError as error:
        # What a line lacks at its end is noticed only on the next one.
        before = text[: error.pos].rstrip()
        is_cut_short = error.pos == len(text) or (error.colno == 1 and error.pos > start)
        line = before.count("\n") + 1 if is_cut_short else error.lineno
        place = "the end of the line" if is_cut_short else f"column {error.colno}"
        raise BrokenLine(line, f"this is not JSON ({error.msg.removesuffix(' at')} at {place})") from None
    except (RecursionError, ValueError):
        line = text.count("\n", 0, start) + 1
        raise BrokenLine(line, "this JSON is nested too deeply, or has too long a number") from None
