"""Keeps a task's words from acting as commands to GitHub or GitLab, in commits and in pull requests."""

import re

from tower.text import plain

BREAK = "\N{ZERO WIDTH SPACE}"
_COMMANDS = re.compile(
    "|".join(
        (
            # A mention, which an e-mail address is not.
            r"(?<![a-z0-9])@(?=[a-z0-9])",
            # A word that closes the issue named after it.
            r"(?<![a-z])(?:clos|fix|resolv|implement)(?=(?:e|es|ed|s|ing)?[\s:*_]{0,20}"
            r"(?:issues?\s{1,20})?[\[<]?(?:[\w./-]{0,200}#\d|gh-\d|https?://))",
            # An order to skip CI.
            r"\[(?=(?:skip|no)[ -](?:ci|actions)\]|(?:ci|actions)[ -]skip\])",
            r"^(?:skip|request)(?=-checks\s{0,20}:)",
            # A trailer that credits the commit to an account.
            r"^(?:co|on)(?=-(?:authored-by|behalf-of)\s{0,20}:)",
        )
    ),
    re.IGNORECASE | re.MULTILINE,
)


def inert(text: str) -> str:
    """Return text that reads the same, but mentions nobody, closes no issue and skips no check."""
    return _COMMANDS.sub(lambda match: match[0] + BREAK, plain(text))


def fenced(text: str) -> str:
    """Return Markdown that shows text as it is. It stays inert if a merge makes it a commit's message."""
    text = inert(text).strip("\n")
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}text\n{text}\n{fence}"
