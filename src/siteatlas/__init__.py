"""Find, read, compare, audit and write sitemaps."""

from typing import TYPE_CHECKING

from siteatlas import aio
from siteatlas.core.version import __version__ as __version__
lazy from siteatlas.audit.findings import Finding
lazy from siteatlas.audit.result import Audit
lazy from siteatlas.batch.result import Batch
lazy from siteatlas.comparison.result import Diff
lazy from siteatlas.core.errors import Code, Problem, SitemapError
lazy from siteatlas.core.progress import ProgressEvent
lazy from siteatlas.core.sync_bridge import make_sync
lazy from siteatlas.migration.plan import RedirectPlan
lazy from siteatlas.migration.verification import Verification
lazy from siteatlas.mirroring.content import PageSummary
lazy from siteatlas.mirroring.result import Sync, SyncEvent
lazy from siteatlas.model.crawl import Crawl
lazy from siteatlas.model.extensions import Alternate, Image, News, Video
lazy from siteatlas.model.scan import Document, DocumentInfo, Entry, Scan
lazy from siteatlas.monitoring.history_query import History
lazy from siteatlas.monitoring.result import Watch, WatchedSite
lazy from siteatlas.redirects.export import Export
lazy from siteatlas.scanning.api import Discovery, parse, stream
lazy from siteatlas.scanning.stream import IncompleteWarning, Stream
lazy from siteatlas.storage.saved_crawl import save_crawl
lazy from siteatlas.submission.google_result import GoogleResult
lazy from siteatlas.submission.indexnow import IndexNowResult
lazy from siteatlas.submission.indexnow_key import make_indexnow_key
lazy from siteatlas.trees.api import Tree
lazy from siteatlas.urls.normalization import normalize_url
lazy from siteatlas.writing.result import Written

__all__ = [
    "Alternate",
    "Audit",
    "Batch",
    "Code",
    "Crawl",
    "Diff",
    "Discovery",
    "Document",
    "DocumentInfo",
    "Entry",
    "Export",
    "Finding",
    "GoogleResult",
    "History",
    "Image",
    "IncompleteWarning",
    "IndexNowResult",
    "News",
    "PageSummary",
    "Problem",
    "ProgressEvent",
    "RedirectPlan",
    "Scan",
    "SitemapError",
    "Stream",
    "Sync",
    "SyncEvent",
    "Tree",
    "Verification",
    "Video",
    "Watch",
    "WatchedSite",
    "Written",
    "aio",
    "check",
    "crawl",
    "diff",
    "discover",
    "fetch",
    "fetch_content",
    "make_indexnow_key",
    "normalize_url",
    "parse",
    "plan_redirects",
    "prune_history",
    "read_history",
    "save_crawl",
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

if TYPE_CHECKING:
    check = make_sync(aio.check)
    crawl = make_sync(aio.crawl)
    diff = make_sync(aio.diff)
    discover = make_sync(aio.discover)
    fetch = make_sync(aio.fetch)
    fetch_content = make_sync(aio.fetch_content)
    plan_redirects = make_sync(aio.plan_redirects)
    prune_history = make_sync(aio.prune_history)
    read_history = make_sync(aio.read_history)
    scan = make_sync(aio.scan)
    scan_many = make_sync(aio.scan_many)
    submit_google = make_sync(aio.submit_google)
    submit_indexnow = make_sync(aio.submit_indexnow)
    sync = make_sync(aio.sync)
    tree = make_sync(aio.tree)
    verify_redirects = make_sync(aio.verify_redirects)
    watch = make_sync(aio.watch)
    write = make_sync(aio.write)
else:

    def __getattr__(name: str) -> object:
        """Create the synchronous form of an `aio` function on first use, which defers the import of its package."""
        if name not in aio.__all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return globals().setdefault(name, make_sync(getattr(aio, name)))

    def __dir__() -> list[str]:
        return __all__
