"""Get an access token for Search Console from google-auth, whose requests go through our HTTP client."""

import asyncio
import json
import os
import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from importlib import import_module
from pathlib import Path
from types import SimpleNamespace
from typing import Any

lazy from google.auth import credentials as google_credentials
lazy from google.auth import load_credentials_from_dict
lazy from google.auth.exceptions import GoogleAuthError

from siteatlas.core.errors import Code, Option, SitemapError
from siteatlas.net.client import HttpClient, HttpRequest
from siteatlas.urls.parse import redact_url

SCOPE = "https://www.googleapis.com/auth/webmasters"
LOGIN_COMMAND = f"gcloud auth application-default login --scopes={SCOPE},https://www.googleapis.com/auth/cloud-platform"
_TOKEN_VARIABLE, _FILE_VARIABLE = "SITEATLAS_GOOGLE_TOKEN", "GOOGLE_APPLICATION_CREDENTIALS"


@dataclass(frozen=True)
class GoogleAuthorization:
    headers: dict[str, str] = field(repr=False)
    account: str = "this account"


async def authorize_client(credentials: Any, client: HttpClient) -> GoogleAuthorization:
    """`credentials` is the path of a JSON file, a google-auth object, or None for the default locations."""
    if credentials is None and (token := os.environ.get(_TOKEN_VARIABLE, "").strip()):
        return GoogleAuthorization({"authorization": f"Bearer {token}"})
    loop = asyncio.get_running_loop()

    def send_request(
        url: str, method: str = "GET", body: Any = None, headers: Mapping[str, str] | None = None, **_: Any
    ) -> SimpleNamespace:
        body = body.encode() if isinstance(body, str) else body
        request = HttpRequest(url, method, headers or {}, body, follow_redirects=False)
        try:
            response = asyncio.run_coroutine_threadsafe(client.send_request(request), loop).result()
            if response.body_error:
                raise response.body_error
        except SitemapError as error:
            raise error.with_document(redact_url(url)) from None
        return SimpleNamespace(status=response.status, headers=response.headers, data=response.body)

    return await asyncio.to_thread(_fetch_token, credentials, send_request)


def _fetch_token(credentials: Any, transport: Callable[..., object]) -> GoogleAuthorization:
    try:
        import_module("google.auth")
    except ImportError:
        raise SitemapError(Code.INVALID_INPUT, "this needs google-auth: pip install 'siteatlas[google]'") from None
    if not isinstance(credentials, google_credentials.Credentials):
        credentials = _load_credentials(credentials or _find_default_file(), transport)
    credentials = google_credentials.with_scopes_if_required(credentials, [SCOPE])  # type: ignore[no-untyped-call]
    try:
        if not credentials.valid:
            credentials.refresh(transport)
    except GoogleAuthError as error:
        cause = str(error.args[0] if error.args else "no reason given").splitlines()[0][:200]
        remedy = f"check that the key exists and that the clock is correct, or log in again: {LOGIN_COMMAND}"
        raise SitemapError(Code.ACCESS_DENIED, f"Google issued no access token ({cause}); {remedy}") from None
    headers: dict[str, str] = {}
    credentials.apply(headers)
    return GoogleAuthorization(headers, getattr(credentials, "service_account_email", None) or "this account")


def _find_default_file() -> Path:
    """`google.auth.default` searches here too, but then probes a cloud metadata address without being asked."""
    if name := os.environ.get(_FILE_VARIABLE):
        return Path(name)
    config = Path(os.environ.get("APPDATA", "")) if os.name == "nt" else Path.home() / ".config"
    path = Path(os.environ.get("CLOUDSDK_CONFIG") or config / "gcloud") / "application_default_credentials.json"
    if not path.is_file():
        reason = t"no Google credentials: give a service account's key file as {Option('credentials')}, "
        raise SitemapError(Code.ACCESS_DENIED, reason + t"or set {_FILE_VARIABLE}")
    return path


def _load_credentials(path: str | os.PathLike[str], transport: Callable[..., object]) -> Any:
    """The messages of google-auth can quote the file, so none is passed on."""
    if "{" in str(path):
        raise SitemapError(Code.INVALID_INPUT, "the credentials must be a file's path, and not its content")
    try:
        info = json.loads(Path(path).read_bytes())
        with warnings.catch_warnings(action="ignore", category=DeprecationWarning):  # It concerns untrusted files.
            return load_credentials_from_dict(info, request=transport)[0]  # type: ignore[no-untyped-call]
    except OSError as error:
        raise SitemapError(Code.INVALID_INPUT, f"the credentials cannot be read: {error.strerror}", str(path)) from None
    except GoogleAuthError, ValueError, TypeError, AttributeError, KeyError:
        reason = "not a Google credentials file; download a service account's JSON key (an OAuth client's is not one)"
        raise SitemapError(Code.INVALID_INPUT, reason, str(path)) from None
