"""Commands that start, change and end the engine."""

import click

from tower.cli.options import examples, with_home
from tower.client.home import Home


@click.command(epilog=examples("tower serve -f /srv/shop/factory.toml"))
@with_home
def serve(home: Home) -> None:
    """Run the engine in the foreground, for systemd and the like.

    The first SIGTERM or Ctrl-C drains it, and a second ends its runs now.
    """
    from tower.server import main

    main.serve(home)
