"""Convert the scan's problems to occurrences of rules, so that no document is parsed twice."""

from collections import defaultdict

import polars as pl

from siteatlas.audit.context import AuditContext, Occurrence
from siteatlas.audit.rule import Occurrences, build_occurrences
from siteatlas.audit.rules import RULES
from siteatlas.audit.structure import StructureKind
from siteatlas.core.errors import Code, Problem
from siteatlas.core.problem_kinds import ProblemKind
from siteatlas.model.protocol import MAX_FILE_BYTES
from siteatlas.urls.parse import redact_url

_RULE_BY_KIND: dict[str, str] = {
    ProblemKind.EMPTY: "sitemap-empty",
    ProblemKind.NO_URLS: "unsupported-format",
    ProblemKind.REDIRECT_LOOP: "fetch-failed",
}
_FETCH_CODES = (Code.NOT_FOUND, Code.FETCH_FAILED, Code.ACCESS_DENIED, Code.TIMEOUT, Code.INVALID_URL)
_KINDS_WITH_URL_VALUE = (
    *StructureKind,
    ProblemKind.LOC_NOT_ABSOLUTE,
    ProblemKind.LOC_INVALID,
    ProblemKind.ENTRY_MISPLACED,
)
_KINDS_WITH_OWN_CHECK = (
    ProblemKind.LOC_LINE_BREAK,
    ProblemKind.ROBOTS_UNREACHABLE,
    ProblemKind.ROBOTS_SITEMAP_INVALID,
    StructureKind.EMPTY_NEWS_SITEMAP,
)


def partition_problems(context: AuditContext) -> tuple[dict[str, Occurrences], list[Problem]]:
    """Return the occurrences by rule name, and the problems that are `lost` or that no rule covers."""
    occurrences: dict[str, list[Occurrence]] = defaultdict(list)
    remaining = []
    documents = {info.url for info in context.scan.documents}  # Failed discovery probes are not among them.
    robots_names = {file.name for file in context.robots_files}
    for problem in context.scan.problems:
        is_robots_line = problem.document in robots_names and problem.kind.startswith("loc-")
        has_own_check = is_robots_line or problem.kind in _KINDS_WITH_OWN_CHECK
        rule = _get_rule_name(problem, context) if problem.document in documents and not has_own_check else None
        if rule:
            occurrences[rule] += _list_occurrences(problem, context)
        if problem.lost or not (rule or has_own_check):
            remaining.append(problem)
    return {rule: _fill_urls(build_occurrences(rows).rows, context) for rule, rows in occurrences.items()}, remaining


def _get_rule_name(problem: Problem, context: AuditContext) -> str | None:
    if problem.kind in RULES:
        return problem.kind
    if problem.kind == ProblemKind.TOO_LARGE:
        return "file-too-large" if context.loader.options.limits.max_document_bytes >= MAX_FILE_BYTES else None
    if problem.kind == ProblemKind.SCAN_STOPPED:
        return None
    return _RULE_BY_KIND.get(problem.kind) or ("fetch-failed" if problem.code in _FETCH_CODES else None)


def _list_occurrences(problem: Problem, context: AuditContext) -> list[Occurrence]:
    name, reason = problem.document or "", problem.reason
    is_reference = name not in context.sitemaps or problem.kind == ProblemKind.INDEX_CYCLE
    if is_reference and problem.line is None and problem.value is None:
        return [context.locate_reference(name, problem.parent, reason)]
    values = ((problem.line, problem.value), *problem.others)
    if problem.kind not in _KINDS_WITH_URL_VALUE:
        return [(None, name, line, f"{reason} ({value})" if value else reason) for line, value in values]
    return [(redact_url(url) if url and name in context.indexes else url, name, line, reason) for line, url in values]


def _fill_urls(rows: pl.DataFrame, context: AuditContext) -> Occurrences:
    """Set each null `url` to the `loc` on that line, if there is exactly one. An XML repair knows only its line."""
    lines = rows.select(pl.col("line").filter(pl.col("url").is_null())).to_series().drop_nulls()
    if lines.is_empty():
        return Occurrences(rows)
    position = ["sitemap", "line"]
    entries = context.entries.select(*position, "loc").filter(pl.col("line").is_in(lines.implode()))
    rows = rows.join(entries.unique(position, keep="none"), position, "left", maintain_order="left")
    return Occurrences(rows.with_columns(url=pl.coalesce("url", "loc")).drop("loc"))
