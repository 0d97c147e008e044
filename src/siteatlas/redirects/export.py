"""Write rules for one server, and report each pair that its format cannot express."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import polars as pl

from siteatlas.core.errors import Code, Problem, SitemapError
from siteatlas.core.results import Result
from siteatlas.core.text import format_count
from siteatlas.redirects import FILE_NAMES
from siteatlas.redirects.chains import collapse_chains, join_urls
from siteatlas.redirects.match_conditions import add_match_conditions, is_wildcard, is_written
from siteatlas.redirects.problem_kinds import RedirectProblemKind
from siteatlas.redirects.server_format import RuleSource, ServerFormat
from siteatlas.redirects.servers import get_server_format
from siteatlas.redirects.url_parts import split_urls
lazy from siteatlas.redirects.merging import merge_rules
lazy from siteatlas.redirects.wildcards import WildcardContext, select_wildcards

_MAX_URL_LENGTH = 8000  # Servers refuse a request line of over 8 KB.


@dataclass(frozen=True, eq=False, repr=False)
class Export(Result):
    """A server's configuration. It is `complete` if the plan was, and no pair is missing from `text`."""

    server: str
    text: str
    count: int
    left_out: pl.DataFrame
    """The pairs that the format cannot express: `from`, `to` and `reason`."""

    @property
    def file_name(self) -> str:
        """The usual name of a file in this format."""
        return FILE_NAMES[self.server]

    def __str__(self) -> str:
        return self.text

    def __repr__(self) -> str:
        return f"<Export: {format_count(self.count, 'redirect')}, {self.left_out.height:,} left out>"


def export_pairs(
    pairs: pl.DataFrame,
    server: str,
    live_urls: pl.Series,
    existing: RuleSource | None = None,
    wildcard_context: WildcardContext | None = None,
) -> Export:
    """Write `from` and `to` as rules that match none of `live_urls`, merged into `existing` if there is one."""
    server_format = get_server_format(server)
    with _name_unchanged_file(existing):
        pairs = server_format.normalize_pairs(existing, pairs) if existing else pairs
        needs_sources = wildcard_context or server_format.inserts_first
        sources = server_format.parse_rules(existing).list_sources() if existing and needs_sources else ()
        existing_sources = pl.Series(list(sources), dtype=pl.String)
    if server_format.inserts_first:  # A new rule for /p must not hide an existing one for /p?id=1, or for any query.
        live_urls = pl.concat([live_urls, existing_sources.str.replace(r"\?$", "?any")])
    collapsed, problems = collapse_chains(pairs)
    rules = add_match_conditions(collapsed, live_urls.filter(live_urls.str.contains("?", literal=True)))
    url_length = pl.max_horizontal(pl.col("key", "target").str.len_bytes())
    tests = {
        "a wildcard in a sheet is not exported: list each URL": pl.col("key").str.ends_with("/*"),
        **server_format.find_unsupported_rules(),
        f"servers refuse a URL of over {_MAX_URL_LENGTH:,} characters": url_length > _MAX_URL_LENGTH,
    }
    rules = rules.with_columns(reason=pl.coalesce(pl.when(test).then(pl.lit(reason)) for reason, test in tests.items()))
    rules = rules.with_columns(wildcard_index=pl.lit(None, pl.Int32))
    notes: tuple[str, ...] = ()
    if wildcard_context:
        rules, notes = _add_wildcards(rules, server_format, wildcard_context, existing_sources)
    if limit := server_format.max_rule_count:
        is_counted = pl.col("reason").is_null() & pl.col("wildcard_index").is_null()
        excess = pl.when(is_counted & (is_counted.cum_sum() + is_wildcard().sum() > limit))
        rules = rules.with_columns(pl.coalesce("reason", excess.then(pl.lit(f"{server} allows {limit:,} redirects"))))
    left_out = rules.drop_nulls("reason").select("from", "to", "reason")
    problems += map(_build_problem, left_out.partition_by("reason"))
    rules = rules.filter(pl.col("reason").is_null())
    if existing:
        with _name_unchanged_file(existing):
            text, merge_notes = merge_rules(rules, server_format, existing)
    else:
        text, merge_notes = server_format.format_rules(rules.filter(is_written())), ()
    count = rules["prefix"].null_count()
    return Export(server, text, count, left_out, problems=tuple(problems), notes=(*notes, *merge_notes))


def _add_wildcards(
    rules: pl.DataFrame, server_format: ServerFormat, context: WildcardContext, sources: pl.Series
) -> tuple[pl.DataFrame, tuple[str, ...]]:
    """`sources` are those of the existing rules."""
    if not server_format.supports_wildcards:
        return rules, ("no wildcard rules: they are not written in this format",)
    supported, unsupported = rules.filter(pl.col("reason").is_null()), rules.drop_nulls("reason")
    planned_paths = supported["path"].str.strip_suffix("/").implode()
    sources = sources.filter(~split_urls(sources)["path"].str.strip_suffix("/").is_in(planned_paths))
    protected_urls = pl.concat([context.protected_urls, unsupported["from"], sources])
    table, undecided_count = select_wildcards(
        supported.drop("wildcard_index"), server_format, context._replace(protected_urls=protected_urls)
    )
    wildcard_count = table["prefix"].count()
    if not wildcard_count:
        return rules, ("no wildcard rules: none explains enough redirects and matches no live page",)
    replaced = format_count(table["wildcard_index"].count() - wildcard_count, "redirect")
    notes = [f"{replaced} written as {format_count(wildcard_count, 'wildcard rule')}"]
    if undecided_count:
        notes.append(f"the wildcards also send {format_count(undecided_count, 'old URL')} with no target to a 404")
    return pl.concat([table, unsupported.select(table.columns)]), tuple(notes)


@contextmanager
def _name_unchanged_file(existing: RuleSource | None) -> Iterator[None]:
    try:
        yield
    except SitemapError as error:
        reason, name = f"not changed: {error.reason}", existing.name if existing else None
        raise SitemapError(error.code, reason, error.document or name, error.kind) from None


def _build_problem(rows: pl.DataFrame) -> Problem:
    source, target, reason = rows.row(0)
    others = tuple((None, url) for url in rows["from"].slice(1))
    kind, value = RedirectProblemKind.LEFT_OUT, join_urls(source, target)
    return Problem(Code.INVALID_INPUT, f"left out: {reason}", lost=True, kind=kind, value=value, others=others)
