"""Write a diff in a requested format."""

from typing import IO

lazy from siteatlas.comparison.renderers.github import render_diff_annotations
lazy from siteatlas.comparison.renderers.json import write_diff_json
lazy from siteatlas.comparison.renderers.tables import build_sheets, iter_change_batches
lazy from siteatlas.comparison.result import Diff
lazy from siteatlas.output.github import write_step_summary
lazy from siteatlas.output.tables import write_csv
lazy from siteatlas.output.workbook import write_xlsx
lazy from siteatlas.reports.html import render_diff_html

DIFF_FORMATS = ("text", "json", "markdown", "csv", "xlsx", "html", "github")


def write_diff(diff: Diff, format: str, file: IO[bytes], *, color: bool = False) -> None:
    """The `github` format also appends to the step summary."""
    if format == "json":
        write_diff_json(diff, file)
    elif format == "csv":
        write_csv(iter_change_batches(diff), file)
    elif format == "xlsx":
        write_xlsx({name: [table] for name, table in build_sheets(diff).items()}, file)
    else:
        file.write(_render_text_format(diff, format, color).encode(errors="backslashreplace"))


def _render_text_format(diff: Diff, format: str, color: bool) -> str:
    if format == "html":
        return render_diff_html(diff)
    if format == "github":
        write_step_summary(diff.to_markdown)
        return render_diff_annotations(diff)
    return diff.to_markdown() if format == "markdown" else diff.to_text(color)
