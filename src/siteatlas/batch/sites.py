"""The sites of a batch: which lines name the same site, and which sites share a host."""

from collections.abc import Iterable
from hashlib import blake2b
from typing import NamedTuple

from siteatlas.core.errors import Code, Problem, SitemapError
from siteatlas.core.options import Options
from siteatlas.core.text import escape_unprintable
from siteatlas.model.sources import is_url_or_domain, resolve_source
from siteatlas.urls.parse import redact_url

_DEFAULT_OPTIONS = Options()
_MAX_LINE_LENGTH = 8192


class SiteInput(NamedTuple):
    name: str
    """As the list spells it, with secrets redacted."""
    key: str
    """The same for every spelling. It is stored, so it holds no secret either."""
    url: str | None
    problem: Problem | None = None
    """The reason why `url` is None."""


type HostSites = list[SiteInput]
"""The sites of one host. They go to one process, which can then enforce the host's limits."""


def parse_sites(lines: Iterable[str]) -> list[SiteInput]:
    """Return each site once, under its first spelling."""
    sites: dict[str, SiteInput] = {}
    for site in map(_parse_site, filter(None, map(str.strip, lines))):
        sites.setdefault(site.key, site)
    return list(sites.values())


def group_by_host(sites: Iterable[SiteInput]) -> list[HostSites]:
    hosts: dict[str | None, HostSites] = {}
    for site in sites:
        # A domain and its www subdomain nearly always redirect one to the other.
        hosts.setdefault(site.url and site.url.split("/", 3)[2].removeprefix("www."), []).append(site)
    return list(hosts.values())


def _parse_site(line: str) -> SiteInput:
    try:
        if len(line) > _MAX_LINE_LENGTH or "\n" in line or not is_url_or_domain(line):
            raise SitemapError(Code.INVALID_INPUT, "not a domain or a URL")
        target = resolve_source(line, _DEFAULT_OPTIONS)
    except SitemapError as error:
        # Credentials are recognized only after the slashes of a scheme.
        name = redact_url(line) if "://" in line else redact_url(f"//{line}")[2:]
        name = escape_unprintable(name[:_MAX_LINE_LENGTH])
        return SiteInput(name, name, None, error.to_problem().with_document(name))
    assert target and target.url
    name, key = escape_unprintable(redact_url(line)), redact_url(target.url)
    if key != target.url:  # Two sites may differ only in a secret.
        suffix = f"#{blake2b(target.url.encode(), digest_size=4).hexdigest()}"
        name, key = name + suffix, key + suffix
    return SiteInput(name, key, target.url)
