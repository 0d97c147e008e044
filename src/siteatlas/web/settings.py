"""The operator's settings. No request can change them."""

from dataclasses import dataclass, field
from typing import Any
lazy from ipaddress import ip_address

from siteatlas.core.errors import Code, SitemapError
from siteatlas.core.options import MIB, Options
lazy from siteatlas.net.credentials import group_headers_by_origin

KEY_VARIABLE = "SITEATLAS_ACCESS_KEY"
BYTES_PER_ENTRY = 400


@dataclass(frozen=True, repr=False)  # No repr: the key and the options are secret.
class ServerSettings:
    access_key: str | None = None
    options: dict[str, Any] = field(default_factory=dict)
    """The network and limit keywords of every scan."""
    max_upload_bytes: int = 64 * MIB
    max_memory_bytes: int = 2048 * MIB
    max_scans: int = 4
    """Concurrent scans, diffs and checks. Exports have a separate limit of the same size."""
    max_lookups: int = 100
    """Concurrent calls of /content and /api/discover."""
    max_pages: int = 10_000
    """Pages that one job may fetch."""
    memory_wait_timeout: float = 30.0
    """Seconds for which a lookup waits in a memory queue that does not advance, before it gets status 429."""
    markdown_timeout: float = 20.0
    """Seconds that the conversion of one page may take."""
    max_age: float = 3600.0
    """Seconds after its last use at which a result or an upload expires."""
    min_eviction_age: float = 60.0
    """Seconds after its last use before a result can be evicted to free memory."""
    idle_timeout: float = 30.0
    """Seconds without a request after which a running job is cancelled."""
    reconnect_timeout: float = 3.0
    """Replaces `idle_timeout` after a listener has disconnected. It is long enough for a page reload."""

    @property
    def read_options(self) -> dict[str, Any]:
        """`options`, with default limits that are proportional to `max_memory_bytes`."""
        memory = self.max_memory_bytes
        limits = {"max_entries": max(1, memory // BYTES_PER_ENTRY), "max_total_bytes": 4 * memory}
        return {**limits, "max_pages": self.max_pages, **self.options}

    def validate_host(self, host: str) -> None:
        """Raise if listening on `host` would be unsafe, or if every request would fail."""
        if not self.access_key and not is_loopback(host):
            reason = f"other machines can reach {host or 'every address'}; set {KEY_VARIABLE} to a long random key"
            raise SitemapError(Code.INVALID_INPUT, reason)
        options = Options.from_keywords(**self.read_options)
        try:
            group_headers_by_origin(options, ())
        except SitemapError:
            reason = (
                "visitors choose the sites, so --header and --auth must each name the origin that they are for: "
                "--header 'https://example.com=Name: value', --auth 'https://example.com=user:password'"
            )
            raise SitemapError(Code.INVALID_INPUT, reason) from None


def is_loopback(host: str) -> bool:
    try:
        return ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return host.lower() == "localhost"
