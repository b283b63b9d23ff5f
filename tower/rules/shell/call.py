"""One program with its arguments, and the methods with which its handler records its effects."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import product

from tower.rules.shell import outward
from tower.rules.shell.analysis import UNNAMED, Doubt, Part, PathChange, Reach, Search
from tower.rules.shell.findings import Findings
from tower.rules.shell.scope import Scope
from tower.rules.shell.words import (
    LISTED,
    MARKS,
    SCRATCH,
    START,
    UNKNOWN,
    computed,
    embedded,
    is_glob,
    join,
    paths,
)

Handler = Callable[["ProgramCall"], None]

_SENDS = "its words say that it deploys or uploads"


@dataclass(frozen=True)
class ProgramCall:
    name: str
    args: list[str]
    stdin: str | None
    scope: Scope
    findings: Findings
    # Handlers lead back to the dispatcher and the walker, which are passed in to keep imports one-way.
    dispatch: Handler
    follow: Callable[[str, Scope, Findings, str | None], None]
    in_project: bool = False
    """Under `uv run` and similar, an unlisted name is one of the project's own programs."""

    def named(self, name: str, args: list[str] | None = None) -> "ProgramCall":
        return replace(self, name=name, args=self.args if args is None else args)

    def within(self, folders: Iterable[str]) -> "ProgramCall":
        """Return the same call in another folder, as after `-C`."""
        scope = self.scope.copy()
        for folder in folders:
            scope.enter(folder)
        return replace(self, scope=scope)

    def local(self) -> None:
        self.findings.parts.append(Part(self.name, Reach.LOCAL))

    def build(self, why: str = "it runs the project's code") -> None:
        self.findings.parts.append(Part(self.name, Reach.BUILD, why=why))
        self.rewrites_input()

    def note_sending(self) -> None:
        """Record that this task, script or program of the project's seems to send data, if its words say so."""
        if program := outward.sending_command(self.name, self.args):
            self.findings.parts.append(Part(program, Reach.BUILD, why=_SENDS, seems_to_send=True))

    def rewrites_input(self) -> None:
        follows_a_search = len(self.findings.searches) > self.findings.earlier_searches
        self.findings.rewrites_input |= self.stdin == UNKNOWN and follows_a_search

    def outbound(
        self,
        why: str,
        destinations: Iterable[str] = (),
        *,
        doubt: Doubt | None = None,
        is_opaque: bool = False,
    ) -> None:
        hosts = tuple(dict.fromkeys(destinations))
        self.findings.parts.append(Part(self.name, Reach.OUTBOUND, hosts, why, doubt, is_opaque=is_opaque))

    def amend(self, *, ports: tuple[int, ...] = (), package_program: str | None = None) -> None:
        """Add to the last part what the node can check to show that it stays on this machine."""
        self.findings.parts[-1] = replace(
            self.findings.parts[-1], ports=ports, package_program=package_program
        )

    def doubt(self) -> Doubt:
        """Judge a program that Tower cannot analyse by its name and arguments."""
        if outward.names_a_place(self.args):
            return Doubt.NAMES_A_PLACE
        return Doubt.TRANSFERS if outward.asks_for_a_transfer(self.name, self.args) else Doubt.NO_SIGN

    def runs_another(self, how: str) -> None:
        self.outbound(f"{how} can run another program", [UNNAMED], is_opaque=True)

    def run(self, words: Sequence[str]) -> None:
        """Analyse a program that this one starts."""
        if words:
            self.dispatch(self.named(words[0], list(words[1:])))
        else:
            self.local()

    def shell(self, text: str) -> None:
        """Analyse shell text that this program runs."""
        if computed(text):
            self.findings.unknown("computed shell text", Doubt.NO_SIGN)
            self.read_any(text.split())
            with self.findings.guessing(UNNAMED):
                self.shell(MARKS.sub("${_}", text).replace(START, "."))
            return
        scope = Scope(self.scope.folders, dict(self.scope.variables))
        scope.doubt(scope.variables)  # Only those that were exported reach it.
        self.follow(text, scope, self.findings, self.stdin)

    def paths(self, words: Iterable[str], *, are_changed: bool = False) -> list[str]:
        words, folders = list(words), self.scope.folders
        found = paths(words, folders)
        if any(map(is_glob, found)):
            self._note_guesses(words, are_changed)
        self.findings.spend(len(found) // 8)
        return found

    def _note_guesses(self, words: list[str], are_changed: bool) -> None:
        for word, folder in product(words, self.scope.folders):
            name = word.rstrip("/").rpartition("/")[2]
            is_adrift = computed(word) or (is_glob(folder) and not word.startswith(("/", "~")))
            is_guess = computed(name) or (is_adrift and (is_glob(name) or name in (".", "..")))
            if is_guess or are_changed:
                (self.findings.guessed if is_guess else self.findings.spelled).update(
                    paths([word], (folder,))
                )

    def read(self, words: Iterable[str], pattern: str | None = None) -> None:
        for word in words:
            if word.startswith(LISTED):
                listed = self.findings.listed or [(path, "*") for path in self.paths(["."])]
                self.findings.spend(len(listed))
                self.findings.reads += [path for path, _ in listed if path != "."]
                self.findings.searches += [Search(path, pattern, names) for path, names in listed]
            else:
                self.findings.reads += [path for path in self.paths([word]) if not _is_stream(path)]

    def read_any(self, words: Iterable[str]) -> None:
        """Record every argument as a possible file read, for a program whose arguments are not known."""
        self.read(path for word in words for path in embedded(word))

    def search(
        self, folders: Sequence[str], pattern: str | None = None, names: str = "*", *, dotfiles: bool = True
    ) -> None:
        """Record a search of these paths. Each may be a file, so it is also recorded as read."""
        self.read((folder for folder in folders if folder != "."), pattern)
        named = [folder for folder in folders or ["."] if not folder.startswith(LISTED)]
        self.findings.searches += [Search(folder, pattern, names, dotfiles) for folder in self.paths(named)]

    def search_checkout(self) -> None:
        self.findings.searches += [Search(folder, None, whole_checkout=True) for folder in self.paths(["."])]

    def remove(self, words: Iterable[str]) -> None:
        """Record a removal. A trailing slash is kept, since it makes a symlink mean its target folder."""
        for word in words:
            self.change([word], is_removed=True)
            if not word.startswith(LISTED):
                self.findings.removes += (
                    path + "/" * word.endswith("/") for path in self.paths([word], are_changed=True)
                )

    def move(self, sources: Sequence[str], targets: Sequence[str]) -> None:
        self.remove(sources)
        old, new = self.paths(sources), self.paths(targets)
        self.findings.spend(len(old) * len(new) // 8)
        self.findings.moves += product(old, new)

    def change(self, words: Iterable[str], *, is_removed: bool = False) -> None:
        """Record what is known to change, from the folder that the shell is likeliest to be in."""
        folder = self.scope.folders[0]
        for word in words:
            if word.startswith(LISTED):
                listed = [path for path, _ in self.findings.listed[:1] if path not in self.findings.guessed]
                self.findings.changes += map(PathChange, listed)
            elif word.startswith(UNKNOWN) or (is_glob(folder) and not word.startswith(("/", "~"))):
                continue
            elif computed(word):
                start, slash, _ = word.partition(UNKNOWN)[0].rpartition("/")
                self.findings.changes.append(PathChange(join(folder, start + slash)))
            else:
                named = (path for path in paths([word], (folder,)) if not _is_stream(path))
                self.findings.changes += (
                    PathChange(path + "/" * word.endswith("/"), is_removed) for path in named
                )

    def write(self, words: Iterable[str], *, is_removed: bool = False) -> None:
        words = list(words)
        self.change(words, is_removed=is_removed)
        self.findings.writes_listed |= not is_removed and any(word.startswith(LISTED) for word in words)
        named = (word for word in words if not word.startswith(LISTED))
        self.findings.writes += [path for path in self.paths(named, are_changed=True) if not _is_stream(path)]

    def lists(self, words: Iterable[str], names: str = "*") -> None:
        """Record that the program prints these names, or the names within these folders."""
        self.findings.listed += [(path, names) for path in self.paths(words)]
        if self.name != "find":
            self.findings.chosen.clear()

    def mention(self, words: Iterable[str]) -> None:
        literal = (path for word in words for path in embedded(word) if path.strip("\0\1\2"))
        self.findings.mentions += self.paths(literal)

    def script(self, path: str) -> None:
        """Record that the program runs the script in this file."""
        doubt = self.named(path).doubt()
        if doubt is Doubt.NO_SIGN and outward.mentions_a_way_out(" ".join(self.args)):
            doubt = Doubt.TRANSFERS
        if path == "-" or "://" in path or path.startswith(("/dev/", "/proc/")):
            self.findings.unknown("a script that is not a plain file")
        elif computed(path.removeprefix(SCRATCH)):
            self.findings.unknown("a script that is not a plain file", doubt)
        else:
            self.findings.scripts += self.paths([path])
            self.findings.parts.append(Part(self.name, Reach.BUILD, why="it runs a script", doubt=doubt))
            self.named(path).note_sending()
            self.rewrites_input()


def _is_stream(path: str) -> bool:
    return path in ("/dev/null", "/dev/stdin", "/dev/stdout", "/dev/stderr") or path.startswith("/dev/fd/")
