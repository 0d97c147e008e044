"""Gzip decompression under a size limit. Gzip is detected from the bytes, never from a name or a header."""

import re
from contextlib import suppress
from typing import NamedTuple

from isal import igzip_lib

from siteatlas.core.errors import Code, Option, SitemapError
from siteatlas.core.options import MIB, Options
from siteatlas.core.problem_kinds import ProblemKind

GZIP_MAGIC = b"\x1f\x8b"
_PADDING = re.compile(rb"[\0\s]+")
_MARKUP_START = re.compile(rb"[\s\x00\xef\xbb\xbf\xff\xfe]*<")


class DecompressedData(NamedTuple):
    data: bytes
    layers: int = 0
    damage: str | None = None
    """The reason why `data` is truncated, if it is."""
    is_user_file: bool = False
    """Whether it is the user's own file, and not a download or an upload."""


def decompress_gzip(data: bytes, options: Options, *, is_user_file: bool = False) -> DecompressedData:
    """Remove every layer of gzip. With `is_user_file`, a list or a table is exempt from `max_document_bytes`."""
    layers, damage = 0, None
    while data.startswith(GZIP_MAGIC):
        layers += 1
        if layers > options.limits.max_gzip_layers:
            reason = t"more than {layers - 1} layers of gzip; raise {Option('max_gzip_layers')} to read it"
            raise SitemapError(Code.LIMIT_EXCEEDED, reason)
        data, layer_damage = _inflate_layer(data, options, is_user_file)
        damage = damage or layer_damage
    check_document_size(len(data), data, options, is_user_file=is_user_file)
    return DecompressedData(data, layers, damage, is_user_file)


def decompress_head(data: bytes, size: int) -> bytes:
    """Return the first `size` bytes of the file that starts with `data`, decompressed if it is valid gzip."""
    with suppress(igzip_lib.IsalError):  # type: ignore[arg-type]
        if data.startswith(GZIP_MAGIC):
            return igzip_lib.IgzipDecompressor(flag=igzip_lib.DECOMP_GZIP).decompress(data, size)
    return data[:size]


def check_document_size(size: int, head: bytes, options: Options, *, is_user_file: bool = False) -> None:
    """Raise `LIMIT_EXCEEDED` if a document of `size` bytes that starts with `head` is over its limit."""
    if size <= options.limits.max_document_bytes:
        return
    name = "max_total_bytes" if is_user_file and not _MARKUP_START.match(head) else "max_document_bytes"
    if size > (limit := getattr(options.limits, name)):
        limit_text = f"{limit // MIB:,} MiB" if limit % MIB == 0 else f"{limit:,} bytes"
        reason = t"larger than {limit_text}; raise {Option(name)} to read it"
        raise SitemapError(Code.LIMIT_EXCEEDED, reason, kind=ProblemKind.TOO_LARGE)


def _inflate_layer(data: bytes, options: Options, is_user_file: bool) -> tuple[bytes, str | None]:
    blocks: list[bytes] = []
    size = position = member_count = 0
    while data.startswith(GZIP_MAGIC, position):  # Members may be concatenated. Other data after them is ignored.
        member_count += 1
        member = igzip_lib.IgzipDecompressor(flag=igzip_lib.DECOMP_GZIP)
        while not member.eof:
            # One step usually suffices, with no copy. Each member copies its unused input, so later steps are small.
            step = 16 * 1024 if member_count > 1 else 4 * MIB
            compressed = data[position : position + step] if member.needs_input else b""
            position += len(compressed)
            try:
                block = member.decompress(compressed, 16 * MIB)
            except igzip_lib.IsalError:  # type: ignore[misc]
                # Corrupt data can decode to plausible text that only the checksum rejects, so none of it is used.
                reason = "the gzip data is corrupt"
                raise SitemapError(Code.NOT_A_SITEMAP, reason, kind=ProblemKind.GZIP_INVALID) from None
            if block:
                blocks.append(block)
                size += len(block)
                check_document_size(size, blocks[0], options, is_user_file=is_user_file)
            elif not compressed and member.needs_input:
                return b"".join(blocks), "the gzip data ends early"
        position -= len(member.unused_data)
        position = padding.end() if (padding := _PADDING.match(data, position)) else position
    return b"".join(blocks), None
