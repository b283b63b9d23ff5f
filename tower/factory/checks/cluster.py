"""Checks of `[cluster]`, and of the pipelines that use it."""

from collections.abc import Iterator

from tower.durations import brief
from tower.factory.problems import Finding, warning
from tower.factory.schema import tables

LEASES_BEFORE_GIVING_UP = 2
"""A node needs one lease to notice the silence. The second is the margin in which it freezes its runs."""
_SHORTEST_LEASE = 1.0


def check(document: tables.DocumentTable, *, is_declared: bool) -> Iterator[Finding]:
    """`is_declared` says whether the file has a `[cluster]`, even one that failed validation."""
    users = {name: each for name, each in document.pipelines.items() if each.nodes and each.entry}
    for name, pipeline in users.items():
        where = ("pipelines", name, "nodes")
        if not is_declared:
            fix = "add a `[cluster]` table with `address` and `keys`, or remove `nodes`"
            yield Finding(where, "`nodes` needs a cluster, and this factory has none", fix)
        if pipeline.workspace == "shared":
            message = "`nodes` needs worktrees, because a node cannot see this machine's folders"
            yield Finding(where, message, 'set `workspace = "per-itinerary"`', rests_on=("workspace",))
    if not (cluster := document.cluster):
        return
    if cluster.lease < _SHORTEST_LEASE:
        message = "`lease` is too short to be renewed in time, so runs would freeze again and again"
        yield Finding(
            ("cluster", "lease"), message, f"make it {brief(_SHORTEST_LEASE)} or longer", at_value=True
        )
    elif cluster.give_up_after < (least := LEASES_BEFORE_GIVING_UP * cluster.lease):
        message = (
            f"`give_up_after` ({brief(cluster.give_up_after)}) is under twice `lease` ({brief(cluster.lease)}), "
            "so work could start elsewhere before a silent node has frozen it"
        )
        fix = f"make `give_up_after` {brief(least)} or longer, or shorten `lease`"
        key = "give_up_after" if "give_up_after" in cluster.model_fields_set else "lease"
        yield Finding(("cluster", key), message, fix, rests_on=("lease", "give_up_after"), at_value=True)


def unused(document: tables.DocumentTable) -> Iterator[Finding]:
    if document.cluster and not any(pipeline.nodes for pipeline in document.pipelines.values()):
        message = "no pipeline has `nodes`, so every run stays on this machine"
        yield warning(("cluster",), message, 'add `nodes = ["*"]` to a pipeline')
