"""Detect the outages that discovery cannot distinguish from an absent sitemap, by comparison with an earlier scan."""

from collections.abc import Iterable

from siteatlas.core.errors import Code, Problem, SitemapError
from siteatlas.core.problem_kinds import ProblemKind
from siteatlas.model.scan import DocumentInfo, FoundBy, Scan
from siteatlas.scanning.hooks import ScanObserver
from siteatlas.scanning.loader import LoadResult

_ABSENCE_CODES = (Code.NOT_FOUND, Code.NOT_A_SITEMAP)


class OutageDetector(ScanObserver):
    def __init__(self) -> None:
        self._errors: dict[str, SitemapError] = {}

    def on_loaded(self, result: LoadResult) -> None:
        if result.error:
            self._errors[result.target.name] = result.error

    def find_unreported_outages(self, earlier_documents: Iterable[DocumentInfo], scan: Scan) -> list[Problem]:
        """Return a problem for each root sitemap in `earlier_documents` that failed to load for `scan`.

        Discovery treats some errors and HTML responses as "no sitemap", which would report its URLs as removed.
        """
        reported = {info.url for info in scan.documents} | {item.document for item in scan.problems if item.lost}
        robots_url = next((url for url in self._errors if url.endswith("robots.txt")), "")
        has_only_feeds = all(info.found_by == FoundBy.FEED for info in scan.documents)
        errors: dict[str, SitemapError] = {}
        for info in earlier_documents:
            if info.parent is not None or info.url in reported:
                continue
            if info.found_by == FoundBy.ROBOTS and robots_url:
                errors[robots_url] = self._errors[robots_url]
            elif (error := self._errors.get(info.url)) and (has_only_feeds or error.code not in _ABSENCE_CODES):
                errors[info.url] = error
        advice = "it gave URLs before; if it was removed on purpose, use the URL of a sitemap as the source"
        return [
            Problem(error.code, f"{error.reason}; {advice}", url, lost=True, kind=ProblemKind.ROBOTS_UNREACHABLE)
            for url, error in errors.items()
            if url not in reported
        ]
