"""The async form of the public functions."""

lazy from siteatlas.audit.api import check
lazy from siteatlas.batch.api import scan_many
lazy from siteatlas.gates.api import diff
lazy from siteatlas.migration.api import plan_redirects, verify_redirects
lazy from siteatlas.mirroring.api import sync
lazy from siteatlas.mirroring.content import fetch_content
lazy from siteatlas.monitoring.api import prune_history, read_history, watch
lazy from siteatlas.scanning.api import discover, fetch, parse, scan, stream
lazy from siteatlas.scanning.crawl_source import crawl
lazy from siteatlas.submission.indexnow import submit_indexnow
lazy from siteatlas.submission.search_console import submit_google
lazy from siteatlas.trees.api import tree
lazy from siteatlas.writing.api import write

__all__ = [
    "check",
    "crawl",
    "diff",
    "discover",
    "fetch",
    "fetch_content",
    "parse",
    "plan_redirects",
    "prune_history",
    "read_history",
    "scan",
    "scan_many",
    "stream",
    "submit_google",
    "submit_indexnow",
    "sync",
    "tree",
    "verify_redirects",
    "watch",
    "write",
]
