"""Commands that freeze one piece of work, or hand it to the operator."""

import click

from tower import amounts
from tower.cli import output, reach
from tower.cli.options import examples, ids_from, json_option, with_home
from tower.client.control import ask
from tower.protocol import requests, unreached
from tower.protocol.home import Home, StopFlag

work_argument = click.argument("id", shell_complete=ids_from("tasks", "itineraries", "runs"))


@click.command(epilog=examples("tower pause ID"))
@work_argument
@with_home
@json_option
def pause(home: Home, id: str, as_json: bool) -> None:
    """Freeze one task, itinerary or run.

    Its timeouts stop. It stays frozen across restarts and Ground Stops, until `tower resume`.
    """
    paused = ask(home, requests.PauseWork(id=id))
    if as_json:
        output.data(paused)
    else:
        runs, back = amounts.count(len(paused["runs"]), "run"), reach.command_line(home, f"resume {id}")
        silent = paused["unanswered"]
        outcome = f". {unreached.not_paused(silent)}" if silent else f", and froze {runs}."
        output.tell(f"Paused {id}{outcome} Go on with `{back}`.")


@click.command(epilog=examples("tower resume ID"))
@work_argument
@with_home
@json_option
def resume(home: Home, id: str, as_json: bool) -> None:
    """Let paused work go on."""
    resumed = ask(home, requests.ResumeWork(id=id))
    if as_json:
        output.data(resumed)
    else:
        output.tell(
            f"Resumed {id}." + " It goes on once the Ground Stop is lifted." * StopFlag(home).is_set()
        )


@click.command(epilog=examples("tower takeover ID", "tower takeover ID --shell"))
@work_argument
@click.option("--shell", is_flag=True, help="Open a shell in its folder, instead of the agent's CLI.")
@with_home
def takeover(home: Home, id: str, shell: bool) -> None:
    """Continue an agent's work yourself, in its own CLI.

    ID is a run, an itinerary or a task. Its runs end and its worktree stays. The gate, the sandbox and the
    meter are off. When you leave, you hand the work back, send it on to verification, or leave it blocked.
    """
    from tower.client.takeover import take_over

    output.need_terminal("a takeover", "`tower tell`")
    output.tell(take_over(home, id, shell=shell))
