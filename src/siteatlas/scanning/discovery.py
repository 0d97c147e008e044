"""Find the root sitemaps of a site, on the web or in a build directory."""

import asyncio
import re
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from urllib.parse import unquote, urlsplit

from siteatlas.core.errors import Code, Option, Problem, SitemapError
from siteatlas.core.problem_kinds import ProblemKind
from siteatlas.model.scan import DocumentKind, FoundBy
from siteatlas.model.sources import FILE_EXTENSION, Target, find_file
from siteatlas.scanning.loader import Loader, LoadResult
from siteatlas.urls.parse import get_origin, redact_url, to_request_url
lazy from siteatlas.parsing.html_page import HtmlPage

_INDEX_NAMES = ("sitemap_index.xml", "sitemap-index.xml", "wp-sitemap.xml")
_COMMON_NAMES = (
    *_INDEX_NAMES,
    *("sitemaps.xml", "sitemap/sitemap.xml", "sitemaps/sitemap.xml", "sitemap/index.xml", "sitemap/sitemap-index.xml"),
    *("xmlsitemap.php", "1_index_sitemap.xml", "sitemap.xml.gz", "sitemap.txt", "media/sitemap.xml"),
    *("pub/media/sitemap.xml", "sitemap_news.xml", "sitemap_products.xml", "post-sitemap.xml", "page-sitemap.xml"),
    "sitemap-pages.xml",
)
_FEED_NAMES = ("feed", "rss.xml", "atom.xml", "feed.xml", "index.xml", "sitemap.rss")
_MAX_LINKS, _MAX_PARENT_DIRECTORIES, _MAX_RELOCATIONS = 20, 8, 3

_ABSENT_CODES = (Code.NOT_FOUND, Code.NOT_A_SITEMAP, Code.INVALID_INPUT, Code.ACCESS_DENIED)
_PRESENT_KINDS = (ProblemKind.GZIP_INVALID, ProblemKind.SITEMAP_WITH_ERROR_STATUS, ProblemKind.BOT_CHALLENGE)
_PAGE_FILE = r"(?i)/[^/]*\.(?:html?|php|as[hp]x?|jsp|cfm|cgi)$"
_INDEX_PAGE = r"(?i)/(?:index|default)\.(?:html?|php|aspx?|jsp|cfm)$"
_LOGIN_PATH = r"(?i)[/_-](?:log-?[io]n|sign[-_]?in|sso|o?auth(?:orize|2)?|saml2?|password)(?:\.\w+)?(?:[/;]|$)"


@dataclass
class RootSet:
    """The documents at which a traversal starts."""

    targets: list[Target] = field(default_factory=list)
    loaded: dict[str, LoadResult] = field(default_factory=dict)
    """The documents that are already loaded, by key, so that none is requested twice."""
    problems: list[Problem] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


async def find_roots(target: Target, loader: Loader) -> RootSet:
    """Return the document that `target` names or, if it names a site, the site's sitemaps."""
    parts = urlsplit(target.remote_url or "")
    if target.is_directory or (parts.path == "/" and not parts.query):
        return await _SiteSearch(target, loader, RootSet()).find_sitemaps()
    if not target.remote_url:
        return RootSet([target])
    result = await loader.load_target(target)
    roots = RootSet([target], {target.key: result})
    path = re.sub(_INDEX_PAGE, "/", parts.path)
    names_file = re.search(FILE_EXTENSION, path) or re.search(_PAGE_FILE, path)
    # A directory may answer with anything, such as 403 if it has no index page.
    is_directory = path.endswith("/") or (result.address or "").endswith("/")
    has_no_page = result.error and (is_directory or result.error.code == Code.NOT_FOUND) and _is_sitemap_missing(result)
    if names_file or re.search("sitemap|feed|rss", parts.query) or not (result.is_html_page or has_no_page):
        return roots
    search = _SiteSearch(target, loader, roots, result)
    # If both the origin and the path have changed, the sitemaps at the old origin belong to another site.
    location = search.get_relocation(result)
    if location and get_origin(location) != get_origin(target.key) and not search.is_in_sub_path(location):
        return await search.search_location(location, result)
    return await search.find_sitemaps()


def is_login_redirect(url: str, location: str) -> bool:
    """Whether `location`, to which `url` redirects, is a login page: by its name, or by a return URL in its query."""
    parts = urlsplit(location)
    return bool(re.search(_LOGIN_PATH, parts.path)) or f"//{urlsplit(url).hostname}" in unquote(parts.query)


def _is_sitemap_missing(result: LoadResult) -> bool:
    """Whether `result` shows that there is no sitemap, as opposed to one that exists or may exist, but failed."""
    if not (error := result.error):
        return result.parsed is None or result.parsed.kind == DocumentKind.ROBOTS
    is_rejected = error.code in _ABSENT_CODES or error.kind in (ProblemKind.REJECTED, ProblemKind.REDIRECT_LOOP)
    return is_rejected and error.kind not in _PRESENT_KINDS


def _is_valid_sitemap(result: LoadResult) -> bool:
    return result.parsed is not None and not _is_sitemap_missing(result)


class _SiteSearch:
    def __init__(
        self, site: Target, loader: Loader, roots: RootSet, start_page: LoadResult | None = None, depth: int = 0
    ) -> None:
        self._site, self._loader, self._roots, self._start_page, self._depth = site, loader, roots, start_page, depth
        self._failed_guesses: list[LoadResult] = []
        self._sub_path = re.sub(_PAGE_FILE, "", urlsplit(site.remote_url or "").path).strip("/")

    async def find_sitemaps(self) -> RootSet:
        default_targets = [self._build_target("sitemap.xml", FoundBy.DEFAULT_LOCATION)]
        if self._sub_path:
            default_targets.append(self._build_target(f"{self._sub_path}/sitemap.xml", FoundBy.SUB_PATH))
        robots_target = self._build_target("robots.txt", FoundBy.DISCOVERY)
        robots, *defaults = await asyncio.gather(*map(self._load_once, (robots_target, *default_targets)))
        declared = self._read_declarations(robots)
        # A sitemap that exists but fails is still a root, so that the traversal reports it.
        targets = [*declared, *(result.target for result in defaults if not _is_sitemap_missing(result))]
        has_sitemap = bool(declared) or any(map(_is_valid_sitemap, defaults))
        if not has_sitemap:
            self._raise_if_unavailable([robots, *defaults])
        if self._sub_path and (own_targets := await self._find_sub_path_sitemaps(defaults[-1], declared)):
            targets = own_targets
        elif not has_sitemap:
            targets += await self._guess_sitemaps()
            page = await self._load_start_page()
            if not targets and self._depth < _MAX_RELOCATIONS and (location := self.get_relocation(page)):
                return await self.search_location(location, page)
            if not any(self._roots.loaded[target.key].parsed for target in targets if target.key in self._roots.loaded):
                targets += await self._find_feed()
        if not targets:
            raise self._build_not_found_error([robots, *defaults])
        await self._report_robots_error(robots)
        self._roots.targets = targets
        if self._sub_path:
            is_narrowed = all(self.is_in_sub_path(target.url or "") for target in targets)
            note = "only the sitemaps under {} were read" if is_narrowed else "the results are not narrowed to {}"
            self._roots.notes.append(note.format(f"/{self._sub_path}/"))
        return self._roots

    def get_relocation(self, page: LoadResult) -> str | None:
        """Return the URL that the start page redirects or refreshes to, if it is another one."""
        if not (page.response and page.response.ok):
            return None
        refresh = HtmlPage(page.data, page.response.url).refresh if page.is_html_page and page.data else None
        location = to_request_url(refresh.url) if refresh and refresh.url.startswith("http") else page.response.url
        return location if location.rstrip("/") != self._site.key.rstrip("/") else None

    async def search_location(self, location: str, page: LoadResult) -> RootSet:
        """Repeat the search where the site redirects to. The sitemaps of a login provider are not the site's."""
        name = redact_url(location.partition("?")[0])
        if is_login_redirect(self._site.key, location):
            raise SitemapError(Code.ACCESS_DENIED, f"it redirects to a login page, {name}", self._site.name)
        self._roots.problems.clear()
        self._roots.notes.append(f"{self._site.name} redirects to {name}, so its sitemaps were searched for there")
        start_page = page if page.address == location else None
        return await _SiteSearch(
            Target(location), self._loader, self._roots, start_page, self._depth + 1
        ).find_sitemaps()

    def is_in_sub_path(self, url: str) -> bool:
        return f"{unquote(url.split('/', 3)[-1])}/".startswith(f"{unquote(self._sub_path)}/")

    def _read_declarations(self, robots: LoadResult) -> list[Target]:
        if not robots.parsed:
            return []
        targets, problems = (
            self._loader.resolve_children(robots) if robots.parsed.kind == DocumentKind.ROBOTS else ([], [])
        )
        problems += [problem for problem in robots.parsed.problems if problem.lost or problem.code == Code.INVALID_URL]
        self._roots.problems += [problem.with_document(robots.target.name) for problem in problems]
        return targets

    async def _report_robots_error(self, robots: LoadResult) -> None:
        """A robots.txt that could not be read may declare more sitemaps, so the scan is incomplete."""
        if not robots.error or not (robots.error.code == Code.ACCESS_DENIED or not _is_sitemap_missing(robots)):
            return
        problem = replace(robots.error.to_problem(), document=robots.target.name, kind=ProblemKind.ROBOTS_UNREACHABLE)
        if robots.response and robots.error.kind == ProblemKind.REJECTED:
            # Object stores answer 403 for every file that does not exist. A second request detects that.
            probe = await self._load_once(self._build_target("sitemap_news.xml", FoundBy.GUESS))
            if probe.response and probe.response.status == robots.response.status == 403:
                reason = "the server answered 403, as it does for missing files, so robots.txt is taken to be absent"
                problem = replace(problem, reason=reason, lost=False, options=())
            problem = replace(problem, kind=ProblemKind.ROBOTS_REFUSED)
        self._roots.problems.append(problem)

    async def _find_sub_path_sitemaps(self, default: LoadResult, declared: list[Target]) -> list[Target]:
        """A site under a sub-path has its own sitemaps, which take precedence over those of the host."""
        targets = [target for target in declared if self.is_in_sub_path(target.url or "")]
        if targets or _is_valid_sitemap(default):
            return targets if _is_sitemap_missing(default) else [default.target, *targets]
        names = (*_INDEX_NAMES, "sitemap.xml.gz", "sitemap.txt", "sitemap/sitemap.xml")
        robots, guessed, linked = await asyncio.gather(
            self._load_once(self._build_target(f"{self._sub_path}/robots.txt", FoundBy.GUESS)),
            self._probe_targets(self._build_target(f"{self._sub_path}/{name}", FoundBy.GUESS) for name in names),
            self._find_linked_documents(FoundBy.LINK),
        )
        if robots.error and not _is_sitemap_missing(robots):
            await self._report_robots_error(robots)
        candidates = (*self._loader.resolve_children(robots)[0], *linked, *guessed)
        targets = [target for target in candidates if self.is_in_sub_path(target.url or "")]
        return [default.target, *targets] if targets and not _is_sitemap_missing(default) else targets

    async def _guess_sitemaps(self) -> list[Target]:
        segments = self._sub_path.split("/")[:_MAX_PARENT_DIRECTORIES]
        parent_paths = ("/".join([*segments[:length], "sitemap.xml"]) for length in range(len(segments) - 1, 0, -1))
        groups = [[self._build_target(path, FoundBy.PARENT_DIRECTORY)] for path in parent_paths]
        groups.append([self._build_target(name, FoundBy.GUESS) for name in _COMMON_NAMES])
        linked, *guessed = await asyncio.gather(
            self._find_linked_documents(FoundBy.LINK), *map(self._probe_targets, groups)
        )
        return [*linked, *next(filter(None, guessed), [])]

    async def _find_feed(self) -> list[Target]:
        targets = (self._build_target(f"{self._sub_path}/{name}".lstrip("/"), FoundBy.FEED) for name in _FEED_NAMES)
        linked, guessed = await asyncio.gather(self._find_linked_documents(FoundBy.FEED), self._probe_targets(targets))
        if linked or guessed:
            self._roots.notes.append("no sitemap was found, only a feed, which usually lists just the newest pages")
        return [*linked, *guessed][:1]  # Other feeds nearly always hold the same posts in another format.

    async def _find_linked_documents(self, found_by: FoundBy) -> list[Target]:
        """Return the sitemaps (`LINK`) or the feeds (`FEED`) that the start page links to."""
        page, is_sitemap = await self._load_start_page(), found_by == FoundBy.LINK
        if page.parsed and page.parsed.kind not in (DocumentKind.ROBOTS, DocumentKind.TEXT):
            return [replace(page.target, found_by=FoundBy.GIVEN)] if is_sitemap else []  # The page is a sitemap.
        if not (page.is_html_page and page.data):
            return []
        html = HtmlPage(page.data)
        hrefs = html.find_sitemap_links() if is_sitemap else html.find_feed_links()
        targets, _ = self._loader.resolve_links(page, [(href, None) for href in hrefs[:_MAX_LINKS]], found_by)
        return await self._probe_targets(targets, is_declared=is_sitemap)

    async def _probe_targets(self, targets: Iterable[Target], *, is_declared: bool = False) -> list[Target]:
        """Return the `targets` at which a sitemap exists."""
        found, results = [], await asyncio.gather(*map(self._load_once, targets))
        has_index = any(result.parsed and result.parsed.kind == DocumentKind.INDEX for result in results)
        for result in results:
            if _is_sitemap_missing(result) or self._loader.transport.stop_reason:
                continue
            # A failure for a guessed name is evidence of a sitemap only if the server sent a document.
            error = result.error
            has_body = bool(result.size) and not (error and error.kind == ProblemKind.BOT_CHALLENGE)
            if error and not is_declared and not (has_body or error.kind == ProblemKind.TOO_LARGE):
                self._failed_guesses.append(result)
                # The other names, and a feed, may hold only a part of what an index would list.
                is_lost = not has_index and result.target.name.endswith(_INDEX_NAMES)
                self._roots.problems.append(error.with_document(result.target.name).to_problem(lost=is_lost))
            else:
                found.append(result.target)
        return found

    def _build_target(self, path: str, found_by: FoundBy) -> Target:
        directory, base_url = self._site.directory, self._site.url
        url = to_request_url(f"./{path}" if directory else f"/{path}", base_url) if base_url else None
        if not directory:
            return Target(url, found_by=found_by)
        if file := find_file(directory, path.split("/")):
            return Target(url, file, directory=directory, found_by=found_by)
        return Target(path, error=SitemapError(Code.NOT_FOUND, "no such file"))

    async def _load_start_page(self) -> LoadResult:
        path = "index.html" if self._site.directory else urlsplit(self._site.key).path.lstrip("/")
        self._start_page = self._start_page or await self._load_once(self._build_target(path, FoundBy.DISCOVERY))
        return self._start_page

    async def _load_once(self, target: Target) -> LoadResult:
        if target.key not in self._roots.loaded:
            self._roots.loaded[target.key] = await self._loader.load_target(target)
        return self._roots.loaded[target.key]

    def _raise_if_unavailable(self, results: list[LoadResult]) -> None:
        """Make no guesses at a host that is unreachable, asks for a delay, or challenges every request."""
        errors = [result.error for result in results if result.error]
        if len(errors) < len(results):
            return
        codes = (Code.UNSAFE_ADDRESS, Code.TIMEOUT)
        kinds = (ProblemKind.UNREACHABLE, ProblemKind.BOT_CHALLENGE, ProblemKind.TOO_MANY_OPEN_FILES)
        if all(error.kind in kinds or error.code in codes for error in errors):
            raise errors[0].with_document(self._site.name)
        if all(result.response and "Retry-After" in result.response.headers for result in results):
            raise self._build_not_found_error(results)

    def _build_not_found_error(self, results: list[LoadResult]) -> SitemapError:
        for result in (*results, *self._failed_guesses):
            if (error := result.error) and (error.code == Code.ACCESS_DENIED or not _is_sitemap_missing(result)):
                reason = (
                    f"cannot determine whether it has a sitemap: for {redact_url(result.target.name)}, {error.reason}"
                )
                return SitemapError.from_problems(
                    replace(error.to_problem(), reason=reason, document=self._site.name), []
                )
        if stop_reason := self._loader.transport.stop_reason:
            return SitemapError(Code.FETCH_FAILED, stop_reason, self._site.name, ProblemKind.SCAN_STOPPED)
        hint = t"give its URL if you know it, or crawl the site with {Option('follow_links')}"
        cause = t"no sitemap found in robots.txt, at the usual names or in the start page; "
        return SitemapError(Code.NOT_FOUND, cause + hint, self._site.name, ProblemKind.SITEMAP_NOT_FOUND)
