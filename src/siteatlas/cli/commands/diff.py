from typing import Any

import click

import siteatlas
from siteatlas.cli.console import ExitStatus, is_terminal_output, should_use_color, show_progress
from siteatlas.cli.diff_options import add_diff_options, report_diff_status
from siteatlas.cli.parameters import (
    SOURCE,
    Command,
    add_output_options,
    add_read_options,
    choose_format,
    drop_unset_options,
    open_output,
)
from siteatlas.reports.diff_formats import DIFF_FORMATS, write_diff
lazy from siteatlas.model.sources import Source


@click.command("diff", cls=Command)
@click.argument("before", type=SOURCE)
@click.argument("after", type=SOURCE)
@add_output_options(*DIFF_FORMATS)
@add_diff_options()
@add_read_options("source", "filter", "crawl", "network", "limit")
def command(before: Source, after: Source, format: str | None, output: str | None, **options: Any) -> ExitStatus:
    """Show what changed between two sources, or fail a build for it.

    \b
      siteatlas diff old/sitemap.xml new/sitemap.xml
      siteatlas diff example.com preview.example.com --fail-on removed --allow removals.txt
      siteatlas diff example.com dist/ --fail-on unredirected --redirects dist/_redirects
      siteatlas diff monday.parquet example.com --ignore lastmod -o changes.xlsx
    """
    format = choose_format(format, output, DIFF_FORMATS)
    with show_progress() as on_progress:
        result = siteatlas.diff(before, after, on_progress=on_progress, **drop_unset_options(options))
    with open_output(output) as file:
        write_diff(result, format, file, color=should_use_color(output))
    return report_diff_status(result, shown=format == "text" and is_terminal_output(output))
