"""The public function `write`."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal

from siteatlas.core.options import Options, Strings
from siteatlas.core.progress import ProgressCallback
from siteatlas.model.protocol import MAX_FILE_ENTRIES
from siteatlas.model.sources import Source
from siteatlas.writing.result import Written
from siteatlas.writing.settings import (
    PartFormat,
    WriteSettings,
    list_allowed_origins,
    resolve_directory_url,
)
lazy from siteatlas.writing.operation import WriteOperation


async def write(
    source: Source,
    folder: str | os.PathLike[str],
    *,
    base_url: str,
    merge: Sequence[Source] = (),
    format: PartFormat = "xml",
    gzip: bool = False,
    split_by: Literal["section"] | None = None,
    max_urls: int = MAX_FILE_ENTRIES,
    previous: Source | None = None,
    from_html: bool = False,
    verified_host: Strings = (),
    skip_invalid: bool = False,
    drop_extensions: bool = False,
    on_progress: ProgressCallback | None = None,
    **options: Any,
) -> Written:
    """Write the entries of `source`, then those of `merge`, to the directory `folder`, which is served at `base_url`.

    `options` are those of `scan`. If this raises, for an invalid row or an incomplete or empty source, no file was
    replaced.
    """
    base_url = resolve_directory_url(base_url)
    origins = list_allowed_origins(base_url, verified_host)
    drop_extensions = drop_extensions or format == "text"
    settings = WriteSettings(base_url, origins, format, gzip, split_by, max_urls, skip_invalid, drop_extensions)
    operation = WriteOperation(Path(folder), settings, Options.from_keywords(base_url=base_url, **options), on_progress)
    sources = await operation.expand_directories([source, *merge], from_html=from_html)
    return await operation.write_sitemaps(sources, previous)
