"""Submit URLs to IndexNow, which forwards them to Bing, Yandex, Naver, Seznam and others."""

import json
import os
from dataclasses import dataclass
from typing import Any, NamedTuple

import polars as pl

from siteatlas.core.errors import Code, Option, SitemapError
from siteatlas.core.options import Options
from siteatlas.core.results import Result
from siteatlas.core.text import format_count
from siteatlas.model.sources import Source, get_source_origins
from siteatlas.net.client import HttpClient, HttpRequest, HttpResponse
from siteatlas.submission.indexnow_key import KEY_VARIABLE, IndexNowKey, find_key, parse_key_location
from siteatlas.submission.indexnow_urls import select_urls
from siteatlas.submission.responses import parse_json_object
from siteatlas.urls.parse import get_origin, parse_url, redact_url
lazy from siteatlas.core.notebook import render_result_html

_MAX_REQUEST_URLS = 10_000


class IndexNowRequest(NamedTuple):
    host: str
    urls: int
    status: int | None = None
    """200, or 202 while the key is being verified. None if the request was not sent, or was rejected."""


@dataclass(frozen=True, eq=False, repr=False)
class IndexNowResult(Result):
    urls: pl.DataFrame
    """The URLs to send, in the order of `batches`: `url`, `host` and `change`."""
    batches: tuple[IndexNowRequest, ...]
    dry_run: bool

    @property
    def sent(self) -> int:
        return sum(batch.urls for batch in self.batches if batch.status)

    @property
    def summary(self) -> str:
        if not self.batches:
            return "Nothing to send" if self.complete else "Nothing was sent"
        counts = self.urls.group_by("change").len().sort("change").rows()
        changes = ", ".join(f"{count:,} {change}" for change, count in counts if change != "listed")
        total = format_count(self.urls.height, "URL") + (f" ({changes})" if changes else "")
        if self.dry_run:
            return f"Would send {total} in {format_count(len(self.batches), 'request')}"
        if self.sent < self.urls.height:
            return f"IndexNow received only {self.sent:,} of {total}"
        pending = "; it has yet to check the key" if any(batch.status == 202 for batch in self.batches) else ""
        return f"IndexNow received {total} in {format_count(len(self.batches), 'request')}{pending}"

    def __repr__(self) -> str:
        return f"<IndexNowResult: {self.summary}>"

    def _repr_html_(self) -> str:
        return render_result_html(self.summary, self.problems, self.urls)


async def submit_indexnow(
    source: Source,
    *,
    since: Source | None = None,
    key: str | None = None,
    key_file: str | os.PathLike[str] | None = None,
    key_location: str | None = None,
    endpoint: str = "https://api.indexnow.org/indexnow",
    no_verify: bool = False,
    dry_run: bool = False,
    **options: Any,
) -> IndexNowResult:
    """Send the URLs of `source` or, with the baseline `since`, those that were added, changed or removed.

    `options` are those of `scan`. A dry run needs no key, and only reads the sources. A failure raises if nothing was
    sent before it, and otherwise makes the result incomplete.
    """
    settings, location, server = Options.from_keywords(**options), parse_key_location(key_location), parse_url(endpoint)
    endpoint = f"{server.origin}/indexnow" if server.href == f"{server.origin}/" else server.href
    if not (key := find_key(key, key_file)) and not dry_run:
        reason = t"no key: use {Option('key_file')} or set {KEY_VARIABLE}. {Option('make_key', 'DIR')} makes a key file"
        raise SitemapError(Code.INVALID_INPUT, reason)
    urls, problems, notes = await select_urls(source, since, options)
    if location:
        _require_key_covers(urls["url"], location)
    host_groups = urls.partition_by("host") if urls.height else []
    blocks = [block for group in host_groups for block in group.iter_slices(_MAX_REQUEST_URLS)]
    requests = [IndexNowRequest(block["host"][0], block.height) for block in blocks]
    if key and blocks and not dry_run:
        secret = IndexNowKey(key, location)
        origins = get_source_origins([source] if since is None else [source, since], settings)
        async with HttpClient(settings, origins) as client:
            for group in () if no_verify else host_groups:
                await secret.verify_file(get_origin(group["url"][0]), client)
            for index, block in enumerate(blocks):
                try:
                    requests[index] = requests[index]._replace(status=await _send_urls(block, secret, endpoint, client))
                except SitemapError as cause:
                    error = SitemapError(cause.code, *map(secret.redact_text, (cause.reason, redact_url(endpoint))))
                    if not index:
                        raise error from None
                    problems.append(error.to_problem())
                    break
    return IndexNowResult(urls, tuple(requests), dry_run, problems=tuple(problems), notes=tuple(notes))


def _require_key_covers(urls: pl.Series, location: str) -> None:
    """A key file authorizes only the URLs in or below its own directory, with either scheme."""
    directory = location.partition("?")[0].rpartition("/")[0].partition("://")[2] + "/"
    if len(outside := urls.filter(~(urls.str.replace("^https?://", "") + "/").str.starts_with(directory))):
        raise SitemapError(
            Code.INVALID_URL,
            t"{format_count(len(outside), 'URL is', 'URLs are')} outside the directory of {Option('key_location')}, "
            t"such as {redact_url(outside[0])}; serve the key file from the root, or use {Option('include')}",
        )


async def _send_urls(block: pl.DataFrame, key: IndexNowKey, endpoint: str, client: HttpClient) -> int:
    location = {"keyLocation": key.location} if key.location else {}
    body = json.dumps({"host": block["host"][0], "key": key.text, **location, "urlList": block["url"].to_list()})
    headers = {"Content-Type": "application/json; charset=utf-8"}
    response = await client.send_request(HttpRequest(endpoint, "POST", headers, body.encode(), follow_redirects=False))
    if response.status not in (200, 202):
        raise SitemapError(*_describe_rejection(response))
    return response.status


def _describe_rejection(response: HttpResponse) -> tuple[Code, str]:
    if (parse_json_object(response) or {}).get("errorCode") == "SiteVerificationNotCompleted":
        return Code.ACCESS_DENIED, "IndexNow is still verifying the new key (403); try again in some minutes or hours"
    remedy = "try again later" if response.status >= 500 else f"check {Option('endpoint')}"
    return {
        400: (Code.INVALID_INPUT, f"IndexNow found the request malformed (400); {remedy} and the URLs"),
        403: (Code.ACCESS_DENIED, "IndexNow could not verify the key (403); serve the key file, with only the key"),
        422: (Code.INVALID_URL, "IndexNow rejected the URLs (422); they must be on the key file's host, below it"),
        429: (Code.LIMIT_EXCEEDED, f"IndexNow had too many requests (429); send only changes, with {Option('since')}"),
    }.get(response.status, (Code.FETCH_FAILED, f"the server answered {response.status}; {remedy}"))
