"""Write an audit in one of its output formats."""

from typing import IO

import polars as pl

from siteatlas.audit.findings import DISCLAIMER
from siteatlas.audit.result import Audit
lazy from siteatlas.audit.rendering.junit import render_junit
lazy from siteatlas.audit.rendering.markdown import render_annotations, render_markdown
lazy from siteatlas.audit.rendering.text import render_text
lazy from siteatlas.output.github import write_step_summary
lazy from siteatlas.output.tables import write_csv
lazy from siteatlas.output.workbook import write_xlsx
lazy from siteatlas.reports.html import render_audit_html

_CSV_BATCH_SIZE = 100_000


def write_audit(audit: Audit, format: str, file: IO[bytes], *, color: bool = False) -> None:
    if format == "csv":
        table = _build_csv_table(audit)
        write_csv(table.iter_slices(_CSV_BATCH_SIZE) if table.height else [table], file)
    elif format == "xlsx":
        write_xlsx({name: [table] for name, table in _build_sheets(audit).items()}, file)
    elif format == "junit":
        file.write(render_junit(audit))
    else:
        if format == "github":
            write_step_summary(lambda max_bytes: render_markdown(audit, max_bytes))
        file.write(_render_report(audit, format, color).encode(errors="backslashreplace"))
    file.flush()


def _render_report(audit: Audit, format: str, color: bool) -> str:
    if format == "html":
        return render_audit_html(audit)
    if format == "github":
        return render_annotations(audit)
    if format == "json":
        return audit.to_json() + "\n"
    return render_markdown(audit) if format == "markdown" else render_text(audit, color=color)


def _build_csv_table(audit: Audit) -> pl.DataFrame:
    """Join each page's columns to its occurrences, because CSV has no sheets. A page without any gets its own row."""
    if audit.pages is None:
        return audit.occurrences
    rows = audit.occurrences.join(audit.pages.drop("sitemap", "line"), "url", "left", maintain_order="left")
    return pl.concat([rows, audit.pages.join(rows, "url", "anti", maintain_order="left")], how="diagonal")


def _build_sheets(audit: Audit) -> dict[str, pl.DataFrame]:
    summary: list[tuple[str, str | None, int | None, str, str | None]] = [
        *(("incomplete", None, None, problem.message, None) for problem in audit.problems if problem.lost),
        *((finding.severity, finding.rule, finding.count, finding.message, finding.fix) for finding in audit.findings),
        *(("skipped", rule, None, reason, None) for rule, reason in audit.skipped),
        *(("note", None, None, note, None) for note in (audit.headline, *audit.notes, DISCLAIMER)),
    ]
    schema = {"severity": pl.String, "rule": pl.String, "count": pl.Int64, "message": pl.String, "fix": pl.String}
    pages = {} if audit.pages is None else {"Pages": audit.pages}
    pages |= {"Broken links": audit.crawl.broken_links} if audit.crawl else {}
    return {"Findings": audit.occurrences, **pages, "Summary": pl.DataFrame(summary, schema, orient="row")}
