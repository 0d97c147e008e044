from pathlib import Path
from typing import Any

import click

import siteatlas
from siteatlas.cli.console import ExitStatus, print_error, print_note, print_problems, show_progress
from siteatlas.cli.parameters import SOURCE, Command, add_read_options, drop_unset_options, write_text
from siteatlas.core.errors import SitemapError
from siteatlas.core.text import escape_unprintable
lazy from siteatlas.model.sources import Source
lazy from siteatlas.writing.invalid_rows import convert_to_problems
lazy from siteatlas.writing.result import WriteProblemKind

_OVERFLOW_HINT = "siteatlas check audits the source"


@click.command("write", cls=Command)
@click.argument("sources", metavar="SOURCE...", nargs=-1, required=True, type=SOURCE)
@click.option(
    "-o", "--output", required=True, metavar="DIR", type=click.Path(path_type=Path), help="The output directory."
)
@click.option(
    "--base-url",
    required=True,
    metavar="URL",
    help="The URL of that directory. Relative URLs are resolved against it.",
)
@click.option(
    "-f", "--format", type=click.Choice(("xml", "text"), False), help="The format of the parts.  [default: xml]"
)
@click.option("--gzip", is_flag=True, help="Compress the parts. sitemap.xml is then their index, and stays plain.")
@click.option(
    "--split-by", type=click.Choice(("section",)), help="Give each top-level directory of the site its own parts."
)
@click.option("--max-urls", type=int, metavar="N", help="Maximum URLs in one file.  [default: 50,000]")
@click.option("--previous", type=SOURCE, help="Entries with no date keep the one that they have here.")
@click.option("--from-html", is_flag=True, help="List the indexable HTML pages of a build directory.")
@click.option(
    "--verified-host", multiple=True, metavar="HOST", help="Accept URLs on this host too, for cross-submission."
)
@click.option("--skip-invalid", is_flag=True, help="Omit invalid rows, and list them.")
@click.option("--drop-extensions", is_flag=True, help="Omit the extensions that cannot be carried over.")
@add_read_options("source", "filter", "select", "crawl", "network", "limit", without=("base_url", "limit", "unique"))
def command(sources: tuple[Source, ...], output: Path, **options: Any) -> ExitStatus:
    """Write, merge, split or repair sitemaps.

    The root file is always sitemap.xml, and the line for robots.txt is printed. A run that fails replaces nothing.

    \b
      siteatlas write urls.csv -o public --base-url https://example.com
      siteatlas write old.xml shop.xml -o public --base-url https://example.com --gzip
      siteatlas write dist --from-html -o dist --base-url https://example.com --previous example.com
    """
    try:
        with show_progress() as on_progress:
            keywords = drop_unset_options(options)
            written = siteatlas.write(sources[0], output, merge=sources[1:], on_progress=on_progress, **keywords)
    except SitemapError as error:
        # The error's message already contains that of its first problem.
        print_problems([problem for problem in error.problems if problem.message not in error.message], _OVERFLOW_HINT)
        print_error(f"{error} [{error.code}]")
        return ExitStatus.INCOMPLETE if error.kind == WriteProblemKind.INCOMPLETE else ExitStatus.FAILED
    for problem in convert_to_problems(written.skipped):
        click.echo(f"skipped: {escape_unprintable(problem.message)}", err=True)
    print_problems(written.problems, _OVERFLOW_HINT)
    for note in written.notes:
        print_note(note)
    click.echo(f"{escape_unprintable(written.summary)}. The line for robots.txt:", err=True)
    write_text(written.robots_line, None)
    return ExitStatus.DONE
