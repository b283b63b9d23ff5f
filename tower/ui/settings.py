"""Reads and validates the screen's settings: the theme and the key map."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from string import punctuation

from textual.binding import Binding
from textual.keys import Keys

from tower.protocol.errors import BadUsage
from tower.ui.keys import KEYS, YIELDING, is_rival
from tower.ui.themes import THEMES


@dataclass(frozen=True)
class Settings:
    theme: str = "dark"
    keys: Mapping[str, str] = field(default_factory=dict)


def settings_file() -> str:
    base = os.environ.get("XDG_CONFIG_HOME", "").strip() or os.path.expanduser("~/.config")
    return os.path.join(base, "tower", "screen.toml")


def read_settings() -> Settings:
    path = settings_file()
    if not os.path.exists(path):
        return Settings()
    import tomllib

    try:
        with open(path, encoding="utf-8-sig") as file:
            return _checked(tomllib.loads(file.read()))
    except ValueError as error:
        raise BadUsage(f"{path}: {error}") from None


def _checked(written: dict[str, object]) -> Settings:
    from textual.theme import BUILTIN_THEMES

    theme, keys = written.pop("theme", Settings.theme), written.pop("keys", {})
    if written:
        raise ValueError(f"there is no setting {next(iter(written))!r}; there are `theme` and `[keys]`")
    if not isinstance(theme, str) or theme not in (*THEMES, *BUILTIN_THEMES):
        raise ValueError(f'there is no theme {theme!r}; write "dark", "light" or a name from the palette')
    if not isinstance(keys, dict):
        raise ValueError('`keys` must be a table, with lines such as app.new_flight = "N"')
    keymap = _keymap(keys)
    keymap |= _moved_aside(keymap)
    for id, chosen in keymap.items():
        for other in KEYS:
            if is_rival(id, other) and (both := _each(chosen) & _each(keymap.get(other) or KEYS[other].keys)):
                raise ValueError(
                    f"{id} and {other} would both be {min(both)!r}; give one of them another key"
                )
    return Settings(theme, keymap)


def _moved_aside(keymap: Mapping[str, str]) -> dict[str, str]:
    """Return another key for each newer binding whose own the user has taken."""
    return {
        id: f"alt+{key.keys.removeprefix('ctrl+')}"
        for id, key in KEYS.items()
        if id.startswith(YIELDING)
        and id not in keymap
        and any(is_rival(id, other) and key.keys in _each(chosen) for other, chosen in keymap.items())
    }


def _each(keys: str) -> set[str]:
    """Return Textual's name for each key in a comma-separated list."""
    return {binding.key for binding in Binding.make_bindings([Binding(keys, "")])}


def _is_key(written: str) -> bool:
    *held, key = written.split("+") if len(written) > 1 else [written]
    marks = _each(",".join(punctuation.replace(",", ""))) | {"comma"}
    is_named = len(key) == 1 or key in marks or key in {each.value for each in Keys}
    return is_named and set(held) <= {"alt", "ctrl", "meta", "shift", "super"}


def _keymap(table: dict[str, object], prefix: str = "") -> dict[str, str]:
    """Flatten and validate the key map. TOML parses an unquoted dotted id as nested tables."""
    from difflib import get_close_matches

    keymap: dict[str, str] = {}
    for name, value in table.items():
        id = prefix + name
        if isinstance(value, dict):
            keymap |= _keymap(value, f"{id}.")
        elif id not in KEYS:
            (near,) = get_close_matches(id, KEYS, n=1, cutoff=0)
            raise ValueError(f"there is no key {id!r}; did you mean {near!r}?")
        elif not isinstance(value, str) or not all(_is_key(key.strip()) for key in value.split(",")):
            raise ValueError(f'{id} is {value!r}, and must name a key, such as "N" or "ctrl+n,f3"')
        else:
            keymap[id] = value
    return keymap
