"""A service for the tests of the worker pool."""

import os
import time

from tower.node.workers import serving
from tower.node.workers.wire import WorkerChannel


def run(requests):
    serving.serve(WorkerChannel(requests), Service)


class Service:
    def __init__(self, _greeting):
        self._shared = {}

    def update(self, changes):
        time.sleep(changes.get("delay", 0))
        self._shared = {key: value for key, value in (self._shared | changes).items() if value is not None}

    def shared(self):
        return self._shared

    def spin_until(self, path):
        with open(f"{path}.{os.getpid()}", "w"):
            while not os.path.exists(path):
                time.sleep(0.005)
        return self._shared

    def pid(self):
        return os.getpid()

    def divide(self, by):
        return 1 / by

    def crash(self):
        os._exit(1)
