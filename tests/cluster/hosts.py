"""Several hosts on one machine, joined only to each other.

A host is a set of namespaces: network, mounts, process ids and host name. Its first process reads a pipe from this
one, so the kernel removes the host and all that runs there when this process ends, however it ends.
"""

import ctypes
import os
import shlex
import signal
import subprocess
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import psutil

from tests.support.processes import is_alive, kill_each
from tests.support.waiting import until

MOST_HOSTS = 64
_NOWHERE = "02:00:00:00:00:ff"
_CLONE_NEWNET = 0x40000000
_UNSHARE = ("unshare", "--net", "--mount", "--uts", "--pid", "--fork", "--kill-child", "--mount-proc")
_libc = ctypes.CDLL(None, use_errno=True)


def why_unavailable():
    """Why hosts cannot be made from this process, or `None`."""
    try:
        if subprocess.check_output(["ip", "-oneline", "address", "show", "scope", "global"]):
            return "this process is on a network; start it with `sh tests/support/loopback-only`"
        tried = subprocess.run(
            [*_UNSHARE, "ip", "link", "add", "type", "veth"], capture_output=True, text=True
        )
    except FileNotFoundError as error:
        return f"{error.filename} is not installed"
    return f"no namespace can be made: {tried.stderr.strip()}" if tried.returncode else None


class Program(subprocess.Popen):
    """A program on a host. `nsenter` is its parent, and ends as it does."""

    @property
    def process(self):
        """The program itself, as this process sees it; `None` once it has ended."""

        def children():
            with suppress(psutil.NoSuchProcess):
                return psutil.Process(self.pid).children()

        found = until(lambda: [None] if self.poll() is not None else children(), "the program to start")
        return found[0]

    def send_signal(self, number):
        if (process := self.process) is not None:
            with suppress(psutil.NoSuchProcess):
                process.send_signal(number)
            if number == signal.SIGCONT:
                super().send_signal(number)  # `nsenter` stops itself when its child is stopped.


class _Namespaces:
    def __init__(self, setup=":"):
        # A first process that ignores SIGCHLD leaves no zombies.
        script = f"set -e; {setup}; echo ready; exec env --ignore-signal=CHLD cat"
        self._keeper = subprocess.Popen(
            [*_UNSHARE, "sh", "-c", script], stdin=subprocess.PIPE, stdout=subprocess.PIPE, cwd="/"
        )
        assert self._keeper.stdout.readline() == b"ready\n", f"`{setup}` failed"
        [first] = psutil.Process(self._keeper.pid).children()
        self.pid = first.pid

    def ip(self, *commands):
        with self.entered():
            subprocess.run(["ip", "-batch", "-"], input="\n".join(commands), text=True, check=True)

    @contextmanager
    def entered(self):
        """Puts this thread on the host's network. Sockets, threads and processes that it makes stay there."""
        with open("/proc/thread-self/ns/net") as own, open(f"/proc/{self.pid}/ns/net") as theirs:
            _join(theirs)
            try:
                yield
            finally:
                _join(own)

    def close(self):
        self._keeper.communicate(timeout=30)


def _join(namespace):
    if _libc.setns(namespace.fileno(), _CLONE_NEWNET):
        raise OSError(ctypes.get_errno(), "setns failed")


def _address(number):
    return f"192.0.2.{number}"


def _hardware_address(number):
    return f"02:00:00:00:00:{number:02x}"


def _neighbour(number, hardware_address):
    """A fixed entry, without which the kernel would soon report a cut link as an error."""
    return f"neigh replace {_address(number)} lladdr {hardware_address} dev eth0 nud permanent"


class Host(_Namespaces):
    """Of the folders under `hosts` it sees only its own, which has its HOME, TOWER_HOME and `bin`."""

    def __init__(self, switch, number, folder):
        self.name, self.number, self.address, self.folder = folder.name, number, _address(number), folder
        self.home, self.state, self.bin, self.tmp = (
            folder / name for name in ("home", "state", "bin", "tmp")
        )
        for each in (self.home, self.state, self.bin, self.tmp):
            each.mkdir(parents=True)
        self.env = {
            "PATH": f"{self.bin}{os.pathsep}{os.environ['PATH']}",
            "HOME": str(self.home),
            "TOWER_HOME": str(self.state),
            "TMPDIR": str(self.tmp),
            "LANG": "C.UTF-8",
        }
        self._switch, self._port, self._programs = switch, f"port{number}", []
        own, every = shlex.quote(str(folder)), shlex.quote(str(folder.parent))
        super().__init__(
            f"echo {shlex.quote(self.name)} >/proc/sys/kernel/hostname; cd {own}; mount -t tmpfs hosts {every};"
            f"mkdir {own}; mount --no-canonicalize --bind . {own}; cd /"
        )
        switch.ip(
            f"link add {self._port} type veth peer eth0 address {_hardware_address(number)} netns {self.pid}",
            f"link set {self._port} master switch up",
        )
        self.ip(
            "link set lo up",
            f"address add {self.address}/24 dev eth0",
            "link set eth0 up",
            *(_neighbour(each, _hardware_address(each)) for each in range(1, MOST_HOSTS + 1)),
        )

    def __repr__(self):
        return self.name

    def argv(self, *command, cwd=None):
        """The command line that runs a command on this host."""
        enter = ("nsenter", f"--target={self.pid}", "--net", "--mount", "--uts", "--pid")
        return [*enter, "env", f"--chdir={cwd or self.home}", *map(str, command)]

    def run(self, *command, cwd=None, env=None, input="", code=0):
        """Runs a command to its end. `code` is the status that it must have, unless that is `None`."""
        argv, env = self.argv(*command, cwd=cwd), env or self.env
        done = subprocess.run(argv, env=env, input=input, capture_output=True, text=True, timeout=120)
        assert code in (None, done.returncode), done
        return done

    def spawn(self, *command, log, cwd=None, env=None):
        with open(log, "ab") as output:
            argv, env = self.argv(*command, cwd=cwd), env or self.env
            program = Program(argv, env=env, stdin=subprocess.DEVNULL, stdout=output, stderr=output)
        self._programs.append(program)
        return program

    def path(self, path):
        """Where this process finds what the host sees at a path. They differ only on a small disk."""
        return Path(f"/proc/{self.pid}/root{path}")

    def processes(self):
        """Every live process but the first, with the pids that this process sees. Those in sandboxes count."""
        roots = [psutil.Process(self.pid)]
        roots += [psutil.Process(each.pid) for each in self._programs if each.poll() is None]
        return [each for root in roots for each in root.children(recursive=True) if is_alive(each.pid)]

    def lose_power(self):
        """Kills every process on the host, runs and shims included. Its disk and its link stay."""

        def has_none():
            kill_each(left := self.processes())
            return not left

        until(has_none, f"the processes of {self} to end")

    def cut(self, other=None):
        """Silently drops every packet to and from the host, or only those between it and another."""
        if other is None:
            self._switch.ip(f"link set {self._port} nomaster")
        else:
            self.ip(_neighbour(other.number, _NOWHERE))
            other.ip(_neighbour(self.number, _NOWHERE))

    def restore(self, other=None):
        """Undoes the same call of `cut`."""
        if other is None:
            self._switch.ip(f"link set {self._port} master switch")
        else:
            self.ip(_neighbour(other.number, _hardware_address(other.number)))
            other.ip(_neighbour(self.number, _hardware_address(self.number)))

    def bytes_received(self):
        """All that has reached the host over its link, with the headers."""
        lines = Path(f"/proc/{self.pid}/net/dev").read_text().splitlines()
        return next(int(line.partition(":")[2].split()[0]) for line in lines if "eth0:" in line)

    def listens(self, port):
        rows = map(str.split, Path(f"/proc/{self.pid}/net/tcp").read_text().splitlines()[1:])
        return any(row[1].endswith(f":{port:04X}") and row[3] == "0A" for row in rows)

    def shrink_disk(self, megabytes):
        """Puts TOWER_HOME on an empty disk of that size."""
        self.run("mount", "-t", "tmpfs", "-o", f"size={megabytes}m,mode=700", "disk", self.state)

    def fill_disk(self):
        """Takes all the room on a disk from `shrink_disk`, and returns the file to delete to get it back."""
        filler = self.path(self.state / "filler")
        assert os.path.ismount(filler.parent), "the host has no small disk"
        room = os.statvfs(filler.parent)
        with open(filler, "wb") as file:
            os.posix_fallocate(file.fileno(), 0, room.f_bavail * room.f_frsize)
        return filler

    def close(self):
        # The host lasts until each of its processes is collected, which a stopped `nsenter` would never do.
        for program in self._programs:
            program.send_signal(signal.SIGCONT)
        super().close()
        for program in self._programs:
            program.wait(30)


class Network(ExitStack):
    """A switch, in a namespace of its own, and the hosts that are plugged into it."""

    def __init__(self, folder):
        super().__init__()
        assert not (why := why_unavailable()), why
        self.folder, self.hosts = folder, {}
        self._switch = _Namespaces()
        self.callback(self._switch.close)
        self._switch.ip("link add switch type bridge", "link set switch up")

    def host(self, name):
        """The host of that name, which is made when it is first asked for."""
        if name not in self.hosts:
            assert len(self.hosts) < MOST_HOSTS
            self.hosts[name] = Host(self._switch, len(self.hosts) + 1, self.folder / name)
            self.callback(self.hosts[name].close)
        return self.hosts[name]
