"""Fills the placeholders of a command that the factory file wrote out."""

import re
import sys
from collections.abc import Mapping, Sequence

Values = Mapping[str, str | Sequence[str] | None]

_PLACEHOLDER = re.compile(r"\{(\w+)\}")
_OPTION = re.compile(r"--?\w[^=\s]*")


def expand(command: Sequence[str], values: Values) -> tuple[str, ...]:
    """The command with `{python}` and each name in `values` filled in. Other braces are left alone.

    A list that stands alone becomes that many arguments. An argument that needs a value of `None` is left
    out, and so is the option whose value it was. What is filled in is never expanded again.
    """
    values = {"python": sys.executable, **values}
    argv: list[str] = []
    follows_option = False
    for argument in command:
        names = [name for name in _PLACEHOLDER.findall(argument) if name in values]
        whole = values[names[0]] if names and _PLACEHOLDER.fullmatch(argument) else None
        if whole is not None and not isinstance(whole, str):
            argv += whole
        elif all(values[name] is not None for name in names):
            argv.append(_PLACEHOLDER.sub(lambda match: _text(values.get(match[1], match[0])), argument))
        elif follows_option and not argument.startswith("-"):
            argv.pop()
        follows_option = not names and bool(_OPTION.fullmatch(argument))
    return tuple(argv)


def _text(value: str | Sequence[str] | None) -> str:
    return value if isinstance(value, str) else " ".join(value or ())
