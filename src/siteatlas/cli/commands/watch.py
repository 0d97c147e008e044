from pathlib import Path
from typing import Any

import click

import siteatlas
from siteatlas.cli.console import ExitStatus, is_terminal_output, print_error, should_use_color, show_progress
from siteatlas.cli.diff_options import add_diff_options, report_diff_status
from siteatlas.cli.parameters import (
    Command,
    SourceType,
    add_output_options,
    add_read_options,
    choose_format,
    drop_unset_options,
    open_output,
)
from siteatlas.core.errors import SitemapError
from siteatlas.reports.diff_formats import DIFF_FORMATS
lazy from siteatlas.model.sources import Source
lazy from siteatlas.reports.watch import write_watch


class _WatchedSourceType(SourceType):
    """A missing file is an outage of that source, and must not stop the other sources."""

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Source:
        try:
            return super().convert(value, param, ctx)
        except SitemapError:
            if not value:
                raise
            return Path(value)


@click.command("watch", cls=Command)
@click.argument("sources", metavar="SOURCE...", nargs=-1, required=True, type=_WatchedSourceType())
@click.option("--store", required=True, metavar="DIR", help="The history store. It is created if it does not exist.")
@click.option(
    "--webhook",
    metavar="URL",
    envvar="SITEATLAS_WEBHOOK",
    help="Post changes and outages to this Slack, Discord or Google Chat webhook. Or set SITEATLAS_WEBHOOK.",
)
@click.option("--keep", type=int, metavar="N", help="Delete all but each source's last N passes.")
@add_output_options(*DIFF_FORMATS)
@add_diff_options("gate", "fields", "identity")
@add_read_options("source", "crawl", "filter", "network", "limit", without=["store"])
def command(sources: tuple[Source, ...], format: str | None, output: str | None, **options: Any) -> ExitStatus:
    """Store a pass over each source, and report what changed since the last.

    \b
      siteatlas watch example.com example.org --store watched
      siteatlas watch example.com --store watched --fail-on removed -o changes.json
      siteatlas watch example.com --store watched --keep 365 --webhook https://hooks.slack.com/services/...
    """
    format = choose_format(format, output, DIFF_FORMATS)
    # A change is reported only once, so an invalid output path must fail before the pass is stored.
    with open_output(output) as file:
        with show_progress() as on_progress:
            result = siteatlas.watch(*sources, on_progress=on_progress, **drop_unset_options(options))
        write_watch(result, format, file, color=should_use_color(output))
    statuses = [report_diff_status(site.diff, shown=format == "text" and is_terminal_output(output)) for site in result]
    for site in result:
        for warning in site.warnings:
            print_error(warning)
    return max(statuses) if any(site.time for site in result) else ExitStatus.FAILED
