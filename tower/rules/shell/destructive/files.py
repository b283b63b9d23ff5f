"""Programs that delete or overwrite files."""

import re
from collections.abc import Iterable, Sequence
from itertools import product

from tower.rules.files.paths import within
from tower.rules.shell import find_expressions
from tower.rules.shell.analysis import UNNAMED
from tower.rules.shell.call import Handler, ProgramCall
from tower.rules.shell.findings import Findings
from tower.rules.shell.harms import Delete, Discard, Overwrite, Unclear
from tower.rules.shell.hosts import remote_host
from tower.rules.shell.options import Options
from tower.rules.shell.tables import names
from tower.rules.shell.words import LISTED, MARKS, UNKNOWN, computed

_DESTRUCTIVE = re.compile(
    r"\brm\s+-\w*[rR]|\s--?delete\b"
    r"|\bgit\b[^\n;|&]{0,200}\s(reset|clean|restore|stash|checkout|--force|-f|-D)\b"
)
_INSIDE_LISTED = re.compile(rf"{MARKS.pattern}/(\.?\w[\w.-]*)/?")
"""As in `"$folder/build"`, which reaches only what has that name."""


def note(call: ProgramCall, name: str) -> None:
    if handler := _HANDLERS.get(name):
        handler(call.named(name))


def looks_destructive(text: str) -> bool:
    return bool(_DESTRUCTIVE.search(text))


def note_written(call: ProgramCall, words: Iterable[str]) -> None:
    """Catch `git show HEAD:file > file`, which discards as `git checkout` does."""
    for word in words:
        if word.rpartition("/")[2] in call.findings.committed and not computed(word):
            call.findings.harms.append(Delete("git show", call.scope.folders, word, recursive=False))


def note_unparsed(command: str, findings: Findings) -> None:
    if looks_destructive(command):
        findings.harms.append(Unclear(UNNAMED, (".",), "whatever it names: Tower cannot parse the command"))


def delete(call: ProgramCall, words: Iterable[str], *, recursive: bool) -> None:
    harms, step = call.findings.harms, (call.name, call.scope.folders)
    for word in filter(None, words):
        if word.startswith(LISTED) and call.findings.listed:
            call.findings.spend(len(call.findings.listed))
            inside = _INSIDE_LISTED.fullmatch(word)
            for path, glob in call.findings.listed:
                chosen = (inside[1],) if inside else call.findings.chosen.get(path)
                globs = (glob,) if chosen is None else chosen
                harms.append(Delete(call.name, (".",), path, True, globs, spares_git=chosen is None))
        elif (
            word.startswith(UNKNOWN) and call.findings.is_doubting and MARKS.sub("", word) not in ("/", "/*")
        ):
            continue  # As in `trap 'rm -rf "$made"' EXIT`, which is judged by the value that was given.
        elif recursive and call.scope.folders[0] == "*" and word.strip("./") == "*":
            harms.append(Unclear(*step, "all in a folder that is known only when the command runs"))
        elif not word.startswith(UNKNOWN):
            harms.append(Delete(*step, MARKS.sub("*", word), recursive))
            harms += (Delete(call.name, (".",), old, recursive) for old in _moved_to(call, word))
        elif recursive:
            harms.append(Unclear(*step, "all under a path that is known only when the command runs"))
        else:
            name = MARKS.sub("*", word).rpartition("/")[2]
            harms.append(Delete(*step, ".", True, (name,), spares_git=True))


def _moved_to(call: ProgramCall, word: str) -> list[str]:
    """What earlier steps have moved to a path, or under it."""
    moves = call.findings.moves
    call.findings.spend(len(moves) // 8)
    doomed = call.paths([word])[:1] if moves else []
    return [old for old, new in moves for path in doomed if within(new, path) and not computed(old)]


def _remove(call: ProgramCall) -> None:
    options = Options.parse(call.args, names("-s -n -r --size") if call.name in ("shred", "truncate") else ())
    recursive = call.name == "rimraf" or (call.name == "rm" and options.any_of(("-r", "-R", "--recursive")))
    delete(call, options.operands, recursive=bool(recursive))


def _find(call: ProgramCall) -> None:
    roots, expression = find_expressions.split(call.args)
    chosen = find_expressions.chosen(expression)
    call.findings.chosen.update(dict.fromkeys(call.paths(roots), chosen))
    if "-delete" in expression:
        for root in roots:
            if root.startswith(UNKNOWN):
                delete(call, [root], recursive=True)
            else:
                call.findings.harms.append(
                    Delete("find", call.scope.folders, MARKS.sub("*", root), True, chosen)
                )


def copy(call: ProgramCall) -> None:
    valued = "-t -S --target-directory" + " -m -o -g" * (call.name == "install")
    options = Options.parse(call.args, names(valued))
    keeps = options.has("-n", "--no-clobber", "-b", "--backup")
    if keeps or (call.name in ("ln", "git mv") and not options.has("-f", "--force")):
        return
    sources, targets = options.operands, options.values("-t", "--target-directory")
    if not targets:
        sources, targets = sources[:-1], sources[-1:]
    if call.name == "cp" and options.has("-T", "--no-target-directory"):
        sources = [f"{source}/." for source in sources]
    _overwrite(call, sources, targets)


def _overwrite(call: ProgramCall, sources: Sequence[str], targets: Sequence[str]) -> None:
    moves = call.name == "mv"
    for source, target in product(sources, targets):
        if not computed(source) and (not computed(target) or (moves and target.startswith("/"))):
            call.findings.harms.append(
                Overwrite(call.name, call.scope.folders, source, MARKS.sub("*", target), moves)
            )


def _rsync(call: ProgramCall) -> None:
    options = Options.parse(call.args, names("-e -f --rsh --exclude --include --filter --port"))
    if options.has("-n", "--dry-run") or len(options.operands) < 2:
        return
    *sources, target = options.operands
    if not (options.has("-b", "--backup", "--ignore-existing") or any(map(remote_host, options.operands))):
        _overwrite(call, [word + "." * word.endswith("/") for word in sources], [target])
    if options.has("--remove-source-files"):
        delete(call, (word for word in sources if computed(word) or not remote_host(word)), recursive=True)
    if any(name.startswith("--del") for name, _ in options.given) and (
        computed(target) or not remote_host(target)
    ):
        # Without a slash at its end, a source is copied as a folder of the target.
        delete(call, (f"{target}/{word.rpartition('/')[2]}" for word in sources), recursive=True)


def reverse_patch(call: ProgramCall) -> None:
    """As in `git diff | git apply -R`."""
    options = Options.parse(call.args, ["-p"])
    spares_files = options.has("--check", "--cached", "--stat", "--dry-run")
    if options.has("-R", "--reverse") and call.stdin == UNKNOWN and not spares_files:
        call.findings.harms.append(Discard(call.name, call.scope.folders))


_HANDLERS: dict[str, Handler] = {
    **dict.fromkeys(names("rm unlink shred truncate rimraf"), _remove),
    **dict.fromkeys(names("cp mv ln install"), copy),
    "patch": reverse_patch,
    "tee": lambda call: note_written(call, call.args),
    "find": _find,
    "rsync": _rsync,
}
