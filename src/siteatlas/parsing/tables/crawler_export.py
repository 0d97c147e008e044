"""Find the rows that a crawler's export marks as not being indexable pages."""

from enum import StrEnum

import polars as pl

from siteatlas.parsing.tables.table import Table
lazy from siteatlas.urls.normalization import compute_url_keys


class ExclusionReason(StrEnum):
    """The values of the `exclusion_reason` column."""

    STATUS = "status"
    CONTENT_TYPE = "content-type"
    NON_INDEXABLE = "non-indexable"
    CANONICAL = "canonical"


# The reason, the normalized names of the columns that show it, and the cells that do.
_RULES = (
    (
        ExclusionReason.STATUS,
        ("statuscode", "httpstatuscode", "httpstatus", "httpcode", "responsecode", "status"),
        r"^(?:0|[3-5]\d\d)\b",
    ),
    (
        ExclusionReason.CONTENT_TYPE,
        ("contenttype", "content", "mimetype"),
        r"(?i)^(?:image|font|video|audio)/|^\w+/\S*(?:css|script|json|font|woff)",
    ),
    (
        ExclusionReason.NON_INDEXABLE,
        ("indexability", "indexable", "indexablestatus", "isindexable", "isindexablepage"),
        r"(?i)^(?:no|false|0$)",
    ),
    (ExclusionReason.NON_INDEXABLE, ("noindex", "isnoindex"), r"(?i)^(?:yes|true|1)$"),
    (
        ExclusionReason.NON_INDEXABLE,
        ("metarobots", "metarobots1", "metarobots2", "xrobotstag", "xrobotstag1"),
        r"(?i)(?:^|,)\s*(?:noindex|none)\b",
    ),
)
_CANONICAL_ALIASES = ("canonicallinkelement1", "canonicallinkelement", "canonicalurl", "canonical")


def find_exclusion_reasons(table: Table, urls: pl.Series) -> pl.Series | None:
    """Return an `ExclusionReason` or null for each row, or None if `table` has no column that could give one."""
    conditions = [
        (reason, cells.str.contains(pattern))
        for reason, aliases, pattern in _RULES
        for alias in aliases
        if (cells := _get_text_column(table, alias)) is not None
    ]
    if (canonicals := _get_text_column(table, *_CANONICAL_ALIASES)) is not None:
        differs = (urls != canonicals) & urls.str.starts_with("http") & canonicals.str.starts_with("http")
        if len(rows := differs.arg_true()):
            differs.scatter(rows, compute_url_keys(urls[rows]) != compute_url_keys(canonicals[rows]))
        conditions.append((ExclusionReason.CANONICAL, differs))
    reasons = [pl.when(condition).then(pl.lit(reason.value)) for reason, condition in conditions]
    return pl.select(pl.coalesce(reasons)).to_series() if reasons else None


def _get_text_column(table: Table, *aliases: str) -> pl.Series | None:
    index = table.find_column(*aliases)
    if index is None or table.cells.dtypes[index].is_nested() or table.cells.dtypes[index] == pl.Binary:
        return None
    return table.get_text(index)
