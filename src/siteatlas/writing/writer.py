"""Process each batch of entries: validate URLs, drop duplicates, validate fields, render, and split into files."""

from collections import Counter
from concurrent.futures import Executor
from pathlib import Path

import polars as pl

from siteatlas.core.errors import Option
from siteatlas.core.options import MIB
from siteatlas.core.text import format_count
from siteatlas.model.extensions import EXTENSIONS
from siteatlas.scanning.filters import UrlHashSet
from siteatlas.writing.fields import DroppedValueLog, FieldNormalizer, drop_empty_columns
from siteatlas.writing.file_splitter import FileSplitter
from siteatlas.writing.invalid_rows import INVALID_ROW_SCHEMA, split_invalid_rows
from siteatlas.writing.markup import ENTRY_FIELDS, escape_xml, render_element
from siteatlas.writing.result import WriteProblemKind
from siteatlas.writing.settings import WriteSettings
lazy from siteatlas.writing.previous_dates import PreviousDates

_OPTIONAL_FIELDS = (*ENTRY_FIELDS[1:], *EXTENSIONS)
_SLICE_BYTES = 16 * MIB


class EntryWriter:
    def __init__(
        self, staging_directory: Path, settings: WriteSettings, previous_dates: PreviousDates | None, pool: Executor
    ) -> None:
        self._settings, self._previous_dates = settings, previous_dates
        self._seen_urls, self._seen_extensions = UrlHashSet(), UrlHashSet()
        self._outside_count = self._filled_date_count = self.url_count = self.duplicate_count = 0
        self._excluded_counts: Counter[str] = Counter()
        self._omitted_columns: set[str] = set()
        self.splitter, self.dropped_values = FileSplitter(staging_directory, settings, pool), DroppedValueLog()
        self._normalizer = FieldNormalizer(settings.base_url, self.dropped_values)

    def add_batch(self, batch: pl.DataFrame) -> pl.DataFrame:
        """Write the valid rows of `batch`, and return the invalid ones."""
        if batch["exclusion_reason"].count():
            self._excluded_counts.update(dict(batch["exclusion_reason"].drop_nulls().value_counts().rows()))
            batch = batch.filter(pl.col("exclusion_reason").is_null())
        batch = drop_empty_columns(batch)
        slice_height = max(1, batch.height * _SLICE_BYTES // max(_SLICE_BYTES, int(batch.estimated_size())))
        return pl.concat([INVALID_ROW_SCHEMA.to_frame(), *map(self._add_rows, batch.iter_slices(slice_height))])

    @property
    def notes(self) -> list[str]:
        notes = []
        if counts := self._excluded_counts:
            reasons = ", ".join(f"{reason} {count:,}" for reason, count in sorted(counts.items()))
            notes.append(
                f"left out {format_count(counts.total(), 'row')} that the table marks as not indexable ({reasons})"
            )
        if self._outside_count:
            notes.append(
                f"{format_count(self._outside_count, 'URL is', 'URLs are')} outside {self._settings.base_url}; "
                "search engines accept that only from a sitemap that is named in robots.txt or submitted to them"
            )
        if self._filled_date_count:
            notes.append(f"{format_count(self._filled_date_count, 'URL')} kept the lastmod from {Option('previous')}")
        if self._omitted_columns:
            notes.append(f"text files hold only URLs, and so none of: {', '.join(sorted(self._omitted_columns))}")
        return notes

    def _add_rows(self, rows: pl.DataFrame) -> pl.DataFrame:
        rows, invalid_rows = split_invalid_rows(rows, self._settings.base_url, self._settings.origins)
        if not rows.height:
            return invalid_rows
        keys = rows["key"]
        is_new = self._seen_urls.add_new(keys)
        if self._settings.format == "text":
            self._omitted_columns |= {field.name for field in _OPTIONAL_FIELDS} & {*rows.columns}
            rows = rows.select("loc")
        for field in EXTENSIONS:
            if field.name in rows.columns:
                rows = rows.with_columns(self._normalizer.render_list(rows.with_columns(page="loc"), field))
                self._report_dropped_extensions(rows, field.name, keys, is_new)
        if duplicate_count := rows.height - int(is_new.sum()):
            self.duplicate_count += duplicate_count
            rows, keys = rows.filter(is_new), keys.filter(is_new)
        if rows.height:
            self.url_count += rows.height
            self._write_entries(self._assign_sections(rows), keys)
        return invalid_rows

    def _report_dropped_extensions(self, rows: pl.DataFrame, name: str, keys: pl.Series, is_new: pl.Series) -> None:
        """A page is often listed again in an image or news sitemap, so dropping a duplicate can drop data."""
        has_value = rows[name].is_not_null()
        if has_value.any():
            is_new_value = self._seen_extensions.add_new((keys + rows[name]).filter(has_value))
            reason = f"a duplicate was dropped with its {name}, which the first entry lacks; give its source first"
            dropped = rows.filter(has_value).filter(is_new_value & ~is_new.filter(has_value))
            self.dropped_values.add_rows(WriteProblemKind.URL_DUPLICATE, reason, dropped, "loc")

    def _write_entries(self, rows: pl.DataFrame, keys: pl.Series) -> None:
        if self._settings.format == "text":
            self.splitter.add_rows(rows.with_columns(text="loc"), "", "\n")
            return
        rows = self._normalizer.normalize_entries(rows)
        if self._previous_dates:
            dated_count = rows["lastmod"].count() if "lastmod" in rows.columns else 0
            rows = self._previous_dates.fill_dates(rows, keys)
            self._filled_date_count += rows["lastmod"].count() - dated_count
        if any(field.name in rows.columns for field in _OPTIONAL_FIELDS):
            text = render_element("url", (*ENTRY_FIELDS, *EXTENSIONS), rows.columns)
            self.splitter.add_rows(rows.with_columns(text=text), "", "\n")
        else:
            self.splitter.add_rows(rows.with_columns(text=escape_xml("loc")), "<url><loc>", "</loc></url>\n")

    def _assign_sections(self, rows: pl.DataFrame) -> pl.DataFrame:
        """A section is the first directory of a path. `/blog/` itself has none, or each `/post/` would get a file."""
        base_url = self._settings.base_url
        if base_url != f"{self._settings.origins[0]}/":
            self._outside_count += int((~(rows["loc"] + "/").str.starts_with(base_url)).sum())
        if not self._settings.split_by:
            return rows
        pattern = rf"^(?:{pl.escape_regex(base_url)}|[a-z]+://[^/]+/)(?:([^/?#]+)/[^?#])?"
        return rows.with_columns(section=pl.col("loc").str.extract(pattern))
