import os
import shutil
import signal
import stat
import subprocess
import sys

import psutil
import pytest

from tests.support.processes import state
from tests.support.trees import ENV, FAMILY, beating, exit_of, shim_of
from tests.support.waiting import eventually
from tower.process import program
from tower.process.interface import Exit

pytestmark = pytest.mark.anyio
linux_only = pytest.mark.skipif(sys.platform != "linux", reason="needs /proc or a mount namespace")


async def output_of(host, launch):
    assert await exit_of(host.start(launch)) == Exit(0)
    return (launch.folder / "stdout").read_text()


@pytest.mark.parametrize(("script", "code"), [("true", 0), ("exit 127", 127), ("kill -TERM $$", -15)])
async def test_the_exit_status_is_the_programs_own(host, bench, script, code):
    assert await exit_of(host.start(bench.launch(script))) == Exit(code)


async def test_input_and_output_are_private_files(host, bench):
    prompt = bench.root / "prompt"
    prompt.write_text("é" * 500_000)
    launch = bench.launch("cat; echo $$ >&2", stdin=prompt)
    tree = host.start(launch)
    await exit_of(tree)
    assert (launch.folder / "stdout").read_text() == prompt.read_text()
    assert (launch.folder / "stderr").read_text() == f"{tree.pid}\n"
    for name in ("stdout", "stderr"):
        assert stat.S_IMODE((launch.folder / name).stat().st_mode) == 0o600


@linux_only
@pytest.mark.parametrize("execute", [program._execute, program._fork_and_exec])
def test_either_way_of_executing_makes_a_session_and_reports_failure(execute):
    pid = execute(b"/bin/sh", [b"sh", b"-c", b"kill -PIPE $$"], {})
    os.waitid(os.P_PID, pid, os.WEXITED | os.WNOWAIT)
    session = os.getsid(pid)
    assert (session, os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])) == (pid, -signal.SIGPIPE)
    with pytest.raises(PermissionError):
        execute(b"/", [b"/"], {})


async def test_a_callback_added_after_the_exit_is_still_called(host, bench):
    tree = host.start(bench.launch("exit 4"))
    assert [await exit_of(tree), await exit_of(tree)] == [Exit(4), Exit(4)]


async def test_a_finished_launch_leaves_no_zombie_and_no_descriptor(host, bench):
    before = psutil.Process().num_fds()
    launch = bench.launch("true")
    await exit_of(host.start(launch))
    await exit_of(host.start(bench.launch(env={"A": "\0"})))
    await eventually(lambda: state(shim_of(launch.folder)) == "gone", "the shim to be reaped")
    host.close()
    assert psutil.Process().num_fds() <= before


@pytest.mark.parametrize("fate", [signal.SIGKILL, signal.SIGSTOP])
async def test_neither_a_live_tree_nor_the_next_depends_on_the_fork_server(host, bench, fate):
    launch = bench.launch(FAMILY)
    tree = host.start(launch)
    await beating(launch.folder)
    fork_server = psutil.Process(shim_of(launch.folder)).parent()
    assert fork_server.ppid() == os.getpid()
    fork_server.send_signal(fate)
    assert await output_of(host, bench.launch("echo once")) == "once\n"
    await beating(launch.folder)
    (launch.folder / "stop").touch()
    assert await exit_of(tree) == Exit(0)


async def test_a_fork_server_that_cannot_work_is_named_as_the_cause(host, bench, monkeypatch):
    monkeypatch.setattr(sys, "executable", shutil.which("false"))
    result = await exit_of(host.start(bench.launch("true")))
    assert (result.code, "no process could be forked" in result.error) == (127, True)
    monkeypatch.undo()
    assert await exit_of(host.start(bench.launch("exit 3"))) == Exit(3)


async def test_a_folder_never_serves_two_launches(host, bench):
    launch = bench.launch("true")
    await exit_of(host.start(launch))
    with pytest.raises(FileExistsError, match="adopt it"):
        host.start(launch)


async def test_the_environment_is_the_launchs_and_the_marker(host, bench):
    env = {**ENV, "EMPTY": "", "ODD": "a=b\nç", "PYTHONHOME": "/nowhere", "UMASK": "x", "ARG_0": "false"}
    printed = await output_of(host, bench.launch(argv=("env", "-0"), env=env))
    seen = dict(entry.split("=", 1) for entry in printed.split("\0")[:-1])
    assert seen.pop("TOWER_TREE")
    assert seen == env


async def test_a_secret_reaches_no_file_and_no_name_reaches_the_shim(host, bench):
    launch = bench.launch("sleep 60", env={**ENV, "KEY": "hunter2", "MALLOC_ARENA_MAX": "1"})
    tree = host.start(launch)
    shim = psutil.Process(shim_of(launch.folder))
    assert not {"KEY", "MALLOC_ARENA_MAX", "PATH"} & set(shim.environ())
    assert "hunter2" not in " ".join(shim.cmdline())
    tree.end()
    await exit_of(tree)
    assert not any(b"hunter2" in path.read_bytes() for path in launch.folder.iterdir() if path.is_file())


async def test_the_program_is_found_on_the_launchs_path_past_a_file_that_cannot_run(host, bench):
    for name, mode in (("first", 0o644), ("second", 0o755)):
        tool = bench.folder(name) / "tool"
        tool.write_text(f"#!/bin/sh\necho {name}\n")
        tool.chmod(mode)
    env = {"PATH": f"{bench.root}/none:{bench.root}/first:{bench.root}/second"}
    assert await output_of(host, bench.launch(argv=("tool",), env=env)) == "second\n"


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"argv": ("no-such-agent",)}, "no-such-agent was not found; install it"),
        ({"argv": ("./absent",)}, "./absent does not exist"),
        ({"argv": ("./heart",)}, "not an executable file"),
        ({"argv": ("./bare",)}, "needs a #! line"),
        ({"argv": ("./foreign",)}, "interpreter that it names does not exist"),
        ({"argv": ()}, "the command is empty"),
        ({"argv": ("echo", "a\0b")}, "null byte"),
        ({"argv": ("echo", "x" * 8_000_000)}, "too long"),
        ({"cwd": "absent"}, "cannot work in"),
        ({"stdin": "absent"}, "cannot read its input"),
        ({"folder": "absent"}, "No such file"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
async def test_a_program_that_cannot_start_says_why(host, bench, changes, cause):
    folder = bench.folder()
    for name, text in (("bare", "true\n"), ("foreign", "#!/no/such/shell\n")):
        (folder / name).write_text(text)
        (folder / name).chmod(0o755)
    changes = {key: folder / value if isinstance(value, str) else value for key, value in changes.items()}
    result = await exit_of(host.start(bench.launch(**{"folder": folder} | changes)))
    assert result.code == 127
    assert cause in result.error


async def test_long_paths_with_spaces_and_other_scripts_work(host, bench):
    folder = bench.folder("/".join(["башня 塔 'tower' " * 4] * 8))
    assert await output_of(host, bench.launch("pwd -P", folder=folder)) == f"{folder.resolve()}\n"


@linux_only
async def test_the_engines_descriptors_and_signal_settings_stay_behind(host, bench):
    with open(os.devnull) as stray:  # noqa: ASYNC230
        os.set_inheritable(stray.fileno(), True)
        handler = signal.signal(signal.SIGHUP, signal.SIG_IGN)
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGCHLD, signal.SIGTERM})
        try:
            descriptors = await output_of(host, bench.launch("ls /proc/$$/fd; true"))
            status = await output_of(host, bench.launch(argv=("cat", "/proc/self/status")))
        finally:
            signal.signal(signal.SIGHUP, handler)
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)
    assert descriptors.split() == ["0", "1", "2"]
    fields = dict(line.split(":", 1) for line in status.splitlines())
    standard_signals = 2**31 - 1
    assert int(fields["SigIgn"], 16) & standard_signals == int(fields["SigBlk"], 16) == 0


SCENE = """
import asyncio, os, resource, sys
from pathlib import Path
from tower.process.interface import Launch
from tower.process.local import LocalHost

folder = Path(sys.argv[1])

async def fly(host, script, folder=folder):
    result = asyncio.Future()
    host.start(Launch(folder, ("sh", "-c", script), {"PATH": os.defpath}, folder)).on_exit(result.set_result)
    print(await result)
"""


def play(scene, folder, *wrapper):
    argv = [*wrapper, sys.executable, "-c", SCENE + scene, folder]
    return subprocess.run(argv, stdout=subprocess.PIPE, text=True, check=True, timeout=60).stdout.splitlines()


def test_the_program_gets_the_users_umask_and_file_limit(tmp_path):
    scene = """
os.umask(0o027)
resource.setrlimit(resource.RLIMIT_NOFILE, (200, 1000))
LocalHost()
host = LocalHost()
os.umask(0o077)
print(resource.getrlimit(resource.RLIMIT_NOFILE))
asyncio.run(fly(host, "umask; ulimit -n"))
"""
    assert play(scene, tmp_path)[0] == "(984, 1000)"
    assert (tmp_path / "stdout").read_text().split() == ["0027", "200"]


@linux_only
def test_a_full_disk_costs_no_exit_status_and_refuses_a_start_clearly(tmp_path):
    small_disk = ("unshare", "-rm", "sh", "-c", 'mount -t tmpfs -o size=64k none "$0" && exec "$@"', tmp_path)
    if subprocess.run([*small_disk, "true"], check=False).returncode:
        pytest.skip("cannot mount a small disk here")
    scene = """
async def main():
    for name in ("first", "second", "third"):
        (folder / name).mkdir()
    host = LocalHost()
    # The record's own block is filled too, which leaves only the FIFO.
    fill = "cat /dev/zero > ../filler; yes '' >> shim; exit 7"
    await fly(host, "cat /dev/zero > ../filler; exit 6", folder / "first")
    LocalHost().adopt(folder / "first").on_exit(print)
    (folder / "filler").unlink()
    await fly(host, fill, folder / "second")
    await fly(host, "true", folder / "third")
asyncio.run(main())
"""
    assert play(scene, tmp_path, *small_disk) == [
        str(Exit(6)),
        str(Exit(6)),
        str(Exit(7)),
        str(Exit(127, "No space left on device")),
    ]
