"""Convert the errors of the Search Console API to messages with a remedy."""

from typing import Any

from siteatlas.core.errors import Code, Option, SitemapError
from siteatlas.submission.google_credentials import LOGIN_COMMAND, SCOPE

_QUOTA_REASONS = {"quotaexceeded", "ratelimitexceeded", "userratelimitexceeded", "dailylimitexceeded"}


def describe_adding_user(account: str) -> str:
    return f"in Search Console, under Settings > Users and permissions, add {account} as a full user or an owner"


def build_api_error(status: int, body: dict[str, Any] | None, account: str) -> SitemapError:
    error = (body or {}).get("error")
    error = error if isinstance(error, dict) else {}
    # The older error format has `errors`, and the newer one `details`. Google often sends both.
    items = [item for name in ("errors", "details") if isinstance(error.get(name), list) for item in error[name]]
    reasons = {normalize_enum(item.get("reason")) for item in items if isinstance(item, dict)}
    code, remedy = _choose_remedy(status, reasons, account)
    message = f": {str(error['message'])[:400]}" if error.get("message") else ""
    return SitemapError(code, f"{remedy} (Google answered {status}{message})")


def normalize_enum(value: object) -> str:
    """Google spells the same value as `SITE_OWNER` and as `siteOwner`."""
    return str(value or "").replace("_", "").lower()


def _choose_remedy(status: int, reasons: set[str], account: str) -> tuple[Code, str]:
    if status == 400:
        return Code.INVALID_URL, "the sitemap's URL must be inside the property; check its scheme, www. and path"
    if status == 401:
        return Code.ACCESS_DENIED, "the access token is missing or has expired; renew the credentials"
    if status == 429 or reasons & _QUOTA_REASONS:
        return Code.LIMIT_EXCEEDED, "the quota is exceeded; wait a minute and try again"
    if reasons & {"servicedisabled", "accessnotconfigured"}:
        reason = "the Search Console API is not enabled in the credentials' Cloud project"
        return Code.ACCESS_DENIED, f"{reason}; run gcloud services enable searchconsole.googleapis.com"
    if reasons & {"insufficientpermissions", "accesstokenscopeinsufficient"}:
        return Code.ACCESS_DENIED, f"the token lacks the scope {SCOPE}; log in again: {LOGIN_COMMAND}"
    if status == 403:
        return Code.ACCESS_DENIED, f"no permission for this property; check it, and {describe_adding_user(account)}"
    if status == 404:
        return Code.NOT_FOUND, "this sitemap has not been submitted to the property; check its URL, or submit it first"
    return Code.FETCH_FAILED, "the service failed; try again later" if status >= 500 else f"check {Option('endpoint')}"
