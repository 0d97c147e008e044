"""The report for a pull request."""

from siteatlas.comparison.data import DiffData
from siteatlas.comparison.renderers import outline
from siteatlas.output.markdown import (
    MarkdownTable,
    escape_markdown,
    format_code_span,
    render_within_limit,
    truncate_text,
)

_MAX_SECTIONS = 20
_MAX_NOTES = 20
_COLUMNS_BY_KIND = {"moved": ["From", "To", ""], "changed": ["URL", "Change"], "duplicate": ["URL", ""]}


def render_diff_markdown(diff: DiffData, limit: int) -> str:
    blocks: list[str | MarkdownTable] = [f"**Sitemap diff:** {escape_markdown(outline.format_headline(diff))}"]
    blocks.append(escape_markdown(outline.format_counts(diff)))
    if not diff.complete:
        blocks.append("> [!WARNING]\n> **Incomplete:** there may be changes that this report does not show.")
    blocks += [f"**{_format_text(line)}**" for line in outline.format_gate_lines(diff)]
    failing = outline.list_failing_urls(diff).items()
    blocks.append("\n".join(f"- {format_code_span(url)} {_format_text(reason)}".rstrip() for url, reason in failing))
    blocks += [f"Note: {_format_text(note)}" for note in outline.list_notes(diff)[:_MAX_NOTES]]

    sections = outline.count_by_section(diff)
    rows = (
        [format_code_span(name), *map("{:,}".format, counts)] for name, *counts in sections.head(_MAX_SECTIONS).rows()
    )
    blocks.append(MarkdownTable("", [name.title() for name in sections.columns], rows, sections.height))
    if diff.verdict and (lines := diff.verdict.lines_to_add.splitlines()):
        blocks.append(MarkdownTable("### Redirects to add", ["Line"], zip(map(format_code_span, lines)), len(lines)))
    blocks += map(_build_table, outline.build_listings(diff))
    problems = sorted(diff.problems, key=lambda problem: not problem.lost)
    rows = ([_format_text(problem.message), "yes" if problem.lost else "no"] for problem in problems)
    blocks.append(MarkdownTable(f"### Problems ({len(problems):,})", ["Problem", "URLs lost"], rows, len(problems)))
    return render_within_limit(blocks, limit)


def _format_text(text: str) -> str:
    return escape_markdown(truncate_text(text))


def _build_table(listing: outline.ChangeListing) -> MarkdownTable:
    format_remark = format_code_span if listing.kind == "changed" else escape_markdown
    rows = (
        [
            format_code_span(url),
            *([format_code_span(target)] if target else []),
            *([format_remark(remark)] if remark else []),
        ]
        for url, target, remark in listing.rows
    )
    columns = _COLUMNS_BY_KIND.get(listing.kind, ["URL"])
    return MarkdownTable(f"### {listing.title} ({listing.total:,})", columns, rows, listing.total)
