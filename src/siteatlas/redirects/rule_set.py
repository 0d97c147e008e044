"""Follow a URL through a site's redirect rules, as its host does."""

from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass
from enum import StrEnum, auto
from typing import NamedTuple, Protocol

from siteatlas.core.errors import Problem
from siteatlas.model.protocol import REDIRECT_STATUSES
from siteatlas.redirects.rules import RequestUrl, RuleResponse
from siteatlas.redirects.text_patterns import UnsupportedRuleError
from siteatlas.urls.parse import redact_url

MAX_HOPS = 10  # Googlebot follows no more.


class SiteContent(Protocol):
    """What a deployed site holds, apart from its rules."""

    def is_internal(self, url: RequestUrl) -> bool: ...
    def is_listed(self, url: RequestUrl) -> bool: ...
    def has_file(self, url: RequestUrl) -> bool:
        """A listed page counts as a file. An empty `url.host` stands for the deployed site."""

    def find_refresh_target(self, url: RequestUrl) -> str | None:
        """Return the target of an instant meta refresh in the file at `url`."""


@dataclass(frozen=True)
class EmptySite:
    """A `SiteContent` with no pages, for evaluating rules on their own."""

    site_keys: Collection[str] = ()

    def is_internal(self, url: RequestUrl) -> bool:
        return url.site_key in self.site_keys

    def is_listed(self, url: RequestUrl) -> bool:
        return False

    def has_file(self, url: RequestUrl) -> bool:
        return False

    def find_refresh_target(self, url: RequestUrl) -> None:
        return None


class ResolutionOutcome(StrEnum):
    PAGE = auto()
    EXTERNAL = auto()
    NOT_REDIRECTED = auto()
    DEAD_TARGET = auto()
    LOOP = auto()
    UNKNOWN = auto()


class Resolution(NamedTuple):
    outcome: ResolutionOutcome
    urls: list[RequestUrl]
    """The requested URL, then the target of each redirect."""
    hops: list[RuleResponse]
    reason: str = ""
    """Why the URL is not covered."""

    @property
    def is_covered(self) -> bool:
        return self.outcome in (ResolutionOutcome.PAGE, ResolutionOutcome.EXTERNAL)


@dataclass(frozen=True)
class RuleSet:
    """The rules of one file, with the behaviour of the server that reads them."""

    route_request: Callable[[RequestUrl, SiteContent], RuleResponse | None]
    problems: Sequence[Problem] = ()
    """The lines that the server ignores, and those that cannot be evaluated."""
    list_sources: Callable[[], Iterable[str]] = tuple
    """Returns the URL or path of each rule that is written for a single one."""
    serves_several_hosts: bool = False
    """Whether the rules name hosts. If not, they do not apply after a redirect to another host."""
    ignores_trailing_slash: bool = False
    """Whether a request for `/a` reaches the page `/a/`, and the reverse."""
    omits_html_extension: bool = False
    """Whether a request for `/a` reaches the page `/a.html`."""

    def resolve(self, url: RequestUrl, site: SiteContent) -> Resolution:
        """Follow `url` until the chain ends, leaves the site or loops."""
        urls: list[RequestUrl] = [url]
        hops: list[RuleResponse] = []
        while len(hops) <= MAX_HOPS:
            try:
                response = self._get_response(urls[-1], url, site)
            except UnsupportedRuleError as error:
                return Resolution(ResolutionOutcome.UNKNOWN, urls, hops, f"cannot evaluate {error}")
            if response is None or response.status not in REDIRECT_STATUSES:
                return self._classify_end(urls, hops, response, site)
            hops.append(response)
            if (target := response.resolve_location(urls[-1])) is None:
                reason = f"its target {redact_url(response.location)} is not an HTTP(S) URL"
                return Resolution(ResolutionOutcome.DEAD_TARGET, urls, hops, reason)
            urls.append(target)
            if target in urls[:-1]:
                return Resolution(ResolutionOutcome.LOOP, urls, hops, f"redirect loop: {_describe_chain(urls)}")
            if not site.is_internal(target):
                if _has_path_as_host(target, urls[-2], site):
                    reason = f"dead target: {_describe_chain(urls)}, where a missing or extra / makes the path a host"
                    return Resolution(ResolutionOutcome.DEAD_TARGET, urls, hops, reason)
                return Resolution(ResolutionOutcome.EXTERNAL, urls, hops)
        reason = f"redirect loop of over {MAX_HOPS} hops: {_describe_chain(urls[:3])} → …"
        return Resolution(ResolutionOutcome.LOOP, urls, hops, reason)

    def find_response(self, url: RequestUrl) -> RuleResponse | None:
        """Return the answer to one request on a site with no files, or None if no rule is known to match."""
        try:
            return self.route_request(url, EmptySite())
        except UnsupportedRuleError:
            return None

    def _get_response(self, url: RequestUrl, first_url: RequestUrl, site: SiteContent) -> RuleResponse | None:
        rules_apply = self.serves_several_hosts or url.site_key == first_url.site_key
        response = self.route_request(url, site) if rules_apply else None
        if response is None or response.status == 200:
            file_url = next(filter(site.has_file, self.list_variants(url)), None)
            if file_url and (target := site.find_refresh_target(file_url)):
                return RuleResponse(301, 0, target)
        return response

    def list_variants(self, url: RequestUrl) -> list[RequestUrl]:
        """Return the spellings of a page that a request for `url` reaches, starting with `url`."""
        stem = url.path.removesuffix("/")
        paths = [stem, f"{stem}/"] * self.ignores_trailing_slash + [f"{stem}.html"] * self.omits_html_extension
        return [url, *(url._replace(path=path) for path in paths if stem and path != url.path)]

    def _explain_miss(self, url: RequestUrl) -> str:
        other_url = url._replace(scheme="http" if url.scheme == "https" else "https")
        if self.serves_several_hosts and (response := self.find_response(other_url)) and response.location:
            return f"rule {response.line} matches only the scheme {other_url.scheme}"
        return "no rule matches"

    def _classify_end(
        self, urls: list[RequestUrl], hops: list[RuleResponse], response: RuleResponse | None, site: SiteContent
    ) -> Resolution:
        detail = response.detail if response else ""
        if not hops:
            return Resolution(ResolutionOutcome.NOT_REDIRECTED, urls, hops, detail or self._explain_miss(urls[0]))
        if response and response.status != 200:
            return Resolution(ResolutionOutcome.DEAD_TARGET, urls, hops, f"{_describe_chain(urls)}, where {detail}")
        # The file of the removed page itself is no target, under whatever spelling.
        is_respelling = len({_get_canonical_page(url) for url in urls}) == 1
        is_page = (
            site.is_listed if is_respelling and any(map(site.has_file, self.list_variants(urls[0]))) else site.has_file
        )
        for variant in self.list_variants(urls[-1]):
            if variant not in urls[:-1] and is_page(variant):
                return Resolution(ResolutionOutcome.PAGE, urls, hops)
        reason = "it is only respelled" if is_respelling else "dead target"
        reason += f": {_describe_chain(urls)}, which is not a page of AFTER"
        return Resolution(ResolutionOutcome.DEAD_TARGET, urls, hops, reason)


def _describe_chain(urls: Sequence[RequestUrl]) -> str:
    """Join the URLs with arrows. Origins are shown only if they differ."""
    has_one_origin = len({url[:2] for url in urls}) == 1
    return " → ".join(url.target if has_one_origin else str(url) for url in urls)


def _has_path_as_host(target: RequestUrl, source: RequestUrl, site: SiteContent) -> bool:
    """Whether a rule turned the path `/old` into `//old` or `https://example.comold`, which is no other site."""
    segment = source.path.split("/")[1].lower()
    host = target.host.removesuffix(segment)
    return host != target.host and (not host or site.is_internal(target._replace(host=host)))


def _get_canonical_page(url: RequestUrl) -> tuple[str, str]:
    return url.site_key, url.path.removesuffix("/").removesuffix(".html").removesuffix("/index")
