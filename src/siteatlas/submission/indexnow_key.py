"""The IndexNow key and its file. The key authorizes submissions for the site, so no message may contain it."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from siteatlas.core.decoding import decode_text
from siteatlas.core.errors import Code, Option, SitemapError
from siteatlas.core.files import open_atomic
from siteatlas.urls.parse import parse_url
lazy from siteatlas.net.client import HttpClient, HttpRequest
lazy from siteatlas.net.errors import get_response_error

KEY_VARIABLE = "INDEXNOW_KEY"
_KEY_PATTERN = re.compile(r"[A-Za-z0-9-]{8,128}")
_MAX_FILE_BYTES = 4096


def make_indexnow_key(folder: str | os.PathLike[str], key: str | None = None) -> Path:
    """Return the key file in `folder`, the directory that is served at the site's root. Create it if it is absent."""
    directory, key = Path(folder), key or os.environ.get(KEY_VARIABLE)
    if not key and (paths := _find_key_files(directory)):
        return paths[0]
    key = _validate_key(key) if key else os.urandom(16).hex()
    path = directory / f"{key}.txt"
    with _hide_file_name(str(directory)):
        directory.mkdir(parents=True, exist_ok=True)
        if not path.exists():
            with open_atomic(path) as file:
                file.write(key.encode())
        elif _parse_key_file(path.read_bytes()) != key:
            raise SitemapError(Code.INVALID_INPUT, "a file has the key's name, but other content", str(directory))
    return path


def find_key(key: str | None, key_file: str | os.PathLike[str] | None) -> str | None:
    """Return `key`, or the key in `key_file` (a file or its directory), or the one in the environment."""
    if key and key_file:
        raise SitemapError(Code.INVALID_INPUT, t"give {Option('key')} or {Option('key_file')}, not both")
    if not key_file:
        key = key or os.environ.get(KEY_VARIABLE)
        return _validate_key(key) if key else None
    path = Path(key_file)
    with _hide_file_name(str(Option("key_file"))):
        paths = _find_key_files(path) if path.is_dir() else [path]
        if len(paths) != 1:
            reason = "several key files; name one" if paths else f"no key file; make one with {Option('make_key')}"
            raise SitemapError(Code.INVALID_INPUT, f"the directory has {reason}", str(path))
        return _validate_key(_parse_key_file(paths[0].read_bytes()))


@dataclass(frozen=True, repr=False)
class IndexNowKey:
    text: str
    location: str | None
    """The URL of the key file, if it is not at the root of each host."""

    def redact_text(self, message: str) -> str:
        message = message.replace(self.location, "KEY-LOCATION") if self.location else message
        return re.sub(re.escape(self.text), "KEY", message, flags=re.IGNORECASE)

    async def verify_file(self, origin: str, client: HttpClient) -> None:
        """Fetch the key file as an engine will. The engine answers 202 first, which would hide a missing file."""
        url = self.location or f"{origin}/{self.text}.txt"
        try:
            response = await client.send_request(HttpRequest(url))
            if error := get_response_error(response):
                raise error
            if _parse_key_file(response.body) != self.text:
                raise SitemapError(Code.ACCESS_DENIED, "its content is not the key")
        except SitemapError as cause:
            reason = (
                f"the key file {url} cannot be verified: {cause.reason}. Make it with {Option('make_key')} and deploy "
                f"it, or use {Option('no_verify')} if only search engines can reach it. Nothing was sent"
            )
            raise SitemapError(cause.code, self.redact_text(reason), kind="key-unverified") from None


def parse_key_location(location: str | None) -> str | None:
    try:
        return parse_url(location).href if location else None
    except SitemapError as error:
        raise SitemapError(error.code, t"{Option('key_location')} is {error.reason}") from None


def _find_key_files(directory: Path) -> list[Path]:
    paths = (path for path in sorted(directory.glob("*.txt")) if _KEY_PATTERN.fullmatch(path.stem) and path.is_file())
    small_files = (path for path in paths if path.stat().st_size < _MAX_FILE_BYTES)
    return [path for path in small_files if _parse_key_file(path.read_bytes()) == path.stem]


def _parse_key_file(data: bytes) -> str:
    return decode_text(data[:_MAX_FILE_BYTES]).strip()


def _validate_key(key: str) -> str:
    if not _KEY_PATTERN.fullmatch(key.strip()):
        raise SitemapError(Code.INVALID_INPUT, "an IndexNow key is 8 to 128 letters, digits and hyphens")
    return key.strip()


@contextmanager
def _hide_file_name(label: str) -> Iterator[None]:
    """Report an OSError under `label`, because the name of a key file is the key."""
    try:
        yield
    except OSError as error:
        raise SitemapError(Code.INVALID_INPUT, f"the key file cannot be used: {error.strerror}", label) from None
