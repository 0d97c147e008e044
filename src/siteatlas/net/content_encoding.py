"""Incremental decoding of the content encodings that browsers accept: gzip, deflate, br and zstd."""

import re
from collections.abc import Iterable, Iterator
from typing import Any
lazy from compression import zstd

from isal import igzip_lib
lazy import brotli  # type: ignore[import-untyped]

from siteatlas.core.errors import Code, SitemapError
from siteatlas.core.options import MIB
from siteatlas.core.problem_kinds import ProblemKind

# The start of a member, for the encodings whose members may be concatenated. A zstd frame may be a skippable one.
_MEMBER_STARTS = {"gzip": re.compile(rb"\x1f\x8b"), "zstd": re.compile(rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18")}
_SUPPORTED_ENCODINGS = ("gzip", "deflate", "br", "zstd")
_UNSUPPORTED_ENCODINGS = ("compress", "dcb", "dcz", "aes128gcm", "exi", "sdch", "bzip2", "xz", "lzma")
_MAX_LAYERS = 5
_HEADER_BYTES = 16
_PLAIN_START = re.compile(rb"(?i)(?:\xef\xbb\xbf)?\s*(?:<(?:\?xml|!doctype|html|urlset|sitemap)|https?://|user-agent)")


class ContentDecoder:
    """Decodes one body. As in browsers, a name that is no encoding, such as `UTF-8`, is ignored."""

    def __init__(self, header: str, *, defer_gzip: bool = False) -> None:
        names = [name.strip().removeprefix("x-") for name in header.lower().split(",")]
        self._names = [name for name in names if name in _SUPPORTED_ENCODINGS + _UNSUPPORTED_ENCODINGS]
        if defer_gzip and self._names[:1] == ["gzip"]:
            del self._names[0]
        self._layers = [_EncodingLayer(name) for name in reversed(self._names)]
        self.is_finished = self.is_corrupt = False
        self.error: SitemapError | None = None

    def decode_chunk(self, chunk: bytes) -> Iterator[bytes]:
        """Yield the output in blocks of about 1 MiB. An empty `chunk` marks the end of the body."""
        self.is_finished = not chunk
        blocks: Iterable[bytes] = (chunk,)
        for layer in self._layers[:_MAX_LAYERS]:
            blocks = layer.decode_blocks(blocks, is_last=not chunk)
        try:
            if len(self._layers) > _MAX_LAYERS:
                raise ValueError
            yield from filter(None, blocks)
        except EOFError:
            self._record_error("ends early")
        except ValueError:
            self.is_finished = self.is_corrupt = True
            self._record_error("cannot be decoded")

    def _record_error(self, cause: str) -> None:
        reason = f"the body {cause} (Content-Encoding: {', '.join(self._names[:_MAX_LAYERS])})"
        self.error = SitemapError(Code.FETCH_FAILED, reason, kind=ProblemKind.CONTENT_ENCODING_INVALID)


class _EncodingLayer:
    """Raises EOFError for truncated data, and ValueError for corrupt data."""

    def __init__(self, name: str) -> None:
        self._name, self._pending = name, b""
        self._decompressor: Any = None
        self._is_plain = False

    def decode_blocks(self, blocks: Iterable[bytes], *, is_last: bool) -> Iterator[bytes]:
        for block in blocks:
            self._pending += block
            yield from self._decode_pending(_HEADER_BYTES)
        if is_last:
            yield from self._decode_pending(1)
            if self._decompressor and not self._decompressor.eof:
                raise EOFError

    def _decode_pending(self, header_size: int) -> Iterator[bytes]:
        while self._pending and not self._is_plain:
            if not self._decompressor or self._decompressor.eof:
                if len(self._pending) < header_size:
                    return
                is_member = self._name in _MEMBER_STARTS and _MEMBER_STARTS[self._name].match(self._pending)
                if self._decompressor and not is_member:
                    self._pending = b""  # Padding after the last member.
                    return
                # Some servers label a body that they did not encode.
                if (self._name == "gzip" and not is_member) or _PLAIN_START.match(self._pending):
                    self._is_plain = True
                    break
                self._decompressor = _create_decompressor(self._name, self._pending)
            data, self._pending = self._pending, b""
            try:
                while not self._decompressor.eof and (data or not self._decompressor.needs_input):
                    yield self._decompressor.decompress(data, MIB)
                    data = b""
            except igzip_lib.IsalError, zstd.ZstdError, brotli.error:  # type: ignore[misc]
                raise ValueError from None
            self._pending = self._decompressor.unused_data if self._decompressor.eof else b""
        data, self._pending = self._pending, b""
        yield data


class _BrotliDecompressor:
    """Adapts brotli to the interface of the standard library's decompressors."""

    def __init__(self) -> None:
        self._decompressor = brotli.Decompressor()
        self.eof, self.needs_input, self.unused_data = False, True, b""

    def decompress(self, data: bytes, max_length: int) -> bytes:
        output: bytes = self._decompressor.process(data, output_buffer_limit=max_length)
        self.eof = self._decompressor.is_finished()
        self.needs_input = not output and self._decompressor.can_accept_more_data()
        return output


def _create_decompressor(name: str, header: bytes) -> Any:
    match name:
        case "gzip":
            return igzip_lib.IgzipDecompressor(igzip_lib.DECOMP_GZIP)
        case "deflate":  # The standard requires a zlib wrapper, but some servers omit it.
            has_wrapper = header[0] & 0x0F == 8 and int.from_bytes(header[:2]) % 31 == 0
            return igzip_lib.IgzipDecompressor(igzip_lib.DECOMP_ZLIB if has_wrapper else igzip_lib.DECOMP_DEFLATE)
        case "zstd":
            return zstd.ZstdDecompressor()
        case "br":
            return _BrotliDecompressor()
    raise ValueError
