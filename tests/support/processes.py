"""What became of a process, asked of psutil so that Tower's own answer is not taken on trust."""

from contextlib import suppress

import psutil


def state(pid):
    """One of psutil's statuses, such as "sleeping", "stopped" or "zombie"; or "gone"."""
    try:
        return psutil.Process(pid).status()
    except psutil.NoSuchProcess:
        return "gone"


def is_alive(pid):
    return state(pid) not in ("gone", psutil.STATUS_ZOMBIE, psutil.STATUS_DEAD)


def is_frozen(pid):
    """Whether it is stopped, or waits in `vfork` for a child that was stopped before its `exec`."""
    if (status := state(pid)) == psutil.STATUS_DISK_SLEEP:
        with suppress(psutil.NoSuchProcess):
            return any(is_frozen(child.pid) for child in psutil.Process(pid).children())
    return status == psutil.STATUS_STOPPED


def working_in(folder):
    """The pids of the live processes whose working directory is in a test's own folder."""
    inside = f"{folder.resolve()}/"
    found = psutil.process_iter(["cwd"])
    return [each.pid for each in found if f"{each.info['cwd']}/".startswith(inside) and is_alive(each.pid)]


def kill_each(processes):
    """Kill processes that the test started. The death of one may have ended the next."""
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            process.kill()


def kill_tree(pid):
    """Clean up a process that the test started, with its descendants."""
    with suppress(psutil.NoSuchProcess):
        root = psutil.Process(pid)
        kill_each([*root.children(recursive=True), root])
