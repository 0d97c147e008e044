from pathlib import Path
from typing import Any
lazy from importlib.util import find_spec

import click

from siteatlas.cli.console import ExitStatus
from siteatlas.cli.parameters import Command, add_read_options, drop_unset_options
from siteatlas.core.errors import Code, SitemapError
lazy from siteatlas.mcp.server import create_mcp_server


@click.command("mcp", cls=Command)
@click.option(
    "--allow-path",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    multiple=True,
    metavar="DIR",
    help="Let clients read the files under this directory. Repeatable.",
)
@add_read_options("crawl", "network", "limit", without=("follow_links",))
def command(allow_path: tuple[Path, ...], **options: Any) -> ExitStatus:
    """Serve the tools to an MCP client, on standard input and output.

    \b
      siteatlas mcp
      siteatlas mcp --allow-path ~/site/dist --allow-private-networks
    """
    if not find_spec("mcp"):
        raise SitemapError(Code.INVALID_INPUT, "the MCP SDK is not installed; run: pip install 'siteatlas[mcp]'")
    create_mcp_server(drop_unset_options(options), allow_path).run()
    return ExitStatus.DONE
