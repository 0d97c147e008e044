"""Map a URL to the relative path of its Markdown file."""

import re
import unicodedata
from collections.abc import Iterator
from hashlib import sha256
from itertools import count
from urllib.parse import unquote, urlsplit

_MAX_SEGMENT_BYTES, _MAX_PATH_BYTES = 100, 180
_UNSAFE_TEXT = re.compile(
    r"^\.|\.$|^(?=(?i:con|prn|aux|nul|com\d|lpt\d)(?:\.|$))|[\x00-\x20\x7f-\xa0\u2000-\u206f\ufeff-\uffff<>:\"/\\|?*~]"
)
"""A dot that makes a name special, the start of a Windows device name, or a character that is not portable."""


def iter_candidate_paths(url: str) -> Iterator[str]:
    """Yield portable paths for the canonical `url`, the most readable first. The caller takes the first free one."""
    parts, suffix = urlsplit(url), sha256(url.encode()).hexdigest()[:10]
    *directories, name = (unicodedata.normalize("NFC", unquote(segment)) for segment in parts.path.split("/")[1:])
    segments = [parts.netloc.replace(":", "_"), *directories, name or "index"]
    # A directory must never have the name of a file.
    safe_segments = [_sanitize_segment(re.sub(r"(?i)\.md$", "_md", segment)) for segment in segments[:-1]]
    safe_segments.append(_sanitize_segment(segments[-1]))
    stem = _truncate_bytes(path := "/".join(safe_segments), _MAX_PATH_BYTES)
    if safe_segments == segments and stem == path and "?" not in url:
        yield f"{stem}.md"
    yield f"{stem}~{suffix}.md"
    for index in count(1):  # For a page whose directory is blocked by a file or a symbolic link.
        yield f"{safe_segments[0]}~{suffix}-{index}.md"


def fold_path(path: str) -> str:
    """Return a key that is equal for paths that are one file on a case-insensitive file system."""
    return unicodedata.normalize("NFKD", path.upper().casefold())


def _sanitize_segment(segment: str) -> str:
    return _UNSAFE_TEXT.sub("_", _truncate_bytes(segment, _MAX_SEGMENT_BYTES)) or "_"


def _truncate_bytes(text: str, limit: int) -> str:
    return text.encode()[:limit].decode(errors="ignore")
