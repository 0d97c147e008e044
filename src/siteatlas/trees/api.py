"""The public function `tree`, and its result."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Unpack
lazy from datetime import datetime

from siteatlas.core.errors import Code, Option, SitemapError
from siteatlas.core.options import ReadOptions
from siteatlas.core.results import Result
lazy from siteatlas.core.notebook import render_lines_html
lazy from siteatlas.core.progress import ProgressCallback
lazy from siteatlas.model.scan import Scan
lazy from siteatlas.model.sources import Source
lazy from siteatlas.scanning.api import scan as scan_source
lazy from siteatlas.trees.layout import MAX_DEPTH, LayoutName, build_layout
lazy from siteatlas.trees.text import render_tree_text
lazy from siteatlas.trees.viewer.offline import render_offline_report
lazy from siteatlas.trees.viewer.view import ScanView

TREE_COLUMNS = ("loc", "modified", "sitemap")


@dataclass(slots=True)
class TreeNode:
    name: str
    url: str
    count: int = 0
    """The number of pages in this folder and its descendants."""
    newest: datetime | None = None
    failures: int = 0
    """The number of documents in this folder and its descendants that failed, entirely or partly."""
    status: str | None = None
    error: str | None = None
    children: list[TreeNode] = field(default_factory=list)

    def to_dict(self) -> dict[str, Any]:
        return {
            "name": self.name,
            "url": self.url,
            "count": self.count,
            "lastmod": self.newest and self.newest.isoformat().replace("+00:00", "Z"),
            "failures": self.failures,
            **({"status": self.status, "error": self.error} if self.status else {}),
            "children": [child.to_dict() for child in self.children],
        }


@dataclass(frozen=True, eq=False, repr=False)
class Tree(Result):
    scan: Scan
    by: LayoutName = "sitemap"
    depth: int | None = None

    @cached_property
    def root(self) -> TreeNode:
        """The nodes are built on first use, because `to_html` does not need them."""
        return _build_nodes(self.scan, self.by, self.depth)

    def to_dict(self) -> dict[str, Any]:
        head = {"by": self.by, "total": self.root.count, "complete": self.complete, "truncated": self.scan.truncated}
        return {**head, "tree": self.root.to_dict(), "problems": [problem.to_dict() for problem in self.problems]}

    def to_html(self) -> str:
        """Return a self-contained page that opens offline."""
        return render_offline_report(ScanView(self.scan), by=self.by, depth=self.depth)

    def __str__(self) -> str:
        return render_tree_text(self)

    def __repr__(self) -> str:
        state = "complete" if self.complete else "INCOMPLETE"
        return f"<Tree {self.scan.source} by {self.by}: {len(self.scan):,} URLs, {state}>"

    def _repr_html_(self) -> str:
        return render_lines_html([repr(self)[1:-1], *str(self).split("\n")])


async def tree(
    source: Source,
    *,
    by: LayoutName = "sitemap",
    depth: int | None = None,
    on_progress: ProgressCallback | None = None,
    **options: Unpack[ReadOptions],
) -> Tree:
    """Read `source` and arrange its pages as a tree, with at most `depth` levels below the root."""
    if by not in ("sitemap", "path"):
        raise SitemapError(Code.INVALID_INPUT, t"{Option('by')} must be 'sitemap' or 'path', got {by!r}")
    options["columns"] = TREE_COLUMNS
    return build_tree(await scan_source(source, on_progress=on_progress, **options), by, depth)


def build_tree(scan: Scan, by: LayoutName = "sitemap", depth: int | None = None) -> Tree:
    return Tree(scan, by, depth, problems=scan.problems, notes=scan.notes)


def _build_nodes(scan: Scan, by: LayoutName, depth: int | None) -> TreeNode:
    max_depth = MAX_DEPTH if depth is None else min(depth, MAX_DEPTH)
    layout = build_layout(scan, by, max_depth)
    folders = layout.sum_subtrees(scan.entries.select("modified", folder=layout.page_folders))
    has_single_root = folders["parent"].null_count() == 1
    visible = folders.filter(folders["depth"] <= max(0, max_depth - (not has_single_root)))
    nodes: dict[int, TreeNode] = {}
    roots: list[TreeNode] = []
    fields = ("name", "url", "count", "newest", "failures", "status", "reason")
    for index, parent, *values in visible.select("folder", "parent", *fields).iter_rows():
        nodes[index] = TreeNode(*values)
        (roots if parent is None else nodes[parent].children).append(nodes[index])
    root = roots[0] if has_single_root else _merge_roots(roots, scan.source, max_depth)
    if by == "path":
        root.failures = sum(document.status in ("failed", "partial") for document in scan.documents)
    return root


def _merge_roots(roots: list[TreeNode], name: str, max_depth: int) -> TreeNode:
    count, failures = sum(root.count for root in roots), sum(root.failures for root in roots)
    newest = max(filter(None, (root.newest for root in roots)), default=None)
    return TreeNode(name, name, count, newest, failures, children=roots if max_depth > 0 else [])
