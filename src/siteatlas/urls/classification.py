"""Patterns for assets and for tracking parameters."""

lazy import polars as pl

lazy from siteatlas.urls.columns import update_where

ASSET_PATTERN = (
    r"(?i:^(?:[^/?#]*//[^/?#]*)?/[^?#]*\.(?:css|m?js|map|json|xml|txt|webmanifest|wasm|png|jpe?g|gif|webp|avif|svg|ico"
    r"|bmp|woff2?|ttf|otf|eot|mp[34]|webm|ogg|zip|gz)(?:[?#]|$))"
)
"""Matches a URL or a path whose extension is not that of a page. A PDF file counts as a page."""
TRACKING_PARAMETER_NAMES = (
    "utm_[a-z_]+|gclid|gclsrc|gad_source|gad_campaignid|gbraid|wbraid|dclid|fbclid|msclkid|yclid|ttclid|twclid|igshid"
    "|li_fat_id|srsltid|mc_cid|mc_eid|_gl|_ga|_hsenc|_hsmi|mkt_tok|mtm_[a-z]+|pk_(?:campaign|kwd|source|medium)"
)


def strip_tracking_parameters(urls: pl.Series) -> pl.Series:
    """Remove the fragment and the tracking parameters of each URL. The other parameters keep their order."""

    def strip_query(values: pl.Series) -> pl.Series:
        path, query = values.str.splitn("#", 2).struct[0].str.splitn("?", 2).struct.unnest()
        is_kept = ~pl.element().str.contains(f"(?i)^(?:(?:{TRACKING_PARAMETER_NAMES})(?:=|$)|$)")
        query = query.str.split("&").list.filter(is_kept).list.join("&").replace("", None)
        return (path + "?" + query).fill_null(path)

    return update_where(urls, urls.str.contains("[?#]"), strip_query)
