from typing import Any

import click

import siteatlas
from siteatlas.cli.console import ExitStatus, print_note
from siteatlas.cli.diff_options import add_diff_options
from siteatlas.cli.parameters import Command, add_output_options, choose_format, drop_unset_options, open_output
from siteatlas.core.text import format_count
lazy from siteatlas.reports.history import write_history

_FORMATS = ("text", "json", "csv", "html")


@click.command("history", cls=Command)
@click.argument("source")
@click.option("--store", required=True, metavar="DIR", help="The history store that watch writes.")
@click.option("--url", metavar="URL", help="Show when this page appeared, changed and was removed.")
@click.option("--keep", type=int, metavar="N", help="First delete all but the last N passes.")
@add_output_options(*_FORMATS)
@add_diff_options("identity")
def command(
    source: str, store: str, keep: int | None, format: str | None, output: str | None, **options: Any
) -> ExitStatus:
    """List a watched source's passes, or the events of one page.

    \b
      siteatlas history example.com --store watched
      siteatlas history example.com --store watched --url https://example.com/pricing
      siteatlas history example.com --store watched -o chart.html
    """
    format = choose_format(format, output, _FORMATS)
    if keep is not None:
        print_note(f"deleted {format_count(siteatlas.prune_history(source, store=store, keep=keep), 'pass', 'passes')}")
    history = siteatlas.read_history(source, store=store, **drop_unset_options(options))
    with open_output(output) as file:
        write_history(history, format, file)
    return ExitStatus.DONE
