from typing import Any

import click

import siteatlas
from siteatlas.cli.console import ExitStatus, get_exit_status, print_note, print_problems, show_progress
from siteatlas.cli.parameters import (
    SOURCE,
    Command,
    add_output_options,
    add_read_options,
    choose_format,
    drop_unset_options,
    write_text,
)
lazy from siteatlas.model.sources import Source
lazy from siteatlas.reports.discovery import render_discovery_json, render_discovery_text

FORMATS = ("text", "json")


@click.command("discover", cls=Command)
@click.argument("site", type=SOURCE)
@add_output_options(*FORMATS)
@add_read_options("source", "network", "limit", without=("column", "date_order"))
def command(site: Source, format: str | None, output: str | None, **options: Any) -> ExitStatus:
    """List a site's sitemaps, and how each was found.

    \b
      siteatlas discover example.com
    """
    format = choose_format(format, output, FORMATS)
    with show_progress() as on_progress:
        discovery = siteatlas.discover(site, on_progress=on_progress, **drop_unset_options(options))
    write_text(render_discovery_json(discovery) if format == "json" else render_discovery_text(discovery), output)
    print_problems(discovery.problems)
    for note in discovery.notes:
        print_note(note)
    return get_exit_status(discovery.complete)
