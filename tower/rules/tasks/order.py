"""The order in which waiting tasks start."""

import heapq
from collections import defaultdict
from itertools import count
from typing import NamedTuple

from tower.rules.tasks.records import Task


class Place(NamedTuple):
    """The least goes first: a task that Tower is taking up again, then the higher priority, then the older."""

    is_fresh: bool
    rank: int
    added_at: float
    arrival: int
    task: str


class StartOrder:
    """The tasks that could start, in a heap for each pipeline. Only `first_above` looks through them."""

    def __init__(self) -> None:
        self._heaps: defaultdict[str, list[Place]] = defaultdict(list)
        self._places: dict[str, Place] = {}
        """Each task's present place. A heap may hold its earlier ones, which are skipped."""
        self._arrivals = count()

    def offer(self, task: Task) -> None:
        earlier = self._places.get(task.id)
        arrival = earlier.arrival if earlier else next(self._arrivals)
        place = Place(task.attempts_used == 0, -task.priority, task.added_at, arrival, task.id)
        if place != earlier:
            self._places[task.id] = place
            heapq.heappush(self._heaps[task.pipeline], place)

    def withdraw(self, task: str) -> None:
        self._places.pop(task, None)

    def firsts(self) -> list[Place]:
        """Return the first place of each pipeline, in order."""
        for heap in self._heaps.values():
            while heap and self._places.get(heap[0].task) != heap[0]:
                heapq.heappop(heap)
        return sorted(heap[0] for heap in self._heaps.values() if heap)

    def first_above(self, pipeline: str, priority: int) -> Place | None:
        """Return a pipeline's first place among its tasks of a higher priority."""
        above = (place for place in self._heaps[pipeline] if place.rank < -priority)
        return min((place for place in above if self._places.get(place.task) == place), default=None)
