"""Write the `redirects` of `vercel.json`."""

import json
import re
from typing import Any
from urllib.parse import parse_qsl

import polars as pl

from siteatlas.core.errors import Code, SitemapError
from siteatlas.redirects.match_conditions import (
    PORT_PATTERN,
    build_wildcard_source,
    build_wildcard_target,
    find_hostless_rules,
    is_simple_query,
    is_wildcard,
    needs_host,
)
from siteatlas.redirects.rule_set import EmptySite
from siteatlas.redirects.rules import RequestUrl
from siteatlas.redirects.server_format import RuleSource, ServerFormat
from siteatlas.redirects.servers.vercel_rules import load_config, parse_rules
from siteatlas.urls.origins import extract_origin, extract_origins, strip_origins

_MAX_RULES, _MAX_URL_LENGTH = 2048, 4096


def find_unsupported_rules() -> dict[str, pl.Expr]:
    return {
        "Vercel cannot match a scheme or a port": pl.col("only_scheme") | (needs_host() & pl.col("by_port")),
        "Vercel matches only queries of distinct name=value pairs": ~is_simple_query(),
        "Vercel ignores other parameters and forwards the query, so the rule would match a page at the same path": (
            (pl.col("shadows_page") & pl.col("query").is_null())
            | ((pl.col("path") == pl.col("to_path")) & (pl.col("host") == pl.col("to_host")))
        ),
        "Vercel reads :name and brackets in a target's query as a pattern, even when encoded": (
            pl.col("to_query").str.contains(r"(?::|%3A)[A-Za-z0-9_]|[({]|%28|%7B")
        ),
        "Vercel reads $ in the target of a rule for one host as a reference": (
            needs_host() & pl.col("location").str.contains(r"\$|%24")
        ),
        **find_hostless_rules(needs_host()),
        f"Vercel allows {_MAX_URL_LENGTH:,} characters a URL": (
            pl.max_horizontal(_build_source().str.len_chars(), _build_destination().str.len_chars()) > _MAX_URL_LENGTH
        ),
    }


def format_rules(rules: pl.DataFrame) -> str:
    """The first match wins, so rules with more conditions go first."""
    parameter_count = pl.col("query").str.count_matches("=").fill_null(0)
    rows = rules.sort(
        ~is_wildcard(), parameter_count, needs_host() | is_wildcard(), descending=True, maintain_order=True
    ).select(
        source=_build_source(), target=_build_destination(), host=pl.when(needs_host()).then("host"), query="raw_query"
    )
    entries = ",".join(f"\n    {json.dumps(_build_entry(*row))}" for row in rows.iter_rows())
    return f'{{\n  "redirects": [{entries}\n  ]\n}}\n'


def insert_rules(existing: RuleSource, rules: pl.DataFrame) -> str:
    """A new rule replaces one with the same source and conditions, and goes first.

    If the file has a more specific rule for the same source, the new rule goes just after that one.
    """
    config, rules = load_config(existing.text), rules.filter(~pl.col("is_served"))
    entries = config.get("redirects", [])
    specific_positions = {
        entry["source"]: position
        for position, entry in enumerate(entries, 1)
        if entry.get("has") or entry.get("missing")
    }
    position = _build_source().replace_strict(specific_positions, default=0, return_dtype=pl.Int64)
    position = pl.min_horizontal(position, pl.col("blocking_line").cast(pl.Int64) - 1).clip(0)
    groups = rules.with_columns(position=position).partition_by("position", as_dict=True)
    insertions = {key[0]: json.loads(format_rules(group))["redirects"] for key, group in groups.items()}
    new_keys = {_get_entry_key(entry) for group in insertions.values() for entry in group}
    merged = insertions.get(0, [])
    for index, entry in enumerate(entries, 1):
        merged += [entry] * (_get_entry_key(entry) not in new_keys) + insertions.get(index, [])
    if len(merged) > _MAX_RULES:
        reason = f"with its own {len(entries):,} redirects, it would exceed Vercel's limit of {_MAX_RULES:,}"
        raise SitemapError(Code.LIMIT_EXCEEDED, reason)
    indent = re.search(r'\n([ \t]+)"', existing.text)
    text = json.dumps(config | {"redirects": merged}, indent=indent[1] if indent else 2, ensure_ascii=False)
    return existing.convert_newlines(f"{text}\n")


def normalize_pairs(existing: RuleSource, pairs: pl.DataFrame) -> pl.DataFrame:
    """Apply `cleanUrls` and `trailingSlash` to both ends, since Vercel applies them before it tries a redirect."""
    config = load_config(existing.text)
    settings = {key: config[key] for key in ("cleanUrls", "trailingSlash") if key in config}
    rule_set = parse_rules(RuleSource(json.dumps(settings)))

    def normalize_end(text: str) -> str:
        try:
            url = RequestUrl.from_text(text)
        except SitemapError:
            return text
        final_url = rule_set.resolve(url, EmptySite({url.site_key})).urls[-1]
        return text if final_url == url else str(final_url) + "".join(text.partition("#")[1:])

    rows = [
        (
            normalize_end(source),
            normalize_end(target) if extract_origin(target) in (None, extract_origin(source)) else target,
        )
        for source, target in pairs.iter_rows()
    ]
    return pl.DataFrame(rows, pairs.schema, orient="row")


def _get_entry_key(entry: dict[str, Any]) -> str:
    return json.dumps([entry["source"], entry.get("has") or None, entry.get("missing") or None], sort_keys=True)


def _build_entry(source: str, destination: str, host: str | None, query: str | None) -> dict[str, Any]:
    has = [{"type": "host", "value": _escape_regex(re.sub(PORT_PATTERN, "", host))}] if host else []
    has += [{"type": "query", "key": key, "value": _escape_regex(value)} for key, value in parse_qsl(query or "")]
    return {"source": source, **({"has": has} if has else {}), "destination": destination, "statusCode": 301}


def _escape_regex(text: str) -> str:
    """JavaScript's Unicode mode rejects some of the escapes that `re.escape` writes."""
    return re.sub(r"[.*+?^${}()|\[\]\\]", r"\\\g<0>", text)


def _build_source() -> pl.Expr:
    wildcard = build_wildcard_source(lambda index: rf":n{index}(\d+)", ":rest([^/].*)")
    return pl.coalesce(wildcard, pl.col("raw_path").str.replace_all(r"[(){}:*+?\\]", r"\$0"))


def _build_destination() -> pl.Expr:
    """A destination is a pattern too, in which a backslash does not escape every special character."""
    relative_url = strip_origins(pl.col("location"))
    path = relative_url.str.extract(r"^([^?#]*)")
    escapes = {character: f"%{ord(character):02X}" for character in ":()*{}\\$"}
    return build_wildcard_target(":rest").fill_null(
        extract_origins(pl.col("location")).fill_null("")
        + path.str.replace_many({**escapes, "+": "%2B"})
        + relative_url.str.slice(path.str.len_chars()).str.replace_many(escapes)
    )


VERCEL = ServerFormat(
    parse_rules=parse_rules,
    format_rules=format_rules,
    insert_rules=insert_rules,
    normalize_pairs=normalize_pairs,
    find_unsupported_rules=find_unsupported_rules,
    max_rule_count=_MAX_RULES,
)
