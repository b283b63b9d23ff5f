"""The operator's side of a takeover, for the command and the screen alike.

The engine learns that this process has gone from a lock, and not from a connection. So a takeover outlasts
an engine, and no engine closes a worktree in which the operator is still at work.
"""

import fcntl
import os
import signal
import subprocess
import sys
import tempfile
import termios
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress

import psutil

from tower.client import control
from tower.client.start import Starter, is_running
from tower.protocol import requests, results, views
from tower.protocol.errors import TowerError
from tower.protocol.home import Home
from tower.text import one_line

_GRACE = 3.0
"""Seconds that the CLI has to save its conversation once the terminal has gone."""
_MARK = "TOWER_TAKEOVER"
_INTERRUPTED = "the takeover was interrupted, so the work is kept and left blocked"
_CHOICES: Mapping[str, views.Leaving] = {"a": "agent", "v": "verify", "b": "blocked"}
_MENU = """
Where does the work go?
  a  back to the agent
  v  on to verification, as finished
  b  nowhere: keep it, and leave it blocked"""
_DONE: Mapping[views.Leaving, str] = {
    "agent": "Handed {} back to its agent.",
    "verify": "Sent {} on as finished.",
    "blocked": "Left {0} blocked, with its work kept. `tower takeover {0}` opens it again.",
}


class _Signalled(BaseException):
    def __init__(self, number: int) -> None:
        self.number = number


def take_over(home: Home, id: str, *, shell: bool = False) -> str:
    """Use the terminal until the operator has sent the work on, and return a sentence that says where."""
    try:
        with _handling(_raise, signal.SIGHUP, signal.SIGTERM), _locked_file(home) as terminal:
            print(f"Ending the runs of {one_line(id, 80)}, and opening its folder…", flush=True)
            with _engine(home):
                work = control.ask(
                    home, requests.TakeOver(id=id, terminal=terminal, shell=shell), patience=None
                )
            try:
                _work_on(work, terminal)
                return _DONE[_send_on(home, terminal)].format(id)
            except _Signalled:
                with _handling(lambda *_: None, signal.SIGHUP, signal.SIGTERM):
                    _end_programs(terminal)
                raise
    except _Signalled as ended:
        signal.raise_signal(ended.number)
        raise TowerError(_INTERRUPTED) from None
    except KeyboardInterrupt:
        raise TowerError(_INTERRUPTED) from None


def _work_on(work: results.TakenWork, terminal: str) -> None:
    argv = work["argv"] or [os.environ.get("SHELL") or "/bin/sh"]
    env = {**os.environ, **work["env"], "PWD": work["work_dir"], _MARK: terminal}
    unset = [name for name in work["env_from"] if name not in env]
    lines = (
        f"You have taken over from {work['agent']}, in {work['work_dir']}",
        "The gate, the sandbox and the meter are off: Tower neither checks nor counts what happens here.",
        work["argv"]
        and "The CLI runs as you. If it trusts this folder, it runs the hooks and MCP servers that the folder's "
        "settings name, and the agent could write those.",
        work["warning"],
        unset and f"The agent had {', '.join(unset)}, which this terminal lacks.",
        f"Leave {os.path.basename(argv[0])} to say where the work goes.",
    )
    print(*(one_line(line, 1000) for line in lines if line), sep="\n", flush=True)
    modes = termios.tcgetattr(sys.stdin)
    # Ctrl-C and Ctrl-\ are for the program. Unlike ignoring them, a handler is not inherited.
    with _handling(lambda *_: None, signal.SIGINT, signal.SIGQUIT):
        try:
            program = subprocess.Popen(argv, cwd=work["work_dir"], env=env)
        except OSError as error:
            print(f"{argv[0]} could not be started: {error.strerror}. Try `--shell`.")
            return
        program.wait()
    # A program that was killed leaves the terminal raw, and keys that were meant for it must choose nothing.
    with suppress(termios.error):
        termios.tcsetattr(sys.stdin, termios.TCSAFLUSH, modes)


def _end_programs(terminal: str) -> None:
    """End what the takeover has started here, so that nothing writes to the worktree while it is committed.

    A CLI's launcher dies with the terminal before its children do, so those are found by their environment.
    """
    tree: list[psutil.Process] = []
    for process in psutil.process_iter():
        with suppress(psutil.Error, OSError):
            if os.getsid(process.pid) == os.getsid(0) and process.environ().get(_MARK) == terminal:
                tree += (process, *process.children(recursive=True))
    for number in (signal.SIGHUP, signal.SIGKILL):
        for process in set(tree):
            with suppress(psutil.Error):
                process.send_signal(number)
        _, tree = psutil.wait_procs(tree, _GRACE)


def _send_on(home: Home, terminal: str) -> views.Leaving:
    while True:
        to, text = _choose()
        try:
            with _engine(home):
                control.ask(home, requests.EndTakeover(terminal=terminal, to=to, text=text))
        except TowerError as error:
            if to == "blocked":
                raise
            print(f"It is still yours: {one_line(error.message, 1000)}")
        else:
            return to


def _choose() -> tuple[views.Leaving, str]:
    try:
        with _handling(signal.default_int_handler, signal.SIGINT):
            print(_MENU)
            while (to := _CHOICES.get(input("Type a, v or b: ").strip().lower())) is None:
                pass
            return to, input("Words for the agent, if any: ") if to == "agent" else ""
    except (EOFError, KeyboardInterrupt):
        return "blocked", ""
    except OSError:  # The terminal has gone, and its signal is yet to come.
        raise _Signalled(signal.SIGHUP) from None


@contextmanager
def _locked_file(home: Home) -> Iterator[str]:
    try:
        home.create()
        os.makedirs(home.terminals, mode=0o700, exist_ok=True)
        descriptor, path = tempfile.mkstemp(dir=home.terminals)
    except OSError as error:
        raise TowerError(f"cannot write {home.terminals}: {error.strerror}") from None
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield os.path.basename(path)
    finally:
        with suppress(OSError):
            os.unlink(path)
        os.close(descriptor)


@contextmanager
def _engine(home: Home) -> Iterator[None]:
    """Start an engine if none runs. It stays for as long as it has work, which a takeover is."""
    if is_running(home):
        yield
        return
    starter = Starter(home, "run")
    try:
        starter.wait_until_open()
        yield
    finally:
        starter.let_go()


@contextmanager
def _handling(handler: Callable[..., object], *numbers: int) -> Iterator[None]:
    before = {number: signal.signal(number, handler) for number in numbers}
    try:
        yield
    finally:
        for number, earlier in before.items():
            signal.signal(number, earlier)


def _raise(number: int, _frame: object) -> None:
    # A terminal that closes signals more than once, and the second must not cut the clearing up short.
    signal.signal(number, signal.SIG_IGN)
    raise _Signalled(number)
