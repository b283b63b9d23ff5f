"""The operator's end of a takeover: the lock that their command would hold."""

import fcntl
import tempfile
from pathlib import Path


class Seat:
    def __init__(self, shop, id, files):
        folder = Path(shop.home.terminals)
        folder.mkdir(exist_ok=True)
        descriptor, path = tempfile.mkstemp(dir=folder)
        self.shop, self.name = shop, Path(path).name
        self.lock = files.enter_context(open(descriptor, "w"))  # noqa: SIM115
        fcntl.flock(self.lock, fcntl.LOCK_EX)
        self.work = shop.ask("takeover.begin", id=id, terminal=self.name)
        self.folder = Path(self.work["work_dir"])

    def leave(self, to, text=""):
        self.shop.ask("takeover.end", terminal=self.name, to=to, text=text)
