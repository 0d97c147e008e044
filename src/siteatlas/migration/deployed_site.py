"""What AFTER serves: the pages that it lists and, for a build directory, its files."""

import os
from functools import cached_property
from pathlib import Path
from urllib.parse import parse_qsl, quote, unquote

import polars as pl

from siteatlas.migration.site_origins import find_site_origins, rank_origins
from siteatlas.redirects.rules import UNNAMED_ORIGIN, RequestUrl
from siteatlas.redirects.url_parts import decode_escapes, split_urls
from siteatlas.urls.hosts import get_site_key
lazy from siteatlas.comparison.result import Diff
lazy from siteatlas.crawling.directory_pages import DirectoryPageTransport
lazy from siteatlas.parsing.html_page import HtmlPage

_MAX_HTML_BYTES = 2 << 20


class DeployedSite:
    """A `SiteContent`. The scheme and `www.` do not distinguish pages, and a preview stands for the real site.

    `old_urls` are the URLs that will be resolved.
    """

    def __init__(
        self, diff: Diff, old_urls: pl.Series, base_url: str | None, *, preview: bool, domain_move: bool
    ) -> None:
        self._origins = origins = find_site_origins(diff, preview=preview, domain_move=domain_move)
        self._live_urls, self._old_urls = diff.all_after_locs, old_urls
        self._directory, self._base_url = diff.after.directory, base_url
        primary_site_key = get_site_key(origins.primary or UNNAMED_ORIGIN)
        aliases = ("", get_site_key(UNNAMED_ORIGIN), *map(get_site_key, origins.previews))
        self._site_aliases = dict.fromkeys(aliases, primary_site_key)
        self._queries_by_page: dict[str, tuple[set[str], set[frozenset[tuple[str, str]]]]] = {}
        self._files: dict[str, Path | None] = {}
        self._refresh_targets: dict[RequestUrl, str | None] = {}

    def is_internal(self, url: RequestUrl) -> bool:
        return self._get_site_key(url) in self._site_keys

    def is_listed(self, url: RequestUrl) -> bool:
        """A query parameter counts only if a live or an old URL at this path has one of that name."""
        page = self._get_site_key(url) + unquote(url.path, "latin-1")
        if not url.query or page not in self._raw_queries_by_page:
            return page in self._plain_pages
        if page not in self._queries_by_page:
            queries = [(parse_qsl(query, True), is_live) for query, is_live in self._raw_queries_by_page[page]]
            names = {name for parameters, _ in queries for name, _ in parameters}
            self._queries_by_page[page] = names, {frozenset(parameters) for parameters, is_live in queries if is_live}
        names, live_queries = self._queries_by_page[page]
        parameters = frozenset(parameter for parameter in parse_qsl(url.query, True) if parameter[0] in names)
        return parameters in live_queries if parameters else page in self._plain_pages

    def has_file(self, url: RequestUrl) -> bool:
        return self.is_listed(url) or self.find_file(url) is not None

    def find_refresh_target(self, url: RequestUrl) -> str | None:
        if not (path := self.find_file(url)) or path.suffix not in (".html", ".htm", ""):
            return None
        if url not in self._refresh_targets:
            is_index = path.stem == "index" and not url.path.endswith(("/", path.name))
            with path.open("rb") as file:
                data = file.read(_MAX_HTML_BYTES)
            page_url = f"{url.scheme}://{url.host}{url.path}{'/' * is_index}"
            refresh = HtmlPage(data, page_url).refresh if b"refresh" in data.lower() else None
            self._refresh_targets[url] = refresh.url if refresh and refresh.delay == 0 else None
        return self._refresh_targets[url]

    def find_file(self, url: RequestUrl) -> Path | None:
        """Return the file at the path of `url`, or the index page of the directory there."""
        if self._directory is None or self._get_site_key(url) != self._directory_site_key:
            return None
        if url.path not in self._files:
            address = UNNAMED_ORIGIN + url.path
            path = self._directory_pages.find_page_file(address) if self._directory_pages.serves_url(address) else None
            name = unquote(url.path).rstrip("/").rpartition("/")[2]
            is_implied_extension = path is not None and path.name == f"{name}.html" and path.parent.name != name
            self._files[url.path] = None if is_implied_extension else path
        return self._files[url.path]

    @cached_property
    def _directory_pages(self) -> DirectoryPageTransport:
        assert self._directory
        return _open_directory(self._directory, self._live_urls, self._base_url)

    def _get_site_key(self, url: RequestUrl) -> str:
        return self._site_aliases.get(url.site_key, url.site_key) if url.host else self._directory_site_key

    @cached_property
    def _directory_site_key(self) -> str:
        site_key = get_site_key(self._origins.after[0]) if self._origins.after else ""
        return self._site_aliases.get(site_key, site_key)

    @cached_property
    def _pages(self) -> pl.DataFrame:
        sides = (
            split_urls(urls).with_columns(is_live=urls is self._live_urls) for urls in (self._live_urls, self._old_urls)
        )
        site_key = pl.col("host").str.strip_prefix("www.").replace(self._site_aliases)
        pages = pl.concat(sides).drop_nulls("path")
        return pages.select("query", "is_live", site_key=site_key, page=site_key + decode_escapes(pl.col("path")))

    @cached_property
    def _site_keys(self) -> set[str]:
        return {*self._pages["site_key"].unique(), *map(get_site_key, self._origins.before), self._site_aliases[""]}

    @cached_property
    def _plain_pages(self) -> set[str]:
        return set(self._pages.filter("is_live", pl.col("query").is_null())["page"].to_list())

    @cached_property
    def _raw_queries_by_page(self) -> dict[str, list[tuple[str, bool]]]:
        queries = self._pages.drop_nulls("query").select("page", "query", "is_live")
        return queries.rows_by_key("page")


def list_file_urls(directory: Path, live_urls: pl.Series) -> pl.Series:
    """Return a URL for each file of a build directory. An HTML file also has the URL without its extension."""
    prefix = "/".join([*rank_origins(live_urls)[:1], *map(quote, _open_directory(directory, live_urls).path_prefix)])
    paths = (
        quote(os.fsencode(path.relative_to(directory).as_posix())) for path in directory.rglob("*") if path.is_file()
    )
    urls = f"{prefix}/" + pl.Series(list(paths), dtype=pl.String)
    return pl.concat([urls, urls.str.replace(r"(?:(/)index)?\.html?$", "$1")]).unique()


def _open_directory(directory: Path, live_urls: pl.Series, base_url: str | None = None) -> DirectoryPageTransport:
    paths = split_urls(live_urls.gather_every(len(live_urls) // 100 + 1))["path"].drop_nulls()
    return DirectoryPageTransport(directory, [UNNAMED_ORIGIN], base_url, list(UNNAMED_ORIGIN + paths))
