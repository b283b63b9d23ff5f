"""Works out what a call would read, write and reach, for the gate to judge."""

import glob
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import lru_cache, partial
from itertools import product, repeat

from tower.factory.model import Label
from tower.node.checkouts import checkout_of
from tower.node.files import disk, surroundings, targets
from tower.node.files.changes import Changes
from tower.node.files.damage import footprints
from tower.node.files.git_hooks import has_hook
from tower.node.files.git_state import SharedGit
from tower.node.files.interface import Facts, TooLarge, Write
from tower.node.files.reading import Reader, foreseen, in_result
from tower.rules import effects
from tower.rules.calls import BUILD, EDIT, READ, SHELL, Call
from tower.rules.damage.ownership import Footprint
from tower.rules.files.paths import condensed, relative, within
from tower.rules.files.shown import mentions
from tower.rules.gate import Use
from tower.rules.policy import deny
from tower.rules.shell import LONGEST_COMMAND, Analysis, Reach, Search, analyse, classing
from tower.rules.shell.analysis import PathChange
from tower.rules.taint import BLANK, Taint
from tower.rules.uses import shell_uses, tool_use

MOST_USES = 200
MOST_EDITED = 200
_MOST_LABELS = 100
"""A call that writes or moves more files than this in one folder labels the folder."""
_MOST_REPOSITORIES = 20
"""A command that runs git in more folders than this is taken to run a hook."""
_FOR_A_PATH = re.compile(r"path|file|dest|output", re.IGNORECASE)
_analysed = lru_cache(maxsize=16)(analyse)
"""A command is inspected before it runs, after any prompt, and again with its result."""


@dataclass
class _Effects:
    """By real path."""

    uses: tuple[Use, ...]
    reads: list[Taint] = field(default_factory=list)
    named: list[str] = field(default_factory=list)
    writes: list[str] = field(default_factory=list)
    removes: list[str] = field(default_factory=list)
    carried: dict[str, Taint] = field(default_factory=dict)
    changes_files: bool = False
    guessed: set[str] = field(default_factory=set)
    """Those that only a computed name might stand for."""
    changes: Sequence[PathChange] = ()
    git: SharedGit | None = None
    footprint: Footprint | None = None
    may_destroy: bool = False


class CallInspector:
    def __init__(self, reader: Reader, call: Call) -> None:
        self._reader = reader
        self._paths = paths = reader.paths
        self._scope = scope = paths.scope
        self._call = call
        self._known: dict[tuple[str, bool], list[str]] = {}
        self._cwd = disk.resolve(call.cwd, scope.work_dir, paths.user_home) if call.cwd else scope.work_dir

    def before(self) -> Facts:
        by_tool = {READ: self._read, EDIT: self._edit, SHELL: self._shell}
        found = by_tool.get(self._call.tool, self._foreign)()
        written = dict.fromkeys((path for path in found.writes if not disk.is_device(path)), BLANK)
        changes = Changes(self._paths, self._cwd, found.changes)
        forbidden = (
            self._forbidden(found) or changes.objection() or (found.git.objection() if found.git else None)
        )
        if self._call.tool == EDIT:
            edited = tuple(targets.of_path(path, self._paths.project) for path in found.writes)
        else:
            edited = changes.claims() if found.changes else ()
        return Facts(
            found.uses,
            BLANK.join(*found.reads),
            forbidden,
            writes=tuple(write for write, _ in self._condensed(written)),
            carried=self._condensed(found.carried),
            edited=edited,
            caution=changes.caution(),
            stash=found.git.stash() if found.git else None,
            changes_files=found.changes_files,
            denial=self._denial(),
            footprint=found.footprint,
            may_destroy=found.may_destroy,
            outdated=tuple(self._reader.writers.outdated.values()),
        )

    def after(self, result: str) -> Facts:
        call, tracked_only = self._call, False
        if call.tool == SHELL:
            analysis = _analysed(call.command)
            # What git tracks now need not be what it tracked as it searched.
            is_stable = not effects.may_change_the_index(analysis)
            tracked_only = is_stable and effects.searches_only_tracked_files(analysis)
            searched = [(folder, search.names) for folder, search in self._searched(analysis)]
        else:
            paths = self._resolved(call.paths, globs=call.pattern is not None)
            searched = [(folder, "*") for folder in filter(os.path.isdir, paths)]
        shown = in_result(result, self._cwd, tracked_only=tracked_only)
        reads = [
            self._reader.of_search(folder, shown, result, names) for folder, names in dict.fromkeys(searched)
        ]
        return Facts(reads=BLANK.join(*reads), outdated=tuple(self._reader.writers.outdated.values()))

    def _denial(self) -> deny.Denial | None:
        scope = self._scope
        if self._call.tool != SHELL or not scope.deny:
            return None
        analysis = _analysed(self._call.command)
        # A rule for one class of command also covers what the factory has put in that class.
        has_class = any(rule.tool.startswith(f"{SHELL}.") for rule in scope.deny)
        readings = [analysis, self._classed(analysis)] if has_class else [analysis]
        return deny.surest(deny.of_command(scope.deny, each, sandboxed=scope.sandboxed) for each in readings)

    def _runs_hooks(self, analysis: Analysis) -> bool:
        if analysis.hooks and any(".git/hooks" in path for path in analysis.writes):
            return True
        hooks: dict[str, set[str]] = {}
        for word, names in analysis.hooks:
            for folder in self._resolved([word]):
                hooks.setdefault(folder, set()).update(names)
        return len(hooks) > _MOST_REPOSITORIES or any(
            has_hook(folder, names, self._paths.environment) for folder, names in hooks.items()
        )

    def _forbidden(self, found: _Effects) -> str | None:
        paths = self._paths
        named, writes = (
            [path for path in each if path not in found.guessed] for each in (found.named, found.writes)
        )
        if towers := next(filter(paths.is_towers, named), None):
            if paths.in_anothers_worktree(towers):
                return (
                    f"{towers} is in Tower's own state, among other itineraries' worktrees; "
                    f"work in {paths.workspace}, and name any other project by its absolute path"
                )
            return f"{towers} is Tower's own state, which no run may touch"
        if fixed := next(filter(paths.is_read_only, writes), None):
            return f"{paths.name(fixed)} is part of the factory, which only the operator may change"
        for folder in found.removes:
            if held := paths.protected_within(folder):
                return f"{paths.name(folder)} holds {paths.name(held)}, which only the operator may change"
        return None

    def _read(self) -> _Effects:
        call = self._call
        paths = self._resolved(call.paths, globs=call.pattern is not None)
        found = _Effects((Use(READ),), named=paths)
        for path in paths:
            if not os.path.isdir(path):
                found.reads.append(self._reader.of_file(path))
            elif not self._scope.sees_results:
                found.reads.append(self._reader.of_search(path, foreseen(call.pattern)))
        return found

    def _edit(self) -> _Effects:
        paths = self._resolved(self._call.paths, globs=False)
        if len(paths) > MOST_EDITED:
            raise TooLarge(f"it edits over {MOST_EDITED} files; edit fewer in one call")
        # An edit can tell the model what a file holds, but ordinary writing is no reason to rise.
        held = (self._reader.of_file(path, "edited") for path in paths if os.path.isfile(path))
        unusual = [taint if taint.files else taint.beyond(self._scope.policy.workspace) for taint in held]
        # A read-only agent's edit is refused where it is claimed.
        named = () if self._scope.read_only else self._call.paths
        changes = [PathChange(path.partition("\0")[0], is_glob=False) for path in named]
        return _Effects(
            (Use(EDIT),),
            unusual,
            named=paths,
            writes=paths,
            changes=changes,
            footprint=footprints.of_edit(paths),
        )

    def _shell(self) -> _Effects:
        command, scope = self._call.command, self._scope
        if len(command) > LONGEST_COMMAND:
            raise TooLarge(f"the command is over {LONGEST_COMMAND:,} characters; put long text in a file")
        analysis = _analysed(command)
        # In the sandbox each connection is judged, whatever the text says.
        uses = (
            ()
            if scope.sandboxed
            else shell_uses(command, self._classed(analysis), self._foreign_scripts(analysis))
        )
        if not scope.sandboxed and self._runs_hooks(analysis):
            uses += (Use(BUILD, why="git runs the repository's hooks"),)
        if len(uses) > MOST_USES:
            raise TooLarge(f"it has over {MOST_USES} different programs and destinations; split the command")
        read, written = self._resolved(analysis.reads), self._resolved(analysis.writes)
        return _Effects(
            uses,
            [
                Taint(scope.policy.workspace).then(f"{scope.agent} ran a command"),
                *(self._reader.of_file(path) for path in read if self._may_hold_data(path, analysis)),
                *self._foresee(analysis),
            ],
            named=[self._cwd, *self._resolved(analysis.mentions, globs=False), *written, *read],
            writes=written,
            removes=[
                folder
                for word in analysis.removes
                if word.rstrip("/") not in analysis.guesses
                for folder in disk.folders(word, self._cwd, self._paths.user_home)
            ],
            carried=self._carried(analysis),
            changes_files=not effects.only_looks(analysis),
            guessed=self._guessed(analysis),
            changes=analysis.changes,
            git=SharedGit(self._paths, self._cwd, analysis)
            if analysis.git_calls and scope.guards_shared_git
            else None,
            footprint=footprints.of_command(analysis, written, self._cwd, self._paths.user_home),
            may_destroy=bool(analysis.harms),
        )

    def _guessed(self, analysis: Analysis) -> set[str]:
        words = {*analysis.reads, *analysis.writes} if analysis.guesses else set()
        if not (guessed := set(self._resolved(words & analysis.guesses))):
            return guessed
        # Merely to mention the factory, as `cat factory.toml > "$LOG"` does, is not to write it.
        written = self._resolved(set(analysis.writes) - analysis.guesses)
        named = [
            self._cwd,
            *self._resolved(analysis.mentions, globs=False),
            *self._resolved(words - analysis.guesses),
        ]
        return guessed.difference(written, [path for path in named if self._paths.is_towers(path)])

    def _foreign(self) -> _Effects:
        """Of a tool that Tower does not know, any argument may name a file that it reads or writes."""
        call = self._call
        given = [(key, word.removeprefix("file://")) for key, word in _short_strings(call.input)]
        paths = self._resolved((word for _, word in given), globs=False)
        present = [path for path in paths if os.path.isfile(path)]
        like_paths = (
            word for key, word in given if word.startswith(("/", "./", "~/")) or _FOR_A_PATH.search(key)
        )
        new = (path for path in self._resolved(like_paths, globs=False) if not os.path.lexists(path))
        return _Effects(
            (tool_use(call),),
            [self._reader.of_file(path, f"gave {call.tool}", by_a_server=True) for path in present],
            named=paths,
            writes=[*present, *new],
        )

    def _classed(self, analysis: Analysis) -> Analysis:
        found_here = partial(surroundings.reach_here, analysis=analysis, paths=self._paths, cwd=self._cwd)
        return classing.classed(analysis, self._scope.programs, found_here)

    def _foreign_scripts(self, analysis: Analysis) -> tuple[str, ...]:
        # The last part is not resolved, because a virtual environment's programs are links to the system's.
        scripts = dict.fromkeys(
            os.path.join(*self._resolved([folder], globs=False), name)
            for folder, name in map(os.path.split, analysis.scripts)
        )
        return tuple(path for path in scripts if not surroundings.is_a_build(path, analysis, self._paths))

    def _foresee(self, analysis: Analysis) -> Iterator[Taint]:
        """What a command's searches could find, unless Tower will see what they do find."""
        if (
            self._scope.sees_results
            and not self._call.in_background
            and effects.shows_what_it_finds(analysis)
        ):
            return
        tracked_only = effects.searches_only_tracked_files(analysis)
        for folder, search in self._searched(analysis):
            shown = foreseen(search.pattern, tracked_only=tracked_only, dotfiles=search.dotfiles)
            yield self._reader.of_search(folder, shown, names=search.names)

    def _searched(self, analysis: Analysis) -> Iterator[tuple[str, Search]]:
        for search in analysis.searches:
            for folder in filter(os.path.isdir, self._resolved([search.folder])):
                yield (search.whole_checkout and checkout_of(folder)) or folder, search

    def _carried(self, analysis: Analysis) -> dict[str, Taint]:
        """The labels that files would leave behind when their folder is renamed, by their new paths."""
        carried: dict[str, Taint] = {}
        for old, new in analysis.moves:
            for source, target in product(self._resolved([old]), self._resolved([new])):
                inside = f"{target}/{os.path.basename(source)}"
                # Another part of the command may make the target a folder first.
                places = [inside] if os.path.isdir(target) else [target, inside][: len(analysis.parts)]
                moved = {
                    relative(path, source): taint for path, taint in carried.items() if within(path, source)
                }
                if os.path.isdir(source):
                    moved |= self._labelled_in(source, places[0])
                carried |= {f"{place}/{name}": taint for place in places for name, taint in moved.items()}
                if len(carried) > disk.MOST_MATCHES:
                    raise TooLarge(
                        "it moves more files than Tower can follow; move fewer, and each once, in one command"
                    )
        return carried

    def _labelled_in(self, source: str, target: str) -> Iterator[tuple[str, Taint]]:
        # A link takes the label of its target wherever it is.
        names = {name for path, name in self._reader.suspects(source) if path == f"{source}/{name}"}
        tree = self._paths.tree
        has_public_places = self._scope.policy.public or any(
            within(each, target) for each in tree.labels.skills
        )
        if has_public_places or tree.usual_in(source).exceeds(tree.usual_in(target)):
            # Ordinary files too may have a lower label by their new place.
            entries = disk.walk(source, lambda _: False)
            names.update(relative(entry.path, source) for entry in entries if not entry.is_symlink())
        for name in names:
            taint = self._reader.of_file(f"{source}/{name}", "moved")
            if not (taint := taint.beyond(self._paths.label(f"{target}/{name}"))).is_blank:
                yield name, taint

    def _condensed(self, taints: dict[str, Taint]) -> tuple[tuple[Write, Taint], ...]:
        return tuple(
            (self._paths.write(path, members), BLANK.join(*map(taints.__getitem__, members)))
            for path, members in condensed(taints, _MOST_LABELS).items()
        )

    def _may_hold_data(self, path: str, analysis: Analysis) -> bool:
        """A private name counts even if nothing has it yet, since the same command may put a file there."""
        if disk.is_device(path) or os.path.isdir(path):
            return False
        if os.path.isfile(path):
            return True
        # Such as `event.key`, among a test's arguments or in inline code.
        is_a_word = (
            path.endswith(".key") and analysis.reach is Reach.BUILD and os.path.isdir(os.path.dirname(path))
        )
        return not is_a_word and self._paths.label(path) is Label.PRIVATE

    def _resolved(self, words: Iterable[str], *, globs: bool = True) -> list[str]:
        cwd, home = self._cwd, self._paths.user_home
        paths: list[str] = []
        for word in (word.partition("\0")[0] for word in words):
            key = word, globs and glob.has_magic(word)
            if key not in self._known:
                self._known[key] = disk.expand(word, cwd, home) if key[1] else [disk.resolve(word, cwd, home)]
            paths += self._known[key]
        return list(dict.fromkeys(paths))


def inspect_prompt(reader: Reader, instructed_by: Sequence[str], prompt: str) -> Facts:
    scope, home = reader.paths.scope, reader.paths.user_home
    # A project's instructions are written for the model, so only a private or marked file among them counts.
    instructions = (reader.of_file(path, "was instructed by") for path in instructed_by)
    reads = [taint.beyond(Label.INTERNAL) for taint in instructions]
    paths = sorted(
        {disk.resolve(word, scope.work_dir, home) for word in mentions(prompt) if "\0" not in word}
    )
    reads += (reader.of_file(path, "was given") for path in paths if os.path.isfile(path))
    reads += (reader.of_search(path, foreseen(None)) for path in paths if os.path.isdir(path))
    return Facts(reads=BLANK.join(*reads), outdated=tuple(reader.writers.outdated.values()))


def _short_strings(value: object, key: str = "") -> Iterator[tuple[str, str]]:
    """The strings that could be paths, each with the name of the argument that holds it."""
    if isinstance(value, str):
        word = os.path.normpath(value) if len(value) > disk.LONGEST_PATH else value
        if 0 < len(word) <= disk.LONGEST_PATH and "\n" not in word:
            yield key, word
    elif isinstance(value, dict | list):
        for name, item in value.items() if isinstance(value, dict) else zip(repeat(key), value):
            yield from _short_strings(item, name)
