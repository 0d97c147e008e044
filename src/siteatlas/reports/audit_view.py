"""An audit as the viewer displays it."""

from functools import cached_property
from typing import override

import polars as pl

from siteatlas.model.scan import DocumentInfo, Scan
from siteatlas.model.schema import repeat_indices
from siteatlas.trees.viewer.outline import NOTE_SCHEMA, Outline
from siteatlas.trees.viewer.view import JsonObject, ScanView
lazy from siteatlas.audit.findings import Finding
lazy from siteatlas.audit.rendering.json import build_finding_record
lazy from siteatlas.audit.result import Audit

_MAX_REFERRERS = 50
_NO_SITEMAP = "No sitemap"


class AuditView(ScanView):
    """With `has_gate`, the view says whether the audit's gate passed, and which findings failed it."""

    kind = "check"

    def __init__(self, audit: Audit, *, has_gate: bool = False) -> None:
        document_urls = pl.Series([document.url for document in audit.documents], dtype=pl.String)
        is_in_tree = pl.col("url").is_in(pl.concat([audit.scan.entries["loc"], document_urls]).implode())
        # An occurrence that has no row, such as a loc that is not a URL, marks the sitemap that contains it.
        super().__init__(audit.scan, _build_notes(audit, pl.when(is_in_tree).then("url").otherwise("sitemap")))
        self.audit, self.problems, self.notes, self.summary = audit, audit.problems, audit.notes, audit.summary
        self._failing = audit.failing if has_gate else ()
        self.tables += [audit.occurrences, *([audit.crawl.pages, audit.crawl.links] if audit.crawl else [])]
        page_count = audit.crawl.pages["status"].count() if audit.crawl else audit.summary["pagesChecked"]
        self.status_details = {
            "filters": list(audit.filters),
            "findingRules": [finding.rule for finding in audit.findings],
            "pages": {"checked": page_count, "expected": page_count} if page_count else None,
        }
        if has_gate:
            self.status_details["gate"] = {"passed": audit.ok, "causes": list(audit.gate_failures)}

    @cached_property
    @override
    def occurrence_outline(self) -> Outline:
        """A row for each occurrence, including those of URLs that no sitemap lists and those of whole documents."""
        audit = self.audit
        url = pl.coalesce("url", "sitemap", pl.lit(audit.source))
        finding_indexes = repeat_indices([finding.count for finding in audit.findings])
        rows = audit.occurrences.select("line", loc=url, sitemap=pl.col("sitemap").fill_null(_NO_SITEMAP))
        dates = audit.scan.entries.select("loc", "lastmod", "modified").unique("loc", keep="first")
        rows = rows.with_columns(finding=finding_indexes).join(dates, "loc", "left", maintain_order="left")
        rows = rows.join(self._referrers, "loc", "left", maintain_order="left")
        documents = tuple(map(DocumentInfo, rows["sitemap"].unique(maintain_order=True)))
        return Outline(Scan(rows, documents), _build_notes(audit, url))

    @cached_property
    def _referrers(self) -> pl.DataFrame:
        """For each URL in a finding about links, the number of pages that link to it, and the first of them."""
        audit = self.audit
        links = audit.crawl.links if audit.crawl else pl.DataFrame(schema={"source_url": str, "target_url": str})
        urls = audit.occurrences.filter(pl.col("rule").str.starts_with("link-"))["url"]
        pages = pl.col("source_url").unique(maintain_order=True)
        groups = links.filter(pl.col("target_url").is_in(urls.implode())).group_by(loc="target_url")
        return groups.agg(linkedFrom=pages.head(_MAX_REFERRERS), linkedFromCount=pages.len())

    def list_findings(self) -> JsonObject:
        findings = [self._describe_finding(index, finding) for index, finding in enumerate(self.audit.findings)]
        return {"findings": findings, "skipped": [skipped._asdict() for skipped in self.audit.skipped]}

    @override
    def build_offline_lists(self, max_rows: int) -> dict[str, JsonObject]:
        return {**super().build_offline_lists(max_rows), "findings": self.list_findings()}

    def _describe_finding(self, index: int, finding: Finding) -> JsonObject:
        rows = finding.occurrences.select("url", "sitemap", "line", "detail", "accepted")
        examples = rows.sort("accepted", maintain_order=True).head(len(finding.examples))
        examples = examples.join(self._referrers.rename({"loc": "url"}), "url", "left", maintain_order="left")
        # The viewer displays these pages as links, so the text need not repeat them.
        short_detail = pl.col("detail").str.replace(r"(?:^|; )linked from .*", "")
        detail = pl.when(pl.col("linkedFrom").is_null()).then("detail").otherwise(short_detail)
        return {
            **build_finding_record(finding),
            "index": index,
            "failing": finding in self._failing,
            "examples": examples.with_columns(detail).to_dicts(),
        }


def _build_notes(audit: Audit, url: pl.Expr) -> pl.DataFrame:
    mark = pl.when("accepted").then(pl.lit("accepted")).otherwise("severity")
    text = pl.concat_str("message", "detail", separator=": ", ignore_nulls=True)
    return audit.occurrences.with_columns(url=url, mark=mark, topic="rule", text=text)[[*NOTE_SCHEMA]].drop_nulls("url")
