"""Split rendered entries into files in the staging directory. File boundaries do not depend on batch boundaries."""

import os
import re
from collections import deque
from concurrent.futures import Executor, Future
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from urllib.parse import unquote

import polars as pl
from isal import igzip
from isal.isal_zlib import crc32

from siteatlas.core.errors import Code, Option, SitemapError
from siteatlas.core.options import MIB
from siteatlas.model.extensions import EXTENSIONS, NAMESPACES
from siteatlas.model.protocol import MAX_FILE_BYTES, MAX_FILE_ENTRIES, MAX_NEWS_ENTRIES
from siteatlas.writing.markup import ENTRY_FIELDS, join_to_bytes, render_element, render_envelope
from siteatlas.writing.result import NOTHING_REPLACED, ROOT_FILE_NAME, WrittenFile
from siteatlas.writing.settings import WriteSettings

_GZIP_LEVEL = 1  # On sitemaps, the default level of ISA-L takes twice as long and is no smaller.
_MAX_BUFFERED_BYTES = 64 * MIB
_MAX_ENVELOPE_BYTES = sum(map(len, render_envelope("x" * 100, "urlset", NAMESPACES)))


@dataclass
class _SitemapFile:
    section: str
    number: int
    name: str
    entry_count: int = 0
    news_count: int = 0
    size: int = 0
    latest: tuple[datetime, str] | None = None
    """The latest `lastmod`, parsed and as written."""
    prefixes: set[str] = field(default_factory=set)
    chunks: list[bytes] = field(default_factory=list)

    def append_rows(self, rows: pl.DataFrame, prefix: str, suffix: str) -> None:
        chunks = prefix.encode(), join_to_bytes(rows["text"], suffix + prefix), suffix.encode()
        self.chunks += chunks
        self.size += sum(map(len, chunks))
        self.entry_count += rows.height
        self.news_count += rows["news"].count() if "news" in rows.columns else 0
        paths = (spec.path for spec in EXTENSIONS if spec.name in rows.columns and rows[spec.name].count())
        self.prefixes.update(path.partition(":")[0] for path in paths)
        if "modified" in rows.columns and isinstance(timestamp := rows["modified"].max(), datetime):
            latest = timestamp, str(rows["lastmod"].filter(rows["modified"] == timestamp).max())
            self.latest = max(latest, self.latest or latest)


class FileSplitter:
    """Rows have `text`, and may have `section`, `lastmod` with `modified`, and the XML of each extension."""

    def __init__(self, staging_directory: Path, settings: WriteSettings, pool: Executor) -> None:
        self._directory, self._settings, self._pool = staging_directory, settings, pool
        self._files: list[_SitemapFile] = []
        self._open_files: dict[str, _SitemapFile] = {}
        self._pending_saves: deque[tuple[Future[None], int]] = deque()

    def add_rows(self, rows: pl.DataFrame, prefix: str, suffix: str) -> None:
        """Each entry is `prefix`, `text` and `suffix`. Adding them while joining saves a copy of every entry."""
        groups = rows.partition_by("section", as_dict=True) if "section" in rows.columns else {("",): rows}
        for (section,), group in groups.items():
            self._add_to_section(_sanitize_section(section or ""), group, prefix, suffix)
        if sum(len(chunk) for file in self._open_files.values() for chunk in file.chunks) > _MAX_BUFFERED_BYTES:
            for file in self._open_files.values():  # With many sections, most of the site would stay in memory.
                with self._get_spool_path(file).open("ab") as spool:
                    spool.writelines(file.chunks)
                file.chunks.clear()

    def finish_files(self) -> list[WrittenFile]:
        """Save the open files and the index. Return the root file, then its parts."""
        settings = self._settings
        is_single = len(self._files) == 1 and settings.format == "xml" and not (settings.gzip or settings.split_by)
        for file in self._open_files.values():
            file.name = ROOT_FILE_NAME if is_single else file.name
            self._close_file(file)
        for future, _ in self._pending_saves:
            future.result()
        files = sorted(self._files, key=lambda file: (file.section, file.number))
        parts = [WrittenFile(file.name, file.entry_count, file.latest and file.latest[1]) for file in files]
        if is_single:
            return parts
        rows = [(settings.base_url + part.name, part.lastmod) for part in parts]
        children = pl.DataFrame(rows, {"loc": pl.String, "lastmod": pl.String}, orient="row")
        entries = children.select(render_element("sitemap", ENTRY_FIELDS, children.columns, "\n")).to_series()
        self._write_file(ROOT_FILE_NAME, join_to_bytes(entries).join(render_envelope(ROOT_FILE_NAME, "sitemapindex")))
        latest = max((file.latest for file in files if file.latest), default=None)
        return [WrittenFile(ROOT_FILE_NAME, len(parts), latest and latest[1]), *parts]

    def _add_to_section(self, section: str, rows: pl.DataFrame, prefix: str, suffix: str) -> None:
        file = self._open_files.get(section) or self._open_file(section, 1)
        while True:
            if row_count := self._count_fitting_rows(file, rows, len(prefix + suffix)):
                file.append_rows(rows.head(row_count), prefix, suffix)
            if not (rows := rows.slice(row_count)).height:
                return
            if not file.entry_count:
                reason = f"one entry exceeds the limit of {MAX_FILE_BYTES:,} bytes for a file. {NOTHING_REPLACED}"
                raise SitemapError(Code.LIMIT_EXCEEDED, reason, rows["loc"][0])
            self._close_file(file)
            file = self._open_file(section, file.number + 1)

    def _count_fitting_rows(self, file: _SitemapFile, rows: pl.DataFrame, overhead: int) -> int:
        rows = rows.head(self._settings.max_urls - file.entry_count)
        free_bytes = MAX_FILE_BYTES - _MAX_ENVELOPE_BYTES - file.size
        fits = (rows["text"].str.len_bytes().cast(pl.Int64) + overhead).cum_sum() <= free_bytes
        if "news" in rows.columns:
            fits &= rows["news"].is_not_null().cum_sum() <= MAX_NEWS_ENTRIES - file.news_count
        return int(fits.sum())

    def _open_file(self, section: str, number: int) -> _SitemapFile:
        if len(self._files) == MAX_FILE_ENTRIES:
            raise SitemapError(
                Code.LIMIT_EXCEEDED,
                t"an index lists at most {MAX_FILE_ENTRIES:,} files; increase {Option('max_urls')}, "
                t"or omit {Option('split_by')}. {NOTHING_REPLACED}",
            )
        suffix = (".txt" if self._settings.format == "text" else ".xml") + ".gz" * self._settings.gzip
        name = "-".join(filter(None, ("sitemap", section, f"{number}{suffix}")))
        file = self._open_files[section] = _SitemapFile(section, number, name)
        self._files.append(file)
        return file

    def _close_file(self, file: _SitemapFile) -> None:
        pending = self._pending_saves
        pending.append((self._pool.submit(self._save_file, file), file.size))
        while pending and (pending[0][0].done() or sum(size for _, size in pending) > _MAX_BUFFERED_BYTES):
            pending.popleft()[0].result()

    def _save_file(self, file: _SitemapFile) -> None:
        is_xml, spool = self._settings.format == "xml", self._get_spool_path(file)
        start, end = render_envelope(file.name, "urlset", file.prefixes) if is_xml else (b"", b"")
        data = b"".join((start, spool.read_bytes() if spool.exists() else b"", *file.chunks, end))
        file.chunks.clear()
        spool.unlink(missing_ok=True)
        self._write_file(file.name, igzip.compress(data, _GZIP_LEVEL, mtime=0) if self._settings.gzip else data)

    def _write_file(self, name: str, data: bytes) -> None:
        with (self._directory / name).open("wb") as stream:
            stream.write(data)
            stream.flush()
            os.fsync(stream.fileno())

    def _get_spool_path(self, file: _SitemapFile) -> Path:
        return self._directory / f"{file.section}-{file.number}.spool"


def _sanitize_section(section: str) -> str:
    """Return a name that is safe in a file name and in an XML comment. A changed one gets a checksum, to be unique."""
    name = "-".join(re.findall("[a-z0-9_]+", unquote(section).lower()))[:40].strip("-")
    return name if name == section else f"{name or 'section'}.{crc32(section.encode()):08x}"
