"""Every way in which an agent CLI behaves differently under Tower than alone.

The parity tests allow no other difference, `tower doctor` reports those that apply to a folder, and
`python -m scripts.differences` writes the table in docs/runners.md.
"""

from collections.abc import Mapping
from dataclasses import dataclass

from tower.factory.clis import Cli
from tower.factory.model import Extension


@dataclass(frozen=True)
class Difference:
    cli: Cli | None
    """`None` if it holds for all of them."""
    name: str
    what: str
    """What is left out or changed, as a sentence."""
    why: str
    load: Extension | None = None
    """The value of a runner's `load` that removes the difference."""
    other_remedy: str = ""
    """Any other setting that removes it."""

    @property
    def id(self) -> str:
        return f"{self.cli or 'all'}.{self.name}"

    @property
    def remedy(self) -> str:
        return f'`load = ["{self.load}"]`' if self.load else self.other_remedy


_ALL = (
    Difference(
        None,
        "environment",
        "Variables that the factory does not name are left out, API keys included.",
        "A secret or a bill must not follow from what happens to be exported.",
        other_remedy="`env_from`",
    ),
    Difference(
        None,
        "gate",
        "A call that Tower's gate holds or refuses does not run, even if your settings allow it.",
        "That is what the gate is for.",
        other_remedy="`[taint]`",
    ),
    Difference(
        None,
        "sandbox",
        "In Tower's sandbox, private files are hidden and most folders are read-only.",
        "That is what the sandbox is for.",
        other_remedy="`writable`",
    ),
)

_CLAUDE: tuple[Difference, ...] = (
    # Claude Code
)

_CODEX: tuple[Difference, ...] = (
    # Codex
)

_GEMINI: tuple[Difference, ...] = (
    # Gemini CLI
)

_COPILOT: tuple[Difference, ...] = (
    # Copilot CLI
)

DIFFERENCES: Mapping[str, Difference] = {
    each.id: each for each in (*_ALL, *_CLAUDE, *_CODEX, *_GEMINI, *_COPILOT)
}
