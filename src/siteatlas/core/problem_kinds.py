"""The values of `Problem.kind` that reading produces. Where an audit rule reports one, it has the same name."""

from enum import StrEnum


class ProblemKind(StrEnum):
    # Parsing
    DATE_AMBIGUOUS = "date-ambiguous"
    DOCTYPE_PRESENT = "doctype-present"
    EMPTY = "empty"
    ENCODING_NOT_UTF8 = "encoding-not-utf8"
    GZIP_INVALID = "gzip-invalid"
    HTML_INSTEAD_OF_SITEMAP = "html-instead-of-sitemap"
    LOC_INVALID = "loc-invalid"
    LOC_LINE_BREAK = "loc-line-break"
    LOC_MISSING = "loc-missing"
    LOC_NOT_ABSOLUTE = "loc-not-absolute"
    NAMESPACE_INVALID = "namespace-invalid"
    NO_URLS = "no-urls"
    ROBOTS_SITEMAP_INVALID = "robots-sitemap-invalid"
    TABLE_CELL_INVALID = "table-cell-invalid"
    TEXT_LINE_INVALID = "text-line-invalid"
    TOO_LARGE = "too-large"
    UNSUPPORTED_FORMAT = "unsupported-format"
    XML_MALFORMED = "xml-malformed"

    # Fetching
    BOT_CHALLENGE = "bot-challenge"
    BROKEN = "broken"
    CONTENT_ENCODING_INVALID = "content-encoding-invalid"
    OUTAGE = "outage"
    REDIRECT_LOOP = "redirect-loop"
    REJECTED = "rejected"
    ROBOTS_DISALLOWED = "robots-disallowed"
    ROBOTS_REFUSED = "robots-refused"
    ROBOTS_UNREACHABLE = "robots-unreachable"
    SITE_TIMEOUT = "site-timeout"
    TOO_MANY_OPEN_FILES = "too-many-open-files"
    UNREACHABLE = "unreachable"

    # Scanning
    CHILD_REPEATS_SIBLING = "child-repeats-sibling"
    ENTRY_MISPLACED = "entry-misplaced"
    INDEX_CYCLE = "index-cycle"
    SCAN_STOPPED = "scan-stopped"
    SITEMAP_NOT_FOUND = "sitemap-not-found"
    SITEMAP_WITH_ERROR_STATUS = "sitemap-with-error-status"
    TOO_DEEP = "too-deep"
