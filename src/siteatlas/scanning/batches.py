"""Build one batch of the entry table from parsed documents."""

from collections.abc import Sequence
from dataclasses import dataclass, field

lazy import polars as pl

from siteatlas.core.errors import Problem, ProblemLog
from siteatlas.model.scan import DocumentInfo
from siteatlas.parsing.locs import validate_loc
from siteatlas.parsing.result import ParseResult
lazy from siteatlas.model.schema import repeat_indices
lazy from siteatlas.parsing.frames import build_frame, find_suspect_locs, get_line_numbers


@dataclass(slots=True)
class DocumentResult:
    """The outcome for one document, or for one block of a long list."""

    info: DocumentInfo
    problems: list[Problem] = field(default_factory=list)
    pages: ParseResult | None = None
    base_url: str | None = None
    is_continuation: bool = False
    """Whether `info` was already recorded, with an earlier block."""

    @property
    def row_count(self) -> int:
        return self.pages.entry_count if self.pages else 0


def build_batch(results: Sequence[DocumentResult], columns: Sequence[str]) -> pl.DataFrame:
    """Return the pages of `results`. Each result receives its entry count, and the problems of its URLs."""
    batch = build_frame([result.pages.rows for result in results if result.pages], columns)
    if "sitemap" in columns:
        names = pl.Series("sitemap", [result.info.url for result in results])
        batch = batch.with_columns(names.gather(repeat_indices([result.row_count for result in results])))
    is_suspect = find_suspect_locs(batch["loc"])
    has_suspects = is_suspect.any()
    suspect_rows: list[int] = []
    validated_locs: list[str | None] = []
    offset = 0
    for result in results:
        result.info.entries += result.row_count
        if has_suspects and result.pages and len(rows := is_suspect.slice(offset, result.row_count).arg_true()):
            log, lines = ProblemLog(), get_line_numbers(result.pages.rows).gather(rows).to_list()
            pairs = zip(batch["loc"].gather(rows + offset).to_list(), lines, strict=True)
            locs = [validate_loc(loc, line, result.base_url, log) for loc, line in pairs]
            result.problems += log.list_problems()
            result.info.entries -= locs.count(None)
            suspect_rows += (rows + offset).to_list()
            validated_locs += locs
        offset += result.row_count
    if suspect_rows:
        locs_column = batch["loc"].scatter(suspect_rows, pl.Series(validated_locs, dtype=pl.String))
        batch = batch.with_columns(locs_column).drop_nulls("loc")
    return batch
