"""Convert each result of the library to the rows and totals of a reply."""

from collections.abc import Iterator
from typing import Any

import polars as pl

from siteatlas.audit.result import Audit
from siteatlas.comparison.renderers.outline import list_notes
from siteatlas.comparison.renderers.tables import build_change_table
from siteatlas.comparison.result import Diff
from siteatlas.mcp import schemas
from siteatlas.mcp.pagination import PagedResult
from siteatlas.migration.plan import RedirectPlan
from siteatlas.mirroring.content import PageSummary
from siteatlas.model.scan import DocumentStatus, Scan
from siteatlas.scanning.api import Discovery
from siteatlas.trees.api import Tree, TreeNode

_EXAMPLES_PER_ITEM = 3
_OCCURRENCES_PER_ITEM = 20
_MARKDOWN_ROW_LENGTH = 250


def convert_discovery(discovery: Discovery) -> PagedResult:
    names = schemas.SitemapItem.model_fields
    rows = pl.DataFrame({name: [getattr(info, name) for info in discovery] for name in names})
    return PagedResult(schemas.DiscoveryReply, rows, {"sitemaps": len(discovery)}, discovery.problems, discovery.notes)


def convert_scan(scan: Scan) -> PagedResult:
    rows = scan.entries.select("lastmod", url="loc")
    return PagedResult(schemas.UrlListReply, rows, _count_scan(scan), scan.problems, scan.notes)


def convert_tree(tree: Tree) -> PagedResult:
    def iter_rows(node: TreeNode, depth: int) -> Iterator[tuple[Any, ...]]:
        yield depth, node.url, node.count, node.newest and f"{node.newest:%F}", node.error
        for child in node.children:
            yield from iter_rows(child, depth + 1)

    names = list(schemas.TreeItem.model_fields)
    rows = pl.DataFrame(list(iter_rows(tree.root, 0)), names, orient="row", infer_schema_length=None)
    totals = {**_count_scan(tree.scan), "nodes": rows.height}
    return PagedResult(schemas.TreeReply, rows, totals, tree.problems, tree.notes)


def convert_diff(diff: Diff, change: str | None) -> PagedResult:
    rows = build_change_table(diff).drop("sitemap")
    rows = rows.filter(change=change) if change else rows
    return PagedResult(schemas.DiffReply, rows, diff.summary, diff.problems, list(list_notes(diff)))


def convert_audit(audit: Audit, lists_occurrences: bool) -> PagedResult:
    """With `lists_occurrences`, a finding takes as many items as its occurrences need."""
    tables = []
    for finding in audit.findings:
        occurrences = finding.occurrences if lists_occurrences else finding.occurrences.head(_EXAMPLES_PER_ITEM)
        groups = occurrences.group_by(item=pl.row_index() // _OCCURRENCES_PER_ITEM, maintain_order=True)
        examples = groups.agg(examples=pl.struct(*schemas.OccurrenceItem.model_fields))
        fields = {name: pl.lit(getattr(finding, name)) for name in ("rule", "severity", "count", "message", "fix")}
        tables.append(examples.select("examples", **fields))
    rows = pl.concat(tables, how="vertical_relaxed") if tables else pl.DataFrame()
    return PagedResult(schemas.AuditReply, rows, audit.summary, audit.problems, audit.notes)


def convert_plan(plan: RedirectPlan) -> PagedResult:
    rows = plan.table.select("status", "confidence", "reason", "alternatives", from_url="from", to_url="to")
    return PagedResult(schemas.RedirectPlanReply, rows, plan.summary, plan.problems, plan.notes)


def convert_page(page: PageSummary) -> PagedResult:
    text, fields = page.markdown or "", {"title": page.title, "description": page.description}
    parts = [text[start : start + _MARKDOWN_ROW_LENGTH] for start in range(0, len(text), _MARKDOWN_ROW_LENGTH)]
    rows = pl.DataFrame({"text": parts}, {"text": pl.String})
    return PagedResult(schemas.PageReply, rows, {"characters": len(text)}, page.problems, page.notes, fields)


def _count_scan(scan: Scan) -> dict[str, int]:
    statuses = [info.status for info in scan.documents]
    read_count = statuses.count(DocumentStatus.READ) + statuses.count(DocumentStatus.PARTIAL)
    return {"urls": len(scan), "sitemaps": read_count, "failedSitemaps": statuses.count(DocumentStatus.FAILED)}
