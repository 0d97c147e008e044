"""Apply page updates to the output directory.

Each batch is journaled in the state before a file is written, so the next run completes it after a kill. A file is
replaced or deleted only while it has the hash with which it was written.
"""

import json
import os
import re
import stat
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from hashlib import sha256
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from siteatlas.core.files import open_atomic
from siteatlas.mirroring.paths import fold_path, iter_candidate_paths
from siteatlas.mirroring.result import SyncEvent, SyncEventKind
from siteatlas.mirroring.state import FileWrite, SyncedPage, SyncState
from siteatlas.urls.parse import to_request_url

_FRONT_MATTER_FIELDS = ("url", "title", "description", "language", "lastmod")
_YAML_UNPRINTABLE = re.compile("[\x7f-\x9f\u2028\u2029\ufeff\ufffe\uffff]")
_NOT_A_FILE = "not a regular file"


class PageUpdate(NamedTuple):
    old: SyncedPage | None
    new: SyncedPage | None
    """None removes the page. `path` and `file_hash` are set when the update is applied."""
    markdown: str | None = None
    """None if the main content is unchanged."""


def compute_hash(data: bytes) -> str:
    return sha256(data).hexdigest()


class OutputDirectory:
    def __init__(self, root: Path, state: SyncState) -> None:
        self._root, self._state, self.pages = root, state, state.list_pages()
        self._used_paths = {fold_path(page.path) for page in self.pages}
        self.edited_paths: list[str] = []
        """The files that were not replaced or deleted, because they have been edited."""
        self._finish_writes()

    @property
    def page_count(self) -> int:
        return len(self._used_paths)

    def has_file(self, page: SyncedPage) -> bool:
        return (self._root / page.path).exists()

    def apply_updates(self, updates: Sequence[PageUpdate]) -> None:
        dropped_paths, pages, writes, events = [], [], [], []
        for update in updates:
            old, (new, write) = update.old, self._plan_update(update)
            dropped_paths += [old.path] if old and (not new or new.path != old.path) else []
            pages += [new] if new else []
            writes += [write] if write else []
            if (page := new or old) and not (old and new and old.content_hash == new.content_hash):
                kind = SyncEventKind.CHANGED if old and new else SyncEventKind.ADDED if new else SyncEventKind.REMOVED
                events.append(SyncEvent(kind, page.url, page.title, page.path, page.content_hash))
        self._state.commit_changes(dropped_paths, pages, writes, events)
        self._used_paths.difference_update(map(fold_path, dropped_paths))
        self._finish_writes()

    def _plan_update(self, update: PageUpdate) -> tuple[SyncedPage | None, FileWrite | None]:
        old, new, markdown = update
        if old and new and markdown is None and _render_front_matter(old) == _render_front_matter(new):
            return new, None
        current_hash = self._hash_file(old.path) if old else None
        is_intact = old is not None and current_hash == old.file_hash
        if (
            old
            and new
            and old.content_hash == new.content_hash
            and not is_intact
            and (current_hash or markdown is None)
        ):
            return new, None  # Metadata alone is no reason to move the page away from an edited file.
        if old and current_hash and not is_intact:
            self.edited_paths.append(old.path)
        if not new:
            return None, FileWrite(old.path, current_hash, None) if old and is_intact else None
        if markdown is None:
            body = (self._root / new.path).read_bytes().partition(b"\n---\n")[2]
        else:
            body = f"\n{markdown}\n".encode()
        file_hash = compute_hash(data := _render_front_matter(new) + body)
        path = old.path if old and (is_intact or not current_hash) else self._allocate_path(new.url, file_hash)
        return replace(new, path=path, file_hash=file_hash), FileWrite(path, old.file_hash if old else None, data)

    def _allocate_path(self, url: str, file_hash: str) -> str:
        """A file that already has the right content is adopted, as after the state was deleted."""
        candidates = (
            path for path in iter_candidate_paths(to_request_url(url)) if fold_path(path) not in self._used_paths
        )
        path = next(path for path in candidates if self._hash_file(path) in (None, file_hash))
        self._used_paths.add(fold_path(path))
        return path

    def _hash_file(self, path: str) -> str | None:
        """Return None if `path` is free. Nothing is read or written through a symbolic link."""
        if {"", ".."} & set(re.split(r"[/\\:]", path)):  # The state may have been edited.
            return _NOT_A_FILE
        current, mode = str(self._root), stat.S_IFDIR
        for name in path.split("/"):
            if not stat.S_ISDIR(mode):
                return _NOT_A_FILE
            try:
                mode = os.lstat(current := f"{current}/{name}").st_mode
            except FileNotFoundError:
                return None
        return compute_hash(Path(current).read_bytes()) if stat.S_ISREG(mode) else _NOT_A_FILE

    def _finish_writes(self) -> None:
        if not (writes := self._state.list_writes()):
            return
        for path, old_hash, data in writes:
            file, current_hash = self._root / path, self._hash_file(path)
            if current_hash not in (None, old_hash) or (data and current_hash == compute_hash(data)):
                continue
            if data:
                file.parent.mkdir(parents=True, exist_ok=True)
                with open_atomic(file) as stream:
                    stream.write(data)
            else:
                file.unlink(missing_ok=True)
                with suppress(OSError):  # Stops at the first directory that is not empty.
                    for directory in PurePosixPath(path).parents[:-1]:
                        (self._root / directory).rmdir()
        self._state.clear_writes()


def _render_front_matter(page: SyncedPage) -> bytes:
    """Each value is JSON, which YAML reads as a quoted string once its unprintable characters are escaped."""
    text = "".join(f"{name}: {json.dumps(getattr(page, name), ensure_ascii=False)}\n" for name in _FRONT_MATTER_FIELDS)
    return f"---\n{_YAML_UNPRINTABLE.sub(lambda match: f'\\u{ord(match[0]):04x}', text)}---\n".encode()
