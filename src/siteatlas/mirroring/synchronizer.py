"""Fetch one listed page, and decide how its file must change."""

import json
from collections import Counter
from dataclasses import replace

from siteatlas.core.errors import Code, Option, Problem, SitemapError
from siteatlas.core.process_pool import ProcessPool, WorkerError
from siteatlas.crawling.fetcher import PageFetcher
from siteatlas.crawling.responses import PageResponse, SkipReason
from siteatlas.mirroring.directory import PageUpdate, compute_hash
from siteatlas.mirroring.extraction import extract_page
from siteatlas.mirroring.response_spool import ResponseSpool
from siteatlas.mirroring.state import SyncedPage
from siteatlas.net.errors import build_status_error
from siteatlas.net.validators import build_conditional_headers, select_validators
from siteatlas.urls.hosts import get_site_key
from siteatlas.urls.origins import extract_origin, strip_origin
from siteatlas.urls.parse import redact_url, to_request_url

_MAX_RESPELLINGS = 3


class PageSynchronizer:
    def __init__(self, fetcher: PageFetcher, spool: ResponseSpool, pool: ProcessPool, listed_urls: set[str]) -> None:
        self._fetcher, self._spool, self._pool, self._listed_urls = fetcher, spool, pool, listed_urls
        self.problems: list[Problem] = []
        self.skip_counts: Counter[str] = Counter()

    async def check_page(self, old: SyncedPage | None, new: SyncedPage, *, revalidate: bool) -> PageUpdate:
        """`new` is `old` with the values from the listing. Without `revalidate`, the page is converted in any case."""
        try:
            headers = build_conditional_headers(json.loads(new.validators)) if revalidate else {}
            response = await self._fetch_page(to_request_url(new.url), headers)
            if response.status == 304 and headers:
                return PageUpdate(old, new)
            if response.is_gone and not response.error:
                self.skip_counts["answered 404 or 410"] += 1
                return PageUpdate(old, None)
            if self._check_response(response, new.url):
                return await self._convert_page(old, new, response, revalidate)
        except SitemapError as error:
            self.problems.append(error.to_problem().with_document(redact_url(new.url)))
        return PageUpdate(old, old and replace(old, scope=new.scope))

    async def _fetch_page(self, url: str, headers: dict[str, str]) -> PageResponse:
        """Follow only a redirect that changes the scheme, the www prefix or the trailing slash, to an unlisted URL."""
        response = self._spool.find_response(url) or await self._fetcher.fetch_page(url, headers)
        for _ in range(_MAX_RESPELLINGS):
            target = (response.redirect_url or "").partition("#")[0]
            is_respelling = target and _get_spelling_key(target) == _get_spelling_key(url)
            if not is_respelling or response.refresh_delay or target in self._listed_urls:
                break
            refusal = self._fetcher.refuse_redirect(response.url, target)
            response = refusal or await self._fetcher.fetch_page(target, headers)
        return response

    def _check_response(self, response: PageResponse, url: str) -> bool:
        """Return whether `response` is an HTML page. Raise if the page could not be read."""
        if response.skip_reason == SkipReason.ROBOTS:
            self.skip_counts["skipped: disallowed by robots.txt"] += 1
        elif response.error:
            raise response.error
        elif response.redirect_url and not response.refresh_delay:
            if not response.is_permanent_redirect:  # As to a login or a maintenance page.
                reason = f"it redirects temporarily to {redact_url(response.redirect_url).partition('?')[0]}"
                raise SitemapError(Code.FETCH_FAILED, reason)
            reason = "it redirects permanently, so it was skipped"
            self.problems.append(Problem(Code.FETCH_FAILED, reason, redact_url(url), kind="page-redirects"))
        elif response.status != 200:
            raise build_status_error(response.status or 0)
        elif not response.is_html:
            self.skip_counts["skipped: not HTML"] += 1
        elif response.truncated:
            raise SitemapError(Code.LIMIT_EXCEEDED, t"it is larger than {Option('max_page_bytes')}")
        else:
            return True
        return False

    async def _convert_page(
        self, old: SyncedPage | None, new: SyncedPage, response: PageResponse, revalidate: bool
    ) -> PageUpdate:
        validators = json.dumps(select_validators(response.headers))
        new, response.html = replace(new, body_hash=compute_hash(response.body), validators=validators), None
        if old and revalidate and new.body_hash == old.body_hash:
            return PageUpdate(old, new)
        try:
            url = response.document_url or response.url
            page = await self._pool.call_function(extract_page, response.body, url, response.charset)
        except WorkerError as error:
            raise SitemapError(Code.LIMIT_EXCEEDED, f"it could not be converted to Markdown: {error}") from None
        if not page.markdown:
            reason = "it has no main content without JavaScript, which is not run"
            if old and not page.title:
                raise SitemapError(Code.FETCH_FAILED, "it answered with an empty page")
            self.problems.append(Problem(Code.FETCH_FAILED, reason, redact_url(new.url), kind="page-empty"))
        content_hash = compute_hash(f"{page.title or ''}\n{page.markdown}".encode())
        new = replace(new, title=page.title, description=page.description, language=page.language)
        return PageUpdate(old, replace(new, content_hash=content_hash), page.markdown)


def _get_spelling_key(url: str) -> tuple[str, str, str]:
    path, _, query = strip_origin(url).partition("?")
    return get_site_key(extract_origin(url) or ""), path.rstrip("/"), query
