"""Recognises this machine's own addresses."""

import ipaddress
import socket
from contextlib import suppress


def is_loopback(host: str) -> bool:
    """Whether a name or an address means this machine, however it is spelt."""
    if (address := _address(host)) is None:
        return host == "localhost" or host.endswith(".localhost")
    return address.is_loopback or address.is_unspecified


def is_link_local(host: str) -> bool:
    return (address := _address(host)) is not None and address.is_link_local


def _address(host: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    with suppress(OSError):
        host = socket.inet_ntoa(socket.inet_aton(host))
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return None
    return getattr(address, "ipv4_mapped", None) or address
