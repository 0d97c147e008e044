"""A pass over several sites, in each format of a diff."""

from collections import defaultdict
from typing import IO

import polars as pl

from siteatlas.core.text import escape_unprintable
from siteatlas.monitoring.result import Watch, WatchedSite
from siteatlas.output.markdown import MAX_COMMENT_BYTES
from siteatlas.reports.diff_formats import write_diff
lazy from siteatlas.comparison.renderers.outline import format_counts
lazy from siteatlas.comparison.renderers.tables import build_change_table, build_sheets
lazy from siteatlas.output.tables import write_csv
lazy from siteatlas.output.workbook import write_xlsx
lazy from siteatlas.reports.html import render_diff_html
lazy from siteatlas.reports.templating import render_template


def write_watch(watch: Watch, format: str, file: IO[bytes], *, color: bool = False) -> None:
    texts: list[str] = []
    if format == "json":
        watch.write_json(file)
    elif format == "csv":
        write_csv([_add_source_column(build_change_table(site.diff), site) for site in watch], file)
    elif format == "xlsx":
        sheets: defaultdict[str, list[pl.DataFrame]] = defaultdict(list)
        for site in watch:
            for name, table in build_sheets(site.diff).items():
                sheets[name].append(_add_source_column(table, site))
        write_xlsx(sheets, file)
    elif format == "github" or (format == "html" and len(watch) == 1):
        for site in watch:
            write_diff(site.diff, format, file)
    elif format == "html":
        texts = [
            render_template("watch.html", watch=watch, format_counts=format_counts, render_diff_html=render_diff_html)
        ]
    elif format == "markdown":
        texts = [site.diff.to_markdown(MAX_COMMENT_BYTES // len(watch) - 1) for site in watch]
    else:
        texts = [_render_site_text(site, color) for site in watch]
    file.write("\n".join(texts).encode(errors="backslashreplace"))


def _render_site_text(site: WatchedSite, color: bool) -> str:
    if site.since or (site.baseline and not site.diff.passed):
        return site.diff.to_text(color)
    lines = [f"{site.source}: {site.headline}", *(f"note: {note}" for note in site.notes[1:])]
    lines += [f"  ! {problem}" for problem in site.problems if problem.lost][:5]
    return "".join(f"{escape_unprintable(line)}\n" for line in lines)


def _add_source_column(table: pl.DataFrame, site: WatchedSite) -> pl.DataFrame:
    return table.with_columns(source=pl.lit(escape_unprintable(site.source))).select("source", *table.columns)
