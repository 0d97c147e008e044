"""Conversion of documents to UTF-8, which the sitemap protocol requires and all later stages assume."""

import re
from json import detect_encoding

from siteatlas.core.decoding import detect_codec
from siteatlas.core.errors import Code, ProblemLog
from siteatlas.core.problem_kinds import ProblemKind

_DECLARED_ENCODING = re.compile(rb"<\?xml[^<>]*?encoding\s*=\s*\W{0,3}([A-Za-z][\w.:-]*)")
_ESCAPED_BYTES_AS_CP1252 = {0xDC00 + byte: bytes([byte]).decode("cp1252", "replace") for byte in range(128, 256)}


def transcode_unicode(data: bytes) -> tuple[bytes, str | None]:
    """Convert any Unicode encoding to UTF-8 without a byte order mark. Also return its name if it is not UTF-8."""
    encoding = detect_encoding(data)
    if encoding.startswith("utf-8"):
        return data.removeprefix(b"\xef\xbb\xbf"), None
    return data.decode(encoding, "replace").encode(), encoding


def apply_declared_encoding(data: bytes, log: ProblemLog) -> tuple[bytes, str]:
    """Convert from the encoding in the XML declaration, as a browser reads its name, unless the bytes are UTF-8."""
    match = _DECLARED_ENCODING.search(data, 0, 2048)
    if not match or (name := match[1].decode().lower()) in ("utf-8", "utf8"):
        return data, "utf-8"
    is_utf8 = not data.isascii() and _find_invalid_utf8(data) is None
    if not (is_utf8 or name.startswith("utf-")):
        return data.decode(detect_codec(data[match.start() :]), "replace").encode(), name
    reason = f"the declared encoding, {name}, is not the one used"
    log.add_problem(Code.XML_PARSE_ERROR, ProblemKind.ENCODING_NOT_UTF8, reason, 1)
    return data, "utf-8"


def repair_utf8(data: bytes, log: ProblemLog, first_line: int = 1) -> bytes:
    """Return `data` as valid UTF-8. If it was not, log the encoding that it was read as."""
    if (position := _find_invalid_utf8(data)) is None:
        return data
    text = data.decode("utf-8", "surrogateescape")
    invalid_count = len(data) - len(text.encode(errors="ignore"))
    # Generators truncate titles inside a character. That must not change how the valid UTF-8 in URLs is read.
    if 2 * (len(data) - len(text)) >= invalid_count:
        text, codec = text.translate(_ESCAPED_BYTES_AS_CP1252), "windows-1252"
    else:
        text = data.decode(codec := detect_codec(data), "replace")
    reason = f"bytes that are not UTF-8 were read as {codec.removeprefix('whatwg-')}"
    log.add_problem(
        Code.INVALID_INPUT, ProblemKind.ENCODING_NOT_UTF8, reason, first_line + data.count(b"\n", 0, position)
    )
    return text.encode()


def normalize_newlines(data: bytes) -> bytes:
    return data.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if b"\r" in data else data


def _find_invalid_utf8(data: bytes) -> int | None:
    try:
        data.isascii() or data.decode()
    except UnicodeDecodeError as error:
        return error.start
    return None
