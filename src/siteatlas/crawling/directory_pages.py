"""Read pages from a build directory, as a static host would serve them. The network is never used."""

import asyncio
import mimetypes
from collections.abc import Mapping, Sequence
from itertools import takewhile
from pathlib import Path
from urllib.parse import quote, unquote

from siteatlas.core.errors import Code, SitemapError
from siteatlas.crawling.responses import PageResponse, SkipReason
from siteatlas.model.sources import find_file
from siteatlas.urls.hosts import get_site_key
from siteatlas.urls.origins import split_origin

MAX_SAMPLE_URLS = 100
_PATH_PUNCTUATION = "!$&'()*+,;=:@"


class DirectoryPageTransport:
    """`directory` is served on `origins`, under the path of `base_url`.

    Without `base_url`, that path is inferred from `sample_urls`, which are canonical URLs of the site's pages.
    """

    def __init__(
        self, directory: Path, origins: Sequence[str], base_url: str | None = None, sample_urls: Sequence[str] = ()
    ) -> None:
        self.directory, self._origins = directory, origins
        sample_urls = list(sample_urls[:: 1 + len(sample_urls) // MAX_SAMPLE_URLS])
        self.path_prefix = _split_path(base_url) if base_url else self._infer_path_prefix(sample_urls)
        """The leading path segments that the directory does not contain, such as `["docs"]`."""

    @property
    def root_url(self) -> str:
        return f"{self._origins[0]}/{''.join(f'{quote(segment, _PATH_PUNCTUATION)}/' for segment in self.path_prefix)}"

    async def request_page(self, url: str, headers: Mapping[str, str], max_bytes: int) -> PageResponse:
        await asyncio.sleep(0)  # Allows cancellation between files.
        if not self.serves_url(url):
            if self.is_site_url(url):  # Hosts redirect the other scheme, and the name with or without `www.`.
                return PageResponse(url, 301, redirect_url=self._origins[0] + split_origin(url)[1])
            error = SitemapError(Code.INVALID_URL, "it is not served from this directory")
            return PageResponse(url, error=error, skip_reason=SkipReason.EXTERNAL)
        if not (path := self.find_page_file(url)):
            return PageResponse(url, 404)
        content_type = mimetypes.guess_file_type(path)[0] or "application/octet-stream"
        page = PageResponse(url, 200, content_type if path.suffix else None)
        if page.is_html:
            try:
                with path.open("rb") as file:
                    size = path.stat().st_size
                    page.body, page.truncated = file.read(min(size, max_bytes)), size > max_bytes
            except OSError as cause:
                error = SitemapError(Code.FETCH_FAILED, f"its file cannot be read: {cause.strerror}")
                return PageResponse(url, error=error, skip_reason=SkipReason.UNREADABLE_FILE)
            if not path.suffix:
                page.content_type = "text/html" if b"<" in page.body[:256] else content_type
            if path.stem == "index" and not url.partition("?")[0].endswith(("/", "/index", f"/{path.name}")):
                page.document_url = f"{url.partition('?')[0]}/"
        return page

    def serves_url(self, url: str) -> bool:
        prefix = self.path_prefix
        return split_origin(url)[0] in self._origins and (not prefix or _split_path(url)[: len(prefix)] == prefix)

    def is_site_url(self, url: str) -> bool:
        origin, path = split_origin(url)
        return get_site_key(origin) == get_site_key(self._origins[0]) and self.serves_url(self._origins[0] + path)

    def find_root_file(self, name: str) -> Path | None:
        """Return a file such as robots.txt, which has an effect only at the root of a host."""
        return None if self.path_prefix else find_file(self.directory, [name])

    def find_page_file(self, url: str, prefix_length: int | None = None) -> Path | None:
        """Return the file that is served at `url`: its own path, its index page, or its path with `.html`."""
        segments = _split_path(url)[len(self.path_prefix) if prefix_length is None else prefix_length :]
        candidates = [[*segments, "index.html"], [*segments, "index.htm"]]
        if segments:
            candidates += [[*segments[:-1], f"{segments[-1]}.html"]]
            candidates = candidates if url.partition("?")[0].endswith("/") else [segments, *candidates]
        return next(filter(None, (find_file(self.directory, candidate) for candidate in candidates)), None)

    def _infer_path_prefix(self, urls: list[str]) -> list[str]:
        """Return the common leading segments whose removal finds the most files."""
        levels = zip(*map(_split_path, urls), strict=False)
        common = [names[0] for names in takewhile(lambda names: len(set(names)) == 1, levels)]
        common = common[: None if len(urls) > 1 or any(url.endswith("/") for url in urls) else -1]
        lengths = range(len(common) + 1)
        return common[: max(lengths, key=lambda length: sum(bool(self.find_page_file(url, length)) for url in urls))]


def _split_path(url: str) -> list[str]:
    return list(filter(None, unquote(split_origin(url)[1].partition("?")[0]).split("/")))
