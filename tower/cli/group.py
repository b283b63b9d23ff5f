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
    "Start here": {
        "demo": "starting.demo",
        "init": "starting.init",
        "tasks": "tasks.commands",
        "summary": "tasks.summary",
        "ground-stop": "operating.urgent",
    },
    "Answer what waits for you": {
        "status": "operating.urgent",
        "gate": "operating.gate",
        "answer": "operating.flights",
        "refuel": "operating.flights",
        "reload": "operating.lifetime",
        "probe": "operating.flights",
    },
    "Start and steer work": {
        "run": "operating.run",
        "send": "operating.flights",
        "tell": "tasks.changes",
        "pause": "operating.steering",
        "resume": "operating.steering",
        "takeover": "operating.steering",
        "cancel": "operating.flights",
        "retry": "operating.flights",
    },
    "Inspect": {
        "logs": "operating.history",
        "events": "operating.history",
        "grants": "operating.gate",
        "labels": "operating.gate",
        "notes": "operating.notes",
        "scents": "operating.coordination",
        "friction": "operating.coordination",
        "services": "operating.coordination",
    },
    "Set up": {
        "check": "starting.check",
        "doctor": "starting.doctor",
        "mcp": "operating.mcp",
        "completion": "starting.completion",
    },
    "Run the engine": {
        "serve": "operating.lifetime",
        "stop": "operating.lifetime",
        "cluster": "operating.cluster",
    },
    "Inside a run": {"call": "operating.urgent"},
}
"""The commands as `--help` lists them, each with its module, which is imported only when it is needed."""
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
        near = _nearest(word)
        fix = f"did you mean `tower {near}`?" if near else "`tower --help` lists them"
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


def _nearest(word: str) -> str | None:
    """The command that was probably meant, which may be a verb of `tasks`."""
    from difflib import get_close_matches

    from tower.cli.tasks.commands import tasks

    meanings = {verb: f"tasks {verb}" for verb in tasks.commands} | {name: name for name in MODULES}
    return next(map(meanings.get, get_close_matches(word, meanings, n=1)), None)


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
    epilog=options.examples("tower tasks import backlog.md", "tower run build 'Fix the rounding bug'"),
)
@options.factory_option
@click.version_option(__version__, message="tower %(version)s")
@click.pass_context
def tower(context: click.Context) -> int:
    """Give AI agents a backlog. Tower tests their work, and merges what passes.

    \b
    In your repository:
      tower init   writes factory.toml, which declares the agents
      tower        opens the screen, and works through the backlog

    `tower COMMAND --help` shows a command's options and an example.
    """
    return 0 if context.invoked_subcommand is not None else open_tower(reach.locate(options.given_file()))


@click.command(epilog=options.examples("tower factory.toml"))
@click.argument("file")
def open_file(file: str) -> int:
    """Open the screen for FILE, and start the engine if none is running."""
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
        said = mistake.format_message()
        if said.startswith("Got unexpected extra argument"):
            said += ". Put quotes around text that has spaces."
        output.complain(f"{said}\nSee `{command} --help`.")
        return mistake.exit_code
