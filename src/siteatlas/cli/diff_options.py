"""The options and the exit status of the commands that compare."""

from collections.abc import Callable
from typing import Any

import click

from siteatlas.cli.console import ExitStatus, get_exit_status, print_problems
from siteatlas.cli.parameters import Decorator, SharedOption
lazy from siteatlas.comparison.options import COMPARED_FIELDS
lazy from siteatlas.comparison.renderers.text import render_gate_lines
lazy from siteatlas.comparison.result import Diff
lazy from siteatlas.gates.diff_gate import GATE_NAMES
lazy from siteatlas.redirects import PLATFORMS

_HEADINGS = {
    "gate": "Gates",
    "fields": "Comparison",
    "pages": "Comparison",
    "environments": "Environments",
    "identity": "URL identity",
}
# Each option's group, flag, metavar (empty for a switch, ending in "..." if it repeats) and help.
_OPTIONS = (
    ("gate", "--fail-on", "GATE...", "Exit 1 for: removed, added, changed, duplicates, any (of those), unredirected."),
    ("gate", "--max-removed", "N|N%", "Exit 1 if more pages than this were removed."),
    ("gate", "--allow", "FILE", "Intended removals: a URL, a path or a pattern on each line."),
    ("gate", "--redirects", "FILE", "Check unredirected against this sheet or rule file, not against the server."),
    ("gate", "--platform", "NAME", "The host that reads a _redirects file: netlify or cloudflare-pages."),
    (
        "fields",
        "--ignore",
        "FIELD...",
        "Do not compare lastmod, changefreq, priority, hreflang, images, videos or news.",
    ),
    ("fields", "--lexical", "", "Compare only the text of lastmod, changefreq and priority."),
    ("fields", "--no-moves", "", "Skip move detection."),
    ("pages", "--pages", "", "Fetch pages, and use their content to detect moves."),
    ("environments", "--exact-origin", "", "Do not count the two sources' origins as one."),
    ("environments", "--map", "FROM=TO...", "Count an origin, a URL prefix or a path prefix as another."),
    ("environments", "--preview", "", "AFTER is a preview of BEFORE, so redirects stay on BEFORE's origin."),
    ("environments", "--domain-move", "", "The site is moving to AFTER's origin. Implies --exact-origin."),
    ("identity", "--keep-hash", "", "A #fragment makes a different page."),
    ("identity", "--sort-query", "", "Ignore the order of query parameters."),
    ("identity", "--strip-trailing-slash", "", "Ignore a slash at the end of a path."),
    ("identity", "--lowercase-path", "", "Ignore the case of a path."),
    ("identity", "--remove-query-params", "NAMES...", "Ignore these query parameters. Globs work: 'utm_*'."),
)


def add_diff_options(*groups: str) -> Decorator:
    """Add the options of `groups`, or of all. They are named as the fields of `DiffGate` and `ComparisonOptions`."""

    def decorate_command(command: Callable[..., Any]) -> Callable[..., Any]:
        for group, flag, metavar, help_text in reversed(_OPTIONS):
            settings: dict[str, Any] = {"metavar": metavar.removesuffix("..."), "multiple": metavar.endswith("...")}
            settings = settings if metavar else {"is_flag": True}
            if flag in ("--fail-on", "--ignore", "--platform"):
                settings["shell_complete"] = _complete_name
            if not groups or group in groups:
                click.option(flag, cls=SharedOption, heading=_HEADINGS[group], help=help_text, **settings)(command)
        return command

    return decorate_command


def _complete_name(_: click.Context, parameter: click.Parameter, prefix: str) -> list[str]:
    names = {"fail_on": GATE_NAMES, "ignore": COMPARED_FIELDS, "platform": PLATFORMS}[parameter.name or ""]
    return [name for name in names if name.startswith(prefix)]


def report_diff_status(diff: Diff, *, shown: bool = False) -> ExitStatus:
    """Print problems and gate failures to standard error. `shown` means that the terminal has the text report."""
    print_problems([problem for problem in diff.problems if not (shown and problem.lost)])
    for line in () if shown or diff.passed else render_gate_lines(diff):
        click.echo(line, err=True)
    return get_exit_status(diff.complete and (not diff.verdict or diff.verdict.complete), not diff.passed)
