"""`tower cluster`: the nodes of a factory's cluster, and the commands that start one."""

import ipaddress
import os
import sys
from collections.abc import Callable, Coroutine
from importlib.util import find_spec
from pathlib import Path
from shlex import quote
from typing import Any

import click

from tower.cli import output, reach
from tower.cli.options import Listing, examples, factory_option, given_file, json_option, with_home
from tower.factory.cluster import SCHEME, host_and_port, is_address, is_name
from tower.protocol.cluster import ForgetNode, ListNodes
from tower.protocol.errors import BadUsage, TowerError
from tower.protocol.home import Home

_MOST_SLOTS = 10_000


def _folder(_context: click.Context, _parameter: click.Parameter, written: str) -> Path:
    if not written:
        raise click.BadParameter("it is empty; name a folder")
    return Path(os.path.abspath(os.path.expanduser(written)))


def _address(_context: click.Context, _parameter: click.Parameter, written: str) -> str:
    if is_address(written):
        return written
    scheme, _, rest = written.rpartition("://")
    cause = "is not an address" if scheme in ("", "tls") else "is not TLS, and there is no mode without it"
    raise click.BadParameter(
        f"{written!r} {cause}; write {SCHEME}{rest if host_and_port(rest) else 'HOST:PORT'}"
    )


def _endpoint(_context: click.Context, _parameter: click.Parameter, written: str) -> tuple[str, int]:
    if not (endpoint := host_and_port(written.removeprefix(SCHEME))):
        raise click.BadParameter(f"{written!r} is not HOST:PORT; write it as in 10.0.0.1:8786")
    return _own_host(endpoint[0]), endpoint[1]


def _ip(_context: click.Context, _parameter: click.Parameter, written: str) -> str:
    try:
        address = ipaddress.ip_address(written.strip("[]"))
    except ValueError:
        fix = "give this machine's, with no port, as in 10.0.0.2"
        raise click.BadParameter(f"{written!r} is not an IP address; {fix}") from None
    return _own_host(f"[{address}]" if address.version == 6 else str(address))


def _own_host(host: str) -> str:
    """Refuse a wildcard, for which Dask would guess an address, and a host that is not this machine."""
    import socket

    fix = "give the address at which the other machines reach this one"
    try:
        family, kind, _, _, address = socket.getaddrinfo(host.strip("[]"), 0, type=socket.SOCK_STREAM)[0]
        with socket.socket(family, kind) as trial:
            trial.bind(address)
    except (OSError, UnicodeError):
        raise click.BadParameter(f"{host} is not an address of this machine; {fix}") from None
    if ipaddress.ip_address(address[0]).is_unspecified:
        raise click.BadParameter(f"{host} stands for every address; {fix}")
    return host


def _name(_context: click.Context, _parameter: click.Parameter, written: str) -> str:
    if not is_name(written):
        fix = "use up to 63 letters, digits, `-`, `_` and `.`, as in build-1"
        raise click.BadParameter(f"{written!r} cannot be a name; {fix}")
    return written


def _tags(context: click.Context, parameter: click.Parameter, written: tuple[str, ...]) -> list[str]:
    return [_name(context, parameter, tag) for tag in dict.fromkeys(written)]


_keys_option = click.option(
    "--keys",
    "folder",
    metavar="DIR",
    required=True,
    callback=_folder,
    help="The folder that `tower cluster keys` made.",
)


@click.group(cls=Listing, epilog=examples("tower cluster", "tower cluster keys ~/.tower-keys"))
@factory_option
@json_option
def cluster(as_json: bool) -> int:
    """List the nodes on other hosts, or start a cluster.

    To start one, make keys and copy them to each machine. Run the scheduler on one, and a node on each that is
    to work. Then give the factory a `[cluster]` table with `address` and `keys`, give a pipeline
    `nodes = ["*"]`, and run `tower doctor`.

    Exits 1 when the scheduler cannot be reached.
    """
    found = reach.query(reach.locate(given_file()), ListNodes())
    if as_json:
        output.data([{key: value for key, value in row.items() if key != "why"} for row in found["nodes"]])
    else:
        output.table(
            ("name", "state", "used", "slots", "tags"),
            [
                (row["name"], row["state"], row["used"], row["slots"], ", ".join(row["tags"]), row["why"])
                for row in found["nodes"]
            ],
            empty=""
            if found["fault"] or found["unserved"]
            else "No node has joined; start one with `tower cluster node`.",
            last_below=True,
        )
    if found["fault"]:
        raise TowerError(found["fault"])
    for line in found["unserved"]:
        output.tell(output.wrap(line, stream=sys.stderr), "yellow")
    return 0


@cluster.command(epilog=examples("tower cluster keys ~/.tower-keys"))
@click.argument("folder", metavar="DIR", callback=_folder)
def keys(folder: Path) -> None:
    """Make a cluster's TLS keys in a new folder.

    Whoever holds them can run anything on every node. Nothing is overwritten.
    """
    from tower.cluster.keys import create

    _require("cryptography")
    create(folder)
    output.tell(f"Made keys in {folder}. Whoever holds them can run anything on every node.")
    output.tell(f"Copy the folder to each machine, as with `scp -rp {quote(str(folder))} HOST:`.")


@cluster.command(epilog=examples("tower cluster scheduler --keys ~/.tower-keys --listen 10.0.0.1:8786"))
@_keys_option
@click.option(
    "--listen", metavar="HOST:PORT", required=True, callback=_endpoint, help="Where the others reach it."
)
def scheduler(folder: Path, listen: tuple[str, int]) -> None:
    """Run the cluster's scheduler in the foreground.

    It keeps no state, so it can be restarted at any time.
    """
    _require("distributed", folder)
    from tower.cluster.on_dask.scheduler import run_scheduler

    _until_signalled(lambda: run_scheduler(*listen, folder, output.tell))
    output.tell("The scheduler has stopped.")


@cluster.command(
    epilog=examples(
        "tower cluster node tls://10.0.0.1:8786 --keys ~/.tower-keys --listen 10.0.0.2 --name big --slots 8"
    )
)
@click.argument("address", metavar="tls://HOST:PORT", callback=_address)
@_keys_option
@click.option(
    "--listen", metavar="IP", required=True, callback=_ip, help="Where the engine and the scheduler reach it."
)
@click.option("--name", metavar="NAME", required=True, callback=_name, help="Keep it across restarts.")
@click.option(
    "--slots",
    metavar="N",
    required=True,
    type=click.IntRange(1, _MOST_SLOTS),
    help="How many itineraries it takes at once.",
)
@click.option(
    "--tag", "tags", metavar="TAG", multiple=True, callback=_tags, help="For `nodes`; may be repeated."
)
@click.option(
    "--port", metavar="PORT", type=click.IntRange(1, 65535), help="For a firewall; else any free one."
)
def node(
    address: str, folder: Path, listen: str, name: str, slots: int, tags: list[str], port: int | None
) -> None:
    """Serve runs on this machine, in the foreground.

    Runs use this machine's CLIs, log-ins and variables. When it stops they freeze, until it is started again.
    """
    _require("distributed", folder)
    from tower.cluster.on_dask.worker import run_node

    _until_signalled(
        lambda: run_node(
            address, folder, host=listen, name=name, slots=slots, tags=tags, port=port or 0, say=output.tell
        )
    )
    output.tell(f"Node {name} has stopped. Any runs that it had are frozen until it starts again.")


@cluster.command(epilog=examples("tower cluster forget big"))
@click.argument("name", callback=_name)
@with_home
def forget(home: Home, name: str) -> None:
    """Stop listing a lost node that has gone for good.

    Nothing is deleted. If it does return, it is handled like any other lost node.
    """
    reach.change(home, ForgetNode(name=name))
    output.tell(f"Forgot the node {name}. It is listed again if it returns.")


def _require(package: str, folder: Path | None = None) -> None:
    """Refuse to start without a package of the extra, or with keys that are unfit."""
    from tower.cluster.keys import fault

    if find_spec(package) is None:
        raise BadUsage(
            f"this needs Tower's extra `cluster`, and {package} is not installed; "
            "from Tower's folder, run `pipx install --force '.[cluster]'` or `uv tool install --force '.[cluster]'`"
        )
    if folder and (why := fault(folder)):
        raise BadUsage(why)


def _until_signalled(serve: Callable[[], Coroutine[Any, Any, object]]) -> None:
    """The first Ctrl-C or SIGTERM cancels the coroutine, and a second cuts its clean-up short."""
    import asyncio
    import signal
    from contextlib import suppress

    from tower.cluster.channel import ClusterError

    async def main() -> None:
        serving = asyncio.create_task(serve())
        for number in (signal.SIGINT, signal.SIGTERM):
            asyncio.get_running_loop().add_signal_handler(number, serving.cancel)
        with suppress(asyncio.CancelledError):
            await serving

    try:
        asyncio.run(main())
    except ClusterError as error:
        raise TowerError(str(error)) from None
