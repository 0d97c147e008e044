"""The columns that redirect plugins (Redirection, Rank Math, Yoast and others) add to their exports."""

from enum import StrEnum

import polars as pl

from siteatlas.parsing.tables.table import Table

_MATCH_COLUMNS = ("matching", "format", "matchtype")
_OTHER_ACTIONS = ("403", "404", "410", "451", "error", "pass", "random", "nothing")
_PATTERN_TEMPLATES = {"contains": "{}", "start": "^/?{}", "end": "{}$"}


class PluginRowKind(StrEnum):
    REGEX = "regular expression"
    TEMPORARY = "temporary redirect"
    DISABLED = "disabled"


def classify_plugin_rows(table: Table, rows: pl.DataFrame, target_index: int) -> pl.DataFrame:
    """Add `kind` to `rows`, which has `from` and `to` for each row of `table`. It is null for an ordinary row."""

    def get_values(*names: str) -> list[pl.Expr]:
        indexes = [index for name in names if (index := table.find_column(name)) is not None]
        return [pl.lit(table.get_text(index).cast(pl.String).str.to_lowercase()) for index in indexes]

    def has_value(columns: list[pl.Expr], *values: str) -> pl.Expr:
        return pl.any_horizontal(False, *(column.is_in(values) for column in columns)).fill_null(False)

    matching = get_values(*_MATCH_COLUMNS)
    codes = get_values("code", "statuscode", "httpcode", "redirectcode", "type", "redirecttype", "status")
    regex_flags = get_values("regex", "isregex", "regexp")
    if not any(table.names):  # SOURCE,TARGET,CODE, or Redirection's SOURCE,TARGET,REGEX,CODE.
        columns = [table.get_text(index).cast(pl.String) for index in range(target_index + 1, table.cells.width)[:2]]
        codes = [pl.lit(column) for column in columns]
        regex_flags = codes[:1] if columns and columns[0].is_in(["0", "1"]).all() else []
    has_regex_flag = has_value(regex_flags, "1", "true", "yes")
    is_regex = has_regex_flag | has_value(matching, "regex")
    is_disabled = has_value(get_values("status", "state"), "disabled", "inactive", "trashed")
    is_disabled |= has_value(get_values("enabled", "active"), "0", "false", "no")
    kind = (
        pl.when(is_disabled)
        .then(pl.lit(PluginRowKind.DISABLED.value))
        .when(is_regex | has_value(matching, *_PATTERN_TEMPLATES))
        .then(pl.lit(PluginRowKind.REGEX.value))
        .when(has_value(codes, "302", "303", "307", "temp", "temporary"))
        .then(pl.lit(PluginRowKind.TEMPORARY.value))
    )
    # These plugins store a path without its leading slash.
    source, target = (
        pl.when(has_value(matching, "exact", "plain", "regex") & can_be_path & ~cell.str.contains("^(?:/|https?://)"))
        .then("/" + cell)
        .otherwise(cell)
        for cell, can_be_path in ((pl.col("from"), ~is_regex), (pl.col("to"), pl.lit(True)))
    )
    for name, template in _PATTERN_TEMPLATES.items():
        source = (
            pl.when(has_value(matching, name)).then(pl.format(template, source.str.escape_regex())).otherwise(source)
        )
    # Redirection replaces only the part of the URL that its pattern matches.
    prefix = pl.when(target.str.starts_with("/")).then(pl.lit("${prefix}")).otherwise(pl.lit(""))
    target = pl.when(has_regex_flag).then(prefix + target + "${suffix}").otherwise(target)
    # In a user's own sheet, a 404 is what the old URL answers today. In a plugin's, it is the rule's action.
    is_redirect = ~has_value(codes, *_OTHER_ACTIONS) if regex_flags or matching else pl.lit(True)
    return rows.with_columns(source.alias("from"), to=pl.when(is_redirect).then(target), kind=kind)
