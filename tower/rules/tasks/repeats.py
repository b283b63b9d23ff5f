"""Recognises the items of a backlog file that an earlier import has added."""

import hashlib
import json
from collections import defaultdict
from collections.abc import Collection, Iterable
from typing import NamedTuple, TypeVar

from tower.rules.tasks.importing import BacklogItem
from tower.rules.tasks.records import ImportedItem, SourcedItem

_Record = TypeVar("_Record", ImportedItem, SourcedItem)


class ItemDigests(NamedTuple):
    whole: str
    heading: str
    """What stays the same when only the item's body is edited."""


def digests_of(item: BacklogItem, pipeline: str) -> ItemDigests:
    """The body counts only for an item that has no key."""
    heading = _digest(json.dumps([pipeline, item.key, item.title]))
    return ItemDigests(heading if item.key else _digest(" ".join((heading, *item.body.split()))), heading)


def recognise(items: Collection[ItemDigests], earlier: Iterable[_Record]) -> dict[ItemDigests, _Record]:
    """Pair each item with its earlier import, if it had one.

    An item that matches none is taken for an edit of one with its title that is no longer in the file.
    """
    unpaired: defaultdict[str, dict[str, _Record]] = defaultdict(dict)
    for each in earlier:
        unpaired[each.heading][each.id] = each
    paired = {item: same for item in items if (same := unpaired[item.heading].pop(item.whole, None))}
    for item in items:
        if item not in paired and unpaired[item.heading]:
            paired[item] = unpaired[item.heading].popitem()[1]
    return paired


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:32]
