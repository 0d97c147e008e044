"""Apply the `_redirects` file of a build directory to the requests for its pages, as its host does."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from siteatlas.core.errors import Code, SitemapError
from siteatlas.crawling.directory_pages import DirectoryPageTransport
from siteatlas.crawling.fetcher import PageTransport
from siteatlas.crawling.responses import PageResponse, SkipReason
from siteatlas.model.protocol import REDIRECT_STATUSES
from siteatlas.redirects.project_files import infer_platform
from siteatlas.redirects.rule_set import EmptySite, RuleSet
from siteatlas.redirects.rules import RequestUrl
from siteatlas.redirects.server_format import RuleSource
from siteatlas.redirects.servers import get_server_format
from siteatlas.redirects.text_patterns import UnsupportedRuleError
from siteatlas.urls.parse import to_request_url

_UNKNOWN_PATH = "/siteatlas-unknown-path"
_FUNCTION_PATH = "/.netlify/"


def apply_redirects_file(files: DirectoryPageTransport, path: Path) -> PageTransport:
    """Netlify's syntax is the default, because it includes that of Cloudflare Pages."""
    server_format = get_server_format(infer_platform(path) or "netlify")
    return _RedirectingTransport(files, server_format.parse_rules(RuleSource(path.read_text("utf-8-sig", "replace"))))


class _RedirectingTransport:
    def __init__(self, files: DirectoryPageTransport, rules: RuleSet) -> None:
        self._files, self._rules, self._content = files, rules, _DirectoryContent(files=files)
        # A fallback such as `/* /index.html 200` answers every path, and would hide each broken link.
        fallback = rules.find_response(RequestUrl.from_text(_UNKNOWN_PATH, files.root_url))
        self._fallback_line = fallback.line if fallback and fallback.status == 200 else None

    async def request_page(self, url: str, headers: Mapping[str, str], max_bytes: int) -> PageResponse:
        try:
            is_served = self._files.serves_url(url)
            rule = self._rules.route_request(RequestUrl.from_text(url), self._content) if is_served else None
            if not (rule and rule.location) or rule.line == self._fallback_line:
                return await self._files.request_page(url, headers, max_bytes)
            target = to_request_url(rule.location, url)
        except (UnsupportedRuleError, SitemapError) as error:
            return PageResponse(url, error=SitemapError(Code.FETCH_FAILED, f"_redirects cannot be applied: {error}"))
        if rule.status != 200:
            return PageResponse(url, rule.status, redirect_url=target if rule.status in REDIRECT_STATUSES else None)
        if rule.location.startswith(_FUNCTION_PATH) or not self._files.serves_url(target):
            cause = SitemapError(Code.INVALID_URL, f"line {rule.line} of _redirects passes it to another server")
            return PageResponse(url, error=cause, skip_reason=SkipReason.EXTERNAL)
        return replace(await self._files.request_page(target, headers, max_bytes), url=url, document_url=None)


@dataclass(frozen=True, kw_only=True)
class _DirectoryContent(EmptySite):
    files: DirectoryPageTransport

    def has_file(self, url: RequestUrl) -> bool:
        return self.files.find_page_file(self.files.root_url + url.path[1:]) is not None
