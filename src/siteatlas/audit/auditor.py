"""One audit, from the first request to the result. Polars and the rules are imported after that request is sent."""

from contextlib import aclosing, nullcontext
from dataclasses import replace
lazy import asyncio

from siteatlas.audit.acceptance import Acceptance
from siteatlas.audit.observer import AuditObserver
from siteatlas.audit.options import AuditOptions
from siteatlas.audit.result import Audit
from siteatlas.audit.structure import StructureKind, inspect_chunk
from siteatlas.core.errors import Code, Option, Problem, SitemapError
from siteatlas.core.options import COLUMNS, Options, to_list
from siteatlas.core.problem_kinds import ProblemKind
from siteatlas.core.progress import ProgressCallback
from siteatlas.model.scan import DocumentInfo, DocumentKind, DocumentStatus, Scan
from siteatlas.model.sources import Source, get_source_origins, resolve_source
from siteatlas.net.client import HttpClient
from siteatlas.net.cookie_check import CookieCheckTransport
from siteatlas.scanning.loader import Loader
from siteatlas.scanning.scanner import Scanner
lazy from siteatlas.audit import page_checker, page_table, robots_lookup, rule_runner
lazy from siteatlas.audit.context import AuditContext
lazy from siteatlas.audit.crawl_data import CrawlData
lazy from siteatlas.model.crawl import Crawl
lazy from siteatlas.model.schema import create_empty_table
lazy from siteatlas.scanning.crawl_source import CrawlOperation

_NO_SITEMAP = "the crawl found no sitemap"
_NON_W3C_KINDS = (DocumentKind.RSS, DocumentKind.ATOM, DocumentKind.TABLE)


class Auditor:
    def __init__(
        self,
        source: Source,
        baseline: Source | None,
        crawl: Source | None,
        audit_options: AuditOptions,
        options: Options,
        client: HttpClient | None,
        on_progress: ProgressCallback | None,
    ) -> None:
        if options.crawl.follow_links and (audit_options.sample or crawl is not None):
            other = Option("sample" if audit_options.sample else "crawl")
            raise SitemapError(Code.INVALID_INPUT, t"{Option('follow_links')} cannot be combined with {other}")
        if options.crawl.check_external and not options.crawl.follow_links:
            raise SitemapError(Code.INVALID_INPUT, t"{Option('check_external')} requires {Option('follow_links')}")
        self._baseline, self._crawl, self._audit_options, self._options = baseline, crawl, audit_options, options
        self._source, self._target, self._observer = source, resolve_source(source, options), AuditObserver()
        self._problems: list[Problem] = []
        self._notes: list[str] = []
        origins = get_source_origins([source] if baseline is None else [source, baseline], options)
        self._owns_client, client = client is None, client or HttpClient(options, origins, on_progress=on_progress)
        self._loader = Loader(
            # `strict` does not apply to the problems of `inspect_chunk`, and the crawl follows the scan.
            options.replace_keywords(strict=False, follow_links=False),
            origins,
            columns=(*COLUMNS, "line"),
            inspector=inspect_chunk,
            client=client,
            transport=CookieCheckTransport(client),
            observer=self._observer,
            on_progress=on_progress,
        )

    async def run_audit(self, acceptance: Acceptance) -> Audit:
        async with aclosing(self._loader.client) if self._owns_client else nullcontext(), self._loader:
            runner, scan = await self._scan_sitemaps(self._source)
            if crawl := scan.crawl:  # A saved crawl is audited as the site that it recorded.
                runner, scan = await self._scan_sitemaps(_get_crawled_sitemap(crawl))
            context = await asyncio.to_thread(runner.build_context, scan, self._observer)
            if self._target:
                await robots_lookup.load_site_robots(context, self._target)
            context.baseline = await self._scan_secondary(self._baseline)
            export = context.crawl_export = await self._scan_secondary(self._crawl, sitemaps=())
            if not crawl and self._options.crawl.follow_links:
                crawl = await self._crawl_site(context.scan)
            if crawl:
                self._attach_crawl(context, crawl)
            elif export is not None and export.crawl:
                context.crawl = CrawlData(export.crawl, context.entries, context.alternates, has_same_sitemaps=False)
            if crawl or self._audit_options.pages:
                checker = page_checker.PageChecker(context, self._target)
                context.pages = await checker.check_pages()
                self._problems += checker.problems
                self._notes += checker.notes
        audit = await asyncio.to_thread(runner.run_site_checks, context, acceptance)
        pages = context.pages
        return replace(
            audit,
            pages=None if pages is None else pages.rename({"loc": "url"}).select(page_table.PUBLIC_PAGE_COLUMNS),
            filters=self._describe_filters(),
            problems=(*audit.problems, *self._problems),
            notes=tuple(dict.fromkeys((*audit.notes, *self._notes, *acceptance.notes))),
        )

    async def _crawl_site(self, scan: Scan) -> Crawl | None:
        """Return None if the site does not respond, which is recorded as a problem."""
        options = self._audit_options
        try:
            return await CrawlOperation(self._source, self._loader, scan, options.crawler, options.rate).crawl_site()
        except SitemapError as error:
            if error.code in (Code.INVALID_INPUT, Code.UNSAFE_ADDRESS):
                raise
            self._problems.append(error.to_problem())
            return None

    def _attach_crawl(self, context: AuditContext, crawl: Crawl) -> None:
        scan = context.scan
        known = {(problem.document, problem.reason) for problem in scan.problems}
        self._problems += (problem for problem in crawl.problems if (problem.document, problem.reason) not in known)
        self._notes += crawl.notes
        if crawl.sitemap is None:  # The site has no sitemap. That is a finding, and nothing is left unread.
            reasons: dict[str, str] = {ProblemKind.SITEMAP_NOT_FOUND: _NO_SITEMAP}  # Without the advice to crawl.
            problems = (replace(item, lost=False, reason=reasons.get(item.kind, item.reason)) for item in scan.problems)
            context.scan = replace(scan, problems=tuple(problems))
        context.crawl = CrawlData(crawl, context.entries, context.alternates, has_same_sitemaps=True)

    async def _create_runner(self) -> rule_runner.RuleRunner:
        """Import the rules on a thread, so that downloads continue."""
        return await asyncio.to_thread(lambda: rule_runner.RuleRunner(self._audit_options, self._loader))

    async def _scan_sitemaps(self, source: Source) -> tuple[rule_runner.RuleRunner, Scan]:
        """Run the batch checks, and return the scan without its entries."""
        scanner = Scanner([source], self._loader)
        # An unknown rule name is rejected before the first request.
        runner = await self._create_runner() if self._audit_options.select or self._audit_options.ignore else None
        try:
            async with aclosing(scanner.iter_batches()) as batches:
                async for batch in batches:
                    runner = runner or await self._create_runner()
                    non_w3c_documents = [info.url for info in scanner.documents if info.kind in _NON_W3C_KINDS]
                    await asyncio.to_thread(runner.add_batch, batch, non_w3c_documents)
        except SitemapError as error:
            if not (error.problems and self._is_site_defect(error)):
                raise
        problems = [problem for problem in scanner.problems if problem.kind not in StructureKind]
        if self._options.source.strict and problems:
            raise SitemapError.from_problems(problems[0], problems)
        return runner or await self._create_runner(), scanner.to_scan()

    def _is_site_defect(self, error: SitemapError) -> bool:
        """False for a missing local file and for a refusal by the address guard."""
        is_local = not self._target or self._target.path or self._target.upload
        return error.code != Code.UNSAFE_ADDRESS and bool(error.kind or not is_local)

    async def _scan_secondary(self, source: Source | None, **overrides: object) -> Scan | None:
        if source is None:
            return None
        options, columns = (
            self._loader.options.replace_keywords(**overrides),
            ("loc", "sitemap", "line", "exclusion_reason"),
        )
        async with Loader(options, self._loader.origins, columns=columns, client=self._loader.client) as loader:
            scan = await Scanner([source], loader).collect_scan()
        self._problems += (problem for problem in scan.problems if problem.lost)
        return scan

    def _describe_filters(self) -> tuple[str, ...]:
        values = vars(self._audit_options) | vars(self._options.filters)
        patterns = ("select", "ignore", "include", "exclude", "sitemaps")
        options = [Option(name, pattern) for name in patterns for pattern in to_list(values[name])]
        options += [Option(name, values[name]) for name in ("since", "until", "limit", "sample") if values[name]]
        return tuple(map(str, options))


def _get_crawled_sitemap(crawl: Crawl) -> Scan:
    """Return the sitemaps that `crawl` recorded, or the scan of a site that has none."""
    if crawl.sitemap is not None:
        return crawl.sitemap
    problem = Problem(Code.NOT_FOUND, _NO_SITEMAP, crawl.source, kind=ProblemKind.SITEMAP_NOT_FOUND)
    document = DocumentInfo(crawl.source, status=DocumentStatus.FAILED)
    return Scan(create_empty_table(COLUMNS), (document,), (problem,), crawl.source, crawl.origin)
