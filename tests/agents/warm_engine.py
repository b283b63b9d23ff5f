"""`tower serve`, forked from a process that has imported it. Otherwise the imports take a third of a test's time."""

import multiprocessing
import os
import sys

from tower.cli.entry import main
from tower.node.network import http_server

_FORKS = multiprocessing.get_context("forkserver")
_SERVERS = [f"tower.server.{name}" for name in ("main", "agent_api", "mcp_servers")]


class WarmEngine:
    """Has the part of `subprocess.Popen` that the tests use."""

    def __init__(self, cwd, env, log):
        _FORKS.set_forkserver_preload([__name__, "tower.cli.group", *_SERVERS, *http_server.MODULES])
        self._process = _FORKS.Process(target=_serve, args=(cwd, env, log))
        self._process.start()
        self.pid, self.kill, self.wait = self._process.pid, self._process.kill, self._process.join

    def poll(self):
        return self._process.exitcode


def _serve(cwd, env, log):
    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(env)
    with open(log, "a") as file:
        for stream in (1, 2):
            os.dup2(file.fileno(), stream)
    sys.argv = ["tower", "serve"]
    sys.exit(main())
