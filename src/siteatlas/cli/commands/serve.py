"""`siteatlas serve`."""

import gc
import os
from contextlib import suppress
from typing import Any

import click

from siteatlas.cli.console import ExitStatus
from siteatlas.cli.parameters import Command, Decorator, add_read_options, drop_unset_options
from siteatlas.core.options import MIB
from siteatlas.core.process import release_memory
from siteatlas.web.settings import KEY_VARIABLE, ServerSettings
lazy from siteatlas.web.app import create_listener, create_server


def _add_limit_option(name: str, default: float, help: str) -> Decorator:
    return click.option(name, type=click.IntRange(1), default=int(default), show_default=True, metavar="N", help=help)


@click.command("serve", cls=Command)
@click.option("--host", default="127.0.0.1", show_default=True, help=f"Beyond loopback, {KEY_VARIABLE} must be set.")
@click.option("--port", type=click.IntRange(0, 65535), default=8000, show_default=True, help="0 picks a free one.")
@_add_limit_option("--max-scans", ServerSettings.max_scans, "Concurrent scans, diffs and checks.")
@_add_limit_option("--max-pages", ServerSettings.max_pages, "Pages that one crawl or audit may fetch.")
@_add_limit_option("--max-upload-mib", ServerSettings.max_upload_bytes / MIB, "The size of an uploaded file.")
@_add_limit_option(
    "--max-memory-mib", ServerSettings.max_memory_bytes / MIB, "Memory for results, uploads and lookups."
)
@_add_limit_option("--keep-minutes", ServerSettings.max_age / 60, "How long a result is kept after its last use.")
@add_read_options("network", "limit", "crawl", without=("follow_links", "max_pages", "max_link_depth"))
def command(
    host: str,
    port: int,
    max_scans: int,
    max_pages: int,
    max_upload_mib: int,
    max_memory_mib: int,
    keep_minutes: int,
    **options: Any,
) -> ExitStatus:
    """Start the web app and the HTTP API.

    \b
      siteatlas serve
      siteatlas serve --port 9000 --allow-private-networks
      SITEATLAS_ACCESS_KEY=a-long-random-key siteatlas serve --host 0.0.0.0
    """
    settings = ServerSettings(
        access_key=os.environ.get(KEY_VARIABLE, "").strip() or None,
        options=drop_unset_options(options),
        max_scans=max_scans,
        max_pages=max_pages,
        max_upload_bytes=max_upload_mib * MIB,
        max_memory_bytes=max_memory_mib * MIB,
        max_age=keep_minutes * 60,
    )
    settings.validate_host(host)
    server, listener = create_server(settings, _release_unused_memory), create_listener(host.strip("[]"), port)
    name = f"[{host.strip('[]')}]" if ":" in host else host
    address = f"http://{name}:{listener.getsockname()[1]}"
    click.echo(f"siteatlas is at {address}/ and its API at {address}/docs. Ctrl-C stops it.", err=True)
    gc.freeze()  # Objects that exist now are permanent, so collections can skip them.
    with suppress(KeyboardInterrupt):  # An interrupt is the normal way to stop a server.
        server.run([listener])
    return ExitStatus.DONE


def _release_unused_memory() -> None:
    """The allocator is tuned for short commands and retains freed memory, which a server must return."""
    gc.collect()
    release_memory()
