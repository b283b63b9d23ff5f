"""Starting an engine in the background, for a client that finds none."""

import json
import os
import socket
import subprocess
import sys
from typing import Literal

from tower.client.control import connect
from tower.protocol.errors import NoAnswer, NoEngine, TowerError, from_reply
from tower.protocol.home import Home

Purpose = Literal["screen", "serve", "run", "clear"]
"""`run` fires no triggers; `clear` aborts what a dead engine left, and ends."""


class Starter:
    """An engine that this process started. Unless detached, it finishes its work and ends after `let_go`."""

    def __init__(self, home: Home, purpose: Purpose) -> None:
        self._home = home
        try:
            home.create()
            log = os.open(home.log, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600)
        except OSError as error:
            raise TowerError(f"cannot write {home.folder}: {error.strerror}; set TOWER_HOME") from None
        try:
            self.process = subprocess.Popen(
                [sys.executable, "-P", "-m", "tower.server", home.factory, purpose],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                start_new_session=True,
            )
        finally:
            os.close(log)

    def wait_until_open(self) -> bool:
        """Block until an engine answers. False when it is another's, which started at the same moment."""
        assert self.process.stdout is not None
        with self.process.stdout as said:
            line = said.readline()
        if not line:
            raise TowerError(f"the engine ended as it started; its log is {self._home.log}")
        reply = json.loads(line)
        if "refused" in reply:
            raise from_reply(reply)
        return bool(reply["result"])

    def let_go(self) -> None:
        assert self.process.stdin is not None
        self.process.stdin.close()


def is_running(home: Home) -> bool:
    """A stalled engine counts. A dead one does not, though a child that it was starting holds its socket a moment."""
    try:
        with connect(home, timeout=0.5) as connection:
            connection.shutdown(socket.SHUT_WR)
            connection.recv(1)
    except (NoEngine, ConnectionError):
        return False
    except (NoAnswer, TimeoutError):
        pass
    return True
