"""Move staged files into the output directory, which holds a valid set of sitemaps at every instant.

A file is ours if it starts with our signature. A text part cannot hold one: it is ours if our index lists it, or if
the journal does, which covers the time when the index does not list it yet, or no longer does.
"""

import filecmp
import re
import shutil
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from itertools import takewhile
from pathlib import Path
from urllib.parse import urlsplit

from filelock import FileLock, Timeout

from siteatlas.core.errors import Code, SitemapError
from siteatlas.core.files import open_atomic, sync_directory
from siteatlas.core.options import Options
from siteatlas.parsing.compression import decompress_head
from siteatlas.writing.markup import render_signature
from siteatlas.writing.result import NOTHING_REPLACED, ROOT_FILE_NAME, WrittenFile
lazy from siteatlas.parsing.api import parse_document

_STAGING_NAME, _LOCK_NAME, _JOURNAL_NAME = ".siteatlas-writing", "lock", "text-parts.v1"
_PART_NAME = re.compile(r"sitemap-(?:[a-z0-9_.-]+-)?[0-9]+\.(xml|txt)(?:\.gz)?")
_HEAD_BYTES = 4096
_TEXT_SUFFIXES = (".txt", ".txt.gz")


@contextmanager
def open_staging_directory(directory: Path) -> Iterator[Path]:
    """Lock `directory`, and yield a staging directory inside it. A failed run removes what it created."""
    staging = directory / _STAGING_NAME
    if directory.exists() and not directory.is_dir():
        raise SitemapError(Code.INVALID_INPUT, "the output must be a directory, but this is a file", str(directory))
    if staging.is_symlink():
        raise SitemapError(Code.INVALID_INPUT, "this name is needed for staging; remove the link", str(staging))
    created = list(takewhile(lambda path: not path.exists(), (directory, *directory.parents)))
    with ExitStack() as stack:
        for path in (*reversed(created), staging):
            stack.callback(_call_ignoring_errors, path.rmdir)
        staging.mkdir(parents=True, exist_ok=True)
        try:
            stack.enter_context(FileLock(staging / _LOCK_NAME, timeout=0, thread_local=False))
        except Timeout:
            raise SitemapError(Code.INVALID_INPUT, "another run is writing to this directory", str(directory)) from None
        # The lock file is deleted while it is held, so that it is never another run's. Windows deletes it on release.
        stack.callback(_call_ignoring_errors, (staging / _LOCK_NAME).unlink)
        stack.callback(_delete_staged_files, staging)
        _delete_staged_files(staging)
        yield staging


def publish_files(
    directory: Path, files: Sequence[WrittenFile], base_url: str
) -> tuple[list[WrittenFile], list[str], list[str]]:
    """Move the parts, then the root file, and then delete our stale parts.

    Return `files` with `changed` set, the deleted names, and the names of other files that only the old index listed.
    """
    journal, names = directory / _STAGING_NAME / _JOURNAL_NAME, {file.name for file in files}
    listed = _find_listed_files(directory / ROOT_FILE_NAME, urlsplit(base_url).path)
    generated_parts = _find_generated_parts(directory, journal, listed)
    for name in sorted(names):
        path, may_replace = directory / name, name == ROOT_FILE_NAME or name in generated_parts or name in listed
        if path.is_dir() or (path.exists() and not may_replace):
            reason = f"this name is needed, but siteatlas did not write the file; move it away. {NOTHING_REPLACED}"
            raise SitemapError(Code.INVALID_INPUT, reason, str(path))
    if text_parts := sorted(name for name in generated_parts | names if name.endswith(_TEXT_SUFFIXES)):
        with open_atomic(journal) as stream:
            stream.write("\n".join(text_parts).encode())
    parts = [_replace_file(directory, part) for part in files[1:]]
    sync_directory(directory)  # After a power failure, the index must not list a part that is missing.
    root_file = _replace_file(directory, files[0])
    sync_directory(directory)
    stale_parts = sorted(generated_parts - names)
    for path in (*(directory / name for name in stale_parts), journal):
        path.unlink(missing_ok=True)
    return [root_file, *parts], stale_parts, sorted(listed - generated_parts - names)


def _replace_file(directory: Path, file: WrittenFile) -> WrittenFile:
    staged, path = directory / _STAGING_NAME / file.name, directory / file.name
    if path.is_file():
        if filecmp.cmp(staged, path, shallow=False):  # Keeps its Last-Modified and ETag.
            return file._replace(changed=False)
        shutil.copymode(path, staged)
    staged.replace(path)
    return file


def _find_listed_files(root_file: Path, served_path: str) -> set[str]:
    """If `root_file` is an index, return the names of the files in its directory that it lists."""
    if b"sitemapindex" not in _read_start(root_file):
        return set()
    try:
        entries = parse_document(root_file.read_bytes(), Options.from_keywords(columns="loc")).entries
        paths = [urlsplit(loc).path.rpartition("/") for loc in entries["loc"]]
    except SitemapError, ValueError:
        return set()
    is_generated = _has_signature(root_file)
    names = {name for parent, _, name in paths if is_generated or f"{parent}/" == served_path}
    return names & {path.name for path in root_file.parent.iterdir()}


def _find_generated_parts(directory: Path, journal: Path, listed: set[str]) -> set[str]:
    text_parts = set(journal.read_text().split() if journal.exists() else ())
    text_parts |= listed if _has_signature(directory / ROOT_FILE_NAME) else set()
    paths = (path for path in directory.glob("sitemap-*") if _PART_NAME.fullmatch(path.name) and path.is_file())
    return {
        path.name
        for path in paths
        if (path.name in text_parts if path.name.endswith(_TEXT_SUFFIXES) else _has_signature(path))
    }


def _has_signature(path: Path) -> bool:
    return _read_start(path).replace(b"\r", b"").startswith(render_signature(path.name))  # Git may convert line ends.


def _read_start(path: Path) -> bytes:
    with suppress(OSError), path.open("rb") as file:
        return decompress_head(file.read(_HEAD_BYTES), _HEAD_BYTES)
    return b""


def _delete_staged_files(staging: Path) -> None:
    for path in staging.iterdir():
        if path.name not in (_LOCK_NAME, _JOURNAL_NAME):
            path.unlink()


def _call_ignoring_errors(function: Callable[[], object]) -> None:
    with suppress(OSError):
        function()
