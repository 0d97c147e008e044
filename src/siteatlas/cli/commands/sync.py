import io
import sys
from typing import Any
lazy import json

import click

from siteatlas.cli.console import ExitStatus, get_exit_status, print_note, print_problems, show_progress
from siteatlas.cli.parameters import SOURCE, Command, add_read_options, drop_unset_options
lazy from siteatlas.core.sync_bridge import run_sync
lazy from siteatlas.mirroring.api import sync
lazy from siteatlas.mirroring.result import SyncEvent
lazy from siteatlas.model.sources import Source


@click.command("sync", cls=Command)
@click.argument("source", type=SOURCE)
@click.option("-o", "--output", metavar="DIR", required=True, help="The directory of the Markdown files and the state.")
@click.option("--trust-lastmod", is_flag=True, help="Do not request a page whose lastmod is unchanged.")
@add_read_options("source", "crawl", "filter", "select", "network", "limit", without=["unique"])
def command(source: Source, output: str, **options: Any) -> ExitStatus:
    """Keep a Markdown file for each page, and print each change as JSON.

    A page is changed only if its title or main content is, and removed only if a complete read no longer lists it or
    it answers 404 or 410. robots.txt is obeyed.

    \b
      siteatlas sync example.com -o pages
      siteatlas sync example.com --include /docs/ -o pages >> events.jsonl
      siteatlas sync example.com --follow-links -o pages
    """
    with show_progress() as on_progress:
        keywords = drop_unset_options(options)
        result = run_sync(sync(source, output, on_event=_print_event, on_progress=on_progress, **keywords))
    print_problems(result.problems, "siteatlas.sync returns them all")
    for note in result.notes:
        print_note(note)
    click.echo(f"{result.summary}{'' if result.complete else ', INCOMPLETE'}", err=True)
    return get_exit_status(result.complete)


def _print_event(event: SyncEvent) -> None:
    """`sys.stdout` discards its output once a pipe is closed, which would lose events. This stream raises instead."""
    with io.BufferedWriter(io.FileIO(sys.stdout.fileno(), "w", closefd=False)) as stream:
        stream.write(f"{json.dumps(event.to_dict())}\n".encode())
