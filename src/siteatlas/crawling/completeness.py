"""Decide whether a crawl is complete, and describe what it missed."""

from collections import defaultdict
from enum import StrEnum

from siteatlas.core.errors import Code, Option, Problem
from siteatlas.core.text import format_count
from siteatlas.crawling.page_records import PageRecord, PageSkip, PageStore
from siteatlas.crawling.responses import SkipReason
from siteatlas.urls.parse import redact_url

# Below this share of the pages, a refusal or an application shell is taken as a feature of those pages alone.
_SIGNIFICANT_SHARE = 0.1
_MAX_PRIVATE_PAGES = 2  # On a small site, the links to an account and an admin page exceed that share.


class CrawlProblemKind(StrEnum):
    APP_SHELL = "crawl-app-shell"
    LIMIT = "crawl-limit"
    PAGE_FAILED = "crawl-page-failed"
    SESSION_ID = "crawl-session-id"
    START_PAGE = "crawl-start-page"


class CrawlAssessment:
    """Pages with the same cause share one problem, which names the first of them."""

    def __init__(self, store: PageStore, start: int, max_page_bytes: int) -> None:
        self._store, self._graph = store, store.graph
        self._causes: defaultdict[tuple[Code, CrawlProblemKind, str, bool], list[int]] = defaultdict(list)
        self._start = store.resolve_redirects(start)[0]
        self._site_records = {
            index: record
            for index, record in sorted(store.records.items())
            if self._graph.internal[index] or index in store.listed
        }
        self.notes: list[str] = []
        self._assess_start_page(start)
        self._assess_responses(max_page_bytes)
        self._assess_app_shells()
        has_exclusions = self._assess_skips()
        lost_groups = (indices for (*_, is_lost), indices in self._causes.items() if is_lost)
        has_lost_links = any(self._graph.internal[index] for indices in lost_groups for index in indices)
        self.links_complete = not (has_exclusions or has_lost_links)

    def list_problems(self) -> list[Problem]:
        problems = []
        for (code, kind, reason, is_lost), indices in self._causes.items():
            others = ((None, None),) * (len(indices) - 1)
            url = redact_url(self._graph.urls[indices[0]])
            problems.append(Problem(code, reason, url, lost=is_lost, kind=kind, others=others))
        if self._graph.session_url:
            url = redact_url(self._graph.session_url)
            reason = "links have a session parameter, a crawler trap; it was removed from their URLs"
            problems.append(Problem(Code.INVALID_URL, reason, url, kind=CrawlProblemKind.SESSION_ID))
        return problems

    def _assess_start_page(self, start: int) -> None:
        record = self._site_records.get(self._start)
        if record and record.redirect is None and record.fingerprint is not None:
            return
        if record and record.response.inconclusive_error and record.response.skip_reason != SkipReason.ROBOTS:
            return  # It is reported with the other pages that failed.
        if not record or record.redirect is not None:
            cause = f"redirects to {redact_url(self._graph.urls[self._start])}, which was not crawled"
        elif record.response.skip_reason:
            cause = "is disallowed by robots.txt"
        else:
            cause = "is not HTML" if record.response.is_success else f"returns {record.response.status}"
        self._causes[Code.FETCH_FAILED, CrawlProblemKind.START_PAGE, f"the start page {cause}", True].append(start)

    def _assess_responses(self, max_page_bytes: int) -> None:
        refused_count = sum(record.response.status in (401, 403) for record in self._site_records.values())
        is_refusing = refused_count > _SIGNIFICANT_SHARE * len(self._site_records) and (
            refused_count > _MAX_PRIVATE_PAGES or self._store.count_unreached_listed_urls(self._start) > 0
        )
        for index, record in self._site_records.items():
            response = record.response
            if response.truncated:
                reason = f"only the start of the page was read, up to {Option('max_page_bytes', max_page_bytes)}"
                self._causes[Code.LIMIT_EXCEEDED, CrawlProblemKind.LIMIT, reason, True].append(index)
            error = response.inconclusive_error
            if not error or response.skip_reason == SkipReason.ROBOTS or error.code == Code.INVALID_URL:
                continue
            is_private = response.status in (401, 403) and not response.is_challenge and not is_refusing
            is_lost = not is_private or index in self._store.listed or index == self._start
            self._causes[error.code, CrawlProblemKind.PAGE_FAILED, error.reason, is_lost].append(index)

    def _assess_app_shells(self) -> None:
        html_pages = {index: record for index, record in self._site_records.items() if _is_html_page(record)}
        shells = [index for index, record in html_pages.items() if record.is_app_shell]
        if shells:
            # One shell can be the list that links to many pages, which would all be reported as orphans.
            affected_count = max(len(shells), self._store.count_unreached_listed_urls(self._start))
            is_lost = self._start in shells or affected_count > _SIGNIFICANT_SHARE * len(html_pages)
            reason = "the page is an empty application shell; JavaScript is not run, so its links are unknown"
            self._causes[Code.INVALID_INPUT, CrawlProblemKind.APP_SHELL, reason, is_lost] = shells

    def _assess_skips(self) -> bool:
        """Report the limits that were reached, and return whether a filter excluded a page of the site."""
        excluded_count = other_site_count = 0
        for index, (skip, reason) in sorted(self._store.skips.items()):
            if skip == PageSkip.LIMIT:
                reason = f"not fetched: {reason}"
                self._causes[Code.LIMIT_EXCEEDED, CrawlProblemKind.LIMIT, reason, True].append(index)
            elif not reason:
                excluded_count += self._graph.internal[index]
                other_site_count += not self._graph.internal[index] and index in self._store.listed
        if excluded_count:
            self.notes.append(
                f"the filters excluded {format_count(excluded_count, 'URL')}, whose links are unknown, "
                "so no page is reported as an orphan"
            )
        if other_site_count:
            self.notes.append(f"{format_count(other_site_count, 'listed URL is', 'listed URLs are')} on another site")
        return excluded_count > 0


def _is_html_page(record: PageRecord) -> bool:
    return record.fingerprint is not None and record.response.ok
