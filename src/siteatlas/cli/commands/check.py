from typing import Any

import click

import siteatlas
from siteatlas.audit.options import DEFAULT_CRAWLER, DEFAULT_MAX_DROP, FAIL_ON_CHOICES
from siteatlas.cli.console import (
    ExitStatus,
    get_exit_status,
    print_note,
    print_problems,
    should_use_color,
    show_progress,
)
from siteatlas.cli.parameters import (
    SOURCE,
    Command,
    add_output_options,
    add_read_options,
    choose_format,
    drop_unset_options,
    open_output,
)
lazy from siteatlas.model.sources import Source
lazy from siteatlas.reports.audit_formats import write_audit

FORMATS = ("text", "json", "markdown", "csv", "xlsx", "html", "github", "junit")


@click.command("check", cls=Command)
@click.argument("source", type=SOURCE)
@add_output_options(*FORMATS)
@click.option("--select", metavar="RULES", multiple=True, help="Run only these rules: names, globs or groups.")
@click.option("--ignore", metavar="RULES", multiple=True, help="Do not run these rules.")
@click.option("--fail-on", type=click.Choice(FAIL_ON_CHOICES), help="Lowest severity for status 1.  [default: error]")
@click.option("--accept", type=click.Path(dir_okay=False), help="An earlier JSON report. Only new occurrences fail.")
@click.option("--baseline", type=SOURCE, help="An earlier state of the site, to compare the URL count with.")
@click.option("--max-drop", metavar="PERCENT", type=float, help=f"Allowed decrease.  [default: {DEFAULT_MAX_DROP:g}]")
@click.option("--crawl", metavar="FILE", type=SOURCE, help="A crawler's export or a saved crawl, to compare with.")
@click.option("--pages", is_flag=True, help="Also fetch each listed page or, in a build directory, read its file.")
@click.option("--sample", metavar="N", type=int, help="As --pages, for N pages distributed over the site's sections.")
@click.option("--rate", metavar="N", type=float, help="Request at most N pages per second.")
@click.option("--crawler", metavar="NAME", help=f"User agent for robots.txt and noindex.  [default: {DEFAULT_CRAWLER}]")
@click.option("--verified-host", metavar="HOST", multiple=True, help="A host that any of the sitemaps may list.")
@add_read_options("source", "filter", "crawl", "external", "network", "limit")
def command(source: Source, format: str | None, output: str | None, **options: Any) -> ExitStatus:
    """Audit a site's sitemaps, and the pages that they list.

    \b
      siteatlas check example.com
      siteatlas check example.com --pages --sample 500 -o audit.xlsx
      siteatlas check example.com --follow-links
      siteatlas check dist/ --pages --fail-on warning --accept known.json

    `siteatlas rules` lists and explains the rules.
    """
    format, is_stdout = choose_format(format, output, FORMATS), output in (None, "-")
    with open_output(output) as file:
        with show_progress() as on_progress:
            audit = siteatlas.check(source, on_progress=on_progress, **drop_unset_options(options))
        write_audit(audit, format, file, color=should_use_color(output))
    print_problems(audit.problems)
    for note in (*audit.notes, *([] if is_stdout else [audit.headline])):
        print_note(note)
    return ExitStatus.FAILED if audit.nothing_read else get_exit_status(audit.complete, bool(audit.failing))
