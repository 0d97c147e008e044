"""The history store, which has a directory for each site.

Parts and snapshots are immutable. A pass exists once `passes.parquet` names it, and that file is replaced atomically
after every file that it names is on disk. Readers therefore need no lock, and a kill leaves only unused files.
"""

import os
import re
from collections.abc import AsyncIterator, Callable, Iterable
from contextlib import asynccontextmanager
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

lazy import polars as pl

from siteatlas.core.errors import Code, Option, SitemapError
from siteatlas.core.progress import ProgressCallback
from siteatlas.storage.history import files
from siteatlas.storage.history.parts import PartStore, get_file_digest
from siteatlas.storage.history.snapshots import SnapshotStore
lazy from siteatlas.model.dates import TIMESTAMP_DTYPE
lazy from siteatlas.storage.locking import lock_directory

MARKER_NAME = "siteatlas-store.json"
TIME_FORMAT = "%Y-%m-%dT%H:%M:%SZ"


class WatchRun(NamedTuple):
    """One pass, as a row of `passes.parquet`. The counts of changes are those that the pass reported."""

    number: int
    time: datetime
    source: str
    snapshot: str
    complete: bool
    baseline: bool
    urls: int
    added: int
    removed: int
    changed: int
    moved: int
    unknown: int
    alert: str | None = None
    """The text of an alert that has not been sent."""


def build_run_table(runs: list[WatchRun]) -> pl.DataFrame:
    dtypes = {datetime: TIMESTAMP_DTYPE, bool: pl.Boolean(), int: pl.Int64()}
    schema = {name: dtypes.get(annotation, pl.String()) for name, annotation in WatchRun.__annotations__.items()}
    return pl.DataFrame(runs, schema, orient="row")


class SiteStore:
    """The directory of one source. `name` is its URL with secrets redacted, or its absolute path."""

    def __init__(self, directory: Path, name: str) -> None:
        self.directory, self.name = directory, name
        self.parts, self.snapshots = PartStore(directory / "parts"), SnapshotStore(directory / "snapshots")
        self.cache_directory = directory / "cache"
        """A pass gives the same result without it."""
        self.runs_path = directory / "passes.parquet"

    def read_runs(self) -> list[WatchRun]:
        if not self.runs_path.exists():
            return []
        files.decode_metadata(data := self.runs_path.read_bytes(), self.runs_path)
        return list(map(WatchRun._make, files.decode_table(data, self.runs_path, list(WatchRun._fields)).rows()))

    def read_consistently[T](self, reader: Callable[[list[WatchRun]], T]) -> T:
        """Call `reader` without the lock, and again if a concurrent pruning deleted a file that it needs."""
        runs = self.read_runs()
        while True:
            try:
                return reader(runs)
            except SitemapError as error:
                if error.kind != files.DAMAGED_KIND or (current_runs := self.read_runs()) == runs:
                    raise
                runs = current_runs

    @asynccontextmanager
    async def lock_for_writing(self, on_progress: ProgressCallback | None = None) -> AsyncIterator[None]:
        async with lock_directory(self.directory, self.name, on_progress):
            for temporary_path in self.directory.rglob(".*.tmp"):
                temporary_path.unlink(missing_ok=True)
            yield

    def commit_runs(self, runs: list[WatchRun]) -> None:
        files.write_file(self.runs_path, files.encode_table(build_run_table(runs)))

    def prune_runs(self, keep: int, cached_part_ids: Iterable[str] = ()) -> int:
        """Delete all but the last `keep` passes and those with an unsent alert, and return the number deleted."""
        runs = self.read_runs()
        kept_runs = [run for run in runs[:-keep] if run.alert] + runs[-keep:]
        snapshots, part_ids = {run.snapshot for run in kept_runs}, set(cached_part_ids)
        for digest in snapshots:
            part_ids.update(reference.part_id for reference in self.snapshots.read_snapshot(digest).list_references())
        if len(kept_runs) < len(runs):
            self.commit_runs(kept_runs)
        self.snapshots.delete_unused(snapshots)
        self.parts.delete_unused(set(map(get_file_digest, part_ids)))
        return len(runs) - len(kept_runs)


class HistoryStore:
    def __init__(self, directory: str | os.PathLike[str] | None, *, writable: bool = False) -> None:
        """With `writable`, create the store, or raise its format version so that older releases refuse it."""
        if not directory:
            raise SitemapError(Code.INVALID_INPUT, t"{Option('store')} is required: the directory of the history store")
        self.directory = Path(directory).expanduser()
        if self.directory.is_file():
            raise SitemapError(Code.INVALID_INPUT, t"{Option('store')} must be a directory, not a file", str(directory))
        marker = self.directory / MARKER_NAME
        version = files.parse_versioned_json(marker.read_bytes(), marker)["format"] if marker.exists() else 0
        if writable and version < files.FORMAT_VERSION:
            files.write_versioned_json(marker)
        elif not version:
            raise SitemapError(Code.NOT_FOUND, "no history store is there; watch creates one", str(directory))

    def get_site(self, name: str) -> SiteStore:
        label = name.partition("://")[2].partition("/")[0] or Path(name).name
        label = re.sub(r"[^a-z0-9]+", "-", label.lower()).strip("-")[:40] or "site"
        return SiteStore(self.directory / "sites" / f"{label}-{files.compute_digest(os.fsencode(name))[:12]}", name)

    def list_site_names(self) -> list[str]:
        paths = self.directory.glob("sites/*/passes.parquet")
        return sorted(SiteStore(path.parent, "").read_runs()[-1].source for path in paths)
