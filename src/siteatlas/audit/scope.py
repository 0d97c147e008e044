"""The scope of a sitemap: the URLs that its own address allows it to list."""

from collections.abc import Iterable

import polars as pl

from siteatlas.audit.context import AuditContext
from siteatlas.audit.entry_batch import LOCATION_COLUMNS, find_origin_runs
from siteatlas.audit.rule import CheckResults, SkippedCheck
from siteatlas.core.errors import Option
from siteatlas.model.scan import DocumentInfo, DocumentKind
from siteatlas.urls.normalization import compute_url_keys
from siteatlas.urls.parse import get_origin, to_request_url


def require_addresses(context: AuditContext, *, indexes: bool) -> CheckResults:
    """Yield a skip if one of the indexes, or of the other sitemaps, has no known address."""
    if not context.sitemaps:
        yield SkippedCheck("a table of URLs has no scope")
    elif not all(info.address for info in context.sitemaps.values() if (info.kind == DocumentKind.INDEX) == indexes):
        yield SkippedCheck(f"the scope of a local file requires {Option('base_url')}")


def find_outside_directory(context: AuditContext, rows: pl.DataFrame, sitemaps: Iterable[DocumentInfo]) -> pl.DataFrame:
    """Return the `rows` of `sitemaps` that are on the sitemap's origin but outside its directory, with a `detail`."""
    directories: dict[tuple[str, str], str] = {}
    for info in sitemaps:
        for directory in sorted((to_request_url("./", address) for address in context.get_addresses(info)), key=len):
            directories.setdefault((info.url, get_origin(directory)), directory)
    subdirectories = [(*key, directory) for key, directory in directories.items() if directory != f"{key[1]}/"]
    if not subdirectories:
        return rows.clear()
    scopes = pl.DataFrame(subdirectories, ["sitemap", "origin", "directory"], orient="row")
    prefixes = compute_url_keys(scopes["directory"])
    scopes = scopes.with_columns(
        prefix=prefixes, parent=prefixes.str.strip_suffix("/"), detail="the scope is " + pl.col("directory")
    )
    runs, run_indices = context.origin_runs if rows is context.entries else find_origin_runs(rows)
    scopes = runs.join(scopes, ["sitemap", "origin"], "left", maintain_order="left")
    # If all runs have one scope, scalars replace three gathered columns.
    scopes = scopes.select("prefix", "parent", "detail")
    prefix, parent, detail = (
        (pl.lit(value, pl.String) for value in scopes.row(0))
        if scopes.n_unique() == 1
        else map(pl.lit, scopes[run_indices])
    )
    is_outside = rows.select(~pl.col("key").str.starts_with(prefix) & (pl.col("key") != parent)).to_series()
    return rows.select(*LOCATION_COLUMNS, detail=detail).filter(is_outside)
