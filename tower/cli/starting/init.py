"""`tower init`."""

from pathlib import Path

import click

from tower.cli.options import examples, factory_option, given_file


@click.command(epilog=examples("tower init", "tower init ~/src/shop"))
@click.argument("folder", metavar="[DIR]", required=False, type=click.Path(file_okay=False))
@factory_option
def init(folder: str | None) -> None:
    """Write a factory.toml for this project and machine.

    It looks for the agent CLIs and the project's test command, and runs neither. Where the sandbox works it turns
    that on, and asks your package managers and their indexes which hosts to allow. It never overwrites a file.
    """
    if folder and given_file():
        raise click.UsageError("Give DIR or -f FILE, not both.")
    if folder and folder.endswith(".toml") and not Path(folder).is_dir():
        raise click.UsageError(f"DIR is a folder; to name the file, write `tower init -f {folder}`.")
    file = Path(given_file() or folder or ".")
    if not given_file() or file.is_dir():
        file /= "factory.toml"
    # It is slow to import, and `tower --help` loads this module.
    from tower.cli.starting.set_up import set_up

    set_up(file)
