"""git's subcommands, options and settings."""

import re

from tower.rules.shell.tables import names

GLOBAL_VALUED = names("-C -c --git-dir --work-tree --namespace --config-env")

# They print names, or change the repository, and show no file.
QUIET = names("""
    add am branch check-attr check-ignore check-ref-format checkout cherry cherry-pick clean commit
    commit-tree count-objects describe for-each-ref fsck gc init ls-files ls-tree merge merge-base merge-tree
    mktree name-rev notes pack-refs prune read-tree rebase reflog repack rerere reset restore rev-list
    rev-parse revert rm shortlog show-branch show-ref sparse-checkout status switch symbolic-ref tag
    update-index update-ref var verify-commit verify-tag version worktree write-tree help verify-pack
    show-index check-mailmap patch-id stripspace commit-graph multi-pack-index prune-packed mktag replace
    index-pack unpack-objects
""")
# They show files, or history when given one of PATCHES.
SHOWING = names("diff diff-files diff-index show format-patch range-diff archive bundle fast-export")
HISTORY = names("log whatchanged diff-tree stash")
READING = names("blame annotate apply cat-file hash-object merge-file")
PATCHES = names("-p -u -U -L -c --patch --unified --cc --word-diff --patch-with-stat")
SUMMARIES = names("""
    -s --stat --numstat --shortstat --name-only --name-status --no-patch --quiet --summary --dirstat --raw
""")
REMOTE = names("clone fetch pull push ls-remote")

VALUED = names("""
    -m -F -n -S -G -L --message --file --author --date --grep --since --until --output --pathspec-from-file
    --contents --max-count
""")
REMOTE_VALUED = names("""
    -b -o -c -j -s -X --branch --origin --config --depth --jobs --filter --reference --push-option --repo
    --strategy --strategy-option --shallow-since --deepen --template --separate-git-dir
""")

RUNS = names("--exec --upload-pack --receive-pack --extcmd --web")
RUNS_FOR = {
    "archive": names("--remote"),
    "clone": names("-u -c --config --template"),
    "help": names("-w"),
    "init": names("--template"),
    "rebase": names("-x"),
}

# Any other setting may name a program or a host.
HARMLESS_SETTINGS = re.compile(
    r"""(user|color|advice|log|status|column|author|committer|blame|grep|rerere)\.[\w.]+
    |core\.(autocrlf|eol|filemode|ignorecase|quotepath|whitespace|safecrlf|abbrev|longpaths|symlinks)
    |core\.(excludesfile|sparsecheckout|commentchar|untrackedcache|compression|bare|precomposeunicode)
    |init\.defaultbranch|(commit|tag)\.gpgsign|pull\.(rebase|ff)|push\.(default|autosetupremote)|gc\.auto
    |merge\.(ff|conflictstyle)|rebase\.auto(stash|squash)|diff\.(renames|algorithm|noprefix|context)
    |safe\.directory|fetch\.prune""",
    re.VERBOSE | re.IGNORECASE,
)
COMMAND_SETTINGS = re.compile(r"core\.(pager|editor|fsmonitor)|sequence\.editor|pager\.\w+", re.IGNORECASE)

# With one of these, a subcommand reaches files that git does not track.
UNTRACKED = names("--no-index --untracked --others --ignored --include-untracked")
UNTRACKED_FOR = {"add": names("-f --force"), "ls-files": names("-o -i"), "stash": names("-a -u --all")}

# The hooks that each subcommand can run. `push` and the like are left out, since they are outbound anyway.
_MOVING = names("reference-transaction post-index-change")
_COMMITTING = _MOVING | names("pre-commit prepare-commit-msg commit-msg post-commit post-rewrite pre-auto-gc")
HOOKS = {
    **dict.fromkeys(names("commit cherry-pick revert"), _COMMITTING),
    **dict.fromkeys(names("checkout switch restore worktree bisect"), _MOVING | {"post-checkout"}),
    **dict.fromkeys(names("add rm mv reset stash update-ref update-index read-tree"), _MOVING),
    **dict.fromkeys(names("branch tag notes symbolic-ref"), names("reference-transaction")),
    "am": _MOVING | names("applypatch-msg pre-applypatch post-applypatch"),
    "gc": names("pre-auto-gc reference-transaction"),
    "merge": _COMMITTING | names("pre-merge-commit post-merge"),
    "rebase": _COMMITTING | names("pre-rebase post-checkout"),
}
# They change the checkout or its repository, always or with one of these first operands.
CHANGING = names("""
    add am checkout checkout-index cherry-pick clean commit filter-branch gc merge mv prune pull read-tree
    rebase reset restore revert rm switch update-index update-ref
""")
CHANGING_ACTIONS = {
    "bisect": names("start good bad new old skip reset run"),
    "notes": names("add append copy edit merge prune remove"),
    "reflog": names("expire delete drop"),
    "remote": names("add remove rm rename set-url"),
    "sparse-checkout": names("init set add reapply disable"),
    "submodule": names("add update deinit"),
    "worktree": names("prune"),
}
DRY_WITH_N = names("add clean mv prune reflog rm worktree")
LISTS_REFS = names("-l -v -n --list --contains --no-contains --merged --no-merged --points-at --verify")
CHANGES_SETTINGS = names("--unset --unset-all --remove-section")
