"""A `Served` object that only records what happens to it, for tests of the connection to a node."""

import asyncio
import errno

from tests.support.waiting import eventually
from tower.cluster.channel import Greeting


def greeting(lease=30.0, factory="shop"):
    return Greeting(factory, factory, lease, "/state", "/project/factory.toml")


async def states_are(cluster, timeout=30, **states):
    """Waits until each named node has that state, and returns every node's status by name."""

    def match():
        nodes = {node.name: node for node in cluster.status().nodes}
        return all(name in nodes and nodes[name].state == state for name, state in states.items()) and nodes

    return await eventually(match, f"the nodes to be {states}", timeout)


class Overdrawn(Exception):
    def __init__(self, amount, limit):
        super().__init__(f"{amount} is over {limit}")
        self.amount = amount


class Probe:
    def __init__(self):
        self.seen = []
        self.produced = 0
        self.gate = asyncio.Event()

    @classmethod
    async def open(cls, *_):
        return cls()

    async def echo(self, value):
        return value

    async def record(self, value):
        self.seen.append(value)
        return value

    async def history(self):
        return self.seen

    async def block(self):
        self.seen.append("blocked")
        try:
            await self.gate.wait()
        except asyncio.CancelledError:
            self.seen.append("cancelled")
            raise

    async def count(self, limit, padding=0):
        try:
            for number in range(limit):
                self.produced += 1
                yield number, bytes(padding)
        finally:
            self.seen.append("stream closed")

    async def fail(self, how):
        class Local(Exception):
            pass

        raise {
            "own": Overdrawn(7, 5),
            "os": OSError(errno.ENOSPC, "No space left", "/disk"),
            "local": Local("cannot be pickled"),
        }[how]

    def lease_moved(self, until):
        """It has no processes to tell."""

    async def lease_lapsed(self):
        self.seen.append("lapsed")

    async def lease_renewed(self):
        self.seen.append("renewed")

    async def close(self):
        self.seen.append("closed")
