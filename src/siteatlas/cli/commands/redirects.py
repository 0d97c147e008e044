"""`siteatlas redirects`."""

import sys
from pathlib import Path
from typing import Any
lazy import json

import click
from click.core import ParameterSource

import siteatlas
from siteatlas.cli.console import ExitStatus, get_exit_status, print_note, print_problems, show_progress
from siteatlas.cli.parameters import (
    SOURCE,
    Command,
    add_read_options,
    choose_format,
    drop_unset_options,
    open_output,
    read_standard_input,
    write_text,
)
from siteatlas.core.files import record_input, reject_input_overwrite
from siteatlas.core.text import escape_unprintable, format_count
from siteatlas.redirects import PLATFORMS, SERVERS
lazy from siteatlas.migration.plan import RedirectPlan
lazy from siteatlas.migration.sheet_merge import merge_sheet
lazy from siteatlas.model.sources import Source
lazy from siteatlas.output.tables import write_csv
lazy from siteatlas.output.workbook import write_xlsx
lazy from siteatlas.redirects.problem_kinds import RedirectProblemKind

SHEET_FORMATS = ("csv", "xlsx", "json")
REPORT_FORMATS = ("text", "json", "csv", "xlsx")
_FORMAT_BY_FILE_NAME = {"vercel.json": "vercel", ".htaccess": "apache"}
_PROPOSAL_OPTIONS = ("preview", "domain_move", "pages", "also", "redirects", "platform", "map")
_MAX_LISTED_PAIRS = 1000


@click.command("redirects", cls=Command, merged_inputs=("redirects",))
@click.argument("before", required=False, type=SOURCE)
@click.argument("after", required=False, type=SOURCE)
@click.option(
    "--from-sheet",
    type=click.Path(dir_okay=False, allow_dash=True),
    help="Read a reviewed sheet, CSV or Excel, instead of proposing. It needs the columns from and to.",
)
@click.option("--preview", is_flag=True, help="AFTER is a preview of BEFORE: redirects stay on BEFORE's origin.")
@click.option("--domain-move", is_flag=True, help="The site is moving: redirects go to AFTER's origin.")
@click.option(
    "--pages", is_flag=True, help="Fetch the pages and match on their content. Local builds and crawls need no option."
)
@click.option(
    "--also",
    type=SOURCE,
    multiple=True,
    help="More old URLs and their traffic: a crawl, an analytics export or an access log. Repeatable.",
)
@click.option(
    "--redirects",
    metavar="FILE",
    help="The site's existing rules: a sheet, _redirects, netlify.toml, vercel.json, Apache or nginx.",
)
@click.option(
    "--platform",
    type=click.Choice(PLATFORMS),
    help="The host that reads the _redirects file. By default, the project's files decide.",
)
@click.option("--map", metavar="FROM=TO", multiple=True, help="Your own prefix rule, such as /blog=/news. Repeatable.")
@click.option(
    "--patterns", is_flag=True, help="Export one wildcard rule for many redirects, where it matches no live page."
)
@click.option("--include-review", is_flag=True, help="Export or verify the rows marked review, as well as the sure.")
@click.option("--verify", is_flag=True, help="Request each old URL, and report how it is redirected.")
@click.option("--against", metavar="URL", help="With --verify, ask this server instead of the old URLs' own.")
@click.option(
    "-f",
    "--format",
    type=click.Choice((*SHEET_FORMATS, *SERVERS, "text"), case_sensitive=False),
    help="A sheet (csv, the default) or a server's rules. With --verify: text (the default), json, csv or xlsx.",
)
@click.option(
    "-o",
    "--output",
    type=click.Path(dir_okay=False, allow_dash=True),
    help="Write to this file. Without -f, its extension decides the format.",
)
@add_read_options("source", "filter", "crawl", "network", "limit")
def command(
    before: Source | None,
    after: Source | None,
    from_sheet: str | None,
    patterns: bool,
    include_review: bool,
    verify: bool,
    against: str | None,
    format: str | None,
    output: str | None,
    **options: Any,
) -> ExitStatus:
    """Propose, export and verify redirects for removed pages.

    \b
      siteatlas redirects example.com dist/ -o redirects.xlsx
      siteatlas redirects example.com dist/ --also access.log --redirects .htaccess -o redirects.csv
      siteatlas redirects example.com preview.example.net --preview -f netlify
      siteatlas redirects --from-sheet redirects.xlsx -f nginx -o redirects.conf
      siteatlas redirects dist/ --from-sheet redirects.xlsx --patterns -f netlify -o dist/_redirects
      siteatlas redirects --from-sheet redirects.xlsx --verify --against staging.example.com

    The status is 1 if a redirect fails verification, and 3 if a read was incomplete or a pair was left out.
    """
    context = click.get_current_context()

    def is_from_config(name: str) -> bool:
        return context.get_parameter_source(name) is ParameterSource.DEFAULT_MAP

    # A settings file serves every step of a migration, so a setting that does not apply to this one is ignored.
    if against and not verify and not is_from_config("against"):
        raise click.UsageError("--against goes with --verify")
    format = _select_format(format, output, verify)
    if patterns and format not in SERVERS and not is_from_config("patterns"):
        raise click.UsageError("--patterns goes with a server's format")
    proposal_options = {name: options.pop(name) for name in _PROPOSAL_OPTIONS}
    for name in filter(is_from_config, _PROPOSAL_OPTIONS):
        if from_sheet is not None or (name == "platform" and not proposal_options["redirects"]):
            del proposal_options[name]
    if output and proposal_options.get("redirects") and (verify or format == "json"):  # These outputs are not merged.
        record_input(proposal_options["redirects"])
        reject_input_overwrite(output)
    keywords = drop_unset_options(options)
    sheet = read_standard_input() if from_sheet == "-" else from_sheet
    if sheet is not None and after is None:
        before, after = None, before
    with show_progress() as on_progress:
        plan = siteatlas.plan_redirects(
            before, after, from_sheet=sheet, on_progress=on_progress, **proposal_options, **keywords
        )
    for note in plan.notes:
        print_note(note)
    if verify or format in SERVERS:
        _print_skipped_rows(plan.summary, include_review)
    if verify:
        return _write_verification(plan, format, output, against=against, include_review=include_review, **keywords)
    if format in SERVERS:
        return _write_export(plan, format, output, include_review=include_review, patterns=patterns)
    return _write_sheet(plan, format, output)


def _select_format(format: str | None, output: str | None, verify: bool) -> str:
    formats = REPORT_FORMATS if verify else (*SHEET_FORMATS, *SERVERS)
    if format and format not in formats:
        raise click.UsageError(f"{'with' if verify else 'without'} --verify, choose -f from {', '.join(formats)}")
    name = Path(output or "").name
    if not (format or verify) and (name == "_redirects" or name.endswith((".conf", ".map", ".toml"))):
        raise click.UsageError(f"say which server {name} is for, with -f: {', '.join(SERVERS)}")
    return choose_format(format or (None if verify else _FORMAT_BY_FILE_NAME.get(name)), output, formats)


def _print_skipped_rows(summary: dict[str, int], include_review: bool) -> None:
    if summary["review"] and not include_review:
        proposals = format_count(summary["review"], "proposal")
        print_note(
            f"left for review: {proposals}; edit the target or the status in the sheet, or pass --include-review"
        )
    if summary["none"]:
        print_note(f"no target, so no redirect: {format_count(summary['none'], 'old URL')}")
    if not any(summary.values()):
        print_note("there are no old URLs to redirect")


def _write_sheet(plan: RedirectPlan, format: str, output: str | None) -> ExitStatus:
    merged, notes = merge_sheet(plan, Path(output), format) if output and output != "-" else (None, [])
    with open_output(output) as file:
        if merged is not None:
            file.write(merged)
        elif format == "json":
            file.write(f"{json.dumps(plan.to_dict(), ensure_ascii=False)}\n".encode())
        else:
            (plan.write_csv if format == "csv" else plan.write_xlsx)(file)
    for note in notes:
        print_note(note)
    print_problems(plan.problems)
    summary = f"{format_count(len(plan), 'old URL')}: {plan}"
    _print_summary(summary, plan.complete, always=plan.traffic_covered is not None)
    return get_exit_status(plan.complete)


def _write_export(plan: RedirectPlan, server: str, output: str | None, **keywords: bool) -> ExitStatus:
    export = plan.export(server, merge_into=None if output == "-" else output, **keywords)
    with open_output(output) as file:
        file.write(export.text.encode(errors="surrogateescape"))  # The merged file's own bytes are kept as they are.
    for note in export.notes:
        print_note(note)
    print_problems([problem for problem in export.problems if problem.kind != RedirectProblemKind.LEFT_OUT])
    for (reason,), rows in export.left_out.group_by("reason", maintain_order=True):
        lines = [f"  {source} → {target}" for source, target, _ in rows.head(_MAX_LISTED_PAIRS).iter_rows()]
        lines += [f"  and {rows.height - _MAX_LISTED_PAIRS:,} more"] if rows.height > _MAX_LISTED_PAIRS else []
        click.echo("\n".join(map(escape_unprintable, [f"left out ({rows.height:,}): {reason}", *lines])), err=True)
    left_out = f", {export.left_out.height:,} left out" if export.left_out.height else ""
    _print_summary(f"{format_count(export.count, 'redirect')} for {server}{left_out}", export.complete)
    return get_exit_status(export.complete)


def _write_verification(plan: RedirectPlan, format: str, output: str | None, **keywords: Any) -> ExitStatus:
    with show_progress() as on_progress:
        result = siteatlas.verify_redirects(plan, on_progress=on_progress, **keywords)
    if format in ("text", "json"):
        write_text(result.to_text() if format == "text" else json.dumps(result.to_dict(), ensure_ascii=False), output)
    else:
        with open_output(output) as file:
            write_csv([result.table], file) if format == "csv" else write_xlsx({"Verification": [result.table]}, file)
    print_problems(result.problems)
    if format != "text" or output or not result.complete:
        _print_summary(str(result), result.complete)
    return get_exit_status(result.complete, not result.failures.is_empty())


def _print_summary(text: str, complete: bool, *, always: bool = False) -> None:
    """A complete run prints its summary only on a terminal, unless `always`."""
    if always or not complete or sys.stderr.isatty():
        click.echo(text if complete else f"{text}: {click.style('INCOMPLETE', 'red', bold=True)}", err=True)
