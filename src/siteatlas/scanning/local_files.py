"""Find the children of a local document on disk, never outside the directory that the user named."""

import os
from collections.abc import Collection, Sequence
from itertools import takewhile
from pathlib import Path
from urllib.parse import unquote, urlsplit

from siteatlas.core.errors import Code, Option, SitemapError
from siteatlas.model.scan import FoundBy
from siteatlas.model.sources import Target, find_file, format_path
from siteatlas.parsing.locs import resolve_loc

_MAX_PREFIX_SEGMENTS, _PREFIX_SAMPLE_SIZE = 10, 200


def resolve_local_children(
    parent: Target, locs: Sequence[str], found_by: FoundBy, ancestor_keys: Collection[str]
) -> list[Target]:
    """`ancestor_keys` holds the keys of `parent` and of the documents above it."""
    assert parent.directory and parent.path
    directory = parent.directory
    parent_segments = Path(os.path.relpath(parent.path.parent, directory)).parts
    paths = [_split_path(loc, parent_segments) for loc in locs]
    rooted_paths = [path for loc, path in zip(locs, paths, strict=True) if _is_rooted(loc)]
    prefix_length = _infer_prefix_length(directory, rooted_paths, ancestor_keys)
    reason = t"not in the directory {format_path(directory)}; if the index was only downloaded, "
    missing_error = SitemapError(Code.NOT_FOUND, reason + t"pass its file with {Option('fetch_children')}")
    variant_by_file: dict[Path, tuple[str, str]] = {}
    children = []
    for loc, segments in zip(locs, paths, strict=True):
        url = loc if "://" in loc else resolve_loc(loc, parent.url) if parent.url else None
        segments = segments[prefix_length:] if _is_rooted(loc) else segments
        file = find_file(directory, segments) or find_file(directory, [*segments, "index.html"])
        # URLs that differ in host or query are different documents, and the file is only one of them.
        variant = _get_host_and_query(url or loc)
        if file and variant_by_file.setdefault(file, variant) == variant:
            children.append(Target(url, file, directory=directory, found_by=found_by))
        else:
            children.append(Target(url or loc, error=missing_error, found_by=found_by))
    return children


def _is_rooted(loc: str) -> bool:
    return loc.startswith("/") or "://" in loc


def _split_path(loc: str, parent_segments: Sequence[str]) -> list[str]:
    try:
        parts = urlsplit(loc)
    except ValueError:
        return []
    if parts.scheme not in ("", "http", "https"):
        return []
    segments = filter(None, unquote(parts.path, errors="surrogateescape").split("/"))
    return [*(() if _is_rooted(loc) else parent_segments), *segments]


def _get_host_and_query(url: str) -> tuple[str, str]:
    address, _, query = url.partition("?")
    return address.partition("//")[2].partition("/")[0].lower().removeprefix("www."), query


def _infer_prefix_length(directory: Path, paths: list[list[str]], ancestor_keys: Collection[str]) -> int:
    """Return how many leading segments, common to all `paths`, are the URL path of `directory` itself."""
    levels = zip(*(path[:-1] for path in paths), strict=False)
    common_length = len(list(takewhile(lambda names: len(set(names)) == 1, levels)))

    def count_files(prefix_length: int) -> int:
        files = (find_file(directory, path[prefix_length:]) for path in paths[:_PREFIX_SAMPLE_SIZE])
        return sum(file is not None and os.path.realpath(file) not in ancestor_keys for file in files)

    return max(range(min(common_length, _MAX_PREFIX_SEGMENTS) + 1), key=count_files) if common_length else 0
