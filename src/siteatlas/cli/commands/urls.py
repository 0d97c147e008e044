import sys
from contextlib import closing
from itertools import chain, islice
from typing import Any
lazy from warnings import catch_warnings, simplefilter

import click

import siteatlas
from siteatlas.cli.console import ExitStatus, report_scan, show_progress
from siteatlas.cli.parameters import (
    SOURCE,
    Command,
    add_output_options,
    add_read_options,
    choose_format,
    drop_unset_options,
    open_output,
)
lazy from siteatlas.model.sources import Source
lazy from siteatlas.reports.entries import write_entries

FORMATS = ("text", "csv", "jsonl", "json", "parquet", "xlsx")


@click.command("urls", cls=Command)
@click.argument("sources", metavar="SOURCE...", nargs=-1, required=True, type=SOURCE)
@add_output_options(*FORMATS)
@add_read_options("source", "filter", "select", "columns", "crawl", "network", "limit")
def command(sources: tuple[Source, ...], format: str | None, output: str | None, **options: Any) -> ExitStatus:
    """List every page URL.

    \b
      siteatlas urls example.com
      siteatlas urls example.com --include '/blog/*' --since 2026-01-01 -o blog.csv
      siteatlas urls dist/ -o snapshot.parquet
    """
    format = choose_format(format, output, FORMATS)
    options["columns"] = options["columns"] or (["loc"] if format == "text" else ())
    prints_to_terminal = output in (None, "-") and sys.stdout.isatty()  # A progress bar would mix with the URLs.
    with open_output(output) as file, show_progress(enabled=not prints_to_terminal) as on_progress, catch_warnings():
        simplefilter("ignore", siteatlas.IncompleteWarning)  # The problems are printed below.
        stream = siteatlas.stream(*sources, on_progress=on_progress, **drop_unset_options(options))
        with closing(iter(stream)) as batches:
            first_batches = list(islice(batches, 1))  # The writers are imported only after the first request.
            write_entries(chain(first_batches, batches), stream.scanner.to_scan, format, file)
    return report_scan(stream.scanner.to_scan(), stream.count)
