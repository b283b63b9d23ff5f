"""Commands that start, change and end the engine."""

import time
from contextlib import suppress

import click

from tower import amounts
from tower.cli import output, reach
from tower.cli.options import examples, json_option, with_home
from tower.cli.progress import Progress
from tower.client import control, ground_stop, leftovers
from tower.client.board import Board
from tower.client.start import is_running
from tower.protocol import requests, unreached
from tower.protocol.errors import NoAnswer, NoEngine, Refused, TowerError
from tower.protocol.home import Home

_LONGEST_EXIT = 30.0


@click.command(epilog=examples("tower serve -f /srv/shop/factory.toml"))
@with_home
def serve(home: Home) -> None:
    """Run the engine in the foreground, as under systemd.

    After one SIGTERM or Ctrl-C it lets running work finish. A second ends that work now.
    """
    from tower.server import main

    main.serve(home)


@click.command(epilog=examples("tower reload"))
@with_home
@json_option
def reload(home: Home, as_json: bool) -> None:
    """Approve and apply a change to the factory file.

    A change made while a run was alive waits, since an agent may have made it. `tower status` lists it.
    """
    applied = control.ask(home, requests.ReloadFactory())
    if as_json:
        output.data(applied)
    else:
        output.table(("applied",), [(change,) for change in applied["changes"]], empty="Nothing has changed.")


@click.command(epilog=examples("tower stop", "tower stop --now"))
@click.option("--now", is_flag=True, help="End the runs now. With no engine, clear what a dead one left.")
@with_home
def stop(home: Home, now: bool) -> None:
    """Let running work finish, then end the engine.

    Returns once the engine has gone.
    """
    try:
        ground_stop.require_answer(home)
        stop_engine(home, now=now)
    except NoEngine:
        if not now:
            leftovers.refuse_if_unrecorded(home)
            raise
        report, left = reach.clear_leftovers(home), " here" if reach.nodes_with_work(home) else ""
        output.tell(report or f"No engine was running, and nothing is left{left} of the last one.")
    except NoAnswer:
        if not now:
            raise
        leftovers.kill_engine(home)
        if is_running(home):
            raise
        report, left = reach.clear_leftovers(home), " here" if reach.nodes_with_work(home) else ""
        report = report or f"Nothing is left{left} of its runs."
        output.tell(f"The engine did not answer, so it was killed. {report}")
    else:
        # An engine that has lost its folders exits too, but leaves its runs frozen.
        if not is_running(home):
            if now and leftovers.survey(home).survivors() and (report := reach.clear_leftovers(home)):
                output.tell(report)
            leftovers.require_none(home)
        output.tell("The engine has stopped.")
    if nodes := reach.nodes_with_work(home):
        output.tell(unreached.not_ended(nodes) if now else unreached.left_frozen(nodes))


def stop_engine(home: Home, *, now: bool) -> None:
    board = Board()
    try:
        updates = control.stream(home, requests.WatchBoard(topics=["summary", "prompts", "runs"]))
        board.apply(next(updates, {}))
    except Refused as refusal:
        if refusal.code != "version_mismatch":
            raise
        # An engine of another version shows only these topics.
        updates = control.stream(home, requests.WatchBoard(topics=["summary", "prompts"]))
        board.apply(next(updates, {}))
    if board.summary is None:
        raise control.no_answer(home, "it hung up")
    pid = board.summary["pid"]
    frozen = (
        "the Ground Stop has frozen the runs, so a drain cannot finish; "
        f"lift it with `{reach.command_line(home, 'ground-stop --release')}`, "
        f"or end them with `{reach.command_line(home, 'stop --now')}`"
    )
    if not now and board.summary["ground_stop"] and board.summary["flying"]:
        raise Refused(frozen, "ground_stop")
    control.ask(home, requests.StopEngine(now=now))
    with Progress() as progress:
        said = ""
        while not board.ended:
            if not now and (news := _awaited(board, frozen)) and news != said:
                progress.note(said := news)
            progress.now("Stopping…" if now else "Draining… Ctrl-C stops only this waiting.")
            if (update := next(updates, None)) is None:
                raise TowerError(f"the engine died before it had stopped{control.log_hint(home)}")
            board.apply(update)
        wait_for_exit(pid)


def _awaited(board: Board, frozen: str) -> str:
    assert board.summary is not None
    if not board.summary["flying"]:
        return ""
    waiting = f"Waiting for {amounts.count(board.summary['flying'], 'run')}"
    if board.summary["ground_stop"]:
        return f"{waiting}, but {frozen}."
    if paused := [id for id, run in board.runs.items() if run["paused"]]:
        return f"{waiting}, and for you: a paused run ends only after `tower resume {paused[0]}`."
    # A drain does not wait for parked runs. Release 1's prompts have no `parked`.
    if prompts := sum(
        not it.get("parked") or it["parked"] < len(it["runs"]) for it in board.prompts.values()
    ):
        return f"{waiting}, and for you: `tower gate` lists {amounts.count(prompts, 'prompt')}."
    return f"{waiting} to finish; --now would not wait."


def wait_for_exit(pid: int) -> None:
    """Wait for the engine's process, which sends its last update a moment before it releases its lock."""
    import psutil

    deadline = time.monotonic() + _LONGEST_EXIT
    with suppress(psutil.NoSuchProcess):
        engine = psutil.Process(pid)
        while engine.status() != psutil.STATUS_ZOMBIE:
            if time.monotonic() > deadline:
                raise TowerError(f"the engine has finished its work, but its process ({pid}) has not exited")
            time.sleep(0.01)
