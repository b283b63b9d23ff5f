"""The values that describe a shell command to the gate."""

from dataclasses import dataclass
from enum import Enum, IntEnum, auto

from tower.rules.shell.harms import Harm

UNNAMED = "?"
"""A program or destination that cannot be determined from the text. No grant should cover it."""
UNKNOWN_PROGRAM = "an unknown program"
"""The `why` of a part that is outbound only because Tower does not know its program."""


class Reach(IntEnum):
    """How far data can travel: nowhere, into the project's own code, or off the machine."""

    LOCAL = 0
    BUILD = 1
    OUTBOUND = 2


class Doubt(Enum):
    """Whether the arguments of a program that Tower cannot analyse suggest that it sends data."""

    NO_SIGN = auto()
    """Nothing points off the machine, so `unknown_programs = "build"` lets it pass."""
    TRANSFERS = auto()
    """Its name or subcommand suggests a transfer."""
    NAMES_A_PLACE = auto()


@dataclass(frozen=True)
class Part:
    """One program that a command runs. `program` is what a grant covers, such as `git push`."""

    program: str
    reach: Reach
    destinations: tuple[str, ...] = ()
    why: str = ""
    doubt: Doubt | None = None
    inside: str | None = None
    """The unknown program among whose arguments it was found, and which may or may not run it."""
    ports: tuple[int, ...] = ()
    """Set if all that it connects to is these ports on loopback."""
    package_program: str | None = None
    """`folder/name` of a program that is downloaded only if the project in that folder lacks it."""
    is_opaque: bool = False
    """It may start a program that the text does not name."""
    seems_to_send: bool = False
    """A build whose words say that it deploys. Only a factory that judges programs by their words holds it."""
    whole: "Part | None" = None
    """The outbound call that Tower has looked into to find it. What would allow that call allows this too."""


@dataclass(frozen=True)
class Started:
    """A program that a command starts, wrappers included, with its arguments."""

    name: str
    written: str
    """As the command spells it, with any folder and version."""
    args: tuple[str, ...]
    parts: tuple[Part, ...]
    """Its own, and those of the programs that it starts."""
    may_run_arguments: bool
    """Its arguments may be a command that Tower has not followed."""


@dataclass(frozen=True)
class Search:
    """A folder whose files may be shown or copied. With a pattern, only the lines that hold that text."""

    folder: str
    pattern: str | None
    names: str = "*"
    """A glob for the names of the files that it can reach."""
    dotfiles: bool = True
    whole_checkout: bool = False
    """It covers the checkout that the folder is in, as `git diff` does."""


@dataclass(frozen=True)
class PathChange:
    """A path that is known to change. For a folder that is not removed, something in it does."""

    path: str
    is_removed: bool = False
    is_glob: bool = True


@dataclass(frozen=True)
class GitCall:
    """A call of git that changes the repository of the folder that it runs in."""

    folder: str
    name: str
    args: tuple[str, ...]


@dataclass(frozen=True)
class Analysis:
    """The effects of a command.

    Paths are relative to where the command starts, and may be globs, start with `~` or not exist.
    """

    parts: tuple[Part, ...] = ()
    reads: tuple[str, ...] = ()
    searches: tuple[Search, ...] = ()
    writes: tuple[str, ...] = ()
    changes: tuple[PathChange, ...] = ()
    """What the text shows will change, where `writes` has all the files that may."""
    git_calls: tuple[GitCall, ...] = ()
    guesses: frozenset[str] = frozenset()
    """Those of the paths that are globs only because the name is computed."""
    mentions: tuple[str, ...] = ()
    scripts: tuple[str, ...] = ()
    removes: tuple[str, ...] = ()
    """Paths that are removed recursively."""
    moves: tuple[tuple[str, str], ...] = ()
    """Each source and its target, in order."""
    harms: tuple[Harm, ...] = ()
    branches: tuple[str, ...] = ()
    """Those that it may create."""
    writes_listed: bool = False
    """It writes files that another program lists, as under `xargs`."""
    rewrites_input: bool = False
    """A pipeline stage may transform a search's output so that it cannot be recognised."""
    past_the_index: bool = False
    """Git is told to look at files that it does not track."""
    invocations: tuple[Started, ...] = ()
    hooks: tuple[tuple[str, frozenset[str]], ...] = ()
    """Each folder in which git runs, with the names of the hooks that it would run there."""

    @property
    def reach(self) -> Reach:
        return max((part.reach for part in self.parts), default=Reach.LOCAL)
