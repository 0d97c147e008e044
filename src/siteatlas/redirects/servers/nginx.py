"""nginx: `map` blocks that set `$siteatlas_redirect`.

Every key is a regular expression. Plain keys ignore case, and need hash sizes that can only be set before the first
`map` of the whole configuration. nginx tries expressions in order, so a large table is partitioned by key range.

A variable can have only one `map`. Each later export into a file therefore adds maps with new variables, and one
selector map gives `$siteatlas_redirect` the value of the newest export that matches.
"""

import re
from bisect import bisect_left
from collections.abc import Iterator
from math import isqrt

import polars as pl

from siteatlas.core.errors import Code, SitemapError
from siteatlas.redirects.match_conditions import TRACKING_PARAMETER, build_wildcard_target, is_wildcard
from siteatlas.redirects.server_format import RuleSource, ServerFormat
from siteatlas.redirects.servers import pcre
from siteatlas.redirects.servers.nginx_rules import parse_rules

_HEADER = """\
# Redirects, written by siteatlas. Include this file in http {}, and put this in server {}:
#     if ($siteatlas_redirect) { return 301 $siteatlas_redirect; }
"""
_SELECTOR_BODY = '\n    "~(?<siteatlas_rest>.+)" $siteatlas_rest;\n}\n'
_SELECTOR_COMMENT = "# The target of the newest export that has one.\n"
_RESULT_MAP = re.compile(r'(?m)^(?:# (?:Selects|The target) .*\n)?[ \t]*map "(?P<subject>.*)" \$siteatlas_redirect \{')
_QUERY_MAP = f"""\
# The query, without leading and trailing tracking parameters.
map $args $siteatlas_query {{
    "~^(?:{TRACKING_PARAMETER}(?:&|$))*(?<siteatlas_rest>.*?)(?:&{TRACKING_PARAMETER})*$" $siteatlas_rest;
}}
"""
_RAW_PATH_MAP = 'map $request_uri $siteatlas_path {\n    "~^(?<siteatlas_rest>[^?]*)" $siteatlas_rest;\n}\n'
_DOLLAR_VARIABLE = '# No string can escape a dollar sign.\ngeo $siteatlas_dollar {\n    default "$";\n}\n'
_ORIGIN_VARIABLES = r"\n$http_x_forwarded_proto$scheme://$http_host"
# What a rule is matched against, by (match_raw, exact_query), most specific first.
_SUBJECTS = {
    (True, True): "$siteatlas_path?$args",
    (True, False): "$siteatlas_path",
    (False, True): "$uri?$siteatlas_query",
    (False, False): "$uri",
}
# A string holds 4,096 bytes. An escaped byte of a key takes four, and a dollar sign in a value nineteen.
_MAX_KEY_LENGTH, _MAX_VALUE_BYTES, _ESCAPED_CHUNK_LENGTH = 700, 4000, 200
_MAX_PARTITIONS = 48  # Each is a variable, and too many variables overflow another hash table.


def format_rules(rules: pl.DataFrame) -> str:
    return "\n".join([_HEADER, *_format_blocks(rules, "$siteatlas_redirect", "$sa")])


def insert_rules(existing: RuleSource, rules: pl.DataFrame) -> str:
    text = existing.text.replace("\r\n", "\n")
    if not (result_map := _RESULT_MAP.search(text)):
        raise SitemapError(Code.INVALID_INPUT, "it is not an earlier export; write the maps to a file of their own")
    before, after = text[: result_map.start()], text[result_map.end() :]
    export_count = max(map(int, re.findall(r"\$sa(\d{1,6}) \{", text)), default=0)
    if after.startswith(_SELECTOR_BODY):
        variables, after = result_map["subject"].split(r"\n"), after.removeprefix(_SELECTOR_BODY)
    else:
        variables = [f"$sa{(export_count := export_count + 1)}"]
        after = f"\n{result_map[0].removesuffix('$siteatlas_redirect {')}{variables[0]} {{{after}"
    variable = f"$sa{export_count + 1}"
    blocks = _format_blocks(rules.filter(~pl.col("is_served")), variable, variable)
    subject = r"\n".join([variable, *variables])
    selector = f'{_SELECTOR_COMMENT}map "{subject}" $siteatlas_redirect {{{_SELECTOR_BODY}'
    text = before + "\n".join([*(block for block in blocks if block not in text), selector]) + after
    return existing.convert_newlines(text)


def _format_blocks(rules: pl.DataFrame, result_variable: str, name_prefix: str) -> list[str]:
    """Return the maps that set `result_variable`. Their own variables start with `name_prefix`."""
    path = pl.when("match_raw").then("raw_path").otherwise("decoded_path")
    # Until `_escape_value` replaces them, NUL stands for a dollar sign and SOH for the request's query.
    location = pl.col("location").str.replace_all("$", "\0", literal=True)
    rules = pcre.add_query_spellings(rules).with_columns(
        key=pl.when("exact_query").then(path + "?" + pl.col("raw_query").fill_null("")).otherwise(path),
        origin_test=pcre.build_origin_test(),
        value=pl.when("forwards_query").then(location.str.replace("#|$", "\x01$0")).otherwise(location),
    )
    wildcards, rules = rules.filter(is_wildcard()), rules.filter(~is_wildcard())
    groups = rules.partition_by("match_raw", "exact_query", as_dict=True)
    kinds = [kind for kind in _SUBJECTS if kind in groups]
    if not (kinds or wildcards.height):
        return [_format_map("$uri", result_variable, '""', [])]
    map_count = len(kinds) + bool(wildcards.height)
    variables = [result_variable, *(f"{name_prefix}_{letter}" for letter in "bcde"[: map_count - 1]), '""']
    blocks = [_DOLLAR_VARIABLE] if rules["value"].str.contains("\0").any() else []
    if (False, True) in groups:
        blocks.append(_QUERY_MAP)
    if rules["match_raw"].any() or wildcards.height:
        blocks.append(_RAW_PATH_MAP)
    for index, kind in enumerate(kinds):
        blocks += _format_maps(
            groups[kind], _SUBJECTS[kind], name_prefix + "abcd"[index], *variables[index : index + 2]
        )
    if wildcards.height:
        pattern = pcre.build_wildcard_pattern(r"(?<siteatlas_rest>[^/\x5C\n].*)") + r"\n" + pl.col("origin_test")
        value = build_wildcard_target("${siteatlas_rest}") + "$is_args$args"
        entries = _format_entries(wildcards.select(pattern='"~^' + pattern + '"', value=value))
        blocks.append(_format_map(f"$siteatlas_path{_ORIGIN_VARIABLES}", variables[-2], '""', entries))
    return blocks


def _escape_value(text: pl.Expr) -> pl.Expr:
    return text.str.replace_many({"\\": "\\\\", "\0": "${siteatlas_dollar}", "\x01": "$is_args$args"})


def _format_maps(rules: pl.DataFrame, subject: str, name_prefix: str, variable: str, default: str) -> Iterator[str]:
    """Yield the maps that set `variable`. The names of their intermediate variables start with `name_prefix`."""
    key, origin_test = pl.col("key"), pl.col("origin_test")
    tests_origin = bool((rules["origin_test"] != "").any())
    subject += _ORIGIN_VARIABLES if tests_origin else ""
    level = 0
    while (heads := rules.filter(key.str.len_chars() > _MAX_KEY_LENGTH)["key"].str.head(_MAX_KEY_LENGTH)).len():
        level += 1
        tokens = {head: f"{level}-{index}:" for index, head in enumerate(heads.unique().sort())}
        lines = [
            f'    "~(?s)^{pcre.escape_text(head)}(?<siteatlas_rest>.*)" "{token}$siteatlas_rest";'
            for head, token in tokens.items()
        ]
        shortened = f"{name_prefix}k{level}"
        yield "# Keys too long for one string are shortened.\n" + _format_map(subject, shortened, f'"{subject}"', lines)
        token = key.str.head(_MAX_KEY_LENGTH).replace_strict(tokens, default=None)
        rules, subject = rules.with_columns(key=pl.coalesce(token + key.str.slice(_MAX_KEY_LENGTH), key)), shortened
    pattern_end = r"\n" + origin_test if tests_origin else pl.lit(r"\z")
    rules = rules.with_columns(pattern='"~^' + pcre.escape_column(key) + pattern_end + '"')
    # Of the rules for one path, those for one origin go first.
    rules = rules.with_columns(key + "\n" * tests_origin).sort(key, origin_test == "", maintain_order=True)
    rules, continuation_maps = _split_long_values(rules, subject, name_prefix)
    yield from continuation_maps
    lines = _format_entries(rules)
    if len(lines) <= pcre.MAX_UNPARTITIONED_RULES:
        yield _format_map(subject, variable, default, lines)
        return
    keys = rules["key"].to_list()
    partition_size = len(keys) // min(_MAX_PARTITIONS, isqrt(len(keys)) // 4) + 1
    starts = sorted({bisect_left(keys, first_key) for first_key in keys[::partition_size]})
    routes: list[str] = []
    for index, (start, stop) in enumerate(zip(starts, [*starts[1:], len(keys)], strict=True)):
        yield _format_map(subject, f"{name_prefix}{index}", default, lines[start:stop])
        if start:
            routes[:0] = (f'    "~^{route}" {name_prefix}{index};' for route in _iter_range_patterns(keys, start, stop))
    yield "# Selects one of the sorted maps above.\n" + _format_map(subject, variable, f"{name_prefix}0", routes)


def _iter_range_patterns(keys: list[str], start: int, stop: int) -> Iterator[str]:
    """Yield patterns that together match the sorted `keys[start:stop]`, and no earlier key."""
    previous_key = keys[start - 1]
    while start < stop:
        prefix = pcre.get_common_prefix(previous_key, keys[start])
        yield pcre.escape_text(prefix) + pcre.format_byte_range(keys[start][len(prefix)])
        start = bisect_left(keys, prefix + "\u0100")


def _split_long_values(rules: pl.DataFrame, subject: str, name_prefix: str) -> tuple[pl.DataFrame, list[str]]:
    """End each target that is too long for one string in a variable. Return the maps that set those variables."""
    value, levels = pl.col("value"), [rules]
    is_long = _escape_value(value).str.len_bytes() > _MAX_VALUE_BYTES
    has_many_escapes = _escape_value(value.str.head(_MAX_VALUE_BYTES // 2)).str.len_bytes() > _MAX_VALUE_BYTES
    chunk_length = pl.when(has_many_escapes).then(_ESCAPED_CHUNK_LENGTH).otherwise(_MAX_VALUE_BYTES // 2)
    while True:
        remainders = levels[-1].filter(is_long).with_columns(value=value.str.slice(chunk_length))
        head = _escape_value(value.str.head(chunk_length)) + f"{name_prefix}v{len(levels)}"
        levels[-1] = levels[-1].with_columns(value=pl.when(is_long).then(head).otherwise(_escape_value(value)))
        if remainders.is_empty():
            return levels[0], [
                _format_map(subject, f"{name_prefix}v{index}", '""', _format_entries(level))
                for index, level in enumerate(levels[1:], 1)
            ]
        levels.append(remainders)


def _format_entries(rules: pl.DataFrame) -> list[str]:
    return rules.select(pl.format('    {} "{}";', "pattern", "value")).to_series().to_list()


def _format_map(subject: str, variable: str, default: str, lines: list[str]) -> str:
    return "\n".join([f'map "{subject}" {variable} {{', f"    default {default};", *lines, "}\n"])


NGINX = ServerFormat(
    parse_rules=parse_rules,
    insert_rules=insert_rules,
    inserts_first=True,
    format_rules=format_rules,
    find_unsupported_rules=lambda: pcre.find_undecodable_paths("nginx"),
)
