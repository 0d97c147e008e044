"""The options of a scan, with their defaults. The command line's options are generated from these fields."""

import os
import sys
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import Field, dataclass, field, fields
from typing import Any, Literal, Self, TypedDict
lazy from datetime import date

from siteatlas.core.errors import Code, Option, SitemapError
from siteatlas.core.process import reject_forked_process
from siteatlas.core.version import __version__

MIB = 1 << 20
COLUMNS = (
    *("loc", "lastmod", "changefreq", "priority", "modified", "sitemap"),
    *("alternates", "images", "videos", "news"),
)
type Strings = str | Sequence[str]
type DateBound = str | date | None
DateOrder = Literal["day-first", "month-first"]


def _declare_option(group: str, default: Any, help: str, metavar: str = "", minimum: float | None = None) -> Any:
    """`group` names a set of options that a command takes or omits as a whole. Without `metavar`, it is a flag."""
    metadata = {"group": group, "help": help, "metavar": metavar, "minimum": minimum}
    if callable(default):
        return field(default_factory=default, metadata=metadata)
    return field(default=default, metadata=metadata)


def _read_private_networks_variable() -> bool:
    return os.environ.get("SITEATLAS_ALLOW_PRIVATE_NETWORKS", "").lower() in ("1", "true", "yes")


# fmt: off
@dataclass(frozen=True)
class SourceOptions:
    """How a source is interpreted."""

    base_url: str | None = _declare_option(
        "source", None, "The URL at which a file or directory is served. Relative URLs are resolved against it.", "URL")
    column: str | None = _declare_option(
        "source", None, "The table column that holds the URLs, by name or by number.", "NAME")
    date_order: DateOrder | None = _declare_option(
        "source", None, "How to read a table's dates, such as 01/02/2026.", "day-first|month-first")
    fetch_children: bool = _declare_option(
        "source", False, "Fetch the children of a local index, instead of reading them from its directory.")
    store: str | os.PathLike[str] | None = _declare_option(
        "source", None, "A history store, which makes SOURCE@latest and SOURCE@DATE sources.", "DIR")
    read_error_pages: bool = _declare_option(
        "source", False, "Use a sitemap even though the server sent it with an error status.")
    strict: bool = _declare_option("network", False, "Fail at the first problem, even one that loses nothing.")


@dataclass(frozen=True)
class Filters:
    """Which documents, rows and columns a scan returns."""

    include: Strings = _declare_option(
        "filter", (), "Keep only the URLs that match. A pattern is a substring, a glob, or re:REGEX.", "PATTERN")
    exclude: Strings = _declare_option("filter", (), "Drop the URLs that match.", "PATTERN")
    sitemaps: Strings = _declare_option(
        "filter", (), "Fetch only the child sitemaps that match; !PATTERN skips those that do.", "PATTERN")
    since: DateBound = _declare_option("select", None, "Keep the URLs last modified on or after this date.", "DATE")
    until: DateBound = _declare_option("select", None, "Keep the URLs last modified on or before this date.", "DATE")
    limit: int | None = _declare_option("select", None, "Stop fetching after this many URLs.", "N", 0)
    unique: bool = _declare_option("select", False, "Keep only the first entry of each URL.")
    columns: Strings = _declare_option("columns", (), "The columns to output, separated by commas.", "NAMES")

    @property
    def selected_columns(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(name.lower() for name in split_values(self.columns))) or COLUMNS


@dataclass(frozen=True, repr=False)  # No repr: headers, credentials and proxies are secret.
class HttpOptions:
    """How requests are made."""

    allow_private_networks: bool = _declare_option(
        "network", _read_private_networks_variable, "Allow loopback, private and special-use addresses.")
    allow_insecure_redirects: bool = _declare_option("network", False, "Follow a redirect from HTTPS to HTTP.")
    timeout: float = _declare_option(
        "network", 120.0, "Timeout for one document, including its redirects.", "SECONDS", 0.001)
    concurrency: int = _declare_option("network", 8, "Concurrent requests to one host.", "N", 1)
    retries: int = _declare_option("network", 2, "Retries after 408, 429, 5xx or a broken connection.", "N", 0)
    header: Strings | Mapping[str, str] = _declare_option(
        "network", (), "A header for the source's own origin, or for the origin named.", "'[ORIGIN=]NAME: VALUE'")
    auth: Strings = _declare_option(
        "network", (), "Basic credentials for the source's own origin, or for the origin named.", "[ORIGIN=]USER:PASS")
    user_agent: str = _declare_option("network", f"siteatlas/{__version__}", "The User-Agent header.", "TEXT")
    proxy: str | None = _declare_option("network", None, "An HTTP proxy for every request.", "URL")
    ca_bundle: str | os.PathLike[str] | None = _declare_option(
        "network", None, "Trust the certificate authorities of this PEM file.", "FILE")
    proxy_from_environment: bool = _declare_option(
        "library", False, "Obey HTTP_PROXY, HTTPS_PROXY, ALL_PROXY and NO_PROXY.")
    connect_timeout: float = _declare_option("limit", 10.0, "Timeout for connecting.", "SECONDS", 0.001)
    read_timeout: float = _declare_option("limit", 30.0, "Timeout between two reads from a server.", "SECONDS", 0.001)
    max_retry_after: float = _declare_option("limit", 60.0, "The longest Retry-After to wait for.", "SECONDS", 0)
    max_redirects: int = _declare_option("limit", 10, "Redirects for one document.", "N", 0)


@dataclass(frozen=True)
class Limits:
    """Bounds on the size of a scan. Reaching one makes the result incomplete."""

    max_depth: int = _declare_option("limit", 10, "Levels of indexes.", "N", 0)
    max_gzip_layers: int = _declare_option("limit", 3, "Layers of gzip around one document.", "N", 0)
    max_document_bytes: int = _declare_option("limit", 128 * MIB, "Size of one document, raw or decoded.", "BYTES", 1)
    max_documents: int = _declare_option("limit", 100_000, "Documents in one scan.", "N", 1)
    max_entries: int = _declare_option("limit", 100_000_000, "Entries in one scan.", "N", 1)
    max_total_bytes: int = _declare_option("limit", 64 * 1024 * MIB, "Decoded bytes in one scan.", "BYTES", 1)


@dataclass(frozen=True)
class CrawlOptions:
    """Whether links are followed, and how far. Reaching a limit makes the result incomplete."""

    follow_links: bool = _declare_option(
        "crawl", False, "Crawl the site, and use its indexable pages instead of the URLs in its sitemaps.")
    max_pages: int = _declare_option("crawl", 100_000, "URLs to request in one crawl.", "N", 1)
    max_link_depth: int | None = _declare_option("crawl", None, "Links to follow from the start page.", "N", 0)
    max_page_bytes: int = _declare_option("crawl", 16 * MIB, "Size of one page, decoded.", "BYTES", 1)
    check_external: bool = _declare_option("external", False, "Also request the links to other sites.")
# fmt: on


_GROUP_TYPES = (SourceOptions, Filters, HttpOptions, Limits, CrawlOptions)
OPTION_FIELDS: Mapping[str, Field[Any]] = {option.name: option for group in _GROUP_TYPES for option in fields(group)}


@dataclass(frozen=True)
class Options:
    """The flat keywords of the public functions, split by the component that uses them."""

    source: SourceOptions = field(default_factory=SourceOptions)
    filters: Filters = field(default_factory=Filters)
    http: HttpOptions = field(default_factory=HttpOptions)
    limits: Limits = field(default_factory=Limits)
    crawl: CrawlOptions = field(default_factory=CrawlOptions)

    @classmethod
    def from_keywords(cls, **keywords: Any) -> Self:
        """Validate and split the keywords of a public function. Every job starts here."""
        reject_forked_process()
        keywords = {name: _validate_option(name, value) for name, value in keywords.items()}
        groups: Iterator[Any] = (
            group(**{option.name: keywords[option.name] for option in fields(group) if option.name in keywords})
            for group in _GROUP_TYPES
        )
        return cls(*groups)

    def to_keywords(self) -> dict[str, Any]:
        return vars(self.source) | vars(self.filters) | vars(self.http) | vars(self.limits) | vars(self.crawl)

    def replace_keywords(self, **keywords: Any) -> Self:
        return self.from_keywords(**self.to_keywords() | keywords)

    def without_row_filters(self) -> Self:
        """Return options that keep every row of the documents that are read."""
        return self.replace_keywords(include=(), exclude=(), since=None, until=None, limit=None, unique=False)


def _validate_option(name: str, value: Any) -> Any:
    """Return `value`. A count may be given as a float, such as 1e9, and is converted."""
    if name not in OPTION_FIELDS:
        raise TypeError(f"unexpected keyword argument {name!r}")
    if (minimum := OPTION_FIELDS[name].metadata["minimum"]) is not None and value is not None:
        validate_minimum(name, value, minimum)
        if OPTION_FIELDS[name].metadata["metavar"] != "SECONDS":
            if (value := min(value, sys.maxsize)) % 1:
                raise SitemapError(Code.INVALID_INPUT, t"{Option(name)} must be an integer, got {value!r}")
            return int(value)
    if name == "date_order" and value not in (None, "day-first", "month-first"):
        raise SitemapError(Code.INVALID_INPUT, t"{Option(name)} must be day-first or month-first, got {value!r}")
    for column in Filters(columns=value).selected_columns if name == "columns" else ():
        if column not in COLUMNS:
            raise SitemapError(Code.INVALID_INPUT, f"no column {column!r}: choose from {', '.join(COLUMNS)}")
    return value


def validate_minimum(name: str, value: object, minimum: float) -> None:
    """Raise unless the `value` of the keyword `name` is a number of at least `minimum`."""
    if not (isinstance(value, int | float) and value >= minimum):
        raise SitemapError(Code.INVALID_INPUT, t"{Option(name)} must be a number >= {minimum}, got {value!r}")


class ReadOptions(TypedDict, total=False):
    """The keywords of `Options.from_keywords`, for type checkers."""

    base_url: str | None
    column: str | None
    date_order: DateOrder | None
    fetch_children: bool
    store: str | os.PathLike[str] | None
    read_error_pages: bool
    include: Strings
    exclude: Strings
    sitemaps: Strings
    since: DateBound
    until: DateBound
    limit: int | None
    unique: bool
    columns: Strings
    allow_private_networks: bool
    allow_insecure_redirects: bool
    timeout: float
    concurrency: int
    retries: int
    header: Strings | Mapping[str, str]
    auth: Strings
    user_agent: str
    proxy: str | None
    ca_bundle: str | os.PathLike[str] | None
    strict: bool
    proxy_from_environment: bool
    connect_timeout: float
    read_timeout: float
    max_retry_after: float
    max_redirects: int
    max_depth: int
    max_gzip_layers: int
    max_document_bytes: int
    max_documents: int
    max_entries: int
    max_total_bytes: int
    follow_links: bool
    max_pages: int
    max_link_depth: int | None
    max_page_bytes: int
    check_external: bool


def to_list(value: Strings | None) -> list[str]:
    """Return one string or several as a list."""
    return [value] if isinstance(value, str) else list(value or ())


def split_values(value: Strings | None) -> list[str]:
    """Return the non-empty items of an option that is repeatable and also takes comma-separated items."""
    return [item for text in to_list(value) for item in map(str.strip, text.split(",")) if item]
