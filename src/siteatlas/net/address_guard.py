"""Refuse connections to private, loopback and special-use addresses."""

import asyncio
import socket
from ipaddress import ip_address
from typing import Any

from siteatlas.urls.hosts import is_public_address


class UnsafeAddressError(OSError):
    """A subclass of OSError, the only exception type that aiohttp propagates from a socket factory."""


def create_guarded_socket(address_info: tuple[Any, ...]) -> socket.socket:
    """Check the address after DNS resolution, so that no host name or redirect can bypass the check."""
    family, socket_type, protocol, _, address = address_info
    if not is_public_address(address[0]):
        raise UnsafeAddressError("a private or special-use address")
    return socket.socket(family, socket_type, protocol)


async def check_proxied_host(host: str) -> None:
    """Behind a proxy, only an IP literal, a `localhost` name or a name that local DNS resolves can be checked."""
    name = host.strip("[]").rstrip(".")
    try:
        addresses = [str(ip_address(name))]
    except ValueError:
        if f".{name}".endswith(".localhost"):
            raise UnsafeAddressError(name) from None
        try:
            addresses = [str(info[4][0]) for info in await asyncio.get_running_loop().getaddrinfo(name, None)]
        except OSError, UnicodeError:
            return  # Often only the proxy can resolve external names.
    if not all(map(is_public_address, addresses)):
        raise UnsafeAddressError(name)
