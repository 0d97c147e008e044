"""Rules for a whole file. A rule without a check reports the problems of the scan or of `structure`."""

import re

from siteatlas.audit.context import AuditContext
from siteatlas.audit.rule import CheckResults, RuleGroup, SkippedCheck, build_occurrences
from siteatlas.audit.structure import StructureKind
from siteatlas.model.protocol import MAX_FILE_BYTES, MAX_FILE_ENTRIES
from siteatlas.model.scan import DocumentInfo, DocumentKind, DocumentStatus, FoundBy

_SPLIT_FILE = "Split it into several sitemaps, and list them in an index. `siteatlas write` does this."
group = RuleGroup("document", "Document")


def require_markup(context: AuditContext) -> CheckResults:
    if not any(name in context.targets for name in context.sitemaps):
        yield SkippedCheck("a snapshot or a table has no XML markup")


group.declare_rule(
    "sitemap-not-found",
    "error",
    "No sitemap was found",
    why="Without a sitemap, search engines discover pages only by following links.",
    fix="Publish /sitemap.xml, and declare it on a Sitemap: line of robots.txt.",
    source="semrush",
)
group.declare_rule(
    "fetch-failed",
    "error",
    "A sitemap could not be fetched",
    why="Search engines read no URL from a sitemap that returns an error status or no response.",
    fix="Restore the file, or remove it from the index or from robots.txt.",
    source="search-console",
)


@group.declare_rule(
    "sitemap-redirected",
    "info",
    "A sitemap URL redirects",
    why="Each read takes an extra request, and the sitemap's scope is that of its final URL.",
    fix="Reference the final URL.",
    source="heuristic",
).add_site_check
def _check_redirected(context: AuditContext) -> CheckResults:
    yield build_occurrences(
        context.locate_reference(info.url, info.parent, f"to {info.address}")
        for info in context.scan.documents
        if info.redirects and info.found_by in (FoundBy.GIVEN, FoundBy.INDEX, FoundBy.ROBOTS)
    )


@group.declare_rule(
    "sitemap-requires-cookie",
    "error",
    "A sitemap is served only to clients with a cookie",
    why="Googlebot stores no cookies, so it gets a redirect loop or a refusal.",
    fix="Exempt sitemap URLs from the locale, consent or session check.",
    source="heuristic",
).add_site_check
def _check_cookie(context: AuditContext) -> CheckResults:
    names = context.observer.cookie_required
    yield build_occurrences(context.locate_document(info) for name, info in context.sitemaps.items() if name in names)


group.declare_rule(
    "html-instead-of-sitemap",
    "error",
    "An HTML page is served instead of a sitemap",
    why="It is usually a soft 404, a login form or a bot challenge. Search engines read no URL from it.",
    fix="Serve the sitemap at this URL, including to crawlers.",
    source="search-console",
)
group.declare_rule(
    "unsupported-format",
    "error",
    "A file is not a sitemap",
    why="Search engines read only a urlset, an index, RSS, Atom or a list of URLs.",
    fix="Publish the URLs in one of those formats.",
    source="protocol",
)
group.declare_rule(
    "gzip-invalid",
    "error",
    "The gzip data is corrupt or truncated",
    why="Search engines reject the whole file with a compression error.",
    fix="Compress it again, and replace the published file atomically.",
    source="search-console",
)


@group.declare_rule(
    "gzip-mislabelled",
    "warning",
    "A file's compression does not match its name and headers",
    why="A client that relies on the name or the headers fails to decode it.",
    fix="Compress once, and either use the extension .gz or send Content-Encoding: gzip.",
    source="heuristic",
).add_site_check
def _check_gzip_label(context: AuditContext) -> CheckResults:
    def describe_mismatch(info: DocumentInfo) -> str | None:
        paths = (url.partition("?")[0].lower() for url in (info.url, info.address or ""))
        headers = f"{info.content_encoding} {info.content_type}".lower()
        is_declared = any(path.endswith((".gz", ".gzip")) for path in paths) or "gzip" in headers
        if info.gzip_layers > 1:
            return f"compressed {info.gzip_layers} times"
        target = context.targets.get(info.url)
        if is_declared == bool(info.gzip_layers) or (target and target.upload):
            return None
        return "declared as gzip, but not compressed" if is_declared else "compressed, but not declared as gzip"

    yield build_occurrences(context.locate_violations(describe_mismatch))


@group.declare_rule(
    "content-type-unexpected",
    "warning",
    "The Content-Type does not match the format",
    why="Caches, firewalls and some clients rely on it, and may rewrite or reject the file.",
    fix="Serve XML as application/xml, a list as text/plain, and a .gz file as application/gzip.",
    source="heuristic",
).add_site_check
def _check_content_type(context: AuditContext) -> CheckResults:
    def describe_mismatch(info: DocumentInfo) -> str | None:
        mime = (info.content_type or "").partition(";")[0].strip().lower()
        if not mime or "gzip" in mime or (info.gzip_layers and mime.endswith(("octet-stream", "compressed"))):
            return None
        is_xml = mime.endswith("xml") and "html" not in mime
        matches = mime == "text/plain" if info.kind == DocumentKind.TEXT else is_xml
        return None if matches else f"served as {info.content_type}"

    if not any(info.http_status for info in context.sitemaps.values()):
        yield SkippedCheck("local files have no Content-Type")
    yield build_occurrences(context.locate_violations(describe_mismatch))


group.declare_rule(
    "xml-malformed",
    "error",
    "The XML is not well-formed",
    why="A search engine's parser stops at the first syntax error, and may reject the whole file.",
    fix="Write the file with an XML library. The usual cause is an unescaped &, which must be &amp;.",
    source="protocol search-console",
)


@group.declare_rule(
    "encoding-not-utf8",
    "error",
    "The file is not UTF-8",
    why="The protocol requires UTF-8, so non-ASCII characters may be decoded incorrectly.",
    fix='Save it as UTF-8, and declare encoding="UTF-8".',
    source="protocol",
).add_site_check
def _check_encoding(context: AuditContext) -> CheckResults:
    valid = (None, "utf-8", "ascii", "us-ascii")
    yield build_occurrences(context.locate_violations(lambda info: info.encoding not in valid and info.encoding))


group.declare_rule(
    "leading-whitespace",
    "warning",
    "Whitespace precedes the XML declaration",
    why="Google reports a warning and continues, but strict parsers reject the file.",
    fix="Start the file with <?xml. In PHP, look for a blank line outside the <?php tags.",
    source="search-console",
)
group.declare_rule(
    "doctype-present",
    "warning",
    "The file has a DTD",
    why="Sitemaps use no DTD, and hardened parsers reject one to prevent entity expansion attacks.",
    fix="Remove the DOCTYPE.",
    source="heuristic",
)
group.declare_rule(
    "namespace-invalid",
    "error",
    "A namespace is missing or misspelled",
    why="Namespace URIs are compared as exact strings, so https:// or a trailing slash makes the elements unknown.",
    fix="Use exactly the URI given in the finding.",
    source="protocol search-console",
)


@group.declare_rule(
    "file-too-large",
    "error",
    "A file is larger than 50 MB, uncompressed",
    why=f"Search engines reject a sitemap of more than {MAX_FILE_BYTES:,} bytes.",
    fix=_SPLIT_FILE,
    source="protocol",
).add_site_check
def _check_file_size(context: AuditContext) -> CheckResults:
    yield build_occurrences(
        context.locate_violations(lambda info: info.size > MAX_FILE_BYTES and f"{info.size:,} bytes")
    )


@group.declare_rule(
    "too-many-entries",
    "error",
    f"A file has more than {MAX_FILE_ENTRIES:,} entries",
    why="Search engines reject a sitemap or an index that exceeds this limit.",
    fix=_SPLIT_FILE,
    source="protocol",
).add_site_check
def _check_entry_count(context: AuditContext) -> CheckResults:
    def describe_excess(info: DocumentInfo) -> str | None:
        return f"{count:,} entries" if (count := info.entries + info.children) > MAX_FILE_ENTRIES else None

    yield build_occurrences(context.locate_violations(describe_excess))


@group.declare_rule(
    "sitemap-empty",
    "warning",
    "A sitemap has no entries",
    why="The generator has probably failed. A news sitemap is empty without recent articles, so its severity is info.",
    fix="Add its entries, or remove it from the index or from robots.txt.",
    source="search-console news",
).add_site_check
def _check_empty(context: AuditContext) -> CheckResults:
    sitemaps = context.sitemaps.values()
    empty = [info for info in sitemaps if info.status == DocumentStatus.READ and not info.entries + info.children]
    news = {problem.document for problem in context.scan.problems if problem.kind == StructureKind.EMPTY_NEWS_SITEMAP}
    news |= {info.url for info in empty if re.search(r"(?i)news(?![a-z])[^/\\]*$", info.url)}
    yield build_occurrences(context.locate_document(info) for info in empty if info.url not in news)
    yield build_occurrences(
        (context.locate_document(info, "a news sitemap") for info in empty if info.url in news), severity="info"
    )


group.declare_rule(
    "unknown-element",
    "warning",
    "An element is undefined or has the wrong parent",
    why="Search engines ignore the element and its content.",
    fix="Check its spelling, prefix and parent. Put custom elements in a custom namespace.",
    source="schema",
).add_site_check(require_markup)
group.declare_rule(
    "element-order",
    "info",
    "Elements are not in the schema's order",
    why="Search engines accept any order, but a schema validator rejects the file.",
    fix="Write loc, lastmod, changefreq and priority, and then the extensions.",
    source="schema",
).add_site_check(require_markup)
group.declare_rule(
    "text-line-invalid",
    "error",
    "A line of a text sitemap is not a URL",
    why="A text sitemap may contain only absolute URLs, one per line.",
    fix="Remove headings and comments.",
    source="protocol",
)
