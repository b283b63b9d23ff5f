"""Classes a command by the state of the machine: who listens on a port, and where a program came from."""

import os
from contextlib import suppress

import psutil

from tower.node.files import disk
from tower.node.files.run_paths import RunPaths
from tower.rules.files.paths import ancestors, within
from tower.rules.shell import Analysis, Part, Reach, classing

_SYSTEM_PROGRAMS = ("/bin/", "/usr/")
_TEMPORARY = ("/tmp", "/var/tmp", "/private/tmp", "/var/folders", "/private/var/folders")


def reach_here(part: Part, analysis: Analysis, paths: RunPaths, cwd: str) -> Reach:
    """The reach of a part that its text alone makes outbound."""
    if part.ports and all(_is_own(port, analysis, paths) for port in part.ports):
        return Reach.LOCAL
    if part.package_program:
        folder, name = os.path.split(part.package_program)
        folders = filter(paths.in_workspace, ancestors(disk.resolve(folder or ".", cwd, paths.user_home)))
        if any(os.path.isfile(f"{each}/node_modules/.bin/{name}") for each in folders):
            return Reach.BUILD
    return Reach.OUTBOUND


def is_a_build(script: str, analysis: Analysis, paths: RunPaths) -> bool:
    """Whether running this file counts as running the project's code."""
    policy = paths.scope.programs
    if classing.listed(script, policy.lists.outbound):
        return False
    if paths.in_workspace(script) or script.startswith(_SYSTEM_PROGRAMS):
        return True
    return classing.is_trusted(script, analysis, policy) or _is_scratch(script, paths)


def _is_scratch(script: str, paths: RunPaths) -> bool:
    """Whether a file in a temporary folder is this user's and as new as the itinerary, or is yet to be made."""
    if not any(within(script, folder) for folder in _TEMPORARY) or within(script, paths.user_home):
        return False
    try:
        status = os.lstat(script)
    except OSError as error:
        return isinstance(error, FileNotFoundError)
    return status.st_uid == os.geteuid() and status.st_ctime >= paths.scope.started_at


def _is_own(port: int, analysis: Analysis, paths: RunPaths) -> bool:
    if port in paths.scope.service_ports:
        return True
    try:
        sockets = psutil.net_connections("tcp")
    except psutil.Error:  # macOS shows the table only to root.
        return _listens_for_the_run(port, paths)
    owners = {each.pid for each in sockets if each.status == psutil.CONN_LISTEN and each.laddr[1:] == (port,)}
    if not owners:  # The same command may start the server.
        return any(part.reach is Reach.BUILD for part in analysis.parts)
    return all(pid is not None and _is_the_runs(pid, paths) for pid in owners)


def _listens_for_the_run(port: int, paths: RunPaths) -> bool:
    for pid in (pid for pid in psutil.pids() if _is_the_runs(pid, paths)):
        with suppress(psutil.Error):
            sockets = psutil.Process(pid).net_connections("tcp")
            if any(each.status == psutil.CONN_LISTEN and each.laddr[1:] == (port,) for each in sockets):
                return True
    return False


def _is_the_runs(pid: int, paths: RunPaths) -> bool:
    with suppress(psutil.Error):
        process = psutil.Process(pid)
        for each in (process, *process.parents()):
            if each.environ().get("TOWER_RUN") == paths.scope.run:
                return True
    return False
