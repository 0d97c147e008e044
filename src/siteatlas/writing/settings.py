"""The settings of `write`."""

from dataclasses import dataclass
from typing import Literal

from siteatlas.core.errors import Code, Option, SitemapError
from siteatlas.core.options import Options, Strings, split_values
from siteatlas.model.protocol import MAX_FILE_ENTRIES
from siteatlas.model.sources import resolve_base_url
from siteatlas.urls.parse import get_origin
from siteatlas.writing.result import ROOT_FILE_NAME

type PartFormat = Literal["xml", "text"]


@dataclass(frozen=True)
class WriteSettings:
    base_url: str
    """The URL of the output directory, with a trailing slash."""
    origins: tuple[str, ...]
    """The origins that a page may have. The first is that of `base_url`."""
    format: PartFormat
    gzip: bool
    split_by: Literal["section"] | None
    max_urls: int
    skip_invalid: bool
    drop_extensions: bool

    def __post_init__(self) -> None:
        checks = (
            ("format", self.format in ("xml", "text"), "xml or text"),
            ("split_by", self.split_by in (None, "section"), "section"),
            ("max_urls", self.max_urls in range(1, MAX_FILE_ENTRIES + 1), f"from 1 to {MAX_FILE_ENTRIES:,}"),
        )
        for name, is_valid, expected in checks:
            if not is_valid:
                raise SitemapError(
                    Code.INVALID_INPUT, t"{Option(name)} must be {expected}, got {getattr(self, name)!r}"
                )


def resolve_directory_url(base_url: str | None) -> str:
    """Return the URL of the output directory. `base_url` may also be the URL of the root file."""
    url = resolve_base_url("", Options.from_keywords(base_url=base_url)) or ""
    url = url.removesuffix(ROOT_FILE_NAME) if url.endswith(f"/{ROOT_FILE_NAME}") else url
    if not url.endswith("/") or "?" in (base_url or ""):
        reason = t"{Option('base_url')} must be the directory of {ROOT_FILE_NAME}, such as https://example.com/"
        raise SitemapError(Code.INVALID_URL, reason)
    return url


def list_allowed_origins(base_url: str, verified_hosts: Strings) -> tuple[str, ...]:
    """A host with no scheme takes that of `base_url`."""
    hosts = split_values(verified_hosts)
    urls = [base_url, *(host if "://" in host else f"{base_url.partition(':')[0]}://{host}" for host in hosts)]
    return tuple(dict.fromkeys(map(get_origin, urls)))
