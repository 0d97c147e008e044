"""Recognize the documents that have not changed since the last pass, so that they are not parsed or stored again."""

import json
import os
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from hashlib import file_digest
from pathlib import Path
from typing import Any

from siteatlas.core.concurrency import run_in_worker
from siteatlas.core.errors import Problem
from siteatlas.core.files import record_input
from siteatlas.core.version import __version__
from siteatlas.model.scan import DocumentKind
from siteatlas.model.sources import Target
from siteatlas.net.client import HttpRequest, HttpResponse, Transport
from siteatlas.net.validators import build_conditional_headers, select_validators
from siteatlas.parsing.result import ParseResult
from siteatlas.scanning.loader import LoadResult
from siteatlas.storage.history import files
from siteatlas.storage.history.parts import get_file_digest
from siteatlas.storage.history.store import SiteStore
from siteatlas.urls.parse import redact_url

_MAX_INLINE_DIGEST_BYTES = 64 * 1024


@dataclass(slots=True)
class CacheEntry:
    digest: str
    """Of the bytes as they were received."""
    final_url: str | None
    """After redirects, with secrets redacted. Relative URLs were resolved against it."""
    kind: str
    encoding: str
    has_news: bool
    problems: list[dict[str, Any]]
    children: list[tuple[str, int | None]]
    part_ids: list[str]
    entry_count: int
    measurements: dict[str, Any]
    """The sizes and the checksum, by their names in `LoadResult`."""
    headers: dict[str, str]


class StoredDocumentCache:
    """A `DocumentCache`, and the `Transport` that makes its requests conditional.

    The keys are digests, because a URL may hold a secret. Another release or other `settings` invalidate all entries.
    """

    def __init__(self, site: SiteStore, settings: dict[str, Any], transport: Transport) -> None:
        self._path, self._transport = site.cache_directory / "documents.json", transport
        self._header = {"format": files.FORMAT_VERSION, "siteatlas": __version__, "settings": settings}
        self._previous: dict[str, CacheEntry] = {}
        self._digests: dict[str, str] = {}
        self._saved_data = b""
        self.entries: dict[str, CacheEntry] = {}
        """Those of this pass."""
        with suppress(OSError, ValueError, KeyError, TypeError, AttributeError):
            self._saved_data = self._path.read_bytes()
            saved = json.loads(self._saved_data)
            entries, present = saved.pop("documents"), site.parts.list_digests()
            if saved == self._header:
                self._previous = {
                    key: CacheEntry(**record)
                    for key, record in entries.items()
                    if present.issuperset(map(get_file_digest, record["part_ids"]))
                }
        self._by_content = {(entry.digest, entry.final_url): entry for entry in self._previous.values()}

    async def send_request(self, request: HttpRequest) -> HttpResponse:
        entry = self._previous.get(compute_cache_key(request.url))
        # An intermediary may have truncated a damaged document, and the intact one would have the same ETag.
        if entry and not any(problem["lost"] for problem in entry.problems):
            response = await self._transport.send_request(
                replace(request, headers=build_conditional_headers(entry.headers))
            )
            # After a redirect to another URL, a 304 is about another document.
            if response.status != 304 or redact_url(response.url) == entry.final_url:
                return response
        return await self._transport.send_request(request)

    async def find_result(self, target: Target, response: HttpResponse | None) -> LoadResult | None:
        key, entry = compute_cache_key(target.key), None
        if response and response.status == 304:
            entry = self._previous.get(key)
        elif digest := await _compute_content_digest(target, response):
            self._digests[key] = digest
            if self._by_content:
                url = response.url if response else target.url
                entry = self._by_content.get((digest, url and redact_url(url)))
            if entry and response:
                entry = replace(entry, headers=_select_cache_headers(response))
        if not entry:
            return None
        self.entries[key] = entry
        if target.path:
            record_input(target.path)
        problems = list(map(Problem.from_record, entry.problems))
        parsed = ParseResult(DocumentKind(entry.kind), problems=problems, encoding=entry.encoding)
        parsed.children, parsed.has_news = [(loc, line) for loc, line in entry.children], entry.has_news
        response = response and replace(response, status=200, headers=entry.headers, chunks=[])
        return LoadResult(target, parsed, None, response, cached_entry_count=entry.entry_count, **entry.measurements)

    async def store_result(self, result: LoadResult) -> LoadResult:
        """Cache an index. A list of pages needs its parts, so the caller adds it once they are saved."""
        if result.parsed and not result.parsed.lists_pages and (entry := self.build_entry(result)):
            self.entries[compute_cache_key(result.target.key)] = entry
        return result

    def build_entry(self, result: LoadResult) -> CacheEntry | None:
        """Return None for a document that must be parsed in every pass."""
        digest, parsed = self._digests.get(compute_cache_key(result.target.key)), result.parsed
        if not digest or not parsed or parsed.kind == DocumentKind.ROBOTS:
            return None
        if any(parsed.lists_pages or redact_url(loc) != loc for loc, _ in parsed.children):
            return None
        return CacheEntry(
            digest,
            result.address and redact_url(result.address),
            parsed.kind,
            parsed.encoding,
            parsed.has_news,
            list(map(asdict, parsed.problems)),
            parsed.children,
            [],
            0,
            {name: getattr(result, name) for name in ("size", "raw_size", "gzip_layers", "checksum")},
            _select_cache_headers(result.response) if result.response else {},
        )

    def save_entries(self, *, drop_unvisited: bool) -> None:
        entries = self.entries if drop_unvisited else self._previous | self.entries
        records = {key: {name: getattr(entries[key], name) for name in CacheEntry.__slots__} for key in sorted(entries)}
        if (data := json.dumps({**self._header, "documents": records}).encode()) != self._saved_data:
            files.write_file(self._path, data)


def compute_cache_key(target_key: str) -> str:
    return files.compute_digest(os.fsencode(target_key))


async def _compute_content_digest(target: Target, response: HttpResponse | None) -> str | None:
    if not response:
        return await run_in_worker(_compute_file_digest, target.path) if target.path else None
    if response.status != 200 or response.body_error:
        return None
    if len(body := response.body) <= _MAX_INLINE_DIGEST_BYTES:
        return files.compute_digest(body)
    return await run_in_worker(files.compute_digest, body)


def _compute_file_digest(path: Path) -> str | None:
    with suppress(OSError):  # The loader reports why a file cannot be read.
        if path.is_file():
            with path.open("rb") as file:
                return file_digest(file, "sha256").hexdigest()
    return None


def _select_cache_headers(response: HttpResponse) -> dict[str, str]:
    headers = {name: response.headers.get(name, "") for name in ("Content-Type", "Content-Encoding")}
    return {name: value for name, value in headers.items() if value} | select_validators(response.headers)
