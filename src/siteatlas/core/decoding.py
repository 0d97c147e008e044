"""Bytes to text."""

lazy from turbohtml.detect import detect


def detect_codec(data: bytes) -> str:
    """Return the codec that a browser would choose for `data`."""
    return detect(data).codec or "utf-8"


def decode_text(data: bytes) -> str:
    """Decode a file that a person or another program saved."""
    return data.decode(detect_codec(data), "replace").removeprefix("\ufeff")
