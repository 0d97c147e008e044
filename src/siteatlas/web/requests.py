"""The request bodies that start a job. The app builds its forms from their fields."""

from typing import Annotated, Any, Literal

from pydantic import ConfigDict, Field

from siteatlas.core.errors import Option, format_flag
from siteatlas.core.options import OPTION_FIELDS, DateOrder
from siteatlas.web.schemas import ApiModel

Text = Annotated[str, Field(max_length=2000)]
Count = Annotated[int, Field(ge=1, lt=1 << 31)]
Patterns = Annotated[list[Text], Field(max_length=200)]


def _declare_option(title: str, description: str, default: object = None) -> Any:
    return Field(default, title=title, description=description)


class UploadReference(ApiModel):
    upload: str
    """The ID of an uploaded file."""


SourceReference = str | UploadReference


# fmt: off
class JobRequest(ApiModel):
    """Only these options can be set by a request. Network options and limits belong to the operator."""

    column: Text | None = _declare_option("Column", "The table column that has the URLs, by name or by number.")
    base_url: Text | None = _declare_option("Base URL", "Where a file is served. It resolves relative URLs.")
    date_order: DateOrder | None = _declare_option("Date order", "How to read a table's dates, such as 01/02/2026.")
    include: Patterns = _declare_option("Include", "Keep the URLs that match a substring, a glob or re:REGEX.", [])
    exclude: Patterns = _declare_option("Exclude", "Drop the URLs that match. One pattern on each line.", [])
    sitemaps: Patterns = _declare_option("Sitemaps", "Read only matching child sitemaps; !PATTERN skips them.", [])
    max_pages: Count | None = _declare_option("Page limit", "The maximum number of pages to fetch.")
    max_link_depth: Count | None = _declare_option("Link depth", "The maximum number of links from the start page.")
    follow_links: bool = _declare_option("Follow links", "Crawl the site, starting from its home page.", False)
    read_error_pages: bool = _declare_option("Read error pages", "Use a sitemap that has an error status.", False)


class SourceRequest(JobRequest):
    model_config = ConfigDict(json_schema_extra={"examples": [{"source": "example.com"}]})
    source: SourceReference
    """A domain, an http(s) URL, or an upload."""


class ScanRequest(SourceRequest):
    since: Text | None = _declare_option("Since", "Keep the URLs modified on or after this date (UTC): 2026-03-01.")
    until: Text | None = _declare_option("Until", "Keep the URLs modified on or before this date (UTC).")
    limit: Count | None = _declare_option("URL limit", "Stop after this many URLs.")
    unique: bool = _declare_option("Unique URLs", "Keep only the first entry of each URL.", False)


class CheckRequest(SourceRequest):
    pages: bool = _declare_option("Check pages", "Fetch the listed pages, and check their status and tags.", False)
    check_external: bool = _declare_option("Check external links", "Request links to other sites too.", False)
    sample: Count | None = _declare_option("Sample", "Check this many pages, chosen from all sitemaps.")
    rate: Count | None = _declare_option("Rate", "The maximum number of page requests per second.")
    select: Patterns = _declare_option("Select rules", "Run only these rules.", [])
    ignore: Patterns = _declare_option("Ignore rules", "Skip these rules.", [])
    crawler: Text | None = _declare_option("Crawler", "Whose robots.txt rules apply. By default, Googlebot's.")
    verified_host: Patterns = _declare_option("Verified hosts", "Other hosts that the sitemaps may list.", [])
    baseline: SourceReference | None = _declare_option("Baseline", "An earlier version, to detect a drop in URLs.")
    max_drop: Count | None = _declare_option("Maximum drop", "The percentage of the baseline's URLs that may go.")
    crawl: SourceReference | None = _declare_option("Crawler export", "The pages that another crawler found.")


class DiffRequest(JobRequest):
    model_config = ConfigDict(json_schema_extra={"examples": [{"before": "example.com", "after": "new.example.com"}]})
    before: SourceReference
    after: SourceReference
    map: Patterns = _declare_option("Map prefixes", "FROM=TO: two URLs or two paths that count as one.", [])
    ignore: Patterns = _declare_option("Ignore fields", "Fields whose changes do not count, such as lastmod.", [])
    remove_query_params: Patterns = _declare_option("Ignore parameters", "Query parameters, such as utm_*.", [])
    strip_trailing_slash: bool = _declare_option("Ignore trailing slash", "/a and /a/ are one page.", False)
    lowercase_path: bool = _declare_option("Ignore letter case", "/A and /a are one page.", False)
    exact_origin: bool = _declare_option("Exact origin", "Do not count the two sides' origins as one.", False)
    preview: bool = _declare_option("Preview", "After is a preview of the same site.", False)
    domain_move: bool = _declare_option("Domain move", "After is the site's new domain.", False)
# fmt: on


class DecisionModel(ApiModel):
    source: str = Field(alias="from", min_length=1)
    action: Literal["accept", "reject", "reset"]
    to: Annotated[str, Field(max_length=8000)] | None = None
    """For accept: a URL or a path. By default, the proposed target."""


class DecisionsRequest(ApiModel):
    model_config = ConfigDict(
        json_schema_extra={"examples": [{"decisions": [{"from": "https://example.com/a", "action": "accept"}]}]}
    )
    decisions: list[DecisionModel]
    skip_invalid: bool = False
    """Ignore invalid decisions, instead of refusing the request."""


_REQUEST_TYPES: dict[str, type[JobRequest]] = {"scan": ScanRequest, "check": CheckRequest, "diff": DiffRequest}
_ALIASES = {name: field.alias for model in _REQUEST_TYPES.values() for name, field in model.model_fields.items()}


def format_web_option(option: Option) -> str:
    """Spell a request option as its JSON key in backticks, which the app turns into a button."""
    if alias := _ALIASES.get(option.name):
        return f"`{alias}`" if option.value is None or option.value is True else f"`{alias}` {option.value}"
    group = OPTION_FIELDS[option.name].metadata["group"] if option.name in OPTION_FIELDS else None
    is_operator_option = group in ("network", "limit", "crawl")
    return f"the {"operator's" if is_operator_option else "command line's"} {format_flag(option)}"


def describe_options(max_pages: int) -> dict[str, dict[str, Any]]:
    """Return the `OptionSpec`s of static/js/options.js, by mode and JSON key."""
    modes = {}
    for mode, model in _REQUEST_TYPES.items():
        schema = model.model_json_schema()
        optional = {key: spec for key, spec in schema["properties"].items() if key not in schema["required"]}
        modes[mode] = {key: _describe_option(spec) for key, spec in optional.items()}
        modes[mode]["maxPages"]["maximum"] = max_pages
    return modes


def _describe_option(schema: dict[str, Any]) -> dict[str, Any]:
    variants = schema.get("anyOf", [schema])
    option_type = "source" if any("$ref" in variant for variant in variants) else variants[0]["type"]
    return {
        "type": option_type,
        "title": schema["title"],
        "description": schema["description"],
        "choices": variants[0].get("enum"),
    }
