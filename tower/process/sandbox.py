"""Builds the bubblewrap command line that confines a program, and checks that bubblewrap works here."""

import os
import shutil
import subprocess
import sys
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from pathlib import Path

from tower.text import one_line

EXIT = "/run/tower"
"""Where, inside, the folder is that holds the one socket which leads out."""
CACHE = "/run/cache"
"""Where, inside, its package caches are. Some tools record the path, so it is the same in every sandbox."""
SOCKET = "exit.sock"
REPLACED = ("/tmp", "/var/tmp", "/run")
"""These are full of other programs' sockets, so a sandbox gets empty ones."""
_ISOLATED = ("--unshare-all", "--unshare-user", "--cap-drop", "ALL", "--ro-bind", "/", "/")
_OWN_DEVICES = ("--dev", "/dev", "--proc", "/proc")
_PROBE_TIMEOUT = 30


class Access(IntEnum):
    """Where a path is given two, the lower holds."""

    NONE = 0
    READ = 1
    WRITE = 2


@dataclass(frozen=True)
class Confinement:
    access: Mapping[str, Access]
    """By real path, each of which exists. Everything else can be read."""
    stand_ins: Mapping[str, str]
    """For a file, another that is shown in its place."""
    scratch: str
    exit: str
    ports: Sequence[int]
    """On its own loopback, these lead out through the socket in `exit`."""
    cwd: str
    cache: str
    sources: Mapping[str, str] = field(default_factory=dict)
    """For a path in `access`, what is mounted there, if that is not the same path outside."""
    links: Mapping[str, str] = field(default_factory=dict)
    """Links to make in the replaced folders, each with its text."""


def confine(argv: Sequence[str], confinement: Confinement, bwrap: str) -> tuple[str, ...]:
    """Return the command line that runs `argv` in a sandbox.

    There is no `--die-with-parent`, which would take away the program's time to end on SIGTERM.
    """
    mounts: list[str] = ["--tmpfs", "/run", "--ro-bind", confinement.exit, EXIT]
    mounts += "--bind", confinement.cache, CACHE
    for folder in filter(os.path.isdir, ("/tmp", "/var/tmp")):
        mounts += "--bind", confinement.scratch, folder
    for link, text in confinement.links.items():
        mounts += "--symlink", text, link
    emptied: list[str] = []
    # A parent sorts before what is in it, so the more particular mount is the one on top.
    for path, access in sorted(confinement.access.items()):
        source = confinement.sources.get(path, path)
        if access is not Access.NONE:
            mounts += "--bind" if access is Access.WRITE else "--ro-bind", source, path
        elif os.path.isdir(source):
            mounts += "--tmpfs", path
            emptied += "--remount-ro", path
        elif path not in confinement.stand_ins:
            # Not an empty file, which git would take for a change and commit.
            mounts += "--ro-bind", os.devnull, path
    for path, stand_in in confinement.stand_ins.items():
        mounts += "--ro-bind", stand_in, path
    bridge = (
        f'"$0" -I -S {EXIT}/bridge.py {EXIT}/{SOCKET} {" ".join(map(str, confinement.ports))} && exec "$@"'
    )
    inside = ("/bin/sh", "-c", bridge, sys.executable, *argv)
    return (bwrap, *_ISOLATED, *_OWN_DEVICES, *mounts, *emptied, "--chdir", confinement.cwd, "--", *inside)


def start_fault(code: int | None, output: bytes) -> str | None:
    """Return why a confined program never started, if its exit and output are bubblewrap's or the shell's."""
    speaker = {1: "bwrap", 126: sys.executable, 127: sys.executable}.get(code or 0)
    if speaker and output.startswith(os.fsencode(f"{speaker}: ")):
        said = one_line(output.decode(errors="replace").rpartition("exec: ")[2], 300)
        return f"it cannot start in the sandbox ({said}); check that it is installed and can be run"
    return None


def install_bridge(exit: Path) -> None:
    """Copy the forwarding scripts into a run's folder, since Tower's own files may be where the sandbox cannot see."""
    for name in ("bridge.py", "inlet.py"):
        shutil.copyfile(Path(__file__).with_name(name), exit / name)


def bound_sockets() -> Iterable[str]:
    """List the Unix sockets on disk, which neither a network namespace nor a read-only mount keeps out of reach."""
    with open("/proc/net/unix", errors="surrogateescape") as table:
        paths = {line.rstrip("\n").split(None, 7)[-1] for line in table}
    return (os.path.realpath(path) for path in paths if path.startswith("/") and os.path.exists(path))


def find(environment: Mapping[str, str]) -> str | None:
    return shutil.which("bwrap", path=environment.get("PATH", os.defpath))


def fault(environment: Mapping[str, str]) -> str | None:
    """Return why no sandbox can start here, with the fix, or `None` if one can. Blocks."""
    if sys.platform != "linux":
        return "the sandbox is not available on this system, since bubblewrap needs Linux"
    if (bwrap := find(environment)) is None:
        return "the sandbox needs `bwrap`, which is not on PATH; install the package bubblewrap"
    try:
        probe = subprocess.run(
            [bwrap, *_ISOLATED, *_OWN_DEVICES, "/bin/sh", "-c", ":"],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=_PROBE_TIMEOUT,
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        return f"`{bwrap}` cannot be run ({error}); install the package bubblewrap again"
    if probe.returncode == 0:
        return None
    return (
        f"bubblewrap cannot make a sandbox ({one_line(probe.stderr, 200)}); it needs user namespaces, so on "
        "Ubuntu load AppArmor's profile bwrap-userns-restrict, and in a container allow them"
    )
