"""The help and the full parsing of the commands whose work is in `quick`."""

import click

from tower.cli import quick
from tower.cli.options import examples, factory_option, given_file, json_option


@click.command(epilog=examples("tower status", "tower status --json | jq '.runs[-1].report'"))
@factory_option
@json_option
def status(as_json: bool) -> int:
    """Show what is running and what waits for you.

    Works with no engine running.
    """
    return quick.status(given_file(), as_json=as_json)


@click.command("ground-stop", epilog=examples("tower ground-stop", "tower ground-stop --release"))
@click.option("--release", is_flag=True, help="Thaw everything, and carry on.")
@click.option(
    "--abort",
    is_flag=True,
    help="Kill the runs and cancel queued and deferred flights. The stop stays engaged.",
)
@factory_option
@json_option
def ground_stop(release: bool, abort: bool, as_json: bool) -> int:
    """Freeze everything at once, without losing work.

    Returns once it has taken effect. Works with no engine running, and with a broken factory file.
    """
    if release and abort:
        raise click.UsageError("Give --release or --abort, not both.")
    move = "release" if release else "abort" if abort else "engage"
    return quick.ground_stop(given_file(), move, as_json=as_json)


@click.command(
    epilog=examples(
        """tower call send '{"to": "tester", "body": "Ready."}'""",
        """tower call gate '{"tool": "shell", "input": {"command": "make"}}' && make""",
    )
)
@click.argument("tool")
@click.argument("arguments", metavar="[JSON | -]", default="{}")
@click.option("--json", is_flag=True, expose_value=False, hidden=True)
@factory_option
def call(tool: str, arguments: str) -> int:
    """Call one of the agents' tools, and print its result as JSON.

    A refusal, and a `gate` that does not allow, exit 3.
    """
    return quick.call(tool, arguments)
