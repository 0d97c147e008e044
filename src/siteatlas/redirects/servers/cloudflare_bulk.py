"""Cloudflare's Bulk Redirects CSV, which has no header."""

import csv
import re
from urllib.parse import unquote

import polars as pl

from siteatlas.core.errors import Code, SitemapError
from siteatlas.redirects.match_conditions import PORT_PATTERN, find_hostless_rules
from siteatlas.redirects.rule_set import RuleSet, SiteContent
from siteatlas.redirects.rules import RequestUrl, RuleResponse
from siteatlas.redirects.server_format import RuleSource, ServerFormat


def parse_rules(source: RuleSource) -> RuleSet:
    """Each row is read as a rule for one URL. The flags for subdomains and subpaths are ignored."""
    responses: dict[str, RuleResponse] = {}
    for line_number, line in enumerate(source.text.split("\n"), 1):
        if line.strip():
            try:
                url, target, status = [*next(csv.reader([line])), ""][:3]
                responses.setdefault(_get_url_key(url), RuleResponse(int(status or 301), line_number, target))
            except ValueError, csv.Error:
                raise SitemapError(Code.INVALID_INPUT, f"line {line_number} is not SOURCE,TARGET[,STATUS…]") from None

    def route_request(url: RequestUrl, site: SiteContent) -> RuleResponse | None:
        key = unquote(url.host + url.path)
        return responses.get(f"{url.scheme}://{key}") or responses.get(key)

    return RuleSet(route_request, serves_several_hosts=True)


def _get_url_key(url: str) -> str:
    return unquote(url.strip()) + ("" if re.search("[^/]/(?!/)", url) else "/")


def insert_rules(existing: RuleSource, rules: pl.DataFrame) -> str:
    """The sources of a list must be unique, so a new row replaces the row that matches its source."""
    rules = rules.filter(~pl.col("is_served"))
    replaced_lines = set(rules["blocking_line"])
    lines = enumerate(existing.text.removesuffix("\n").split("\n"), 1)
    kept_text = "".join(f"{line}\n" for line_number, line in lines if line_number not in replaced_lines)
    return kept_text + existing.convert_newlines(format_rules(rules))


def find_unsupported_rules() -> dict[str, pl.Expr]:
    return {
        **find_hostless_rules(pl.lit(True)),
        "Cloudflare Bulk Redirects cannot match a port": pl.col("host").str.contains(PORT_PATTERN),
        "Cloudflare Bulk Redirects cannot match a query": pl.col("query").is_not_null() | pl.col("shadows_page"),
    }


def format_rules(rules: pl.DataFrame) -> str:
    scheme = pl.when("only_scheme").then(pl.col("scheme") + "://")
    return rules.select(
        source=pl.concat_str(scheme, "host", "raw_path", ignore_nulls=True),
        target="target",
        status=301,
        preserve_query=pl.col("forwards_query").cast(pl.String).str.to_uppercase(),
    ).write_csv(include_header=False)


CLOUDFLARE_BULK = ServerFormat(
    parse_rules=parse_rules,
    insert_rules=insert_rules,
    supports_wildcards=False,
    format_rules=format_rules,
    find_unsupported_rules=find_unsupported_rules,
)
