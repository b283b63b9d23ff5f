"""Programs that delete or overwrite files."""

import re
from collections.abc import Iterable, Sequence
from itertools import product, takewhile

from tower.rules.files.paths import within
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
_NAME_TESTS = ("-name", "-path", "-wholename")
_ACTIONS = names("-delete -exec -execdir -ok -okdir -print -print0")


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
        findings.harms.append(Unclear("?", (".",), "whatever it names: Tower cannot parse the command"))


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
    args = [word for word in call.args if word not in ("-H", "-L", "-P")]
    roots = list(takewhile(lambda word: not word.startswith(("-", "(", "!")), args))
    chosen = _chosen(args[len(roots) :])
    call.findings.chosen.update(dict.fromkeys(call.paths(roots or ["."]), chosen))
    if "-delete" in args:
        for root in roots or ["."]:
            if root.startswith(UNKNOWN):
                delete(call, [root], recursive=True)
            else:
                call.findings.harms.append(
                    Delete("find", call.scope.folders, MARKS.sub("*", root), True, chosen)
                )


def _chosen(expression: Sequence[str]) -> tuple[str, ...]:
    """Globs that between them match all that an expression of `find` acts on."""
    branches: list[list[Sequence[str]]] = [[]]
    position = 0
    while position < len(expression):
        word, end = expression[position], position + 1
        if word == "(":
            depth = 1
            while end < len(expression) and depth:
                depth += {"(": 1, ")": -1}.get(expression[end], 0)
                end += 1
        elif word in _NAME_TESTS or word == "-iname":
            end += 1
        elif word.startswith(("-exec", "-ok")):
            end += len(list(takewhile(lambda each: each not in (";", "+"), expression[end:]))) + 1
        if word in ("-o", "-or", ","):
            branches.append([])
        else:
            branches[-1].append(expression[position:end])
        position = end
    acting = [terms for terms in branches if any(term[0] in _ACTIONS for term in terms)]
    if any(term[0] == "(" and not _ACTIONS.isdisjoint(term) for terms in branches for term in terms):
        return ("*",)
    return tuple(glob for terms in acting or branches for glob in _narrowest(terms))


def _narrowest(terms: Sequence[Sequence[str]]) -> tuple[str, ...]:
    """The first test of a name, in a chain of tests that must all hold before its action."""
    negated = False
    for word, *rest in takewhile(lambda term: term[0] not in _ACTIONS, terms):
        if not negated:
            if word == "-empty":
                return ()
            if word == "(" and "*" not in (inner := _chosen(rest[:-1])):
                return inner
            if word in _NAME_TESTS and rest and not computed(rest[0]):
                return (rest[0] if word == "-name" else f"/*{rest[0].lstrip('.')}",)
            if word == "-iname" and rest and re.fullmatch(r"[\w.*-]+", rest[0]):
                return ("".join(f"[{c.lower()}{c.upper()}]" if c.isalpha() else c for c in rest[0]),)
        negated = word in ("!", "-not")
    return ("*",)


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
