"""Splitting arguments into options and operands, in the manner of getopt."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class Options:
    given: list[tuple[str, str]]
    operands: list[str]

    @classmethod
    def parse(cls, args: Sequence[str], valued: Collection[str] = (), *, in_front: bool = False) -> "Options":
        """Parse arguments.

        `valued` options take a value. With `in_front`, the first operand ends the options.
        """
        given: list[tuple[str, str]] = []
        operands: list[str] = []
        rest = iter(args)
        for word in rest:
            if word == "--":
                operands += rest
            elif word == "-" or not word.startswith("-"):
                operands += [word, *rest] if in_front else [word]
            elif word.startswith("--") or word.partition("=")[0] in valued:
                name, equals, value = word.partition("=")
                given.append((name, next(rest, "") if name in valued and not equals else value))
            else:
                for index, letter in enumerate(word[1:], start=2):
                    if f"-{letter}" in valued:
                        given.append((f"-{letter}", word[index:] or next(rest, "")))
                        break
                    given.append((f"-{letter}", ""))
        return cls(given, operands)

    def values(self, *names: str) -> list[str]:
        return [value for name, value in self.given if name in names]

    def has(self, *names: str) -> bool:
        return any(name in names for name, _ in self.given)

    def any_of(self, names: Collection[str]) -> str | None:
        """Return the first of these options that is given, even abbreviated, as GNU programs and git allow."""
        for name, _ in self.given:
            if name in names or (name.startswith("--") and any(whole.startswith(name) for whole in names)):
                return name
        return None
