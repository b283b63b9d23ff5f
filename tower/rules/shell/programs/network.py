"""Network programs, and every host that their arguments can send them to."""

import re

from tower.rules.shell.analysis import UNNAMED
from tower.rules.shell.call import Handler, ProgramCall
from tower.rules.shell.hosts import host, named_hosts, remote_host
from tower.rules.shell.options import Options
from tower.rules.shell.tables import names, network
from tower.rules.shell.tables.network import Client
from tower.rules.shell.words import computed, splits

_WHY = "a network program"
_HTTP_METHODS = names("GET POST PUT PATCH DELETE HEAD OPTIONS")
_SSH_SETTING = re.compile(r"(StrictHostKeyChecking|BatchMode|ConnectTimeout|LogLevel)=[\w-]+", re.IGNORECASE)
_ADDRESS = re.compile(r"\[[^]]*\]|[^:,]+")
_REQUESTERS = names("curl wget http https xh nc websocat")
_LOOPBACK = re.compile(
    r"(?:(?:http|ws)s?://)?(?:localhost|127\.0\.0\.1|0\.0\.0\.0|\[::1\]):([0-9]{1,5})([/?#].*)?"
)


def _parse(call: ProgramCall, client: Client) -> tuple[list[str], list[str]]:
    """Returns the operands, and the hosts that the options add."""
    valued = f"{client.valued} {client.via} {client.writes}"
    options = Options.parse(call.args, names(valued + " -o" * ("-o" in client.hiding)))
    call.write(options.values(*names(client.writes)))
    call.read_any(
        options.operands + [value for name, value in options.given if name not in names(client.writes)]
    )
    hosts = []
    for name, value in options.given:
        if name in ("--resolve", "--connect-to", "-J"):
            hosts += [host(piece) for piece in _ADDRESS.findall(value) if not piece.isdigit()]
        elif name in names(client.via):
            hosts.append(host(value))
    unsafe = Options([pair for pair in options.given if not _SSH_SETTING.fullmatch(pair[1])], [])
    # A shortened option, or one that is new to the table, may carry a host after its `=`.
    strange = any(value and name not in names(f"{valued} -o") for name, value in options.given)
    if strange or unsafe.any_of(names(client.hiding)) or any(map(splits, call.args)):
        hosts.append(UNNAMED)
    return options.operands, hosts


def _client(call: ProgramCall) -> None:
    client = network.CLIENTS[call.name]
    operands, hosts = _parse(call, client)
    if call.name in ("http", "https", "xh") and operands[:1] and operands[0] in _HTTP_METHODS:
        operands = operands[1:]
    targets = [word for word in operands[: client.hosts] if not word.startswith(("file:", "+"))]
    call.outbound(_WHY, [*map(host, targets), *hosts])
    if call.name in _REQUESTERS and not hosts:
        # Netcat takes the port as a word of its own.
        addresses = [":".join(operands)] if call.name == "nc" else targets
        ports = [int(match[1]) for match in map(_LOOPBACK.fullmatch, addresses) if match]
        call.amend(ports=tuple(ports) if len(ports) == len(addresses) else ())


def _copier(call: ProgramCall) -> None:
    operands, hosts = _parse(call, network.COPIERS[call.name])
    sources = [word for word in operands[:-1] if remote_host(word) in (None, UNNAMED)]
    if sources:
        call.search(sources)
    call.write(word for word in operands[-1:] if remote_host(word) is None)
    call.outbound(_WHY, [*filter(None, map(remote_host, operands)), *hosts])


def _other(call: ProgramCall) -> None:
    """Handle a program whose hosts cannot all be determined, so that the visible ones are never the whole list."""
    call.read_any(call.args)
    program, hosts = as_a_whole(call)
    call.named(program).outbound(_WHY, hosts)


def as_a_whole(call: ProgramCall) -> tuple[str, list[str]]:
    """The name and the hosts by which a rule knows a program whose arguments are not followed."""
    hosts = named_hosts(call.args)
    subcommand = call.args[0] if call.args and call.name in network.SERVICES else "-"
    is_named = not subcommand.startswith("-") and not computed(subcommand)
    unseen = [UNNAMED] if hosts and call.name in network.NAMES else []
    return f"{call.name} {subcommand}" if is_named else call.name, hosts + unseen


HANDLERS: dict[str, Handler] = {
    **dict.fromkeys(network.CLIENTS, _client),
    **dict.fromkeys(network.COPIERS, _copier),
    **dict.fromkeys(network.OTHERS | network.SERVICES, _other),
}
