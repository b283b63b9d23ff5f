"""A host under test, with programs whose every process can be seen to run or to stand still."""

import asyncio
import os
import subprocess
import sys
from pathlib import Path

from tests.support.processes import is_frozen, kill_tree, working_in
from tests.support.waiting import eventually
from tower.process.interface import Launch
from tower.process.record import Record
from tower.process.trees import has_shim, open_table

ENV = {"PATH": os.defpath}

# Three hearts, one of them in its own session and one an orphan, deaf to SIGTERM. Each appends to
# beat.PID until a file named `stop` appears, and gives up by itself should a test leave it behind.
HEART = """
trap '' TERM
n=0
while [ ! -e stop ] && [ $((n += 1)) -lt 6000 ]; do echo >> beat.$$; sleep 0.02; done
"""
FAMILY = f"""
echo started >> starts
{sys.executable} -I -S -c 'import os; os.setsid(); os.execvp("sh", ["sh", "heart"])' &
(sh heart &)
exec sh heart
"""

ENGINE = """
import asyncio, itertools, os, sys
from pathlib import Path
from tower.process.interface import Launch
from tower.process.local import LocalHost

EFFECTS = ("mkfifo", "open", "flock", "posix_spawn", "sendmsg", "sendall", "recv", "write")

async def main(folder, script, portable, last_call):
    host = LocalHost(portable=portable == "True")
    calls = itertools.count(1)
    def die_in_time(frame, event, function):
        if event == "c_return" and function.__name__ in EFFECTS and next(calls) == int(last_call):
            os.kill(os.getpid(), 9)
    if host.adopt(folder) == "never started":
        launch = Launch(folder, ("sh", "-c", script), {"PATH": os.defpath}, folder)
        sys.setprofile(die_in_time)
        host.start(launch)
        sys.setprofile(None)
    else:
        host.thaw([host.adopt(folder)])
    print("flying", flush=True)
    sys.stdin.read()

asyncio.run(main(Path(sys.argv[1]), *sys.argv[2:]))
"""


class Bench:
    """Launch folders under one root, each of which is also its program's working directory."""

    def __init__(self, root, portable):
        self.root = root
        self.portable = portable
        self._folders = []
        self._engines = []

    def folder(self, name=None):
        folder = self.root / (name or f"launch {len(self._folders)}")
        folder.mkdir(parents=True)
        (folder / "heart").write_text(HEART)
        self._folders.append(folder)
        return folder

    def launch(self, script="", **changes):
        folder = changes.get("folder") or self.folder()
        usual = {"folder": folder, "argv": ("sh", "-c", script), "env": ENV, "cwd": folder}
        return Launch(**usual | changes)

    def engine(self, folder, script="", last_call=0):
        """Another process that starts or resumes the launch; `last_call` is the system call to die at."""
        argv = [sys.executable, "-c", ENGINE, folder, script, str(self.portable), str(last_call)]
        engine = subprocess.Popen(argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        self._engines.append(engine)
        engine.flew = engine.stdout.readline() == b"flying\n"
        return engine

    def clean(self):
        for engine in self._engines:
            crash(engine)
        for folder in self._folders:
            if has_shim(open_table(portable=self.portable), record := Record(str(folder)).load()):
                kill_tree(record.shim)
        for pid in working_in(self.root):
            kill_tree(pid)


def crash(engine):
    with engine:
        engine.kill()


def shim_of(folder):
    return Record(str(folder)).load().shim


async def exit_of(tree):
    result = asyncio.get_running_loop().create_future()
    tree.on_exit(result.set_result)
    return await asyncio.wait_for(result, 30)


def beats(folder: Path):
    return {int(path.suffix[1:]): path.stat().st_size for path in folder.glob("beat.*")}


async def beating(folder, hearts=3):
    """Wait until every heart has beaten anew, and return their pids."""
    await eventually(lambda: len(beats(folder)) == hearts, "every heart to start")
    before = beats(folder)
    await eventually(lambda: all(size > before[pid] for pid, size in beats(folder).items()), "heartbeats")
    return list(before)


def stands_still(folder):
    """Whether the launch has processes and none can run."""
    pids = working_in(folder)
    return bool(pids) and all(map(is_frozen, pids))
