"""What a call would read, write and reach, worked out before the gate judges it."""

import fnmatch
import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import islice, product, repeat

from tower.engine.core.context import Context
from tower.engine.core.live_runs import LiveRun
from tower.engine.gate.run_labels import RunLabels, foreseen, in_result
from tower.factory.model import Label
from tower.node.files import disk as files
from tower.node.checkouts import checkout_of
from tower.rules import effects
from tower.rules.calls import EDIT, NET, READ, SEND, SHELL, WEB, Call
from tower.rules.gate import Use, tool_terms
from tower.rules.shell import Analysis, Reach, Search, analyse
from tower.rules.taint import Taint, highest, relative, within
from tower.rules.uses import shell_uses, tool_use

_MOST_NAMED = 500
_FOR_A_PATH = re.compile(r"path|file|dest|output", re.IGNORECASE)
_SYSTEM_PROGRAMS = ("/bin/", "/usr/")


@dataclass
class Inspection:
    uses: tuple[Use, ...]
    reads: list[Taint] = field(default_factory=list)
    """What the call takes in, and so might send out."""
    result: Taint = field(default_factory=Taint)
    named: list[str] = field(default_factory=list)
    writes: list[str] = field(default_factory=list)
    removes: list[str] = field(default_factory=list)
    carried: dict[str, Taint] = field(default_factory=dict)
    """The labels of files that it moves with their folder, by their new paths."""
    loses_labels: bool = False
    changes_files: bool = False
    """It is a command that may change files that it does not name."""

    def forbidden(self, run: LiveRun) -> str | None:
        """Why no answer of the operator's could let it run."""
        places = run.paths
        if towers := next(filter(places.is_towers, self.named), None):
            return f"{towers} is Tower's own state, which no run may touch"
        if fixed := next(filter(places.is_read_only, self.writes), None):
            return f"{places.name(fixed)} is part of the factory, which only the operator may change"
        if self.loses_labels:
            return "it moves more files than Tower can follow; move fewer, and each once, in one command"
        for folder in self.removes:
            if held := places.protected_within(folder):
                return f"{places.name(folder)} holds {places.name(held)}, which only the operator may change"
        return None


class Inspector:
    def __init__(self, context: Context, run_labels: RunLabels) -> None:
        self._context = context
        self._run_labels = run_labels

    async def before(self, run: LiveRun, call: Call) -> Inspection:
        policy = self._context.factory.taint
        try:
            seen = await self._inspect(run, call)
        except files.TooMany:
            seen = Inspection((tool_use(call),), [_too_many(run)])
        results = (
            Taint(tool_terms(policy, use.tool).result).then(f"{run.agent.name} used {use.tool}")
            for use in seen.uses
        )
        seen.result = highest(results)
        return seen

    async def after(self, run: LiveRun, call: Call, result: str) -> list[Taint]:
        """What a call turns out to have read, now that its result is known."""
        tracked_only = False
        try:
            if call.tool == READ:
                paths = self._paths(run, call, call.paths, globs=call.pattern is not None)
                searched = [(folder, "*") for folder in filter(os.path.isdir, paths)]
            elif call.tool == SHELL:
                analysis = analyse(call.command)
                # What git tracks now need not be what it tracked as it searched.
                tracked_only = effects.searches_only_tracked_files(
                    analysis
                ) and not effects.may_change_the_index(analysis)
                searched = [(folder, search.names) for folder, search in self._searched(run, call, analysis)]
            else:
                return []
        except files.TooMany:
            return [_too_many(run)]
        shown = in_result(result, self._cwd(run, call), tracked_only=tracked_only)
        return [
            await self._run_labels.of_search(run, folder, shown, result, names)
            for folder, names in dict.fromkeys(searched)
        ]

    async def _inspect(self, run: LiveRun, call: Call) -> Inspection:
        if call.tool == READ:
            return await self._read(run, call)
        if call.tool == SHELL:
            return await self._shell(run, call)
        if call.tool == EDIT:
            paths = self._paths(run, call, call.paths, globs=False)
            # An edit can tell the model what a file holds, but ordinary writing is no reason to rise.
            held = (self._run_labels.of_file(run, path, "edited") for path in paths if os.path.isfile(path))
            usual = self._context.factory.taint.workspace
            return Inspection(
                (Use(EDIT),), [t for t in held if t.label > usual or t.files], named=paths, writes=paths
            )
        if call.tool == SEND and (receiver := self._context.factory.agents.get(call.destination or "")):
            return Inspection((Use(SEND, receiver.name, receiver_clearance=receiver.clearance),))
        if call.tool in (WEB, NET) and not (call.destination or "").lower().startswith("file:"):
            return Inspection((tool_use(call),))
        return self._foreign(run, call)

    async def _read(self, run: LiveRun, call: Call) -> Inspection:
        paths = self._paths(run, call, call.paths, globs=call.pattern is not None)
        seen = Inspection((Use(READ),), named=paths)
        for path in paths:
            if not os.path.isdir(path):
                seen.reads.append(self._run_labels.of_file(run, path))
            elif run.record.cli is None:
                seen.reads.append(await self._run_labels.of_search(run, path, foreseen(call.pattern)))
        return seen

    async def _shell(self, run: LiveRun, call: Call) -> Inspection:
        analysis, places = analyse(call.command), run.paths
        cwd, home = self._cwd(run, call), places.labels.user_home
        scripts = self._paths(run, call, analysis.scripts, follow_last=False)
        foreign = tuple(
            path
            for path in scripts
            if not places.in_workspace(path) and not path.startswith(_SYSTEM_PROGRAMS)
        )
        seen = Inspection(
            # In the sandbox it is each connection that is judged, whatever the text says.
            () if run.record.sandboxed else shell_uses(call.command, analysis, foreign),
            [Taint(self._context.factory.taint.workspace).then(f"{run.agent.name} ran a command")],
            named=[cwd, *self._paths(run, call, analysis.mentions, globs=False)],
            writes=self._changed(run, call, analysis.writes),
            removes=[folder for word in analysis.removes for folder in files.folders(word, cwd, home)],
            changes_files=not effects.only_looks(analysis),
        )
        seen.named += seen.writes
        try:
            read = self._paths(run, call, analysis.reads)
            seen.named += read
            seen.reads += (
                self._run_labels.of_file(run, path) for path in read if _may_hold_data(run, path, analysis)
            )
            seen.reads += await self._foresee(run, call, analysis)
        except files.TooMany:
            seen.reads.append(_too_many(run))
        try:
            seen.carried = await self._carried(run, call, analysis)
        except files.TooMany:
            seen.loses_labels = True
        return seen

    async def _foresee(self, run: LiveRun, call: Call, analysis: Analysis) -> list[Taint]:
        """What a command's searches could find, unless Tower will see what they do find."""
        if run.record.cli is not None and not call.in_background and effects.shows_what_it_finds(analysis):
            return []
        tracked_only = effects.searches_only_tracked_files(analysis)
        taints = []
        for folder, search in self._searched(run, call, analysis):
            shown = foreseen(search.pattern, tracked_only=tracked_only, dotfiles=search.dotfiles)
            taints.append(await self._run_labels.of_search(run, folder, shown, names=search.names))
        return taints

    def _searched(self, run: LiveRun, call: Call, analysis: Analysis) -> Iterator[tuple[str, Search]]:
        for search in analysis.searches:
            for folder in filter(os.path.isdir, self._paths(run, call, [search.folder])):
                yield (search.whole_checkout and checkout_of(folder)) or folder, search

    async def _carried(self, run: LiveRun, call: Call, analysis: Analysis) -> dict[str, Taint]:
        carried: dict[str, Taint] = {}
        for old, new in analysis.moves:
            for source, target in product(self._changed(run, call, [old]), self._paths(run, call, [new])):
                inside = f"{target}/{os.path.basename(source)}"
                # Another part of the command may make the target a folder first.
                places = [inside] if os.path.isdir(target) else [target, inside][: len(analysis.parts)]
                moved_twice = {path: taint for path, taint in carried.items() if within(path, source)}
                if len(moved_twice) > _MOST_NAMED:
                    raise files.TooMany
                for place in places:
                    carried |= {
                        f"{place}/{relative(path, source)}": taint for path, taint in moved_twice.items()
                    }
                    if os.path.isdir(source):
                        carried |= await self._run_labels.carried(run, source, place)
        return carried

    def _changed(self, run: LiveRun, call: Call, words: Iterable[str]) -> list[str]:
        """Of a glob with too many matches, only those in the factory; the survey will find the rest."""
        paths: list[str] = []
        for word in words:
            try:
                paths += self._paths(run, call, [word])
            except files.TooMany:
                [glob] = self._paths(run, call, [word], globs=False)
                paths += (glob, *fnmatch.filter(run.paths.factory_files, glob))
        return list(dict.fromkeys(paths))

    def _foreign(self, run: LiveRun, call: Call) -> Inspection:
        """Of a tool that Tower does not know, any argument may name a file that it reads or writes."""
        given = [
            (key, word.removeprefix("file://"))
            for key, word in islice(_short_strings(call.input), _MOST_NAMED)
        ]
        paths = self._paths(run, call, (word for _, word in given), globs=False)
        present = [path for path in paths if os.path.isfile(path)]
        like_paths = (
            word for key, word in given if word.startswith(("/", "./", "~/")) or _FOR_A_PATH.search(key)
        )
        fresh = self._paths(run, call, like_paths, globs=False)
        return Inspection(
            (tool_use(call),),
            [self._run_labels.of_file(run, path, f"gave {call.tool}", by_a_server=True) for path in present],
            named=paths,
            writes=[*present, *(path for path in fresh if not os.path.lexists(path))],
        )

    def _cwd(self, run: LiveRun, call: Call) -> str:
        if not call.cwd:
            return run.record.work_dir
        return files.resolve(call.cwd, run.record.work_dir, run.paths.labels.user_home)

    def _paths(
        self, run: LiveRun, call: Call, words: Iterable[str], *, globs: bool = True, follow_last: bool = True
    ) -> list[str]:
        cwd, home = self._cwd(run, call), run.paths.labels.user_home
        paths: list[str] = []
        for word in words:
            if "\0" in word:
                word = word.partition("\0")[0]
            if not follow_last:
                # A virtual environment's programs are links to the system's.
                folder, name = os.path.split(word)
                paths.append(os.path.join(files.resolve(folder, cwd, home), name))
            else:
                paths += files.expand(word, cwd, home) if globs else [files.resolve(word, cwd, home)]
        return list(dict.fromkeys(paths))


def _too_many(run: LiveRun) -> Taint:
    return Taint(Label.PRIVATE).then(f"{run.agent.name} named more files than can be checked")


def _may_hold_data(run: LiveRun, path: str, analysis: Analysis) -> bool:
    """A private name counts even if nothing has it yet, since the same command may put a file there."""
    if files.is_device(path) or os.path.isdir(path):
        return False
    if os.path.isfile(path):
        return True
    # Such as `event.key`, among a test's arguments or in inline code.
    is_a_word = (
        path.endswith(".key") and analysis.reach is Reach.BUILD and os.path.isdir(os.path.dirname(path))
    )
    return not is_a_word and run.paths.label(path) is Label.PRIVATE


def _short_strings(value: object, key: str = "") -> Iterator[tuple[str, str]]:
    """Each with the name of the argument that holds it."""
    if isinstance(value, str):
        if 0 < len(value) < 4096 and "\n" not in value:
            yield key, value
    elif isinstance(value, dict | list):
        for name, item in value.items() if isinstance(value, dict) else zip(repeat(key), value):
            yield from _short_strings(item, name)
