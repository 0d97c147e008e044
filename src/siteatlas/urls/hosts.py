"""Classify hosts and IP addresses without a DNS lookup."""

from ipaddress import IPv6Address, ip_address, ip_network
from urllib.parse import urlsplit

# `is_global` is true for parts of these special-use networks.
_SPECIAL_USE_NETWORKS = [ip_network(text) for text in ("192.0.0.0/24", "192.88.99.0/24", "2001::/23", "3fff::/20")]
_GLOBAL_UNICAST = ip_network("2000::/3")
_NAT64 = ip_network("64:ff9b::/96")


def get_hostname(origin: str) -> str:
    return (urlsplit(origin).hostname or "").rstrip(".")


def get_site_key(origin: str) -> str:
    """Return a key that is equal for the HTTP, HTTPS and `www.` variants of `origin`."""
    return origin.partition("://")[2].removeprefix("www.")


def is_public_address(text: str) -> bool:
    """Return whether `text` is a global unicast address. Raises ValueError if it is not an IP address."""
    address = ip_address(text.partition("%")[0])
    if isinstance(address, IPv6Address):
        embedded = address.ipv4_mapped or address.sixtofour
        if embedded or address in _NAT64:
            return is_public_address(str(embedded or ip_address(int(address) & 0xFFFFFFFF)))
        if address not in _GLOBAL_UNICAST:
            return False
    is_special = address.is_multicast or any(address in network for network in _SPECIAL_USE_NETWORKS)
    return address.is_global and not is_special


def is_public_host(origin: str) -> bool:
    hostname = get_hostname(origin)
    try:
        return is_public_address(hostname)
    except ValueError:
        return "." in hostname and not hostname.endswith((".localhost", ".local", ".localdomain", ".internal"))
