"""Submit a sitemap to Google Search Console, get its status, or delete it."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, Unpack
from urllib.parse import quote

from siteatlas.core.errors import Code, Option, SitemapError
from siteatlas.core.options import Options, ReadOptions
from siteatlas.net.client import HttpClient, HttpRequest
from siteatlas.submission.google_credentials import GoogleAuthorization, authorize_client
from siteatlas.submission.google_errors import build_api_error, describe_adding_user, normalize_enum
from siteatlas.submission.google_result import GoogleAction, GoogleResult, SitemapStatus
from siteatlas.submission.responses import parse_json_object
from siteatlas.urls.parse import parse_url, redact_url, to_request_url

_ENDPOINT = "https://searchconsole.googleapis.com/webmasters/v3"
_DOMAIN_PREFIX = "sc-domain:"
_WRITE_PERMISSIONS = ("siteowner", "sitefulluser")


async def submit_google(
    sitemap_url: str,
    *,
    status: bool = False,
    delete: bool = False,
    property: str | None = None,
    credentials: Any = None,
    endpoint: str = _ENDPOINT,
    dry_run: bool = False,
    **options: Unpack[ReadOptions],
) -> GoogleResult:
    """Submit a sitemap or, with `status` or `delete`, do that instead. A dry run makes no request.

    `credentials` is the path of a JSON key file, or any google-auth credentials. Without `property`, it is chosen
    from the account's properties.
    """
    if status and delete:
        raise SitemapError(Code.INVALID_INPUT, t"give {Option('status')} or {Option('delete')}, not both")
    action: GoogleAction = "status" if status else "delete" if delete else "submit"
    url, settings, server = to_request_url(sitemap_url), Options.from_keywords(**options), parse_url(endpoint)
    api_url = server.origin + (server.pathname.rstrip("/") or parse_url(_ENDPOINT).pathname)
    result = GoogleResult(action, redact_url(url), _parse_property(property, url) if property else None, dry_run)
    if dry_run:
        return result
    async with HttpClient(settings, [server.origin]) as client:
        api = _SearchConsoleApi(client, api_url, await authorize_client(credentials, client))
        sites = [result.property] if result.property else await api.find_properties(url, action)
        *first_sites, last_site = sites[:1] if action == "submit" else sites  # Any of them may hold the sitemap.
        for site in first_sites:
            try:
                return await api.perform_action(replace(result, property=site), url)
            except SitemapError as error:
                if error.code != Code.NOT_FOUND:
                    raise
        return await api.perform_action(replace(result, property=last_site), url)


@dataclass(frozen=True)
class _SearchConsoleApi:
    client: HttpClient
    api_url: str
    authorization: GoogleAuthorization

    async def find_properties(self, url: str, action: GoogleAction) -> list[str]:
        """Return the properties that cover `url` and allow `action`, the most specific first."""
        levels = await self._call_method("GET", "/sites", _parse_permission_levels)
        covering = [site for site in levels if _covers_url(site, url)]
        covering.sort(key=lambda site: (site.startswith(_DOMAIN_PREFIX), -len(site)))
        if usable := [site for site in covering if action == "status" or levels[site] in _WRITE_PERMISSIONS]:
            return usable
        account = self.authorization.account
        remedy = describe_adding_user(account)
        if covering:
            raise SitemapError(Code.ACCESS_DENIED, f"{account} may only view {covering[0]}; {remedy}")
        names = ", ".join(sorted(levels)[:10]) + ", …" * (len(levels) > 10) or "none"
        reason = f"no verified property of {account} covers this URL (it has {names}); {remedy}"
        raise SitemapError(Code.ACCESS_DENIED, reason, redact_url(url))

    async def perform_action(self, result: GoogleResult, url: str) -> GoogleResult:
        path, name = f"/sites/{quote(result.property or '', safe='')}/sitemaps", quote(url, safe="")
        try:
            if result.action != "status":
                await self._call_method("PUT" if result.action == "submit" else "DELETE", f"{path}/{name}")
                return result
            status = await self._call_method(
                "GET", f"{path}/{name}", lambda body: SitemapStatus.from_api({"path": url, **body})
            )
            children = status.is_index and await self._call_method(
                "GET",
                f"{path}?sitemapIndex={name}",
                lambda body: tuple(map(SitemapStatus.from_api, body.get("sitemap", ()))),
            )
        except SitemapError as error:
            raise SitemapError(error.code, error.reason.replace(url, result.sitemap), result.property) from None
        return replace(result, status=status, children=children or ())

    async def _call_method(self, method: str, path: str, parse: Callable[[dict[str, Any]], Any] | None = None) -> Any:
        headers = self.authorization.headers
        try:
            response = await self.client.send_request(
                HttpRequest(self.api_url + path, method, headers, follow_redirects=False)
            )
        except SitemapError as error:
            raise SitemapError(error.code, f"{self.api_url}: {error.reason}") from None
        body = parse_json_object(response)
        if response.ok and not parse:
            return None
        if not response.ok and not (response.status == 404 and path == "/sites"):
            api_error = build_api_error(response.status, body, self.authorization.account)
            token = headers["authorization"].rpartition(" ")[2]
            raise SitemapError(api_error.code, api_error.reason.replace(token, "REDACTED"))
        with suppress(ValueError, TypeError, KeyError, AttributeError):
            if response.ok and parse and body is not None:
                return parse(body)
        raise SitemapError(
            Code.FETCH_FAILED, t"{self.api_url} is not the Search Console API; check {Option('endpoint')}"
        )


def _parse_permission_levels(body: dict[str, Any]) -> dict[str, str]:
    levels = {str(site["siteUrl"]): normalize_enum(site.get("permissionLevel")) for site in body.get("siteEntry", ())}
    return {site: level for site, level in levels.items() if level != "siteunverifieduser"}


def _covers_url(site: str, url: str) -> bool:
    """A domain property covers every subdomain and both schemes. A URL-prefix property is exact."""
    with suppress(SitemapError):
        if site.startswith(_DOMAIN_PREFIX):
            domain = parse_url(f"https://{site.removeprefix(_DOMAIN_PREFIX)}").hostname
            return f".{parse_url(url).hostname}".endswith(f".{domain}")
        return url.startswith(to_request_url(site))
    return False


def _parse_property(site: str, url: str) -> str:
    site = site.strip()
    site = f"{site.removesuffix('/')}/" if "://" in site else _DOMAIN_PREFIX + site.removeprefix(_DOMAIN_PREFIX)
    if not _covers_url(site, url):
        reason = f"the property {redact_url(site)} does not cover this URL; check the scheme, www. and the path"
        raise SitemapError(Code.INVALID_URL, reason, redact_url(url))
    return site
