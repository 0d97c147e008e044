import json
from pathlib import Path
from typing import Any

import click

import siteatlas
from siteatlas.cli.console import ExitStatus, get_exit_status, print_note, print_problems
from siteatlas.cli.parameters import SOURCE, Command, add_read_options, drop_unset_options, write_text
from siteatlas.core.text import escape_unprintable
lazy from siteatlas.model.sources import Source
lazy from siteatlas.submission.indexnow_key import make_indexnow_key


@click.group("submit")
def command() -> None:
    """Submit a sitemap or changed URLs to search engines.

    \b
      siteatlas submit google https://example.com/sitemap.xml --credentials key.json
      siteatlas submit indexnow example.com --since before.parquet --key-file public
    """


@command.command("google", cls=Command)
@click.argument("sitemap_url")
@click.option("--status", is_flag=True, help="Show whether it was processed, with its errors and warnings.")
@click.option("--delete", is_flag=True, help="Remove it from Search Console's list.")
@click.option(
    "--property",
    metavar="SITE",
    help="A URL prefix, or sc-domain:DOMAIN.  [default: the closest in the account's list]",
)
@click.option(
    "--credentials",
    metavar="FILE",
    help="A service account's JSON key.  [default: $GOOGLE_APPLICATION_CREDENTIALS, or gcloud's login]",
)
@click.option("--endpoint", metavar="URL", help="The API's URL, for a gateway or a mock.")
@click.option("--dry-run", is_flag=True, help="Say what would be done, and make no request.")
@click.option(
    "-f", "--format", type=click.Choice(("text", "json"), False), help="The result's format.  [default: text]"
)
@add_read_options("network", without=("allow_insecure_redirects", "concurrency", "auth", "strict"))
def submit_to_google(sitemap_url: str, format: str | None, **options: Any) -> ExitStatus:
    """Submit a sitemap to Search Console, see its status, or delete it.

    \b
      siteatlas submit google https://example.com/sitemap.xml --credentials key.json
      siteatlas submit google https://example.com/sitemap.xml --status -f json
    """
    result = siteatlas.submit_google(sitemap_url, **drop_unset_options(options))
    write_text(json.dumps(result.to_dict(), indent=2) if format == "json" else result.to_text(), None)
    return ExitStatus.DONE


@command.command("indexnow", cls=Command)
@click.argument("source", required=False, type=SOURCE)
@click.option("--since", metavar="BEFORE", type=SOURCE, help="Send only what was added, changed or removed since then.")
@click.option("--key", metavar="KEY", help="The key. Other users may see an argument.  [default: $INDEXNOW_KEY]")
@click.option("--key-file", metavar="PATH", help="Take the key from this file, or from this directory's key file.")
@click.option("--key-location", metavar="URL", help="Where the key file is served.  [default: /KEY.txt on each host]")
@click.option(
    "--make-key",
    metavar="DIR",
    type=click.Path(path_type=Path),
    help="Only put a key file into this directory, unless it has one. Takes no SOURCE.",
)
@click.option("--no-verify", is_flag=True, help="Do not fetch the key file first.")
@click.option("--endpoint", metavar="URL", help="One engine's URL, or a mock's.  [default: api.indexnow.org]")
@click.option("--dry-run", is_flag=True, help="Print the URLs, and send nothing. Needs no key.")
@add_read_options("source", "filter", "crawl", "network", "limit")
def submit_to_indexnow(source: Source | None, make_key: Path | None, **options: Any) -> ExitStatus:
    """Send URLs to Bing, Yandex and the other IndexNow engines.

    \b
      siteatlas submit indexnow --make-key public
      siteatlas submit indexnow example.com --since before.parquet --key-file public
      siteatlas submit indexnow dist --since example.com --dry-run
    """
    if (source is None) == (make_key is None):
        raise click.UsageError("give a SOURCE, or else --make-key DIR: a key file must be deployed before it is used")
    if make_key:
        return _make_key_file(make_key, options["key"], options["dry_run"])
    assert source is not None
    result = siteatlas.submit_indexnow(source, **drop_unset_options(options))
    if result.dry_run:
        write_text(result.urls["url"].str.join("\n").item(), None)
    print_problems(result.problems, overflow_hint="siteatlas check audits the source")
    for note in result.notes:
        print_note(note)
    click.echo(result.summary, err=result.dry_run)
    return get_exit_status(result.complete)


def _make_key_file(directory: Path, key: str | None, dry_run: bool) -> ExitStatus:
    name = escape_unprintable(str(directory))
    if dry_run:
        write_text(f"Would put a key file into {name}", None)
    else:
        make_indexnow_key(directory, key)
        write_text(f"The key file is in {name}. Deploy it at the site's root, then submit with --key-file {name}", None)
    return ExitStatus.DONE
