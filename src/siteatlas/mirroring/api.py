"""The public function `sync`."""

import os
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryFile
from typing import Unpack

from siteatlas.core.errors import Code, Option, SitemapError
from siteatlas.core.options import Options, ReadOptions
from siteatlas.core.process_pool import ProcessPool
from siteatlas.core.progress import ProgressCallback
from siteatlas.core.subprocesses import CORE_COUNT
from siteatlas.mirroring.directory import OutputDirectory
from siteatlas.mirroring.result import Sync, SyncEvent
from siteatlas.mirroring.state import SyncState
from siteatlas.model.sources import Source
from siteatlas.storage.locking import lock_directory, run_uncancellable
lazy from siteatlas.mirroring.extraction import import_extractor
lazy from siteatlas.mirroring.operation import SyncOperation
lazy from siteatlas.mirroring.response_spool import ResponseSpool

STATE_DIRECTORY = ".siteatlas"
_MAX_EARLY_PROCESSES = 4


async def sync(
    source: Source,
    output: str | os.PathLike[str],
    *,
    trust_lastmod: bool = False,
    on_event: Callable[[SyncEvent], object] | None = None,
    on_progress: ProgressCallback | None = None,
    **options: Unpack[ReadOptions],
) -> Sync:
    """Keep a Markdown file in the directory `output` for each HTML page that `source` lists, and report the changes.

    `on_event` is called for each change after its file is written. An event for which it raises, or does not return,
    is delivered again by the next call. With `trust_lastmod`, a page with an unchanged lastmod is not requested.
    """
    settings, root = Options.from_keywords(**options), Path(output).expanduser()
    if settings.filters.columns:
        raise SitemapError(Code.INVALID_INPUT, t"sync writes no table, so it takes no {Option('columns')}")
    if os.fspath(output) in ("", "-") or (root.exists() and not root.is_dir()):
        raise SitemapError(Code.INVALID_INPUT, f"the output must be a directory, got {os.fspath(output)!r}")
    async with lock_directory(root / STATE_DIRECTORY, str(root), on_progress):
        with (
            closing(SyncState(root / STATE_DIRECTORY / "state.sqlite")) as state,
            closing(ProcessPool(CORE_COUNT)) as pool,
            TemporaryFile(dir=root / STATE_DIRECTORY) as spool_file,
        ):
            state.prepare_schema()
            directory = await run_uncancellable(OutputDirectory, root.resolve(), state)
            if not directory.pages:
                pool.start_processes(min(CORE_COUNT, _MAX_EARLY_PROCESSES), import_extractor)
            operation = SyncOperation(root, state, directory, settings, trust_lastmod, on_event, on_progress)
            return await operation.sync_source(source, pool, ResponseSpool(spool_file))
