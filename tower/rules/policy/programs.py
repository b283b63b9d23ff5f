"""Matches a deny rule's `programs`, such as `git push --force`, to the programs that a command starts."""

import posixpath
from collections.abc import Sequence
from enum import IntEnum
from fnmatch import fnmatchcase

from tower.rules.shell.analysis import Started
from tower.rules.shell.options import Options
from tower.rules.shell.tables.git import GLOBAL_VALUED
from tower.rules.shell.words import LISTED, computed, is_glob, splits

_MOST_SUSPECTS = 20


class Match(IntEnum):
    """Ordered, so that `min` is "and", and `max` is "or"."""

    NO = 0
    PERHAPS = 1
    YES = 2


def starts(pattern: str, started: Started) -> Match:
    """Whether this is the program that the pattern describes."""
    program, *words = pattern.split()
    if any(not part.inside and fnmatchcase(part.program, pattern) for part in started.parts[-1:]):
        return Match.YES  # By the name that a prompt gives it, as `npm install` for `npm i`.
    if any(fnmatchcase(name, program) for name in (started.name, started.written)):
        return _given(words, started.name, started.args)
    if program == "git" and started.name.startswith("git-"):
        return _given(words, program, [started.name.removeprefix("git-"), *started.args])
    if started.may_run_arguments:
        # As in `strace git push`, `parallel 'curl {}'` or `npx wrangler@3 deploy`.
        args = [word for each in started.args for word in each.split()]
        names = [posixpath.basename(word).partition("@")[0] for word in args]
        places = [index for index, name in enumerate(names) if fnmatchcase(name, program)]
        if len(places) > _MOST_SUSPECTS or any(_given(words, names[at], args[at + 1 :]) for at in places):
            return Match.PERHAPS
    return Match.NO


def _given(words: Sequence[str], program: str, args: Sequence[str]) -> Match:
    """A pattern's options may come anywhere. Its other words are the first operands."""
    options = (_has_option(word, args) for word in words if word.startswith("-"))
    if program == "git":
        args = Options.parse(args, GLOBAL_VALUED, in_front=True).operands
    return min([_begins_with([word for word in words if not word.startswith("-")], args), *options])


def _begins_with(words: Sequence[str], args: Sequence[str]) -> Match:
    found, may_be_a_value = 0, False
    for arg in args:
        if found == len(words):
            break
        if arg.startswith(("-", "+")) and not fnmatchcase(arg, words[found]):
            may_be_a_value = arg.startswith("-") and "=" not in arg
            continue
        if fnmatchcase(arg, words[found]):
            found += 1
        elif splits(arg) or (not may_be_a_value and _could_be(arg, words[found])):
            return Match.PERHAPS
        elif not may_be_a_value:
            return Match.NO
        may_be_a_value = False
    return Match.YES if found == len(words) else Match.NO


def _could_be(arg: str, word: str) -> bool:
    return computed(arg) or (is_glob(arg) and fnmatchcase(word, arg))


def _has_option(option: str, args: Sequence[str]) -> Match:
    args = args[: args.index("--")] if "--" in args else args
    given = [arg.partition("=")[0] for arg in args if arg.startswith("-")]
    letters = {letter for arg in given if arg[1:].isalpha() for letter in arg[1:]}
    if any(fnmatchcase(arg, option) for arg in (*given, *args)):
        return Match.YES
    if option[1:].isalpha() and letters.issuperset(option[1:]):
        return Match.YES
    is_shortened = any(arg.startswith("--") and option.startswith(arg) for arg in given)
    is_computed = any(map(computed, given)) or any(
        not arg.startswith(LISTED) and (splits(arg) or (computed(arg[:1]) and not before.startswith("-")))
        for before, arg in zip(("", *args), args, strict=False)
    )
    return Match.PERHAPS if is_shortened or is_computed else Match.NO
