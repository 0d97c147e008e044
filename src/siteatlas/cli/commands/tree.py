"""`siteatlas tree`."""

from typing import Any, Literal
lazy import json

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
    write_text,
)
lazy from siteatlas.model.sources import Source
lazy from siteatlas.trees.api import TREE_COLUMNS, build_tree

FORMATS = ("text", "json", "html")


@click.command("tree", cls=Command)
@click.argument("source", type=SOURCE)
@click.option("--by", type=click.Choice(["sitemap", "path"]), default="sitemap", show_default=True, help="The layout.")
@click.option(
    "--depth", type=click.IntRange(0), metavar="N", help="Show only this many levels. Counts include the rest."
)
@add_output_options(*FORMATS)
@add_read_options("source", "crawl", "filter", "select", "network", "limit")
def command(
    source: Source,
    by: Literal["sitemap", "path"],
    depth: int | None,
    format: str | None,
    output: str | None,
    **options: Any,
) -> ExitStatus:
    """Show a site as a tree of folders, with counts.

    \b
      siteatlas tree example.com
      siteatlas tree example.com --by path --depth 2
      siteatlas tree example.com -o site.html
    """
    format = choose_format(format, output, FORMATS)
    columns = () if format == "html" else TREE_COLUMNS  # The page shows each URL's details.
    with show_progress() as on_progress:
        scan = siteatlas.scan(source, columns=columns, on_progress=on_progress, **drop_unset_options(options))
    tree = build_tree(scan, by, depth)
    if format == "json":
        write_text(json.dumps(tree.to_dict(), ensure_ascii=False), output)
    else:
        write_text(tree.to_html() if format == "html" else str(tree), output)
    return report_scan(scan, len(scan))
