"""The state of a synced directory, in SQLite: its pages, and journals of unfinished writes and undelivered events."""

import json
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any, NamedTuple

from siteatlas.core.errors import Code, SitemapError
from siteatlas.mirroring.result import SyncEvent, SyncEventKind

FORMAT_VERSION = 1
_SCHEMA = f"""
BEGIN;
CREATE TABLE pages (
    path TEXT PRIMARY KEY, url, title, description, language, lastmod, content_hash, file_hash, body_hash, validators,
    scope
);
CREATE TABLE writes (path, old_hash, data);
CREATE TABLE events (id INTEGER PRIMARY KEY, event, url, title, path, content_hash);
CREATE TABLE roots (source TEXT PRIMARY KEY, documents);
PRAGMA user_version = {FORMAT_VERSION};
COMMIT;
"""


@dataclass(frozen=True, slots=True)
class SyncedPage:
    """A row of `pages`."""

    path: str
    url: str
    title: str | None = None
    description: str | None = None
    language: str | None = None
    lastmod: str | None = None
    content_hash: str = ""
    file_hash: str = ""
    """Of the file as it was written. A file with another hash belongs to the user."""
    body_hash: str = ""
    """Of the HTML that it was converted from."""
    validators: str = "{}"
    """The headers for a conditional request, as JSON."""
    scope: str = ""
    """The `ListingScope` that last listed it, as JSON."""


class FileWrite(NamedTuple):
    path: str
    old_hash: str | None
    data: bytes | None
    """None deletes the file."""


class SyncState:
    """The caller holds the lock of the directory, and uses this from one thread at a time."""

    def __init__(self, path: Path) -> None:
        self._path = path
        with self._convert_errors():
            self._connection = sqlite3.connect(path, check_same_thread=False)

    def close(self) -> None:
        self._connection.close()

    def prepare_schema(self) -> None:
        if not (version := self._run_statement("PRAGMA user_version")[0][0]):
            with self._convert_errors():
                self._connection.executescript(_SCHEMA)
        elif version > FORMAT_VERSION:
            reason = f"state format {version} is newer than format {FORMAT_VERSION}; upgrade siteatlas"
            raise SitemapError(Code.INVALID_INPUT, reason, str(self._path))

    def list_pages(self) -> list[SyncedPage]:
        return [SyncedPage(*row) for row in self._run_statement("SELECT * FROM pages")]

    def commit_changes(
        self,
        dropped_paths: Sequence[str],
        pages: Sequence[SyncedPage],
        writes: Sequence[FileWrite],
        events: Sequence[SyncEvent],
    ) -> None:
        """One transaction, before any of `writes` is made."""
        with self._convert_errors(), self._connection as connection:
            connection.executemany("DELETE FROM pages WHERE path = ?", zip(dropped_paths, strict=True))
            connection.executemany("REPLACE INTO pages VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)", map(_to_row, pages))
            connection.executemany("INSERT INTO writes VALUES (?, ?, ?)", writes)
            connection.executemany("INSERT INTO events VALUES (NULL, ?, ?, ?, ?, ?)", map(_to_row, events))

    def list_writes(self) -> list[FileWrite]:
        return list(map(FileWrite._make, self._run_statement("SELECT * FROM writes ORDER BY rowid")))

    def clear_writes(self) -> None:
        self._run_statement("DELETE FROM writes")

    def list_events(self, skipped_count: int) -> list[SyncEvent]:
        """Return the undelivered events after the first `skipped_count`."""
        rows = self._run_statement("SELECT * FROM events ORDER BY id LIMIT -1 OFFSET ?", skipped_count)
        return [SyncEvent(SyncEventKind(kind), *row) for _, kind, *row in rows]

    def acknowledge_events(self, count: int) -> None:
        self._run_statement("DELETE FROM events WHERE id IN (SELECT id FROM events ORDER BY id LIMIT ?)", count)

    def read_roots(self, source: str) -> list[dict[str, Any]]:
        """Return the root sitemaps of the last complete scan of `source`."""
        rows = self._run_statement("SELECT documents FROM roots WHERE source = ?", source)
        return json.loads(rows[0][0]) if rows else []

    def save_roots(self, source: str, documents: list[dict[str, Any]]) -> None:
        self._run_statement("REPLACE INTO roots VALUES (?, ?)", source, json.dumps(documents))

    def _run_statement(self, statement: str, *parameters: object) -> list[Any]:
        with self._convert_errors(), self._connection as connection:
            return connection.execute(statement, parameters).fetchall()

    @contextmanager
    def _convert_errors(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.Error as error:
            raise SitemapError(Code.INVALID_INPUT, f"the state cannot be used: {error}", str(self._path)) from None


def _to_row(record: SyncedPage | SyncEvent) -> list[object]:
    return [getattr(record, field.name) for field in fields(record)]
