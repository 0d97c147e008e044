"""The only writer of `entries/` and `sites/`.

Workers write partitions to a staging directory, so a duplicate or late result never reaches a reader. Partitions are
committed through a journal of moves, which the next run completes if this one is killed.
"""

import json
import os
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple

lazy import polars as pl

from siteatlas.batch.filesystems import Storage, StorageError
from siteatlas.batch.layout import (
    ENTRIES,
    FORMAT_VERSION,
    MANIFEST,
    PARTITION_FILE,
    SITES,
    STAGING,
    Partition,
    SiteOutcome,
    encode_parquet,
)
from siteatlas.batch.lock import LockCheck, lock_dataset
from siteatlas.core.errors import Option
lazy from siteatlas.model.schema import create_empty_table

_JOURNAL = f"{STAGING}/journal.json"
type _Step = tuple[str | None, str]
"""The source and the target of a move. Without a source, the target is removed."""


class SavedSite(NamedTuple):
    partition: str
    outcome: str
    url_count: int


@contextmanager
def open_dataset(storage: Storage, settings: Mapping[str, Any]) -> Iterator[BatchDataset]:
    """`settings` decide which rows and columns a site gives. They must equal those of the dataset's first run."""
    _check_manifest(storage, settings)  # Before the lock file is written to what may be an unrelated directory.
    with lock_dataset(storage) as check_lock:
        if not _check_manifest(storage, settings):
            manifest = {"format": FORMAT_VERSION, "settings": settings}
            storage.write_file(MANIFEST, json.dumps(manifest, indent=2).encode())
        dataset = BatchDataset(storage, check_lock)
        try:
            yield dataset
        finally:
            with suppress(StorageError):
                check_lock()
                if storage.read_file(_JOURNAL) is None:
                    storage.remove_path(STAGING)


class BatchDataset:
    def __init__(self, storage: Storage, check_lock: LockCheck) -> None:
        self.storage, self._check_lock = storage, check_lock
        self.staging_directory = f"{STAGING}/{os.urandom(8).hex()}"
        self.saved: dict[str, SavedSite] = {}
        """By site key."""
        self.pending: set[str] = set()
        """The keys of the sites that still need a row from this run. A row for any other site is dropped."""
        self._entry_files: defaultdict[str, list[str]] = defaultdict(list)
        for name in (ENTRIES, SITES):
            storage.make_directory(name)
        if journal := storage.read_file(_JOURNAL):
            self._apply_steps(json.loads(journal))
        storage.remove_path(STAGING)
        storage.make_directory(self.staging_directory)
        self._load_existing_partitions()

    def commit_ready_partitions(self) -> list[SavedSite]:
        """Return the saved state of each pending site that the staged partitions have a row for."""
        finished: list[SavedSite] = []
        replaced: defaultdict[str, set[str]] = defaultdict(set)
        additions: list[_Step] = []
        for partition in Partition.find_ready(self.storage.list_directory(self.staging_directory)):
            rows_file, dropped = f"{self.staging_directory}/{partition.ready_file_name}", set()
            for key, new in self._read_saved_sites(rows_file, partition.name):
                old = self.saved.get(key)
                is_worse = old and new.outcome != SiteOutcome.COMPLETE and new.url_count < old.url_count
                if key in self.pending and not is_worse:
                    self.saved[key] = new
                    if old:
                        replaced[old.partition].add(key)
                else:
                    dropped.add(key)
                if key in self.pending:
                    self.pending.remove(key)
                    finished.append(self.saved[key])
            self._entry_files[partition.name] = partition.entry_file_names
            additions += reversed(self._plan_moves(partition.name, rows_file, self.staging_directory, dropped))
        self._commit_steps([*self._plan_removals(replaced), *additions])
        return finished

    def import_partitions(self, source: Storage) -> None:
        """Move the ready partitions from the staging directory of `source` to that of this dataset."""
        for partition in Partition.find_ready(source.list_directory(self.staging_directory)):
            for name in (*partition.entry_file_names, partition.ready_file_name):
                path = f"{self.staging_directory}/{name}"
                self.storage.write_file(path, source.read_file(path) or b"")
                source.remove_path(path)

    def ensure_entry_file(self, columns: Sequence[str]) -> None:
        """Polars and DuckDB raise an error for a glob that matches no file."""
        if not self.storage.list_directory(ENTRIES):
            table = create_empty_table(columns).insert_column(0, pl.Series("site", dtype=pl.String))
            self._commit_steps([(self._stage_table(table), f"{ENTRIES}/empty.parquet")])

    def _load_existing_partitions(self) -> None:
        """A partition that lacks its site rows or its entries is removed, so that its sites are scanned again."""
        for match in filter(None, map(PARTITION_FILE.fullmatch, self.storage.list_directory(ENTRIES))):
            self._entry_files[match[1]].append(match[0])
        partitions = [match[1] for match in map(PARTITION_FILE.fullmatch, self.storage.list_directory(SITES)) if match]
        dropped: defaultdict[str, set[str]] = defaultdict(set)
        for partition in partitions:
            for key, site in self._read_saved_sites(f"{SITES}/{partition}.parquet", partition):
                if key in self.saved or (site.url_count and not self._entry_files[partition]):
                    dropped[partition].add(key)
                else:
                    self.saved[key] = site
        orphans = [name for partition in self._entry_files.keys() - partitions for name in self._entry_files[partition]]
        self._commit_steps([*self._plan_removals(dropped), *((None, f"{ENTRIES}/{name}") for name in orphans)])

    def _plan_removals(self, dropped: Mapping[str, Collection[str]]) -> list[_Step]:
        plans = (self._plan_moves(name, f"{SITES}/{name}.parquet", ENTRIES, keys) for name, keys in dropped.items())
        return [*steps for steps in plans]

    def _plan_moves(self, partition: str, rows_file: str, directory: str, dropped_keys: Collection[str]) -> list[_Step]:
        """Return the steps that publish `partition` without the sites `dropped_keys`, that for its site rows first."""
        moves = [(rows_file, f"{SITES}/{partition}.parquet")]
        moves += [(f"{directory}/{name}", f"{ENTRIES}/{name}") for name in self._entry_files[partition]]
        if not dropped_keys:
            return list(moves)
        rows = self._read_table(rows_file)
        dropped = rows.filter(pl.col("address").is_in(list(dropped_keys)))
        if dropped.height == rows.height:
            return [(None, source) for source, _ in moves]
        steps: list[_Step] = []
        for source, target in moves:
            if source == rows_file or dropped["urls"].sum():
                kept = self._read_table(source).filter(~pl.col("site").is_in(dropped["site"].to_list()))
                steps += [(self._stage_table(kept), target), *([(None, source)] if source != target else [])]
            elif source != target:
                steps.append((source, target))
        return steps

    def _stage_table(self, table: pl.DataFrame) -> str:
        self.storage.write_file(name := f"{self.staging_directory}/{os.urandom(8).hex()}.draft", encode_parquet(table))
        return name

    def _commit_steps(self, steps: list[_Step]) -> None:
        if steps:
            self._check_lock()
            self.storage.write_file(_JOURNAL, json.dumps(steps).encode())
            self._apply_steps(steps)

    def _apply_steps(self, steps: list[_Step]) -> None:
        for source, target in steps:
            if source:
                self.storage.move_file(source, target)
            else:
                self.storage.remove_path(target)
        self.storage.remove_path(_JOURNAL)

    def _read_saved_sites(self, name: str, partition: str) -> Iterator[tuple[str, SavedSite]]:
        for key, outcome, url_count in self._read_table(name, ["address", "outcome", "urls"]).iter_rows():
            yield key, SavedSite(partition, outcome, url_count)

    def _read_table(self, name: str, columns: list[str] | None = None) -> pl.DataFrame:
        try:
            return pl.read_parquet(self.storage.read_file(name) or b"", columns=columns)
        except pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError:
            rows_file = f"{SITES}/{name.rpartition('/')[2][:21]}.parquet"
            reason = f"{name} is damaged; delete {rows_file} and rerun to scan its sites again"
            raise self.storage.build_error(reason) from None


def _check_manifest(storage: Storage, settings: Mapping[str, Any]) -> bool:
    """Return whether `storage` already holds a dataset. Raise if this run cannot add to its contents."""
    has_files = any(map(storage.list_directory, (ENTRIES, SITES, STAGING)))
    if (text := storage.read_file(MANIFEST)) is None:
        if has_files:
            reason = f"its {ENTRIES}/, {SITES}/ or {STAGING}/ holds files that no batch wrote; choose another directory"
            raise storage.build_error(reason)
        return False
    try:
        manifest = json.loads(text)
        if manifest["format"] > FORMAT_VERSION:
            raise storage.build_error(f"it holds a batch of format {manifest['format']}, which needs a newer siteatlas")
        stored = dict(manifest["settings"])
    except ValueError, KeyError, TypeError:
        raise storage.build_error(f"its {MANIFEST} is not a valid batch manifest; choose another directory") from None
    if differing := [str(Option(name)) for name in stored | dict(settings) if stored.get(name) != settings.get(name)]:
        raise storage.build_error(
            f"it was created with a different {' and '.join(differing)} (see its {MANIFEST}); "
            "use the same value, or choose another directory"
        )
    return True
