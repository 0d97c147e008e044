"""Traverse a tree of sitemaps in index order, whatever order the downloads finish in."""

import asyncio
import os
import re
from collections.abc import AsyncGenerator, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from string.templatelib import Template

from siteatlas.core.concurrency import run_in_worker
from siteatlas.core.errors import Code, Option, Problem, SitemapError
from siteatlas.core.options import to_list
from siteatlas.core.problem_kinds import ProblemKind
from siteatlas.model.scan import DocumentInfo, DocumentKind, DocumentStatus, FoundBy
from siteatlas.model.sources import Target
from siteatlas.scanning.batches import DocumentResult
from siteatlas.scanning.discovery import RootSet
from siteatlas.scanning.loader import Loader, LoadResult
from siteatlas.scanning.misplaced_entries import IndexRows
from siteatlas.scanning.prefetch import Prefetcher, TreePath
from siteatlas.urls.parse import redact_url
lazy from siteatlas.scanning.filters import select_sitemaps
lazy from siteatlas.urls.origins import strip_origin

_BATCH_ROWS = 25_000
_MAX_INLINE_CHILDREN = 5_000  # Resolving more URLs would stall the other jobs on the event loop.
_BATCH_DELAY = 0.02  # Seconds to wait for the next small document before yielding those that have arrived.


@dataclass(slots=True)
class _TraversalNode:
    target: Target
    tree_path: TreePath
    parent_name: str | None = None
    ancestor_keys: frozenset[str] = frozenset()
    index_rows: IndexRows | None = None
    is_selected: bool | None = True
    """By the `sitemaps` filter. None means that it is read only to look for selected descendants."""
    expansion: tuple[list[_TraversalNode], list[Problem]] | None = None
    """Its children and the problems of their URLs, once it has been parsed."""


class Traversal:
    """Shared by the sources of one scan, so that each document is read once. Without `descend`, only roots are read."""

    def __init__(self, loader: Loader, *, descend: bool = True) -> None:
        self._loader, self._options, self._descend = loader, loader.options, descend
        self.expected_count = 0
        self._visited_keys: set[str] = set()
        self._is_discovered_by_content: dict[tuple[int, int], bool] = {}
        self._paginated_contents: set[tuple[int, int, str]] = set()
        self._key_by_name: dict[str, str] = {}
        self._byte_count = self._document_count = self._cached_entry_count = 0
        self._is_stopped = False

    async def iter_results(self, roots: RootSet) -> AsyncGenerator[list[DocumentResult]]:
        """Yield the results in order, grouped so that small documents are converted to one table together."""
        prefetcher = Prefetcher(self._loader, roots.loaded)
        root_nodes = self._create_nodes(roots.targets, None, frozenset())
        self._prefetch_nodes(prefetcher, root_nodes)
        self.expected_count += len(root_nodes)
        stack: list[Iterator[_TraversalNode]] = [iter(root_nodes)]
        group: list[DocumentResult] = []
        row_count, min_rows = 0, _BATCH_ROWS if self._options.filters.limit is None else 1
        try:
            while stack and not self._is_stopped:
                if not (node := next(stack[-1], None)):
                    stack.pop()
                    continue
                name, depth, blocks = self._get_name(node.target), len(node.tree_path) - 1, None
                result = DocumentResult(DocumentInfo(name, node.parent_name, depth, node.target.found_by))
                if self._loader.transport.stop_reason and not prefetcher.has_started(node.target):
                    result.info.status = DocumentStatus.SKIPPED
                elif not self._skip_if_not_loadable(node, result):
                    task = prefetcher.require_target(node.target, node.tree_path)
                    if group and not task.done() and not (await asyncio.wait([task], timeout=_BATCH_DELAY))[0]:
                        yield group
                        group, row_count = [], 0
                    loaded = await task
                    prefetcher.release_target(node.target)
                    if node.index_rows and node.index_rows.check_child(loaded):
                        loaded = await asyncio.to_thread(node.index_rows.convert_page, loaded)
                    if self._record_load(node, loaded, result) and loaded.parsed and loaded.parsed.children:
                        stack.append(iter(await self._visit_children(prefetcher, node, loaded, result)))
                    blocks = loaded.remaining_blocks if result.pages else None
                if node.parent_name or result.info.status != DocumentStatus.REPEATED:
                    group.append(result)
                    row_count += result.row_count
                else:  # Discovery found it twice, which is not a fact about the site.
                    self.expected_count -= 1
                if row_count >= min_rows or blocks or (result.problems and self._options.source.strict):
                    yield group
                    group, row_count = [], 0
                while blocks and (block := await run_in_worker(next, blocks, None)):
                    yield [replace(result, problems=block.problems, pages=block, is_continuation=True)]
            if group:
                yield group
        finally:
            await prefetcher.aclose()

    def _create_nodes(
        self, targets: list[Target], parent: _TraversalNode | None, ancestor_keys: frozenset[str]
    ) -> list[_TraversalNode]:
        tree_path, name = (parent.tree_path, self._get_name(parent.target)) if parent else ((), None)
        nodes = [
            _TraversalNode(target, (*tree_path, index), name, ancestor_keys) for index, target in enumerate(targets)
        ]
        if patterns := to_list(self._options.filters.sitemaps):
            urls = [target.url or target.name for target in targets]
            selections = select_sitemaps(urls, patterns, len(tree_path), bool(parent and parent.is_selected))
            for node, is_selected in zip(nodes, selections, strict=True):
                node.is_selected = is_selected
        self._loader.observer.on_documents_listed(name, targets)
        return nodes

    def _prefetch_nodes(self, prefetcher: Prefetcher, nodes: Sequence[_TraversalNode]) -> None:
        for node in nodes:
            if prefetcher.is_full:
                break
            if node.is_selected is not False and node.target.key not in self._visited_keys:
                prefetcher.enqueue_target(node.target, node.tree_path, partial(self._expand_node, prefetcher, node))

    async def _expand_node(
        self, prefetcher: Prefetcher, node: _TraversalNode, loaded: LoadResult
    ) -> tuple[list[_TraversalNode], list[Problem]]:
        """Queue an index's children as soon as it has been parsed, although the traversal may reach it much later."""
        if not node.expansion:
            keys = node.ancestor_keys | {node.target.key, loaded.address or "", _get_listing_key(loaded)}
            resolve_children = partial(self._loader.resolve_children, loaded, keys)
            is_long = loaded.parsed and len(loaded.parsed.children) > _MAX_INLINE_CHILDREN
            targets, problems = await asyncio.to_thread(resolve_children) if is_long else resolve_children()
            node.expansion = self._create_nodes(targets, node, keys), problems
            index_rows = None if loaded.parsed and loaded.parsed.lists_pages else IndexRows(loaded, self._loader)
            for child in node.expansion[0]:
                child.index_rows = index_rows
            if self._descend and len(node.tree_path) <= self._options.limits.max_depth:
                self._prefetch_nodes(prefetcher, node.expansion[0])
        return node.expansion

    async def _visit_children(
        self, prefetcher: Prefetcher, node: _TraversalNode, loaded: LoadResult, result: DocumentResult
    ) -> list[_TraversalNode]:
        """Record the children of `node` in `result`, and return those to traverse."""
        children, problems = await self._expand_node(prefetcher, node, loaded)
        result.problems += problems
        result.info.children, max_depth = len(children), self._options.limits.max_depth
        if not self._descend:
            return []
        if len(node.tree_path) > max_depth:
            reason = t"indexes nest deeper than {max_depth}; raise {Option('max_depth')} to read its children"
            result.problems.append(SitemapError(Code.LIMIT_EXCEEDED, reason, kind=ProblemKind.TOO_DEEP).to_problem())
            return []
        self.expected_count += len(children)
        return children

    def _get_name(self, target: Target) -> str:
        """Redaction can make two URLs equal, so a suffix keeps their names distinct."""
        name, attempt = target.name, 1
        while "REDACTED" in name and self._key_by_name.setdefault(name, target.key) != target.key:
            attempt += 1
            name = f"{target.name}#{attempt if attempt < 10 else len(self._key_by_name)}"
        return name

    def _skip_if_not_loadable(self, node: _TraversalNode, result: DocumentResult) -> bool:
        """Return True, with the cause in `result`, for a document that is filtered out, repeated or past a limit."""
        key, limits = node.target.key, self._options.limits
        if node.is_selected is False:
            result.info.status = DocumentStatus.SKIPPED
        elif key in self._visited_keys:
            _mark_repeated(result, is_cycle=key in node.ancestor_keys)
        elif self._document_count >= limits.max_documents:
            self._stop_at_limit(result, f"{limits.max_documents:,} documents", "max_documents")
        elif self._byte_count > limits.max_total_bytes:
            self._stop_at_limit(result, f"{limits.max_total_bytes:,} bytes", "max_total_bytes")
        else:
            self._visited_keys.add(key)
            self._document_count += 1
            return False
        return True

    def _stop_at_limit(self, result: DocumentResult, limit: str, option_name: str) -> None:
        self._is_stopped = True
        reason = t"the scan has more than {limit}, so it stopped here; raise {Option(option_name)} to read the rest"
        _mark_failed(result, Code.LIMIT_EXCEEDED, reason, ProblemKind.SCAN_STOPPED)

    def _record_load(self, node: _TraversalNode, loaded: LoadResult, result: DocumentResult) -> bool:
        """Copy `loaded` into `result`. Return whether the scan uses the document."""
        info, parsed, response = result.info, loaded.parsed, loaded.response
        self._byte_count += loaded.size
        info.address = redact_url(loaded.address) if loaded.address else None
        info.size, info.gzip_layers = loaded.size, loaded.gzip_layers
        if response:
            info.redirects, info.http_status = len(response.redirects), response.status
            info.content_type = response.headers.get("Content-Type")
            info.content_encoding = response.headers.get("Content-Encoding")
        if not parsed:
            assert loaded.error
            suffix = f" (after a redirect to {info.address})" if info.redirects else ""
            info.status = DocumentStatus.FAILED
            result.problems.append(replace(loaded.error.to_problem(), reason=loaded.error.reason + suffix))
            return False
        if self._reject_wrong_content(node, loaded, result):
            return False
        if self._is_duplicate(node, loaded):
            _mark_repeated(result, is_cycle=loaded.address in node.ancestor_keys)
            return False
        info.kind, info.encoding, info.has_news = parsed.kind, parsed.encoding, parsed.has_news
        result.problems += parsed.problems
        if parsed.kind == DocumentKind.ROBOTS and not parsed.children:
            _mark_failed(result, Code.NOT_FOUND, "a robots.txt that names no sitemap", ProblemKind.SITEMAP_NOT_FOUND)
        elif parsed.lists_pages and not node.is_selected:
            info.status = DocumentStatus.SKIPPED
        elif loaded.cached_entry_count is not None:
            info.entries = loaded.cached_entry_count
            self._cached_entry_count += loaded.cached_entry_count
            if self._cached_entry_count > (max_entries := self._options.limits.max_entries):
                self._stop_at_limit(result, f"{max_entries:,} entries", "max_entries")
        elif parsed.lists_pages:
            result.pages, result.base_url = parsed, loaded.address
        self._loader.observer.on_document(info, loaded)
        return True

    def _reject_wrong_content(self, node: _TraversalNode, loaded: LoadResult, result: DocumentResult) -> bool:
        """Fail a child for which the server sent another document, usually because it ignores the query string."""
        assert loaded.parsed
        url = node.target.key
        if not loaded.parsed.lists_pages and _get_listing_key(loaded) in node.ancestor_keys:
            # An index that lists itself under another scheme or host hides no pages.
            paths = {strip_origin(key).rstrip("/") for key in node.ancestor_keys}
            if strip_origin(node.target.url or url).rstrip("/") in paths:
                _mark_repeated(result, is_cycle=True)
            else:
                reason = "it returns the index that lists it, so its own URLs are unknown"
                _mark_failed(result, Code.CIRCULAR_REFERENCE, reason, ProblemKind.INDEX_CYCLE)
            return True
        if "?" in url and node.parent_name and loaded.checksum and loaded.address == url:
            path, _, query = url.partition("?")
            content = (loaded.size, loaded.checksum, path + re.sub(r"\d+", "0", query))
            if content in self._paginated_contents and (loaded.parsed.entry_count or loaded.cached_entry_count):
                reason = "it returns the same bytes as another page of the sitemap, so its own URLs are unknown"
                _mark_failed(result, Code.FETCH_FAILED, reason, ProblemKind.CHILD_REPEATS_SIBLING)
                return True
            self._paginated_contents.add(content)
        return False

    def _is_duplicate(self, node: _TraversalNode, loaded: LoadResult) -> bool:
        """Whether it redirects to a visited document, or discovery found the same bytes under another name."""
        if loaded.response and loaded.response.url != node.target.key:
            if loaded.response.url in self._visited_keys:
                return True
            self._visited_keys.add(loaded.response.url)
        if not loaded.checksum or _has_relative_children(loaded):
            return False
        is_discovered = node.parent_name is None and node.target.found_by != FoundBy.GIVEN
        content = (loaded.size, loaded.checksum)
        if content in self._is_discovered_by_content:
            return is_discovered or self._is_discovered_by_content[content]
        self._is_discovered_by_content[content] = is_discovered
        return False


def _mark_failed(result: DocumentResult, code: Code, reason: str | Template, kind: ProblemKind) -> None:
    result.info.status = DocumentStatus.FAILED
    result.problems.append(SitemapError(code, reason, kind=kind).to_problem())


def _mark_repeated(result: DocumentResult, *, is_cycle: bool) -> None:
    result.info.status = DocumentStatus.CYCLE if is_cycle else DocumentStatus.REPEATED
    if is_cycle:
        reason = "it leads back to itself, and was read once"
        result.problems.append(Problem(Code.CIRCULAR_REFERENCE, reason, kind=ProblemKind.INDEX_CYCLE))


def _get_listing_key(loaded: LoadResult) -> str:
    """Equal for two indexes that list the same children, even if their dates or comments differ."""
    locs = tuple(loc for loc, _ in loaded.parsed.children) if loaded.parsed else ()
    location = loaded.response.url if loaded.response else loaded.target.key
    directory = os.path.split(location.partition("?")[0])[0] if _has_relative_children(loaded) else ""
    host = location.split("/", 3)[2] if loaded.response and not all("://" in loc for loc in locs) else ""
    return f"<listing {hash((locs, directory, host))}>"


def _has_relative_children(loaded: LoadResult) -> bool:
    """If so, the same bytes in two directories list different documents."""
    children = loaded.parsed.children if loaded.parsed else ()
    return any("://" not in loc and not loc.startswith("/") for loc, _ in children)
