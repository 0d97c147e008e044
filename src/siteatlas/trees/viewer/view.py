"""A scan as the viewer displays it. `reports` adds audits and diffs."""

from collections import Counter
from collections.abc import Sequence
from datetime import UTC, datetime
from functools import cached_property
from typing import Any, ClassVar

import polars as pl

from siteatlas.core.errors import Code, Problem, SitemapError
from siteatlas.model.scan import DocumentInfo, Scan
from siteatlas.trees.layout import LayoutName
from siteatlas.trees.viewer.outline import Outline, OutlineFilter

type JsonObject = dict[str, Any]
_OUTLINE_BYTES_PER_PAGE = 40
_BYTES_PER_RECORD = 500


def count_documents(documents: Sequence[DocumentInfo]) -> dict[str, int]:
    statuses = Counter[str](document.status for document in documents)
    read_count, failed_count = statuses["read"] + statuses["partial"], statuses["failed"]
    return {"read": read_count, "failed": failed_count, "expected": read_count + failed_count + statuses["pending"]}


class ScanView:
    kind: ClassVar[str] = "scan"
    layouts: ClassVar[tuple[LayoutName, ...]] = ("sitemap", "path")
    summary: dict[str, int] | None = None

    def __init__(self, scan: Scan, notes: pl.DataFrame | None = None) -> None:
        self.scan, self.outline = scan, Outline(scan, notes)
        self.problems: Sequence[Problem] = scan.problems
        self.notes, self.sources = scan.notes, [scan.source]
        self.tables = [scan.entries, self.outline.notes]
        self.status_details: JsonObject = {}
        """Further members of `status`."""
        self.problem_sides: dict[int, str] = {}
        """In a diff, `before` or `after` by the `id` of each problem. The two sides may have equal problems."""

    @cached_property
    def occurrence_outline(self) -> Outline | None:
        """In an audit, the outline that a filter by finding applies to."""
        return None

    @cached_property
    def status(self) -> JsonObject:
        newest = self.scan.entries["modified"].dt.date().max()
        lost_count = sum(problem.lost for problem in self.problems)
        return {
            "kind": self.kind,
            "state": "done",
            "sources": self.sources,
            "count": len(self.scan),
            "complete": not lost_count,
            "truncated": self.scan.truncated,
            "documents": count_documents(self.scan.documents),
            "problems": {"total": len(self.problems), "lost": lost_count},
            "notes": list(self.notes),
            "newest": newest and str(newest),
            "layouts": list(self.layouts),
            "marks": self.outline.marks,
            "summary": self.summary,
            "readAt": f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%SZ}",
            **self.status_details,
        }

    def get_outline(self, filter: OutlineFilter) -> Outline:
        outline = self.outline if filter.finding is None else self.occurrence_outline
        if not outline:
            raise SitemapError(Code.INVALID_INPUT, "only a finished check can be filtered by finding")
        return outline

    def estimate_size(self) -> int:
        """Return the approximate number of bytes that this view keeps in memory."""
        table_bytes = sum(int(table.estimated_size()) for table in self.tables)
        record_count = len(self.scan.documents) + len(self.problems)
        return table_bytes + _OUTLINE_BYTES_PER_PAGE * len(self.scan) + _BYTES_PER_RECORD * record_count

    def list_problems(self, offset: int, limit: int) -> JsonObject:
        """Return a page of the problems, those that are `lost` first."""
        problems = sorted(self.problems, key=lambda problem: not problem.lost)[offset : offset + limit]
        rows = [
            {
                **problem.to_dict(),
                "reason": problem.with_document(None).message,
                "side": self.problem_sides.get(id(problem)),
            }
            for problem in problems
        ]
        return {"total": len(self.problems), "rows": rows}

    def build_offline_lists(self, max_rows: int) -> dict[str, JsonObject]:
        """Return the API responses that an offline report embeds, by endpoint name."""
        return {"problems": self.list_problems(0, max_rows)}
