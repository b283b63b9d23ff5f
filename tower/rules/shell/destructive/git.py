"""The git commands that discard work, or that delete or force a branch."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from tower.rules.shell.call import ProgramCall
from tower.rules.shell.destructive.files import copy, delete, looks_destructive, reverse_patch
from tower.rules.shell.harms import Delete, Discard, ForcePush, MoveBranch
from tower.rules.shell.options import Options
from tower.rules.shell.tables import names
from tower.rules.shell.words import LISTED, MARKS, REVISION, START, UNKNOWN, computed

_VALUED = {
    "git branch": "-u --set-upstream-to --contains --merged --no-merged --points-at --sort --format",
    "git checkout": "-b -B --orphan --pathspec-from-file",
    "git clean": "-e --exclude",
    "git push": "-o --push-option --repo",
    "git restore": "-s --source --pathspec-from-file",
    "git stash": "-m --message --pathspec-from-file",
    "git switch": "-c -C --create --force-create --orphan",
    "git update-ref": "-m",
    "git worktree": "-b -B --reason",
}
_FORCE = ("-f", "--force")
_HEADS = "refs/heads/"


def note(call: ProgramCall, git_options: Options) -> None:
    """Record the harm in a call that is named for its subcommand, such as `git reset`."""
    if handler := _HANDLERS.get(call.name.removeprefix("git ")):
        options = Options.parse(call.args, names(_VALUED.get(call.name, "")))
        if not options.has("-h", "--help", "--dry-run"):
            handler(_in_its_checkout(call, git_options), options)


def _in_its_checkout(call: ProgramCall, git_options: Options) -> ProgramCall:
    variables = call.scope.variables
    if git_options.has("--work-tree"):
        return call
    if trees := variables.get("GIT_WORK_TREE"):
        return call.within(trees[:1])
    if call.name in ("git branch", "git update-ref"):
        folders = git_options.values("--git-dir") or variables.get("GIT_DIR", ())
        return call.within(folders[:1])
    return call


def _discard(call: ProgramCall, paths: Sequence[str] = ()) -> Discard:
    known = () if any(word.startswith((UNKNOWN, START)) for word in paths) else paths
    return Discard(call.name, call.scope.folders, tuple(MARKS.sub("*", word) for word in known))


def _move(call: ProgramCall, branch: str | None, to: str | None) -> None:
    name = branch and MARKS.sub("*", branch).removeprefix(_HEADS)
    earlier = call.findings.checked_out.get(call.scope.folders[0])
    if name is None and earlier in call.findings.branches:
        name = earlier
    call.findings.harms.append(
        MoveBranch(call.name, call.scope.folders, name, to and MARKS.sub("*", to), earlier)
    )


def _create(call: ProgramCall, options: Options, start: Sequence[str]) -> None:
    forced = options.values("-B", "-C", "--force-create")
    created = forced + options.values("-b", "-c", "--create", "--orphan")
    call.findings.branches += created
    for branch in forced:
        _move(call, branch, start[0] if start else "HEAD")
    if call.name != "git worktree" and "--" not in call.args and len(entered := created or start) == 1:
        call.findings.checked_out[call.scope.folders[0]] = entered[0]


def _reset(call: ProgramCall, options: Options) -> None:
    if options.any_of(["--hard"]) or (len(options.operands) > 1 and call.args[0].startswith(UNKNOWN)):
        # What the same command has just added is tracked by then.
        added = any(part.program == "git add" for part in call.findings.parts)
        call.findings.harms.append(replace(_discard(call), untracked=added))
    elif options.has("--merge"):
        call.findings.harms.append(replace(_discard(call), unstaged=False))
    if len(options.operands) == 1 and "--" not in call.args[:-1]:
        _move(call, None, options.operands[0])


def _checkout(call: ProgramCall, options: Options) -> None:
    harms, words = call.findings.harms, options.operands
    paths = call.args[call.args.index("--") + 1 :] if "--" in call.args else []
    _create(call, options, words)
    if paths:
        harms.append(replace(_discard(call, paths), staged=len(words) > len(paths)))
    elif options.has("--pathspec-from-file") or (options.any_of(_FORCE) and len(words) < 2):
        harms.append(_discard(call))
    elif options.has("-p", "--patch") and not words:
        harms.append(replace(_discard(call), staged=False))
    elif words and not options.has("-b", "-B", "--orphan", "--detach"):
        if len(words) > 1:
            harms.append(_discard(call, words))
        elif _may_name_files(words[0]):
            harms.append(replace(_discard(call, words), staged=False, unless_revision=words[0]))


def _may_name_files(word: str) -> bool:
    return not word.startswith(UNKNOWN) or (word.startswith(LISTED) and not word.startswith(REVISION))


def _switch(call: ProgramCall, options: Options) -> None:
    _create(call, options, options.operands)
    if options.has(*_FORCE) or options.any_of(["--discard-changes"]):
        call.findings.harms.append(_discard(call))


def _restore(call: ProgramCall, options: Options) -> None:
    staged = bool(options.any_of(("-S", "--staged")))
    if options.any_of(("-W", "--worktree")) or not staged:
        staged |= options.has("-s", "--source")
        call.findings.harms.append(replace(_discard(call, options.operands), staged=staged))


def _clean(call: ProgramCall, options: Options) -> None:
    if not options.has("-n"):
        harm = replace(
            _discard(call, options.operands or ["."]),
            unstaged=False,
            staged=False,
            untracked=not options.has("-X"),
            ignored=options.has("-x", "-X"),
            enters_folders=options.has("-d") or bool(options.operands),
            excluded=() if options.has("-X") else tuple(options.values("-e", "--exclude")),
        )
        call.findings.harms.append(harm)


def _stash(call: ProgramCall, options: Options) -> None:
    action = call.args[0] if call.args and not call.args[0].startswith("-") else None
    if action in (None, "push", "save"):
        paths = () if action == "save" else options.operands[bool(action) :]
        ignored = bool(options.any_of(("-a", "--all")))
        untracked = ignored or bool(options.any_of(("-u", "--include-untracked")))
        call.findings.harms.append(replace(_discard(call, paths), untracked=untracked, ignored=ignored))


def _rm(call: ProgramCall, options: Options) -> None:
    if options.any_of(_FORCE) and not options.has("--cached", "-n"):
        call.findings.harms.append(_discard(call, options.operands))


def _checkout_index(call: ProgramCall, options: Options) -> None:
    if options.any_of(_FORCE) and not options.has("--prefix"):
        call.findings.harms.append(replace(_discard(call, options.operands), staged=False))


def _read_tree(call: ProgramCall, options: Options) -> None:
    if options.has("-u") and options.has("--reset"):
        call.findings.harms.append(_discard(call))


def _combine(call: ProgramCall, options: Options) -> None:
    """A rebase is left with a hard reset. The others keep changes that are neither staged nor in conflict."""
    if options.has("--abort", "--skip"):
        call.findings.harms.append(replace(_discard(call), unstaged=call.name == "git rebase"))
    elif options.has("--autostash"):
        call.findings.harms.append(_discard(call))


def _pull(call: ProgramCall, options: Options) -> None:
    _fetch(call, options)
    _combine(call, options)


def _rewrite_history(call: ProgramCall, options: Options) -> None:
    is_wide = call.name == "git filter-repo" or not {"--all", "--branches"}.isdisjoint(call.args)
    if not options.has("--analyze"):
        _move(call, UNKNOWN if is_wide else None, UNKNOWN)


def _show(call: ProgramCall, options: Options) -> None:
    blobs = (word.partition(":")[2] for word in options.operands if ":" in word)
    call.findings.committed.update(path.rpartition("/")[2] for path in blobs)


def _branch(call: ProgramCall, options: Options) -> None:
    words = options.operands
    if options.any_of(("-d", "-D", "--delete")):
        for branch in () if options.has("-r", "--remotes") else words:
            _move(call, branch, None)
    elif words and options.has("-m", "-M", "--move", "-c", "-C", "--copy"):
        old = words[0] if len(words) > 1 else None
        call.findings.branches.append(words[-1])
        if options.has("-M", "-C", *_FORCE):
            _move(call, words[-1], old or "HEAD")
        if options.has("-m", "-M", "--move") and old != words[-1]:
            _move(call, old, None)
    elif words and not options.has("-l", "--list", "-a", "-r"):
        call.findings.branches.append(words[0])
        if options.any_of(_FORCE):
            _move(call, words[0], words[1] if words[1:] else "HEAD")


def _update_ref(call: ProgramCall, options: Options) -> None:
    ref, *values = options.operands or [UNKNOWN]
    if ref == "HEAD" or ref.startswith((_HEADS, UNKNOWN)):
        _move(call, None if ref == "HEAD" else ref, values[0] if values and not options.has("-d") else None)


def _worktree(call: ProgramCall, options: Options) -> None:
    if options.operands[:1] == ["remove"]:
        delete(call, options.operands[1:], recursive=True)
    elif options.operands[:1] == ["add"]:
        _create(call, options, options.operands[2:])


def _submodule(call: ProgramCall, options: Options) -> None:
    if options.operands[:1] == ["deinit"] and options.any_of(_FORCE):
        for path in options.operands[1:] or ["."]:
            step = call.name, call.scope.folders, MARKS.sub("*", path)
            call.findings.harms.append(Delete(*step, recursive=True, spares_git=True))
    elif options.operands[:1] == ["update"] and options.any_of(_FORCE):
        call.findings.harms.append(replace(_discard(call), in_submodules=True))
    elif options.operands[:1] == ["foreach"] and looks_destructive(text := " ".join(call.args)):
        deletes = not {"clean", "rm"}.isdisjoint(text.split())
        call.findings.harms.append(replace(_discard(call), untracked=deletes, in_submodules=True))


def _push(call: ProgramCall, options: Options) -> None:
    if options.has("-n"):
        return
    remote, *refs = (MARKS.sub("*", word) for word in options.operands or ["its remote"])
    step = call.name, call.scope.folders, remote
    forces = options.any_of((*_FORCE, "--force-with-lease"))
    if options.any_of(("--mirror", "--prune")):
        call.findings.harms.append(ForcePush(*step, "every branch"))
    for ref in refs or ["every branch" if options.has("--all") else "HEAD"]:
        name = ref.lstrip("+").rpartition(":")[2].removeprefix(_HEADS)
        if options.any_of(("-d", "--delete")) or (name and ref.lstrip("+").startswith(":")):
            call.findings.harms.append(ForcePush(*step, name, deletes=True))
        elif forces or ref.startswith("+"):
            call.findings.harms.append(ForcePush(*step, name))


def _fetch(call: ProgramCall, options: Options) -> None:
    for ref in options.operands[1:]:
        target = ref.partition(":")[2]
        is_a_branch = target and (target.startswith(_HEADS) or not target.startswith("refs/"))
        if is_a_branch and (ref.startswith("+") or options.any_of(_FORCE)) and not computed(target):
            _move(call, target, UNKNOWN)


_HANDLERS: dict[str, Callable[[ProgramCall, Options], None]] = {
    **dict.fromkeys(names("am cherry-pick merge rebase revert"), _combine),
    **dict.fromkeys(names("filter-branch filter-repo"), _rewrite_history),
    **dict.fromkeys(names("cat-file show"), _show),
    "apply": lambda call, _: reverse_patch(call),
    "branch": _branch,
    "checkout": _checkout,
    "checkout-index": _checkout_index,
    "clean": _clean,
    "fetch": _fetch,
    "mv": lambda call, _: copy(call),
    "pull": _pull,
    "push": _push,
    "read-tree": _read_tree,
    "reset": _reset,
    "restore": _restore,
    "rm": _rm,
    "stash": _stash,
    "submodule": _submodule,
    "switch": _switch,
    "update-ref": _update_ref,
    "worktree": _worktree,
}
