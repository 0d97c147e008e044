import sys
from contextlib import ExitStack
from pathlib import Path
from typing import Any
lazy import asyncio

import click

from siteatlas.cli.console import ExitStatus, get_exit_status, print_note, print_problems, show_progress
from siteatlas.cli.parameters import (
    SOURCE,
    Command,
    add_output_options,
    add_read_options,
    choose_format,
    drop_unset_options,
    open_output,
)
from siteatlas.core.options import Options
lazy from siteatlas.core.progress import ProgressCallback
lazy from siteatlas.core.sync_bridge import run_sync
lazy from siteatlas.model.crawl import Crawl
lazy from siteatlas.model.sources import Source, get_source_origins
lazy from siteatlas.reports.crawl import write_crawl_links, write_crawl_report
lazy from siteatlas.scanning.crawl_source import CrawlOperation
lazy from siteatlas.scanning.loader import Loader

_FORMATS = ("text", "csv", "jsonl", "json", "parquet", "xlsx")


@click.command("crawl", cls=Command)
@click.argument("source", type=SOURCE)
@add_output_options(*_FORMATS)
@click.option(
    "--links-output",
    type=click.Path(dir_okay=False, allow_dash=True),
    help="Also write the links to this file. Its extension decides the format.  [default: csv]",
)
@add_read_options("source", "filter", "crawl", "external", "network", "limit", without=("follow_links",))
def command(
    source: Source, format: str | None, output: str | None, links_output: str | None, **options: Any
) -> ExitStatus:
    """Follow a site's links, and compare its pages with its sitemaps.

    The summary lists unlisted pages, orphans and broken links. The other formats give the table of pages. A crawl
    saved as Parquet is a source for every command. Ctrl-C writes what has been read.

    \b
      siteatlas crawl example.com
      siteatlas crawl example.com -o pages.csv --links-output links.csv
      siteatlas crawl dist/ -o crawl.parquet
    """
    format, links_format = choose_format(format, output, _FORMATS), choose_format(None, links_output, _FORMATS[1:])
    if links_output and Path(links_output).resolve() == Path(output or "-").resolve():
        raise click.UsageError("--links-output must differ from the output of the pages")
    settings = Options.from_keywords(**drop_unset_options(options))
    with ExitStack() as stack:  # The outputs are opened first, so that a wrong path fails before the crawl.
        file = stack.enter_context(open_output(output))
        links_file = stack.enter_context(open_output(links_output)) if links_output else None
        with show_progress() as on_progress:
            crawl, is_interrupted = run_sync(_crawl_until_interrupted(source, settings, on_progress))
        write_crawl_report(crawl, format, file)
        if links_file:
            write_crawl_links(crawl, links_format, links_file)
    print_problems(crawl.problems)
    for note in crawl.notes:
        print_note(note)
    if (format != "text" or output) and (crawl.problems or sys.stderr.isatty()):
        click.echo(f"{crawl.summary}: {'complete' if crawl.complete else 'INCOMPLETE'}", err=True)
    return ExitStatus.INTERRUPTED if is_interrupted else get_exit_status(crawl.complete)


async def _crawl_until_interrupted(
    source: Source, options: Options, on_progress: ProgressCallback
) -> tuple[Crawl, bool]:
    async with Loader(options, get_source_origins([source], options), on_progress=on_progress) as loader:
        operation = CrawlOperation(source, loader)
        task = asyncio.create_task(operation.crawl_site())
        try:
            return await asyncio.shield(task), False
        except asyncio.CancelledError:
            if not operation.has_pages:
                task.cancel()
                raise
            operation.stop_crawl("it was interrupted")
            return await task, True
