"""The result of `scan_many`."""

from dataclasses import dataclass

lazy import polars as pl

from siteatlas.batch.filesystems import Storage
from siteatlas.batch.layout import ENTRIES, RETRYABLE_OUTCOMES, SITES
from siteatlas.core.errors import Code, Problem
from siteatlas.core.text import format_count
lazy from siteatlas.core.notebook import render_result_html


@dataclass(frozen=True, repr=False)
class Batch:
    """The counts cover the sites of this list, whichever run scanned them. The tables cover the whole dataset."""

    _storage: Storage
    total: int
    complete_count: int = 0
    incomplete_count: int = 0
    failed_count: int = 0
    disallowed_count: int = 0
    urls: int = 0
    resumed: int = 0
    """The number of sites that this run skipped because an earlier run had saved them."""

    @property
    def output(self) -> str:
        return self._storage.label

    @property
    def done(self) -> int:
        return self.complete_count + self.incomplete_count + self.failed_count + self.disallowed_count

    @property
    def complete(self) -> bool:
        """True if every site has its row, and none failed or is incomplete."""
        return self.complete_count + self.disallowed_count == self.total

    @property
    def problems(self) -> tuple[Problem, ...]:
        return tuple(self.list_failures(None))

    @property
    def notes(self) -> tuple[str, ...]:
        return (f"skipped {format_count(self.resumed, 'site')} that an earlier run had saved",) if self.resumed else ()

    @property
    def sites(self) -> pl.DataFrame:
        """A row for each site."""
        return self._scan_table(SITES).collect()

    @property
    def entries(self) -> pl.LazyFrame:
        """Every URL, with its `site`. It is lazy, because it may not fit in memory."""
        return self._scan_table(ENTRIES)

    @property
    def summary(self) -> str:
        counts = {"complete": self.complete_count, "incomplete": self.incomplete_count, "failed": self.failed_count}
        counts["disallowed by robots.txt"] = self.disallowed_count
        outcomes = ", ".join(f"{count:,} {name}" for name, count in counts.items() if count)
        sites = f"{'' if self.done == self.total else f'{self.done:,} of '}{format_count(self.total, 'site')}"
        return f"{format_count(self.urls, 'URL')} from {sites}{': ' if outcomes else ''}{outcomes}"

    def list_failures(self, limit: int | None = 5) -> list[Problem]:
        """Return the main problem of the first `limit` sites that failed or are incomplete."""
        if not (self.failed_count or self.incomplete_count):
            return []
        rows = self._scan_table(SITES).filter(pl.col("outcome").is_in(list(map(str, RETRYABLE_OUTCOMES))))
        causes = rows.select("code", "reason").slice(0, limit).collect()
        return [Problem(Code(code), reason, lost=True) for code, reason in causes.iter_rows()]

    def __repr__(self) -> str:
        return f"<Batch {self.output}: {self.summary}>"

    def _repr_html_(self) -> str:
        table = self._scan_table(SITES).select("site", "outcome", "urls", "documents", "reason").collect()
        return render_result_html(f"{self.output}: {self.summary}", self.list_failures(), table)

    def _scan_table(self, directory: str) -> pl.LazyFrame:
        names = self._storage.list_directory(directory)
        return self._storage.scan_parquet([f"{directory}/{name}" for name in names if name.endswith(".parquet")])
