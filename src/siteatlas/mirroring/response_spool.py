"""Keep the responses of a crawl on disk, so that `sync` does not download each page a second time."""

import os
import pickle
from compression import zstd
from dataclasses import replace
from typing import IO

from siteatlas.crawling.responses import PageResponse
from siteatlas.net.validators import select_validators


class ResponseSpool:
    """`file` is an empty temporary file."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self._ranges: dict[str, tuple[int, int]] = {}

    def add_response(self, response: PageResponse) -> None:
        if response.ok:
            data = zstd.compress(
                pickle.dumps(replace(response, headers=select_validators(response.headers), html=None)), 1
            )
            self._ranges[response.url] = self._file.seek(0, os.SEEK_END), self._file.write(data)

    def find_response(self, url: str) -> PageResponse | None:
        if url not in self._ranges:
            return None
        offset, size = self._ranges[url]
        self._file.seek(offset)
        response: PageResponse = pickle.loads(zstd.decompress(self._file.read(size)))
        return response
