"""Classify the problems of a scan by their effect on a write: an error, an invalid row, or a warning."""

import re
from collections.abc import Sequence
from dataclasses import replace
from string.templatelib import Template

import polars as pl

from siteatlas.core.errors import Code, Option, Problem, SitemapError
from siteatlas.core.problem_kinds import ProblemKind
from siteatlas.model.scan import LISTING_KINDS, DocumentKind
from siteatlas.scanning.scanner import Scanner
from siteatlas.writing.invalid_rows import INVALID_ROW_SCHEMA, MAX_LISTED_ROWS, convert_to_problems
from siteatlas.writing.result import NOTHING_REPLACED, WriteProblemKind
from siteatlas.writing.settings import WriteSettings

_INVALID_ROW_KINDS = (ProblemKind.TEXT_LINE_INVALID, ProblemKind.LOC_INVALID, ProblemKind.LOC_MISSING)
_URL_LIKE = re.compile(r"\S*[./:]\S+")


class ProblemClassifier:
    """Raises at the first batch that makes the write fail, so that a wrong option is reported quickly."""

    def __init__(self, scanner: Scanner, settings: WriteSettings) -> None:
        self._scanner, self._settings = scanner, settings
        self._classified_count = 0
        self._invalid_frames = [INVALID_ROW_SCHEMA.to_frame()]
        self._first_entry_lines: dict[str | None, int] = {}
        self.warnings: list[Problem] = []
        self.resolved_count = 0
        """The number of relative URLs, which are no defect in the input of a write."""

    @property
    def invalid_rows(self) -> pl.DataFrame:
        document_order = pl.int_range(pl.len()).min().over("sitemap")
        return pl.concat(self._invalid_frames).sort(document_order, "line", maintain_order=True)

    def classify_new_problems(self, batch: pl.DataFrame | None = None) -> None:
        """Classify the problems that the scanner recorded with `batch`, or after the last batch."""
        problems = self._scanner.problems[self._classified_count :]
        self._classified_count += len(problems)
        document_kinds = {document.url: document.kind for document in self._scanner.documents} if problems else {}
        if batch is not None and any(problem.kind == ProblemKind.TEXT_LINE_INVALID for problem in problems):
            first_lines = batch.drop_nulls("line").group_by("sitemap").agg(pl.col("line").min())
            self._first_entry_lines = dict(first_lines.rows()) | self._first_entry_lines
        rows = []
        for problem in problems:
            document_kind = document_kinds.get(problem.document or "")
            lists_pages = document_kind not in LISTING_KINDS
            if lists_pages and problem.code == Code.INVALID_URL and problem.kind in _INVALID_ROW_KINDS:
                for line, value in ((problem.line, problem.value), *problem.others):
                    if document_kind == DocumentKind.TEXT and self._is_title(problem, line, value or ""):
                        self.warnings.append(replace(problem, line=line, value=value, others=()))
                    elif not (value or "").startswith("#"):
                        rows.append((problem.document, line, value, problem.reason, False))
            elif lists_pages and problem.kind == ProblemKind.LOC_NOT_ABSOLUTE:
                self.resolved_count += problem.count
            elif problem.kind == ProblemKind.DATE_AMBIGUOUS:
                raise build_write_error([problem])
            elif problem.kind == WriteProblemKind.EXTENSION_UNSUPPORTED and not self._settings.drop_extensions:
                causes = [other for other in problems if other.kind == problem.kind][: MAX_LISTED_ROWS + 1]
                raise build_write_error(causes, t"use {Option('drop_extensions')} to write the entries without it")
            else:
                self.warnings.append(problem)
        require_complete_scan(self._scanner, self.warnings)
        self._invalid_frames += [pl.DataFrame(rows, INVALID_ROW_SCHEMA, orient="row")] if rows else []

    def reject_rows(self, rows: pl.DataFrame | None) -> None:
        """Record more invalid rows. Raise if there are any, unless `skip_invalid` is set."""
        self._invalid_frames += [rows] if rows is not None and rows.height else []
        if len(self._invalid_frames) > 1 and not self._settings.skip_invalid:
            rows, skip_invalid = self.invalid_rows.head(MAX_LISTED_ROWS), Option("skip_invalid")
            remedy = t"correct it, or use {skip_invalid} to omit such rows"
            if rows["is_foreign"][0]:
                remedy = t"check {Option('base_url')}, allow that host with {Option('verified_host')}, "
                remedy += t"or use {skip_invalid}"
            raise build_write_error(convert_to_problems(rows), remedy)

    def build_empty_source_error(self, notes: Sequence[str]) -> SitemapError:
        reason = f"{'; '.join(['the source has no valid URL', *notes])}. {NOTHING_REPLACED}"
        cause = Problem(Code.INVALID_INPUT, reason, kind=WriteProblemKind.SITEMAP_EMPTY)
        return SitemapError.from_problems(cause, convert_to_problems(self.invalid_rows.head(MAX_LISTED_ROWS)))

    def _is_title(self, problem: Problem, line: int | None, text: str) -> bool:
        is_above_entries = (line or 0) < self._first_entry_lines.get(problem.document, 0)
        return is_above_entries and not (problem.lost or text.startswith("#") or _URL_LIKE.fullmatch(text))


def require_complete_scan(scanner: Scanner, problems: Sequence[Problem], subject: str = "the source") -> None:
    lost = [problem for problem in problems if problem.lost]
    if lost or scanner.truncated:
        code, state = (lost[0].code, "incomplete") if lost else (Code.LIMIT_EXCEEDED, f"truncated by {Option('limit')}")
        cause = Problem(code, f"{subject} is {state}. {NOTHING_REPLACED}", kind=WriteProblemKind.INCOMPLETE)
        raise SitemapError.from_problems(cause, lost)


def build_write_error(causes: Sequence[Problem], remedy: Template | None = None) -> SitemapError:
    """Return an error whose message names the document and line of the first of `causes`."""
    cause = causes[0]
    reason = t"{cause.message}" + (t"; " + remedy if remedy else t"") + t". {NOTHING_REPLACED}"
    error = SitemapError(cause.code, reason, kind=cause.kind)
    error.problems, error.options = tuple(causes), (*cause.options, *error.options)
    return error
