"""Converts records to and from rows, by their type hints. Non-scalar values are stored as JSON."""

import json
import os
from collections.abc import Callable, Sequence
from dataclasses import is_dataclass
from enum import Enum
from functools import cache
from types import NoneType, UnionType
from typing import Any, Generic, Literal, TypeVar, Union, get_args, get_origin, get_type_hints

R = TypeVar("R")

_to_json = json.JSONEncoder(default=vars, separators=(",", ":")).encode


def to_column(value: object) -> object:
    if isinstance(value, str):
        # A file's name need not be UTF-8, and SQLite's text must be.
        return str(value) if value.isascii() or _is_unicode(value) else os.fsencode(value)
    if value is None or isinstance(value, int | float):
        return value
    return "[]" if value == () else _to_json(value)  # the commonest value, and the encoder is slow to start


class Codec(Generic[R]):
    def __init__(self, record: type[R]) -> None:
        hints = get_type_hints(record)
        self._record = record
        self._readers = [_column_reader(hint) for hint in hints.values()]
        self.names = tuple(hints)
        self.columns = ", ".join(f'"{name}"' for name in self.names)
        self.slots = ", ".join("?" for _ in self.names)

    def row(self, record: R) -> list[object]:
        return [to_column(getattr(record, name)) for name in self.names]

    def record(self, row: Sequence[Any]) -> R:
        values = (
            None if value is None else read(value) for read, value in zip(self._readers, row, strict=True)
        )
        return self._record(*values)


def _is_unicode(text: str) -> bool:
    try:
        text.encode()
    except UnicodeEncodeError:
        return False
    return True


def _column_reader(hint: Any) -> Callable[[Any], Any]:
    if get_origin(hint) in (Union, UnionType):
        (hint,) = (member for member in get_args(hint) if member is not NoneType)
    if hint is str or get_origin(hint) is Literal:
        return os.fsdecode
    read = _reader(hint)
    return (lambda text: read(json.loads(text))) if is_dataclass(hint) or get_origin(hint) else read


def _reader(hint: Any) -> Callable[[Any], Any]:
    if isinstance(hint, type) and is_dataclass(hint):
        # The readers are made at first use, since a record may hold others of its own type.
        readers = cache(lambda: {name: _reader(each) for name, each in get_type_hints(hint).items()})
        return lambda data: hint(**{name: readers()[name](value) for name, value in data.items()})
    if get_origin(hint) in (Union, UnionType) and len(members := set(get_args(hint)) - {NoneType}) == 1:
        read = _reader(members.pop())
        return lambda value: None if value is None else read(value)
    if get_origin(hint) is tuple:
        if not is_dataclass(get_args(hint)[0]):
            return tuple
        read = _reader(get_args(hint)[0])
        return lambda values: tuple(map(read, values))
    if hint is bool or (isinstance(hint, type) and issubclass(hint, Enum)):
        convert: Callable[[Any], Any] = hint
        return convert
    return lambda value: value
