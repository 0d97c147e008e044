"""A tree as indented text."""

from collections.abc import Iterator

from siteatlas.core.text import escape_unprintable, format_count
lazy from siteatlas.trees.api import Tree, TreeNode

_UNREAD_LABELS = {"repeated": "listed before", "cycle": "cycle, listed above", "skipped": "skipped"}


def render_tree_text(tree: Tree) -> str:
    warning = [] if tree.complete else ["INCOMPLETE: the counts leave out what could not be read."]
    return "\n".join([*_iter_lines(tree.root, "", "", ""), *warning])


def _iter_lines(node: TreeNode, prefix: str, child_indent: str, parent_directory: str) -> Iterator[str]:
    yield prefix + escape_unprintable(
        f"{node.name.removeprefix(parent_directory) or node.name}  {_format_details(node)}"
    )
    directory = node.url.partition("?")[0].rpartition("/")[0] + "/" if node.status and "/" in node.url else ""
    for position, child in enumerate(node.children, 1):
        branch, indent = ("└── ", "    ") if position == len(node.children) else ("├── ", "│   ")
        yield from _iter_lines(child, child_indent + branch, child_indent + indent, directory)


def _format_details(node: TreeNode) -> str:
    if node.status in _UNREAD_LABELS:
        return f"({_UNREAD_LABELS[node.status]})"
    if node.status == "failed":
        return f"FAILED: {node.error}"
    details = [format_count(node.count, "URL")]
    if node.newest:
        details.append(f"newest {node.newest:%Y-%m-%d}")
    if node.failures > (node.status == "partial"):
        details.append(f"{node.failures:,} failed")
    return f"({', '.join(details)})" + (f" PARTIAL: {node.error}" if node.status == "partial" else "")
