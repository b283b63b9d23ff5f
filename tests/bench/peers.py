"""Other supervisors, each made to start and stop copies of one command. `stop` asks, and does not wait."""

import json
import os
import shlex
import socket
import subprocess
import sys
import xmlrpc.client
from contextlib import suppress
from http.client import HTTPConnection

from tests.bench.rig import ROOT, soon
from tests.support.processes import kill_tree

CACHE = ROOT / ".cache/bench"
PACKAGES = ("supervisor==4.3.0", "honcho==2.0.0", "pm2@7.0.1")
QUIET = {"stdin": subprocess.DEVNULL, "stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}


def install():
    stamp = CACHE / "installed"
    if not stamp.exists() or stamp.read_text() != str(PACKAGES):
        *from_pypi, pm2 = PACKAGES
        subprocess.run([sys.executable, "-m", "venv", CACHE], check=True)
        subprocess.run([CACHE / "bin/pip", "install", "--quiet", *from_pypi], check=True)
        quietly = ("--no-package-lock", "--no-audit", "--no-fund", "--loglevel=error")
        subprocess.run(["npm", "install", "--prefix", CACHE, *quietly, pm2], check=True, stdout=sys.stderr)
        stamp.write_text(str(PACKAGES))


class Supervisor:
    """Asked over its own socket, so that it does not pay for starting `supervisorctl`."""

    def __init__(self, folder, command, copies):
        self.output = folder / "out-0"
        path = str(folder / "socket")
        (folder / "conf").write_text(
            f"[supervisord]\nnodaemon=true\n[unix_http_server]\nfile={path}\n"
            "[rpcinterface:supervisor]\nsupervisor.rpcinterface_factory=supervisor.rpcinterface:make_main_rpcinterface\n"
            f"[program:it]\ncommand={shlex.join(command)}\nnumprocs={copies}\nprocess_name=%(process_num)s\n"
            "autostart=false\nautorestart=false\nstartsecs=0\nstdout_logfile=out-%(process_num)s\n"
            "stdout_logfile_maxbytes=0\nredirect_stderr=true\n"
        )
        self._daemon = subprocess.Popen([CACHE / "bin/supervisord", "-c", "conf"], cwd=folder, **QUIET)

        class OverItsSocket(xmlrpc.client.Transport):
            def make_connection(self, host):
                connection = HTTPConnection(host)
                connection.sock = socket.socket(socket.AF_UNIX)
                connection.sock.connect(path)
                return connection

        self._api = xmlrpc.client.ServerProxy("http://localhost", OverItsSocket()).supervisor
        soon(self._answers)

    def _answers(self):
        with suppress(OSError):
            return self._api.getState()

    def start(self):
        self._api.startAllProcesses(False)

    def stop(self):
        self._api.stopAllProcesses(False)

    def close(self):
        kill_tree(self._daemon.pid)
        self._daemon.wait()


class Pm2:
    def __init__(self, folder, command, copies):
        self.output = folder / "out-0"
        self._folder = folder
        app = {"script": command[0], "args": command[1:], "interpreter": "none", "autorestart": False}
        apps = [{**app, "name": f"it-{n}", "out_file": f"out-{n}", "merge_logs": True} for n in range(copies)]
        (folder / "apps.json").write_text(json.dumps({"apps": apps}))
        self._commands = []
        assert self._begin("ping").wait() == 0

    def _begin(self, *arguments):
        private = {
            "PM2_HOME": str(self._folder / "pm2"),
            "PM2_DISABLE_VERSION_CHECK": "1",
            "PM2_DISCRETE_MODE": "true",
        }
        argv = [CACHE / "node_modules/.bin/pm2", *arguments]
        self._commands.append(subprocess.Popen(argv, cwd=self._folder, env=os.environ | private, **QUIET))
        return self._commands[-1]

    def start(self):
        assert self._begin("start", "apps.json").wait() == 0

    def stop(self):
        self._begin("stop", "all")

    def close(self):
        for command in self._commands:
            command.kill()
            command.wait()
        kill_tree(int((self._folder / "pm2/pm2.pid").read_text()))


class Honcho:
    """It has no daemon, so its start includes its own."""

    def __init__(self, folder, command, copies):
        (folder / "Procfile").write_text(f"it: exec {shlex.join(command)}")
        self._argv, self._folder = [CACHE / "bin/honcho", "start", "-c", f"it={copies}"], folder

    def start(self):
        self._process = subprocess.Popen(self._argv, cwd=self._folder, start_new_session=True, **QUIET)

    def stop(self):
        self._process.terminate()

    def close(self):
        if self._process.poll() is None:
            kill_tree(self._process.pid)
        self._process.wait()
