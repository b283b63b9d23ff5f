"""The `tower` command as click sees it: which commands there are, and `tower [FILE]` itself."""

import importlib
import os
from typing import Any

import click

from tower import __version__
from tower.cli import options, output, reach
from tower.protocol.errors import BadUsage
from tower.protocol.home import Home

SECTIONS = {
    "Getting started": {
        "demo": "starting.demo",
        "init": "starting.init",
        "check": "starting.check",
        "doctor": "starting.doctor",
        "mcp": "operating.mcp",
        "completion": "starting.completion",
    },
    "Tasks": {"tasks": "tasks.commands", "tell": "tasks.changes", "summary": "tasks.summary"},
    "Flying": {
        "send": "operating.flights",
        "run": "operating.run",
        "cancel": "operating.flights",
        "pause": "operating.steering",
        "resume": "operating.steering",
        "takeover": "operating.steering",
        "retry": "operating.flights",
        "probe": "operating.flights",
        "ground-stop": "operating.urgent",
    },
    "Answering": {
        "gate": "operating.gate",
        "grants": "operating.gate",
        "labels": "operating.gate",
        "answer": "operating.flights",
        "refuel": "operating.flights",
    },
    "Looking": {
        "status": "operating.urgent",
        "logs": "operating.history",
        "events": "operating.history",
        "notes": "operating.notes",
        "scents": "operating.coordination",
        "friction": "operating.coordination",
        "services": "operating.coordination",
    },
    "The engine": {
        "serve": "operating.lifetime",
        "reload": "operating.lifetime",
        "stop": "operating.lifetime",
        "cluster": "operating.cluster",
    },
    "Inside a run": {"call": "operating.urgent"},
}
"""Each command's module, which is imported only when the command is wanted."""
MODULES = {name: module for section in SECTIONS.values() for name, module in section.items()}


class Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(MODULES)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        return _load(cmd_name) if cmd_name in MODULES else None

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        word = args[0]
        if word in MODULES or ctx.resilient_parsing:
            return super().resolve_command(ctx, args)
        if os.path.isfile(word) or os.path.isfile(f"{word}/factory.toml") or "/" in word or "." in word:
            return "", open_file, args
        from difflib import get_close_matches

        near = get_close_matches(word, MODULES, n=1)
        fix = f"did you mean `tower {near[0]}`?" if near else "`tower --help` lists them"
        raise BadUsage(f"there is no command {word!r}; {fix}")

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        widest = max(map(len, MODULES))
        for title, names in SECTIONS.items():
            with formatter.section(title):
                formatter.write_dl(
                    [(name.ljust(widest), _load(name).get_short_help_str(70)) for name in names]
                )

    def shell_complete(self, ctx: click.Context, incomplete: str) -> list[Any]:
        return super().shell_complete(ctx, incomplete) or click.Path().shell_complete(
            ctx, open_file.params[0], incomplete
        )


def _load(name: str) -> click.Command:
    module = importlib.import_module(f"tower.cli.{MODULES[name]}")
    command: click.Command = getattr(module, name.replace("-", "_"))
    return command


@click.group(
    "tower",
    cls=Commands,
    invoke_without_command=True,
    subcommand_metavar="[FILE | COMMAND ...]",
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    epilog=options.examples("tower demo", "tower init && tower", "tower run build 'Fix the rounding bug'"),
)
@options.factory_option
@click.version_option(__version__, message="tower %(version)s")
@click.pass_context
def tower(context: click.Context) -> int:
    """A control tower for a factory of AI agents.

    With no command, it opens the screen for FILE, and starts the engine if need be.
    """
    return 0 if context.invoked_subcommand is not None else open_tower(reach.locate(options.given_file()))


@click.command(epilog=options.examples("tower factory.toml"))
@click.argument("file")
def open_file(file: str) -> int:
    """Open the screen for FILE, and start the engine if need be."""
    return open_tower(reach.locate(file))


def open_tower(home: Home) -> int:
    output.need_terminal()
    from tower.cli.screen import open_screen

    return open_screen(home)


def dispatch(arguments: list[str]) -> int:
    """Run a command, and return its exit code. Unlike click's `main`, this leaves failures to the caller."""
    if os.environ.get("_TOWER_COMPLETE"):
        tower.main(arguments, "tower")
    try:
        with tower.make_context("tower", arguments) as context:
            return int(tower.invoke(context) or 0)
    except click.exceptions.Exit as done:
        return done.exit_code
    except click.UsageError as mistake:
        command = mistake.ctx.command_path.strip() if mistake.ctx else "tower"
        output.complain(f"{mistake.format_message()}\nSee `{command} --help`.")
        return mistake.exit_code
