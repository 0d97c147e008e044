"""Render an audit for a pull request: Markdown, and GitHub Actions annotations."""

import os
from pathlib import Path

from siteatlas.audit.findings import DISCLAIMER, AuditData, Finding
from siteatlas.audit.rendering.text import format_finding, format_occurrence_count, group_skipped_rules
from siteatlas.output.github import AnnotationLevel, format_annotation
from siteatlas.output.markdown import (
    MAX_COMMENT_BYTES,
    MarkdownTable,
    escape_markdown,
    format_code_span,
    render_within_limit,
)

_LEVEL_BY_SEVERITY: dict[str, AnnotationLevel] = {"error": "error", "warning": "warning", "info": "notice"}


def render_markdown(audit: AuditData, max_bytes: int = MAX_COMMENT_BYTES) -> str:
    lost = [[escape_markdown(problem.message)] for problem in audit.problems if problem.lost]
    overview = [
        [finding.severity, f"`{finding.rule}`", format_occurrence_count(finding), escape_markdown(finding.message)]
        for finding in audit.findings
    ]
    skipped = [
        [", ".join(map(format_code_span, rules)), escape_markdown(reason)]
        for reason, rules in group_skipped_rules(audit).items()
    ]
    blocks: list[str | MarkdownTable] = [
        f"## Sitemap audit of {format_code_span(audit.source)}",
        f"**{audit.headline}.**",
        MarkdownTable("**The audit is incomplete.**", ["What could not be read"], lost, len(lost)),
        MarkdownTable("", ["Severity", "Rule", "Count", "Finding"], overview, len(overview)),
        *map(_build_example_table, audit.findings),
        MarkdownTable("### Skipped", ["Rules", "Reason"], skipped, len(skipped)),
        *(f"Note: {escape_markdown(note)}." for note in audit.notes),
        f"_{DISCLAIMER}_" if audit.is_clean else "",
    ]
    return render_within_limit(blocks, max_bytes, "the CSV report lists them all")


def _build_example_table(finding: Finding) -> MarkdownTable:
    rows = [
        [format_code_span(cell or "") for cell in (example.url, example.location, example.detail)]
        for example in finding.examples
    ]
    message, why, fix = map(escape_markdown, (finding.message, finding.why, finding.fix))
    heading = f"### `{finding.rule}`: {message}\n\n{why} {fix}"
    return MarkdownTable(heading, ["URL", "File and line", "Detail"], rows, finding.count)


def render_annotations(audit: AuditData) -> str:
    """Return one annotation per finding, because GitHub displays only a few of each level."""
    lost = [problem.message for problem in audit.problems if problem.lost]
    lines = [format_annotation("error", lost[:10], "The audit is incomplete")] if lost else []
    for finding in audit.findings:
        _, sitemap, line, _ = finding.examples[0]
        path = Path(sitemap).as_posix() if sitemap and os.path.isfile(sitemap) else None  # noqa: PTH113 - Path raises for a long URL.
        level = "notice" if finding.accepted == finding.count else _LEVEL_BY_SEVERITY[finding.severity]
        lines.append(format_annotation(level, format_finding(finding), finding.rule, path, line if path else None))
    return "\n".join([*lines, audit.headline]) + "\n"
