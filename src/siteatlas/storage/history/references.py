"""Find a site in a history store, and open one of its passes (SOURCE@WHEN) as a source."""

import os
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

lazy import polars as pl

from siteatlas.core.errors import Code, SitemapError
from siteatlas.core.options import COLUMNS, MIB, Options
from siteatlas.model.scan import Scan
from siteatlas.model.sources import Source, is_history_reference, is_url_or_domain, resolve_source
from siteatlas.storage.history.parts import PartReference, PartStore, get_file_digest
from siteatlas.storage.history.store import TIME_FORMAT, HistoryStore, SiteStore, WatchRun
from siteatlas.urls.parse import redact_url
lazy from siteatlas.model.dates import parse_period

_BATCH_BYTES = 4 * MIB


def get_site_name(source: Source) -> str:
    """Return the name of `source` in a store. It is the same for every spelling, and has no secret."""
    if isinstance(source, os.PathLike):
        return os.path.abspath(source)  # noqa: PTH100 - A symbolic link whose target changes is still one site.
    if isinstance(source, Scan):
        return source.source
    if is_history_reference(source):
        return redact_url(str(source))
    target = resolve_source(source, Options())
    return target.name if target else "<memory>"


def find_site(store: HistoryStore, source: str | os.PathLike[str]) -> SiteStore:
    """A watched file may no longer exist, so `source` is tried both as a URL and as a path."""
    text = os.fspath(source)
    url_names = [get_site_name(text)] if is_url_or_domain(text) else []
    for name in (*url_names, get_site_name(Path(text)), text):
        if (site := store.get_site(name)).runs_path.exists():
            return site
    names = store.list_site_names()
    contents = f"it has {', '.join(names[:5])}{', and more' if names[5:] else ''}" if names else "it is empty"
    reason = f"the store {store.directory} has no pass of this source; {contents}"
    raise SitemapError(Code.NOT_FOUND, reason, redact_url(text))


def open_pass(source: str, options: Options) -> tuple[Scan, Iterator[pl.DataFrame]]:
    """Return the scan that SOURCE@WHEN names without its entries, and the entries in batches."""
    name, _, selector = source.rpartition("@")
    site = find_site(HistoryStore(options.source.store), name)

    def read_pass(runs: list[WatchRun]) -> tuple[Scan, Iterator[pl.DataFrame]]:
        run = _select_run(runs, selector, redact_url(name))
        snapshot = site.snapshots.read_snapshot(run.snapshot)
        references = snapshot.list_references()
        # Read now, still compressed, so that a pruning cannot delete them before a slow consumer reaches them.
        files = site.parts.read_files(references)
        scan, time = snapshot.to_scan(snapshot.metadata.entries), run.time.strftime(TIME_FORMAT)
        notes = list(scan.notes)
        if selector[0].isdigit() and time[:10] != selector[:10]:
            notes.append(f"there was no pass on {selector[:10]}, so this is the pass of {time}")
        if any(document.kept for document in snapshot.documents):
            notes.append("the sitemaps that this pass did not read have their entries from an earlier pass")
        scan = replace(scan, source=f"{site.name}@{time}", notes=tuple(notes))
        return scan, _iter_batches(site.parts, references, files)

    return site.read_consistently(read_pass)


def _iter_batches(parts: PartStore, references: list[PartReference], files: dict[str, bytes]) -> Iterator[pl.DataFrame]:
    start, size, digests = 0, 0, set[str]()
    for index, reference in enumerate(references):
        if (digest := get_file_digest(reference.part_id)) not in digests:
            if size > _BATCH_BYTES:
                yield parts.decode_entries(references[start:index], files, COLUMNS)
                start, size, digests = index, 0, set()
            digests.add(digest)
            size += len(files[digest])
    if references:
        yield parts.decode_entries(references[start:], files, COLUMNS)


def _select_run(runs: list[WatchRun], selector: str, name: str) -> WatchRun:
    """A date or a time selects the last pass up to it."""
    if selector == "latest":
        return runs[-1]
    if selector == "previous":
        if len(runs) < 2:
            raise SitemapError(Code.NOT_FOUND, "there is only one pass, so there is no previous one", name)
        return runs[-2]
    if not (period := parse_period(selector)):
        reason = f"@{selector} is not a date; write it as @2027-01-04 or @2027-01-04T06:00:00Z"
        raise SitemapError(Code.INVALID_INPUT, reason)
    if earlier_runs := [run for run in runs if run.time < period[1]]:
        return earlier_runs[-1]
    reason = f"no pass is as old as {selector}; the first is of {runs[0].time:{TIME_FORMAT}}"
    raise SitemapError(Code.NOT_FOUND, reason, name)
