"""The losses from deleting, moving or force-pushing a branch."""

import re
from collections.abc import Iterator
from fnmatch import fnmatchcase

from tower.amounts import count
from tower.node.files.damage.checkout import Checkout
from tower.rules.damage.losses import Loss
from tower.rules.damage.ownership import Ownership
from tower.rules.shell.harms import ForcePush, MoveBranch

_HEAD = re.compile(r"^(HEAD|@)(?=[~^]|$)")


def moved(harm: MoveBranch, checkout: Checkout, ownership: Ownership) -> Iterator[Loss]:
    tips, current, to = checkout.branches(), checkout.current_branch(), harm.to
    if harm.after_checking_out in tips:
        current = harm.after_checking_out
        to = to and _HEAD.sub(lambda _: f"refs/heads/{current}", to)
    if (pattern := harm.branch or current) is None:
        return
    is_previous = pattern == "-" or pattern.startswith("@{")
    new = checkout.commit(to) if to else None
    if harm.to and new is None and harm.branch is None and "*" not in harm.to:
        return  # it names a file, or git will refuse it
    for name, tip in tips.items():
        if not (is_previous or fnmatchcase(name, pattern)) or name in ownership.branches or tip == new:
            continue
        if harm.to is None:
            why = "deleted"
        elif new is None or name != current:
            why = "moved by force"
        elif dropped := _others_commits(checkout, tip, new, ownership):
            why = f"loses {count(dropped, 'commit')} by others"
        else:
            continue
        yield Loss(harm.program, f"the branch {name}", why, tip)


def pushed(harm: ForcePush, checkout: Checkout | None, ownership: Ownership) -> Iterator[Loss]:
    ref = (checkout and checkout.current_branch()) or harm.ref if harm.ref == "HEAD" else harm.ref
    if not (harm.deletes and ref in ownership.branches):
        why = "deleted" if harm.deletes else "overwritten by a force-push"
        yield Loss(harm.program, f"{ref} on {harm.remote}", why, checkout.root if checkout else "")


def _others_commits(checkout: Checkout, tip: str, new: str, ownership: Ownership) -> int:
    dropped = checkout.commits(tip, new)
    first = ownership.first_head and checkout.commit(ownership.first_head)
    recent = checkout.commits(tip, new, first) if first else dropped
    return len(dropped) - sum(map(ownership.committed, recent.values()))
