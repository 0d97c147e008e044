from pathlib import Path
from typing import Any

import click

import siteatlas
from siteatlas.batch.job import DEFAULT_IN_FLIGHT, DEFAULT_SITE_BYTES, DEFAULT_SITE_TIMEOUT
from siteatlas.cli.console import ExitStatus, print_note, print_problems, show_progress
from siteatlas.cli.parameters import Command, add_read_options, drop_unset_options, read_standard_input
from siteatlas.core.text import escape_unprintable
lazy from siteatlas.model.sources import Upload


@click.command("batch", cls=Command)
@click.argument("sites", metavar="SITES_FILE", type=click.Path(allow_dash=True))
@click.option("-o", "--output", metavar="DIR", required=True, help="The dataset's directory, or any fsspec URL.")
@click.option("--retry-failed", is_flag=True, help="Rescan the sites that failed or are incomplete.")
@click.option("--column", metavar="NAME", help="The table column that holds the sites, by name or by number.")
@click.option(
    "--site-timeout", type=float, metavar="SECONDS", help=f"Timeout for one site.  [default: {DEFAULT_SITE_TIMEOUT:g}]"
)
@click.option(
    "--max-total-bytes", type=int, metavar="BYTES", help=f"Decoded bytes per site.  [default: {DEFAULT_SITE_BYTES:,}]"
)
@click.option("--processes", type=int, metavar="N", help="Worker processes.  [default: one per core]")
@click.option(
    "--in-flight", type=int, metavar="N", help=f"Concurrent hosts per process.  [default: {DEFAULT_IN_FLIGHT}]"
)
@click.option("--scheduler", metavar="ADDRESS", help="Run on the Dask cluster of this scheduler: tcp://HOST:PORT.")
@add_read_options("crawl", "filter", "select", "columns", "network", "limit", without=["max_total_bytes"])
def command(sites: str, output: str, **options: Any) -> ExitStatus:
    """Scan many sites into one Parquet dataset.

    SITES_FILE has a domain or URL on each line, or in a column of a table. DIR/entries holds the URLs, and DIR/sites a
    row for each site. robots.txt is obeyed, and filters and limits apply to each site. A rerun resumes. The exit
    status is 0 once every site has its row, whatever its outcome.

    \b
      siteatlas batch domains.txt -o crawl
      siteatlas batch domains.txt -o crawl --retry-failed
      siteatlas batch companies.csv --column website -o s3://bucket/crawl --scheduler tcp://head:8786
    """
    source = Upload(read_standard_input(), "<stdin>") if sites == "-" else Path(sites)
    with show_progress() as on_progress:
        batch = siteatlas.scan_many(source, output, on_progress=on_progress, **drop_unset_options(options))
    print_problems(batch.list_failures())
    for note in batch.notes:
        print_note(note)
    if not batch.complete:
        print_note(f"{batch.output}/sites has the outcome of each site; --retry-failed rescans the failures")
    click.echo(escape_unprintable(batch.summary), err=True)
    return ExitStatus.DONE
