"""The report as GitHub Actions annotations."""

from itertools import islice

from siteatlas.comparison.data import DiffData
from siteatlas.comparison.renderers import outline
from siteatlas.output.github import MAX_ANNOTATIONS, format_annotation
from siteatlas.output.markdown import truncate_text

_MAX_ROWS = 20


def render_diff_annotations(diff: DiffData) -> str:
    """Return one notice with the counts, errors for what fails the step, and warnings for removed pages."""
    summary = [outline.format_headline(diff), outline.format_counts(diff), *outline.format_gate_lines(diff)]
    annotations = [
        format_annotation("notice", map(truncate_text, [*summary, *outline.list_notes(diff)]), "Sitemap diff")
    ]
    failures = diff.verdict.failures if diff.verdict else ()
    for failure in failures:
        lines = [failure.message, *("  ".join(filter(None, example)) for example in failure.list_examples())]
        if failure.gate == "unredirected" and diff.verdict and diff.verdict.lines_to_add:
            lines += ["Redirects to add:", *diff.verdict.lines_to_add.splitlines()[:_MAX_ROWS]]
        annotations.append(format_annotation("error", map(truncate_text, lines), "Sitemap gate failed"))
    lost = [problem.message for problem in diff.problems if problem.lost]
    if len(lost) > (available := MAX_ANNOTATIONS - len(failures)):
        lost[available - 1 :] = [f"{len(lost) - available + 1:,} more documents were not read; see the step summary"]
    annotations += [
        format_annotation("error", truncate_text(message), "Sitemap diff is incomplete") for message in lost
    ]
    for listing in outline.build_listings(diff):
        if listing.kind in ("removed", "moved", "unknown"):
            lines = [truncate_text(" → ".join(filter(None, row[:2]))) for row in islice(listing.rows, _MAX_ROWS)]
            lines += [f"and {listing.total - _MAX_ROWS:,} more"] if listing.total > _MAX_ROWS else []
            annotations.append(format_annotation("warning", lines, f"{listing.title} ({listing.total:,})"))
    return "\n".join(annotations) + "\n"
