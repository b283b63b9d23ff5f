"""Commands for the scent field, friction and services."""

import os

import click

from tower import amounts
from tower.cli import output, reach
from tower.cli.options import Listing, examples, ids_from, json_option, since_option, with_home
from tower.cli.progress import Progress
from tower.client.control import ask
from tower.node.checkouts import project_of
from tower.protocol import requests, views
from tower.protocol.errors import TowerError
from tower.protocol.home import Home

project_option = click.option(
    "--project",
    metavar="DIR",
    type=click.Path(file_okay=False),
    callback=lambda _context, _option, folder: folder and os.path.realpath(folder),
    help="The checkout that is meant, when the factory works in several.",
)
service_argument = click.argument("id", shell_complete=ids_from("services"))


@click.group(cls=Listing, epilog=examples("tower scents", "tower scents mark avoid src/generated"))
@project_option
@with_home
@json_option
def scents(home: Home, project: str | None, as_json: bool) -> None:
    """List the claims and other marks on files, strongest first."""
    field = reach.query(home, requests.ListScents())
    rows = [scent for scent in field if project is None or scent["project"] == project_of(project)]
    if as_json:
        output.data(rows)
    else:
        output.table(
            ("kind", "target", "strength", "agents", "project"),
            [
                (
                    row["kind"],
                    row["target"],
                    f"{row['intensity']:.2f}",
                    ", ".join(row["agents"]),
                    row["project"],
                    f"for {', '.join(row['tasks'])}" if row["tasks"] else None,
                )
                for row in rows
            ],
            empty="The field is empty.",
            last_below=True,
        )


@scents.command(epilog=examples("tower scents mark avoid src/generated"))
@click.argument("kind", type=click.Choice(["avoid", "done", "stuck"], case_sensitive=False))
@click.argument("target")
@click.option("--intensity", type=float, default=1.0, show_default=True, help="How strong, up to 3.")
@project_option
@with_home
def mark(home: Home, kind: views.MarkKind, target: str, intensity: float, project: str | None) -> None:
    """Leave a scent. Agents may not edit what you mark `avoid`.

    TARGET is a path, from the root of the project, or any other label.
    """
    ask(home, requests.MarkScent(kind=kind, target=target, project=project, intensity=intensity))
    output.tell(f"Marked {target} as {kind}.")


@scents.command(epilog=examples("tower scents clear src/generated"))
@click.argument("target")
@project_option
@with_home
def clear(home: Home, target: str, project: str | None) -> None:
    """Remove every scent on a target, claims included."""
    cleared = ask(home, requests.ClearScents(target=target, project=project))["cleared"]
    output.tell(f"Cleared {amounts.count(cleared, 'scent')}.")


@click.command(epilog=examples("tower friction --since 30m"))
@since_option
@click.option("--jsonl", is_flag=True, help="Print a line of JSON for each event.")
@with_home
@json_option
def friction(home: Home, since: float | None, jsonl: bool, as_json: bool) -> None:
    """Count conflicts, refusals and failures, by signal."""
    if jsonl and as_json:
        raise click.UsageError("Give --json or --jsonl, not both.")
    if jsonl:
        for event in reach.query(home, requests.ReadFriction(since=since)):
            output.data(event)
        return
    counts = dict(sorted(reach.query(home, requests.SummariseFriction(since=since))["by_signal"].items()))
    if as_json:
        output.data(counts)
    elif counts:
        widest = max(map(len, counts))
        output.say("\n".join(f"{signal:<{widest}}  {count}" for signal, count in counts.items()))
    else:
        output.say("No friction recorded.")


@click.group(cls=Listing, epilog=examples("tower services", "tower services register preview main"))
@with_home
@json_option
def services(home: Home, as_json: bool) -> None:
    """List the services that runs share."""
    listed = reach.query(home, requests.ListServices())
    if as_json:
        output.data(listed)
    else:
        _tabulate(listed["services"], f"No services. Templates: {', '.join(listed['templates']) or 'none'}.")


@services.command(epilog=examples("tower services register preview main"))
@click.argument("template")
@click.argument("name")
@with_home
@json_option
def register(home: Home, template: str, name: str, as_json: bool) -> None:
    """Make a service from a template, and print its id."""
    service = ask(home, requests.RegisterService(template=template, name=name))
    if as_json:
        output.data(service)
    else:
        output.say(service["id"])


@services.command(epilog=examples("tower services start ID"))
@service_argument
@with_home
@json_option
def start(home: Home, id: str, as_json: bool) -> None:
    """Start a service, and wait until it is live."""
    service = _move(home, "start", requests.StartService(id=id), as_json)
    if service["state"] != "live":
        raise TowerError(f"{id} did not come up: {_last_note(service)}")


@services.command(epilog=examples("tower services stop ID"))
@service_argument
@with_home
@json_option
def stop(home: Home, id: str, as_json: bool) -> None:
    """Stop a service; it can be started again."""
    _move(home, "stop", requests.StopService(id=id), as_json)


@services.command(epilog=examples("tower services retire ID"))
@service_argument
@with_home
@json_option
def retire(home: Home, id: str, as_json: bool) -> None:
    """Stop a service for good; its history is kept."""
    _move(home, "retire", requests.RetireService(id=id), as_json)


def _move(home: Home, verb: str, request: requests.MoveService, as_json: bool) -> views.ServiceRow:
    with Progress() as progress:
        progress.now(f"Waiting for {request.id} to {verb}…")
        service = ask(home, request, patience=None)
    if as_json:
        output.data(service)
    else:
        _tabulate([service])
    return service


def _tabulate(rows: list[views.ServiceRow], empty: str = "") -> None:
    output.table(
        ("id", "template", "name", "state", "address", "note"),
        [
            (row["id"], row["template"], row["name"], row["state"], row["address"], _last_note(row))
            for row in rows
        ],
        empty=empty,
    )


def _last_note(service: views.ServiceRow) -> str:
    return service["history"][-1].get("note", "") if service["history"] else ""
