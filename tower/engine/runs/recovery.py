"""Taking over what the last engine left: its runs, its services and its leftovers."""

from functools import partial
from pathlib import Path

from tower.engine.core.context import Context
from tower.engine.core.live_runs import LiveRuns
from tower.engine.core.transcripts import put_away
from tower.engine.runs.launcher import Launcher
from tower.engine.runs.supervisor import Supervisor
from tower.node.jobs import is_job_folder
from tower.process.interface import Exit
from tower.protocol import events
from tower.rules.records import RunState


def adopt_runs(
    context: Context,
    live_runs: LiveRuns,
    launcher: Launcher,
    supervisor: Supervisor,
    *,
    reachable: bool,
    start: bool,
) -> None:
    """They stay frozen for now. `reachable` is whether the door is still where they were told that it is."""
    for record in tuple(context.store.runs.live.values()):
        run = launcher.enter(record)
        tree = context.processes.adopt(run.folder)
        if tree is not None:
            launcher.adopt(run, tree)
            context.attempt(
                partial(context.store.events.add, events.RunAdopted(run=run.id, agent=record.agent))
            )
            if not reachable and not tree.has_exited:
                live_runs.end(
                    run,
                    RunState.INTERRUPTED,
                    "another program took the engine's port while it was down",
                    at_once=True,
                )
        elif start and record.ending is None:
            launcher.start(run)
        else:
            supervisor.stillborn(run, Exit(None))


def clear_leftovers(context: Context) -> None:
    """End whatever is in a live folder that no run or service owns, and put the folder away."""
    store = context.store
    owned = {
        *store.runs.live,
        *(service.launch for service in store.services.live.values() if service.running),
    }
    for folder in map(Path, context.home.live_folders()):
        if folder.name in owned or is_job_folder(folder):
            continue
        keep = store.runs.get(folder.name) is not None

        def tidy(_exit: object = None, folder: Path = folder, keep: bool = keep) -> None:
            context.spawn(put_away(context, folder, keep=keep), finish=True)

        if tree := context.processes.adopt(folder):
            tree.on_exit(tidy)
            tree.end()
        else:
            tidy()
    context.spawn(context.node.workspaces.delete_leftovers())
