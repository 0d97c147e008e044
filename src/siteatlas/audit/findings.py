"""The data of a finished audit."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal, NamedTuple

lazy import polars as pl

from siteatlas.audit.options import FailOn, validate_fail_on
from siteatlas.core.errors import Option
from siteatlas.core.results import Result
from siteatlas.core.text import format_count
from siteatlas.model.scan import DocumentInfo, DocumentKind, DocumentStatus, OptionalCrawl, Scan

type Frame = pl.DataFrame
type Severity = Literal["error", "warning", "info"]
SEVERITIES: tuple[Severity, ...] = ("error", "warning", "info")
OCCURRENCE_COLUMNS = ("rule", "severity", "message", "url", "sitemap", "line", "detail", "accepted")
DISCLAIMER = "An audit without findings does not guarantee that a search engine will index the pages."
_MAX_EXAMPLES = 10


class Example(NamedTuple):
    """One occurrence. `url` and `line` can be None if it concerns a whole document."""

    url: str | None
    sitemap: str | None
    line: int | None
    detail: str | None

    @property
    def location(self) -> str:
        return f"{self.sitemap or ''}{f':{self.line}' if self.line else ''}"


class SkippedRule(NamedTuple):
    """A rule that could not be evaluated for some or all of the input."""

    rule: str
    reason: str


@dataclass(frozen=True, eq=False)
class Finding:
    """All occurrences of one rule at one severity. `loc-other-origin` has one finding per origin."""

    rule: str
    severity: Severity
    message: str
    why: str = field(repr=False)
    fix: str = field(repr=False)
    occurrences: Frame = field(repr=False)
    """The columns of `Example`, and `accepted`."""

    @property
    def count(self) -> int:
        return self.occurrences.height

    @property
    def accepted(self) -> int:
        """The number of occurrences that the `accept` report also has."""
        return int(self.occurrences["accepted"].sum())

    @cached_property
    def examples(self) -> tuple[Example, ...]:
        """The first occurrences, new ones before accepted ones."""
        rows = self.occurrences.sort("accepted", maintain_order=True) if self.accepted else self.occurrences
        return tuple(map(Example._make, rows.head(_MAX_EXAMPLES).select(Example._fields).rows()))

    def fails_gate(self, fail_on: FailOn) -> bool:
        validate_fail_on(fail_on)
        return fail_on != "never" and self.severity in ("error", fail_on) and self.accepted < self.count


@dataclass(frozen=True, eq=False, repr=False)
class AuditData(Result):
    """`problems` has what could not be read, and each defect that no rule covers."""

    scan: Scan
    """Its entries have `loc`, `lastmod`, `modified`, `sitemap` and `line`."""
    findings: tuple[Finding, ...] = ()
    """Sorted by severity, then by count."""
    skipped: tuple[SkippedRule, ...] = ()
    passed_rules: tuple[str, ...] = ()
    """The rules that were fully evaluated and have no finding."""
    pages: Frame | None = None
    """One row per listed page, if pages were checked."""
    crawl: OptionalCrawl = None
    """The crawl that the link rules used."""
    fail_on: FailOn = "error"
    filters: tuple[str, ...] = ()
    """The options that restricted the rules or the URLs, each with its value."""

    @property
    def source(self) -> str:
        return self.scan.source

    @property
    def documents(self) -> tuple[DocumentInfo, ...]:
        return self.scan.documents

    @property
    def nothing_read(self) -> bool:
        has_failed = all(document.status == DocumentStatus.FAILED for document in self.documents)
        return has_failed and not self.complete and self.crawl is None

    @property
    def failing(self) -> tuple[Finding, ...]:
        """The findings that fail the gate."""
        return tuple(finding for finding in self.findings if finding.fails_gate(self.fail_on))

    @property
    def gate_failures(self) -> tuple[str, ...]:
        """One sentence for each cause of a failed gate."""
        causes = [] if self.complete else ["The audit is incomplete."]
        for finding in self.failing:
            count = format_count(finding.count - finding.accepted, f"{'new ' * bool(finding.accepted)}occurrence")
            causes.append(f"{finding.rule} ({finding.severity}, {count}) fails {Option('fail_on', self.fail_on)}.")
        return tuple(causes)

    @property
    def ok(self) -> bool:
        """Whether the gate passes. An incomplete audit never does."""
        return self.complete and not self.failing

    @property
    def is_clean(self) -> bool:
        return self.complete and all(finding.severity == "info" for finding in self.findings)

    @property
    def summary(self) -> dict[str, int]:
        """The number of findings of each severity, and of the URLs, sitemaps and pages that were audited."""
        kinds = (info.kind for info in self.documents if info.status in (DocumentStatus.READ, DocumentStatus.PARTIAL))
        return {
            **{severity: sum(finding.severity == severity for finding in self.findings) for severity in SEVERITIES},
            "urls": len(self.scan),
            "sitemaps": sum(kind not in (DocumentKind.ROBOTS, DocumentKind.PAGE) for kind in kinds),
            "pagesChecked": 0 if self.pages is None else int(self.pages["checked"].sum()),
        }

    @property
    def headline(self) -> str:
        counts = self.summary
        errors, warnings = (format_count(counts[severity], severity) for severity in ("error", "warning"))
        inputs = f"{format_count(counts['urls'], 'URL')} from {format_count(counts['sitemaps'], 'sitemap')}"
        pages = "" if self.pages is None else f"; {format_count(counts['pagesChecked'], 'page')} checked"
        pages += f", {format_count(self.crawl.pages['status'].count(), 'URL')} crawled" if self.crawl else ""
        return f"{errors}, {warnings}, {counts['info']:,} info in {inputs}{pages}"

    @cached_property
    def occurrences(self) -> pl.DataFrame:
        """All occurrences of all findings, with `OCCURRENCE_COLUMNS`."""
        schema = {**dict.fromkeys(OCCURRENCE_COLUMNS, pl.String), "line": pl.UInt32, "accepted": pl.Boolean}
        tables = (
            finding.occurrences.with_columns(
                rule=pl.lit(finding.rule), severity=pl.lit(finding.severity), message=pl.lit(finding.message)
            ).select(OCCURRENCE_COLUMNS)
            for finding in self.findings
        )
        return pl.concat([pl.DataFrame(schema=schema), *tables])
