"""`tower completion`."""

import click
from click.shell_completion import get_completion_class

from tower.cli.options import examples, factory_option


@click.command(
    epilog=examples(
        'eval "$(tower completion bash)"    # in ~/.bashrc',
        "tower completion fish > ~/.config/fish/completions/tower.fish",
    )
)
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
@factory_option
@click.pass_context
def completion(context: click.Context, shell: str) -> None:
    """Print a script that completes commands in your shell."""
    kind = get_completion_class(shell)
    assert kind is not None
    print(kind(context.find_root().command, {}, "tower", "_TOWER_COMPLETE").source())
