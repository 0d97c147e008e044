"""Run the selected rules, and collect their findings."""

from collections import defaultdict
from collections.abc import Collection
from dataclasses import replace

import polars as pl

from siteatlas.audit.acceptance import Acceptance
from siteatlas.audit.context import RETAINED_COLUMNS, AuditContext, BatchAccumulator
from siteatlas.audit.entry_batch import EntryBatch
from siteatlas.audit.findings import SEVERITIES, Finding, Severity, SkippedRule
from siteatlas.audit.observer import AuditObserver
from siteatlas.audit.options import AuditOptions
from siteatlas.audit.problems import partition_problems
from siteatlas.audit.result import Audit
from siteatlas.audit.rule import AuditRule, CheckResults, SkippedCheck
from siteatlas.audit.rules import links, select_rules
from siteatlas.model.scan import DocumentStatus, Scan
from siteatlas.model.schema import find_nonempty_list_columns
from siteatlas.scanning.loader import Loader

_MIN_BATCH_ROWS = 150_000


class RuleRunner:
    def __init__(self, options: AuditOptions, loader: Loader) -> None:
        self._options, self._loader = options, loader
        self._rules = select_rules(options.select, options.ignore)
        self._accumulator = BatchAccumulator(loader.columns)
        self._pending: list[pl.DataFrame] = []
        self._non_w3c_documents: Collection[str] = ()
        self._occurrences: dict[AuditRule, dict[tuple[Severity, str], list[pl.DataFrame]]] = defaultdict(dict)
        self._skip_reasons: dict[AuditRule, str] = {}

    def add_batch(self, entries: pl.DataFrame, non_w3c_documents: Collection[str]) -> None:
        """Batches without extensions are merged, because the fixed cost of the checks would dominate each."""
        self._pending.append(entries)
        self._non_w3c_documents = non_w3c_documents
        if sum(map(len, self._pending)) >= _MIN_BATCH_ROWS or find_nonempty_list_columns(entries):
            self._flush_batches()

    def _flush_batches(self) -> None:
        if self._pending:
            batch, self._pending = EntryBatch(pl.concat(self._pending), self._non_w3c_documents), []
            self._run_batch_checks(batch)
            self._accumulator.add_batch(batch)

    def build_context(self, scan: Scan, observer: AuditObserver) -> AuditContext:
        """Call this after the last batch."""
        self._flush_batches()
        accumulator = self._accumulator
        entries = pl.concat(accumulator.entries)
        alternates, media = (
            pl.concat(parts) if parts else None for parts in (accumulator.alternates, accumulator.media)
        )
        scan = replace(scan, entries=entries.select(RETAINED_COLUMNS))
        return AuditContext(scan, self._loader, observer, self._options, entries, alternates, media)

    def run_site_checks(self, context: AuditContext, acceptance: Acceptance) -> Audit:
        """Return the audit, with only the scan's problems and notes."""
        if context.index_entries.height:
            self._run_batch_checks(EntryBatch(context.index_entries))
        problem_occurrences, problems = partition_problems(context)
        findings = []
        for rule in self._rules:
            self._record_results(rule, [problem_occurrences[rule.name]] if rule.name in problem_occurrences else [])
            for check in rule.site_checks:
                self._record_results(rule, check(context))
            for (severity, message), tables in self._occurrences[rule].items():
                rows = acceptance.mark_accepted(rule.name, severity, pl.concat(tables))
                findings.append(Finding(rule.name, severity, message, rule.why, rule.fix, rows))
        findings.sort(key=lambda finding: (SEVERITIES.index(finding.severity), -finding.count))
        scan = replace(context.scan, problems=tuple(problems))
        without_findings = [rule for rule in self._rules if not self._occurrences[rule]]
        reasons = self._skip_reasons
        if scan.documents and all(info.status == DocumentStatus.FAILED for info in scan.documents):
            unevaluated = (rule for rule in without_findings if not (context.crawl and rule.group is links.group))
            reasons |= dict.fromkeys(unevaluated, "no sitemap could be read")
        return Audit(
            scan,
            tuple(findings),
            skipped=tuple(SkippedRule(rule.name, reasons[rule]) for rule in self._rules if rule in reasons),
            passed_rules=tuple(rule.name for rule in without_findings if rule not in reasons),
            crawl=context.crawl.crawl if context.crawl else None,
            fail_on=self._options.fail_on,
            problems=scan.problems,
            notes=scan.notes,
        )

    def _run_batch_checks(self, batch: EntryBatch) -> None:
        for rule in self._rules:
            for check in rule.batch_checks if rule.group.extension in (None, *batch.extensions) else ():
                self._record_results(rule, check(batch))

    def _record_results(self, rule: AuditRule, results: CheckResults) -> None:
        for result in results:
            if isinstance(result, SkippedCheck):
                self._skip_reasons.setdefault(rule, result.reason)
            elif result.rows.height:
                key = (result.severity or rule.severity, result.message or rule.message)
                self._occurrences[rule].setdefault(key, []).append(result.rows)
