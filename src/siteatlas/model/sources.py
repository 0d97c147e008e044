"""Resolve what a user passes as a source to the document that is read first."""

import os
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import quote

lazy import polars as pl

from siteatlas.core.errors import Code, Option, SitemapError
from siteatlas.core.options import Options
from siteatlas.model.scan import Document, FoundBy, Scan
from siteatlas.urls.origins import SCHEME_PATTERN
from siteatlas.urls.parse import get_origin, redact_url, to_request_url
lazy from siteatlas.model.crawl import Crawl

_SCHEME = re.compile(f"{SCHEME_PATTERN}://")
_HOST = r"(?i)(?:[^\s/\\@]+@)?(?:localhost|\[[0-9A-Fa-f:.]+\]|[\w-]+(?:\.[\w-]+)+\.?|[\w-]+(?=:\d))(?::\d+)?"
_HISTORY_SUFFIX = r".@(?:latest|previous|\d{4}-\d\d-\d\d(?:T[\d:.+Z-]+)?)$"
FILE_EXTENSION = (
    r"(?i)\.(?:xml|gz|txt|csv|tsv|jsonl?|ndjson|parquet|xlsx?|xlsm|ods|zip|rss|rdf|atom|html?|bz2|xz|zst|tar|tgz|bak)$"
)


@dataclass(frozen=True)
class Upload:
    """Bytes, with the name that reports use. `is_user_file` lifts the size limit for a list or a table."""

    data: bytes
    name: str = "<data>"
    is_user_file: bool = False


type Source = str | os.PathLike[str] | bytes | Upload | Scan | Crawl | Document | pl.DataFrame | Iterable[Any]
"""A URL, a domain or a document's text (str); a file or directory (Path); bytes; or rows in memory."""


@dataclass(frozen=True)
class Target:
    """A document to read. Unless one of `path`, `upload` and `error` is set, `url` is fetched."""

    url: str | None = None
    """The URL at which it is served, not redacted."""
    path: Path | None = None
    upload: Upload | None = None
    error: SitemapError | None = None
    directory: Path | None = None
    """The directory that must contain its children. If None, they are fetched."""
    found_by: FoundBy = FoundBy.GIVEN

    @property
    def name(self) -> str:
        if self.path or self.upload:
            return format_path(self.upload.name if self.upload else self.path or "")
        return redact_url(self.url or "")

    @property
    def key(self) -> str:
        """Equal for all spellings of one document."""
        return os.path.realpath(self.path) if self.path else f"<{id(self.upload)}>" if self.upload else self.url or ""

    @property
    def is_directory(self) -> bool:
        return self.path is not None and self.path == self.directory

    @property
    def remote_url(self) -> str | None:
        """`url`, if the document is fetched."""
        return None if self.path or self.upload or self.error else self.url


def is_url_or_domain(text: str) -> bool:
    """False for `sitemap.xml`, and for `urls.zip` although .zip is a top-level domain."""
    if _SCHEME.match(text):
        return True
    host = re.split(r"[/?#]", text, maxsplit=1)[0]
    return bool(re.fullmatch(_HOST, host)) and not re.search(FILE_EXTENSION, host)


def is_history_reference(source: Source) -> bool:
    """Whether `source` has the form SOURCE@latest or SOURCE@DATE."""
    is_line = isinstance(source, str) and "@" in source and "<" not in source and "\n" not in source
    return is_line and bool(re.search(_HISTORY_SUFFIX, str(source)))


def resolve_source(source: Source, options: Options) -> Target | None:
    """Return None for rows that are in memory or in a history store."""
    if is_history_reference(source):
        if not options.source.store:
            reason = t"a past scan needs {Option('store')}, the directory that watch writes to"
            raise SitemapError(Code.INVALID_INPUT, reason, redact_url(str(source)))
        return None
    if isinstance(source, os.PathLike):
        if (path := Path(source)).is_dir():
            return Target(resolve_base_url("", options), path, directory=path)
        directory = None if options.source.fetch_children else path.parent
        return Target(resolve_base_url(path.name, options), path, directory=directory)
    if isinstance(source, bytes | bytearray | memoryview):
        source = Upload(bytes(source))
    elif isinstance(source, str):
        text = source.strip()
        if "\n" not in text and not text.lstrip("\ufeff").startswith("<"):
            return Target(_to_absolute_url(text))
        source = Upload(encode_document(source), "<text>")
    return Target(resolve_base_url("", options), upload=source) if isinstance(source, Upload) else None


def get_source_origins(sources: Iterable[Source], options: Options) -> list[str]:
    """Return the origins that may receive the user's headers and credentials."""
    targets = [resolve_source(source, options) for source in sources if isinstance(source, str)]
    urls = [target.remote_url for target in targets if target and target.remote_url]
    if not urls and options.source.base_url:
        urls = [_to_absolute_url(options.source.base_url)]
    return list(dict.fromkeys(map(get_origin, urls)))


def resolve_base_url(file_name: str, options: Options) -> str | None:
    """`base_url` is the URL of the file's directory or, if it ends in a file name, of the file itself."""
    if not (base_url := options.source.base_url):
        return None
    if not is_url_or_domain(base_url):
        reason = t"{Option('base_url')} must be an absolute URL, such as https://example.com/"
        raise SitemapError(Code.INVALID_URL, reason)
    base_url = _to_absolute_url(base_url)
    if re.search(FILE_EXTENSION, base_url.partition("?")[0]):
        return base_url
    return to_request_url("./" + quote(os.fsencode(file_name), "!$&'()*+,;=:@"), f"{base_url.rstrip('/')}/")


def encode_document(data: bytes | str) -> bytes:
    """Text is already decoded, so its XML declaration is changed to UTF-8."""
    if not isinstance(data, str):
        return bytes(data)
    start = re.sub(r"""(<\?xml[^<>]*?encoding\s*=\s*["'])[\w.:-]+""", r"\1UTF-8", data[:2048], count=1)
    return (start + data[2048:]).encode(errors="replace")


def find_file(directory: Path, segments: Sequence[str]) -> Path | None:
    """Return the regular file at `segments` under `directory`, unless `..` or a link leads outside it."""
    try:
        path = Path(os.path.normpath(directory.joinpath(*segments)))
        return path if path.resolve().is_relative_to(directory.resolve()) and path.is_file() else None
    except OSError, ValueError:
        return None


def format_path(path: str | Path) -> str:
    """Return `path` as valid Unicode: a byte that is not UTF-8 is written as an escape, such as `\\xe9`."""
    return str(path).encode(errors="surrogateescape").decode(errors="backslashreplace")


def _to_absolute_url(text: str) -> str:
    if not is_url_or_domain(text):
        reason = "not a URL, a domain or a document's text; a file must be given as a pathlib.Path"
        raise SitemapError(
            Code.INVALID_INPUT, reason if text else "the source is empty", redact_url(text[:200]) or None
        )
    return to_request_url(text if _SCHEME.match(text) else f"https://{text}")
