"""Apache: mod_rewrite rules that work in a virtual host and in the .htaccess of the document root."""

from collections.abc import Iterator
from math import isqrt

import polars as pl

from siteatlas.redirects.match_conditions import TRACKING_PARAMETER, build_wildcard_target, is_wildcard
from siteatlas.redirects.server_format import RuleSource, ServerFormat
from siteatlas.redirects.servers import pcre
from siteatlas.redirects.servers.apache_rules import parse_rules

_HEADER = """\
# Redirects, written by siteatlas. Include this file in a <VirtualHost>, or use it as the site's top .htaccess.
# S=N skips N rules, so do not add or delete rules within this block.
RewriteEngine On
"""
_ORIGIN_VARIABLES = "%{HTTP:X-Forwarded-Proto}%{REQUEST_SCHEME}://%{HTTP_HOST}"


def find_unsupported_rules() -> dict[str, pl.Expr]:
    return {
        "Apache answers 404 to a path with %2F before it tries any rule": pl.col("path").str.contains("%2F"),
        **pcre.find_undecodable_paths("Apache"),
    }


def format_rules(rules: pl.DataFrame) -> str:
    specificity = ~pl.col("match_raw"), ~pl.col("exact_query"), pcre.build_origin_test() == ""
    wildcards, rules = rules.filter(is_wildcard()), rules.filter(~is_wildcard())
    rules = pcre.add_query_spellings(rules).sort("decoded_path", *specificity, maintain_order=True)
    directives = rules.select(_build_directives()).to_series()
    is_partitioned = len(directives) > pcre.MAX_UNPARTITIONED_RULES
    lines = list(_partition_rules(rules["decoded_path"], directives) if is_partitioned else directives)
    lines += wildcards.select(_build_wildcard_directives()).to_series().to_list()
    # An internal rewrite, such as /about to /about.html, would otherwise reach the rule for /about.html, and loop.
    guard = f'RewriteCond "%{{ENV:REDIRECT_STATUS}}" "."\nRewriteRule "^" "-" [S={len(lines)}]\n'
    return "\n".join([_HEADER + guard, *lines, ""]) if lines else _HEADER


def insert_rules(existing: RuleSource, rules: pl.DataFrame) -> str:
    """The new rules are a block of their own at the top, above any front controller or earlier export."""
    return existing.convert_newlines(format_rules(rules.filter(~pl.col("is_served"))) + "\n") + existing.text


def _build_directives() -> pl.Expr:
    query = pcre.escape_column(pl.col("raw_query"))
    query_pattern = f"^{pcre.LEADING_TRACKING}" + query + f"{pcre.TRAILING_TRACKING}$"
    query_pattern = query_pattern.fill_null(f"^(?:{TRACKING_PARAMETER}(?:&|$))*$")
    raw_query = pl.when("exact_query").then((r"\?" + query).fill_null(r"\??") + r"\x20").otherwise(pl.lit(r"[?\x20]"))
    request_pattern = r"^\S+\x20" + pcre.escape_column(pl.col("raw_path")) + raw_query
    path_pattern = "^/?" + pcre.escape_column(pl.col("decoded_path").str.slice(1)) + "$"
    # Apache would put the request's query after a fragment.
    forwards_query = pl.col("forwards_query") & ~pl.col("location").str.contains("#")
    return pl.concat_str(
        _build_origin_condition(),
        pl.when("match_raw")
        .then('RewriteCond "%{THE_REQUEST}" "' + request_pattern + '"')
        .when("exact_query")
        .then('RewriteCond "%{QUERY_STRING}" "' + query_pattern + '"'),
        pl.format(
            'RewriteRule "{}" "{}" [R=301,L,NE{}]',
            pl.when("match_raw").then(pl.lit("^")).otherwise(path_pattern),
            pl.col("location").str.replace_all(r"[\\%${]", r"\$0"),
            pl.when(forwards_query).then(pl.lit("")).otherwise(pl.lit(",QSD")),
        ),
        separator="\n",
        ignore_nulls=True,
    )


def _build_wildcard_directives() -> pl.Expr:
    pattern = pcre.build_wildcard_pattern(r"([^/?\x5C\x20][^?\x20]*)")
    return pl.concat_str(
        _build_origin_condition(),
        r'RewriteCond "%{THE_REQUEST}" "^\S+\x20' + pattern + r'[?\x20]"',
        'RewriteRule "^" "' + build_wildcard_target("%1") + '" [R=301,L,NE]',
        separator="\n",
        ignore_nulls=True,
    )


def _build_origin_condition() -> pl.Expr:
    origin_test = pcre.build_origin_test()
    return pl.when(origin_test != "").then(f'RewriteCond "{_ORIGIN_VARIABLES}" "^' + origin_test + '"')


def _partition_rules(paths: pl.Series, directives: pl.Series) -> Iterator[str]:
    """Apache tries rules in order, so each run of sorted rules starts with a rule that skips it for other paths."""
    block_size = isqrt(len(paths))
    for start in range(0, len(paths), block_size):
        block = directives.slice(start, block_size)
        first, last = paths[start][1:], paths[start + len(block) - 1][1:]
        prefix = pcre.get_common_prefix(first, last)
        next_byte = pcre.format_byte_range(first[len(prefix)], last[len(prefix)]) if first != prefix else ""
        yield f'RewriteRule "!^/?{pcre.escape_text(prefix)}{next_byte}" "-" [S={len(block)}]'
        yield from block


APACHE = ServerFormat(
    parse_rules=parse_rules,
    insert_rules=insert_rules,
    inserts_first=True,
    format_rules=format_rules,
    find_unsupported_rules=find_unsupported_rules,
)
