"""Assign each `header` and `auth` value to exactly one origin. The values are secret, so no message repeats one."""

import re
from base64 import b64encode
from collections.abc import Collection, Mapping

from siteatlas.core.errors import Code, Option, SitemapError
from siteatlas.core.options import Options, to_list
from siteatlas.urls.parse import get_origin

_SCOPED_VALUE = r"(?is)(https?://[^=\s]+)=(.*)"
_HEADER_LINE = r"(?a)\s*([\w!#$%&'*+.^`|~-]+)\s*:\s*([^\0-\x08\n-\x1f\x7f]*?)\s*"


def group_headers_by_origin(options: Options, origins: Collection[str]) -> dict[str, dict[str, str]]:
    """`origins` are those of the user's sources."""
    header = options.http.header
    lines = [f"{name}: {value}" for name, value in header.items()] if isinstance(header, Mapping) else to_list(header)
    headers: dict[str, dict[str, str]] = {}
    for line in lines:
        origin, text = _split_origin(line, origins, "header", "Name: value")
        if not (match := re.fullmatch(_HEADER_LINE, text)):
            raise SitemapError(Code.INVALID_INPUT, t"{Option('header')} takes 'Name: value', on one line")
        headers.setdefault(origin, {})[match[1].title()] = match[2]
    for line in to_list(options.http.auth):
        origin, text = _split_origin(line, origins, "auth", "user:password")
        if ":" not in text:
            raise SitemapError(Code.INVALID_INPUT, t"{Option('auth')} takes user:password")
        headers.setdefault(origin, {})["Authorization"] = f"Basic {b64encode(text.encode()).decode()}"
    return headers


def _split_origin(text: str, origins: Collection[str], option_name: str, value_syntax: str) -> tuple[str, str]:
    if match := re.fullmatch(_SCOPED_VALUE, text):
        return get_origin(match[1]), match[2]
    if len(set(origins)) == 1:
        return next(iter(origins)), text
    cause = "the sources have several origins" if origins else "no source has a known origin"
    example = f"{max(origins, default='https://example.com')}={value_syntax}"
    raise SitemapError(Code.INVALID_INPUT, t"{cause}, so {Option(option_name)} must name one, as in '{example}'")
