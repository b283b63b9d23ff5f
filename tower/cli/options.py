"""The options and argument types that commands share."""

import functools
from collections.abc import Callable
from typing import Any

import click

from tower import durations
from tower.cli import quick, reach
from tower.client import control
from tower.protocol import requests
from tower.protocol.errors import TowerError

Command = Callable[..., Any]
_FILE = "tower.factory"


def _remember(context: click.Context, _option: click.Parameter, file: str | None) -> None:
    if file is not None:
        context.meta[_FILE] = file


factory_option = click.option(
    "-f",
    "--factory",
    metavar="FILE",
    type=click.Path(readable=False),
    expose_value=False,
    callback=_remember,
    help="The factory file.  [default: $TOWER_FACTORY, or ./factory.toml, or one in a folder above]",
)
ask_option = click.option(
    "--ask", is_flag=True, help="Wait for your answer to held calls, questions and spent fuel."
)
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
fresh_option = click.option(
    "--fresh", is_flag=True, help="Start a new conversation, and do not resume the last."
)


def given_file() -> str | None:
    """The value of `-f`, wherever on the command line it stood."""
    return click.get_current_context().meta.get(_FILE)


def with_home(command: Command) -> Command:
    """Give a command the `-f` option, and the `Home` that it means as its first argument."""

    @functools.wraps(command)
    def located(**arguments: Any) -> Any:
        return command(reach.locate(given_file()), **arguments)

    return factory_option(located)


def examples(*lines: str) -> str:
    """An epilog for `--help`."""
    return "\n  ".join((f"\b\nExample{'s' if len(lines) > 1 else ''}:", *lines))


class Listing(click.Group):
    """A command that lists things when it is given no verb, and whose subcommands are the verbs."""

    def __init__(self, name: str, callback: Command, **settings: Any) -> None:
        def list_unless_verb(**options: Any) -> Any:
            context = click.get_current_context()
            if context.invoked_subcommand is None:
                return callback(**options)
            # An option before the verb, as in `services --json start ID`, is the verb's.
            context.default_map = {context.invoked_subcommand: options}
            return None

        super().__init__(name, callback=list_unless_verb, invoke_without_command=True, **settings)

    def list_commands(self, ctx: click.Context) -> list[str]:
        """List the verbs in the order of their declaration, which is the order of use."""
        return list(self.commands)


def _seconds(_context: click.Context, _option: click.Parameter, written: str | None) -> float | None:
    try:
        return None if written is None else durations.parse(written)
    except ValueError as error:
        raise click.BadParameter(str(error)) from None


since_option = click.option(
    "--since", metavar="DURATION", callback=_seconds, help="Only this far back: 90s, 30m, 12h, 7d."
)


def _flags(_context: click.Context, _option: click.Parameter, written: tuple[str, ...]) -> dict[str, bool]:
    flags = {}
    for setting in written:
        name, _, value = setting.partition("=")
        try:
            flags[name] = click.BOOL(value or "missing")
        except click.BadParameter:
            raise click.BadParameter(f"write {name or 'NAME'}=true or {name or 'NAME'}=false") from None
    return flags


flag_option = click.option(
    "--flag",
    "flags",
    metavar="NAME=BOOL",
    multiple=True,
    callback=_flags,
    help="Set a flag; may be repeated.",
)


def text_or_input(_context: click.Context, _argument: click.Parameter, written: str | None) -> str | None:
    """A callback for an argument in which `-` stands for standard input."""
    return quick.read_input() if written == "-" else written


def ids_from(*topics: str) -> Callable[[click.Context, click.Parameter, str], list[str]]:
    """Shell completion from the running engine's board. `targets` are pipelines and entry agents."""

    def complete(context: click.Context, _argument: click.Parameter, begun: str) -> list[str]:
        try:
            home = reach.locate(context.meta.get(_FILE))
            board = control.ask(
                home, requests.WatchBoard(topics=[*set(topics) - {"targets"}, "factory"]), patience=1
            )
        except TowerError:
            return []
        factory = board["factory"]
        board["targets"] = [
            way["name"] for way in (*factory["pipelines"], *factory["agents"]) if way["entry"]
        ]
        board["tasks"] = [task["key"] or id for id, task in board.get("tasks", {}).items()]
        return [name for topic in topics for name in board[topic] if name.startswith(begun)]

    return complete


task_argument = click.argument("id", shell_complete=ids_from("tasks"))
