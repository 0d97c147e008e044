"""The `[[redirects]]` of `netlify.toml`."""

import json
import tomllib
from typing import Any

from siteatlas.core.errors import Code, ProblemLog, SitemapError
from siteatlas.redirects.problem_kinds import RedirectProblemKind
from siteatlas.redirects.rules import RedirectRule
from siteatlas.redirects.server_format import RuleSource
from siteatlas.redirects.servers.netlify import build_rule
from siteatlas.redirects.servers.redirects_file import iter_rule_lines


def load_config(source: RuleSource) -> dict[str, Any]:
    try:
        return tomllib.loads(source.text)
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise SitemapError(Code.INVALID_INPUT, f"not valid TOML: {error}", source.name) from None


def parse_tables(source: RuleSource, log: ProblemLog) -> list[RedirectRule]:
    """A rule's `line` is its position among the tables."""
    if not isinstance(tables := load_config(source).get("redirects", []), list):
        raise SitemapError(Code.INVALID_INPUT, "each redirect must be a [[redirects]] table", source.name)
    rules = []
    for position, table in enumerate(tables, 1):
        try:
            path, target = table.get("from", table.get("origin")), table.get("to", table.get("destination"))
            query = table.get("query", table.get("params", table.get("parameters", {})))
            status, forced = int(table.get("status", 301)), table.get("force", False)
            query = {name: str(value) if type(value) is int else value for name, value in query.items()}
            if not isinstance(forced, bool):
                raise ValueError("force must be true or false, with no quotes")
            if not all(isinstance(value, str) for value in (path, target, *query.values())):
                raise ValueError("from, to and the values of query must be strings")
            is_conditional = bool(table.get("conditions"))
            rules.append(
                build_rule(position, path, query, target, status, forced=forced, is_conditional=is_conditional)
            )
        except (AttributeError, OverflowError, TypeError, ValueError) as error:
            cause = error if isinstance(error, ValueError) else "a field has the wrong type"
            log.add_problem(
                Code.INVALID_INPUT, RedirectProblemKind.INVALID, f"Netlify ignores redirect {position}: {cause}"
            )
    return rules


def convert_to_tables(exported_text: str) -> list[str]:
    """Return the lines of the `[[redirects]]` tables for an exported `_redirects` file."""
    lines = []
    for _, (source, *fields, target, status) in iter_rule_lines(exported_text):
        lines += ["[[redirects]]", f"from = {_quote_string(source)}", f"to = {_quote_string(target)}", "status = 301"]
        if fields:
            pairs = (" = ".join(map(_quote_string, field.split("="))) for field in fields)
            lines.append(f"query = {{{', '.join(pairs)}}}")
        lines += ["force = true"] * status.endswith("!")
    return lines


def _quote_string(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)
