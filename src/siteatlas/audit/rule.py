"""The declaration of a rule, and the results of its checks."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from string.templatelib import Template
from typing import NamedTuple

import polars as pl

from siteatlas.audit.context import AuditContext, Occurrence
from siteatlas.audit.entry_batch import LOCATION_COLUMNS, EntryBatch
from siteatlas.audit.findings import Severity
from siteatlas.core.errors import render_reason

_GOOGLE = "https://developers.google.com/search/"
_CRAWLING = f"{_GOOGLE}docs/crawling-indexing/"
_SOURCE_URLS = {
    "protocol": "https://www.sitemaps.org/protocol.html",
    "schema": "https://www.sitemaps.org/schemas/sitemap/0.9/sitemap.xsd",
    "datetime": "https://www.w3.org/TR/NOTE-datetime",
    "rfc9309": "https://www.rfc-editor.org/rfc/rfc9309",
    "search-console": "https://support.google.com/webmasters/answer/7451001",
    "build": f"{_CRAWLING}sitemaps/build-sitemap",
    "index": f"{_CRAWLING}sitemaps/large-sitemaps",
    "image": f"{_CRAWLING}sitemaps/image-sitemaps",
    "video": f"{_CRAWLING}sitemaps/video-sitemaps",
    "news": f"{_CRAWLING}sitemaps/news-sitemap",
    "hreflang": f"{_GOOGLE}docs/specialty/international/localized-versions",
    "lastmod": f"{_GOOGLE}blog/2023/06/sitemaps-lastmod-ping",
    "urls": f"{_CRAWLING}url-structure",
    "canonical": f"{_CRAWLING}consolidate-duplicate-urls",
    "noindex": f"{_CRAWLING}robots-meta-tag",
    "moves": f"{_CRAWLING}site-move-with-url-changes",
    "robots": "https://developers.google.com/crawling/docs/robots-txt/robots-txt-spec",
    "bing": "https://blogs.bing.com/webmaster/July-2025/Keeping-Content-Discoverable-with-Sitemaps-in-AI-Powered-Search",
    "semrush": "https://www.semrush.com/kb/542-site-audit-issues-list",
    "ahrefs": "https://ahrefs.com/site-audit",
    "sitebulb": "https://sitebulb.com/hints/xml-sitemaps/",
    "screaming-frog": "https://www.screamingfrog.co.uk/guides/sitemaps/",
    "heuristic": "heuristic",
}
_OCCURRENCE_SCHEMA = {"url": pl.String, "sitemap": pl.String, "line": pl.UInt32, "detail": pl.String}


class Occurrences(NamedTuple):
    """Occurrences of a rule. With their own `severity` or `message`, they form a separate finding."""

    rows: pl.DataFrame
    severity: Severity | None = None
    message: str | None = None


class SkippedCheck(NamedTuple):
    reason: str


type CheckResults = Iterable[Occurrences | SkippedCheck]
type BatchCheck = Callable[[EntryBatch], CheckResults]
type SiteCheck = Callable[[AuditContext], CheckResults]
_NO_OCCURRENCES = Occurrences(pl.DataFrame(schema=_OCCURRENCE_SCHEMA))


@dataclass(frozen=True, eq=False)
class AuditRule:
    """Its occurrences are the results of its checks, and the scan's problems whose `kind` is its name."""

    name: str
    severity: Severity
    group: RuleGroup
    message: str
    why_template: str | Template
    fix_template: str | Template
    sources: tuple[str, ...]
    batch_checks: list[BatchCheck] = field(default_factory=list, repr=False)
    site_checks: list[SiteCheck] = field(default_factory=list, repr=False)

    @property
    def why(self) -> str:
        return render_reason(self.why_template)[0]

    @property
    def fix(self) -> str:
        return render_reason(self.fix_template)[0]

    def add_batch_check(self, check: BatchCheck) -> BatchCheck:
        """Run `check` on each batch of entries, during the scan."""
        self.batch_checks.append(check)
        return check

    def add_site_check(self, check: SiteCheck) -> SiteCheck:
        """Run `check` once, after the scan."""
        self.site_checks.append(check)
        return check


@dataclass
class RuleGroup:
    name: str
    title: str
    extension: str | None = None
    """The group's batch checks run only on batches in which this list column has items."""
    rules: list[AuditRule] = field(default_factory=list, repr=False)

    def declare_rule(
        self, name: str, severity: Severity, message: str, *, why: str | Template, fix: str | Template, source: str
    ) -> AuditRule:
        """`source` has keys of `_SOURCE_URLS`, separated by spaces. A text that names an `Option` is a t-string."""
        sources = tuple(_SOURCE_URLS[key] for key in source.split())
        self.rules.append(AuditRule(name, severity, self, message, why, fix, sources))
        return self.rules[-1]


def select_occurrences(
    rows: pl.DataFrame,
    condition: pl.Expr | pl.Series | None = None,
    detail: pl.Expr | str | None = None,
    *,
    severity: Severity | None = None,
    message: str | None = None,
) -> Occurrences:
    """Return one occurrence per row that satisfies `condition`. `rows` has `LOCATION_COLUMNS`."""
    if isinstance(condition, pl.Expr) and rows.height:
        condition = rows.select(condition).to_series()  # Most conditions match nothing, and filtering is not free.
    if rows.is_empty() or (isinstance(condition, pl.Series) and not condition.any()):
        return _NO_OCCURRENCES
    rows = rows if condition is None else rows.filter(condition)
    detail = detail if isinstance(detail, pl.Expr) else pl.lit(detail, pl.String)
    return Occurrences(rows.select(pl.col("loc").alias("url"), "sitemap", "line", detail=detail), severity, message)


def build_occurrences(occurrences: Iterable[Occurrence], *, severity: Severity | None = None) -> Occurrences:
    rows = list(occurrences)
    return Occurrences(pl.DataFrame(rows, _OCCURRENCE_SCHEMA, orient="row"), severity) if rows else _NO_OCCURRENCES


def select_violations(rows: pl.DataFrame, conditions: dict[str, pl.Expr], prefix: str = "") -> Occurrences:
    """Return one occurrence per row that satisfies any of `conditions`. Its detail lists their keys."""
    if rows.is_empty():
        return _NO_OCCURRENCES
    results = rows.select(*LOCATION_COLUMNS, **conditions)
    names = pl.concat_str([pl.when(name).then(pl.lit(name)) for name in conditions], separator=", ", ignore_nulls=True)
    return select_occurrences(results, pl.any_horizontal(*conditions), prefix + names)
