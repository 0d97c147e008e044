"""Authentication, request size limits, and the response headers that keep a site's text inert in a browser."""

import re
from hmac import compare_digest

from starlette.datastructures import MutableHeaders
from starlette.requests import Request
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from siteatlas.core.errors import Code, use_option_style
from siteatlas.trees.viewer.pages import BASE_POLICY
from siteatlas.web.errors import ApiError
from siteatlas.web.requests import format_web_option
from siteatlas.web.settings import KEY_VARIABLE, ServerSettings, is_loopback

_PAGE_PATHS = ("/", "/docs")
_MAX_JSON_BYTES = 512 * 1024
_SELF_POLICY = "; ".join(f"{kind}-src 'self'" for kind in ("script", "style", "img", "connect"))
_SECURITY_HEADERS = {
    "Content-Security-Policy": f"{BASE_POLICY}; {_SELF_POLICY}; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Cross-Origin-Opener-Policy": "same-origin",
}


def is_cross_site(request: Request) -> bool:
    """`same-site` counts as cross-site, because another port of this host belongs to another program."""
    return request.headers.get("Sec-Fetch-Site", "none") not in ("none", "same-origin")


class GuardMiddleware:
    """Runs before routing, so that no endpoint can be left unprotected."""

    def __init__(self, app: ASGIApp, settings: ServerSettings) -> None:
        self.app, self.settings = app, settings

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self.app(scope, receive, send)
        request, received_bytes = Request(scope), 0
        path = scope["path"].removeprefix(scope.get("root_path", ""))
        is_static, is_upload = path.startswith("/static/"), path == "/api/uploads"
        max_bytes = self.settings.max_upload_bytes if is_upload else _MAX_JSON_BYTES
        hint = "; the operator's --max-upload-mib sets that" if is_upload else ""
        size_error = ApiError(413, Code.LIMIT_EXCEEDED, f"the request is larger than {max_bytes:,} bytes{hint}")

        async def receive_limited() -> Message:
            nonlocal received_bytes
            message = await receive()
            received_bytes += len(message.get("body", b""))
            if received_bytes > max_bytes:
                raise size_error
            return message

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                cache_control = "no-cache" if is_static else "no-store"
                MutableHeaders(scope=message).update({**_SECURITY_HEADERS, "Cache-Control": cache_control})
            await send(message)

        if key := self.settings.access_key:
            error = None if is_static or path in (*_PAGE_PATHS, "/openapi.json") else _check_key(request, key)
        else:
            error = _check_origin(request, path)
        if not error and int(request.headers.get("Content-Length", 0)) > max_bytes:
            error = size_error
        with use_option_style(format_web_option):
            return await (error.to_response() if error else self.app)(scope, receive_limited, send_with_headers)


def _check_key(request: Request, key: str) -> ApiError | None:
    scheme, _, token = request.headers.get("Authorization", "").partition(" ")
    candidates = [request.query_params.get("access_key", "").encode()]
    candidates += [token.strip().encode("latin-1")] if scheme.lower() == "bearer" else []
    if any(compare_digest(candidate, key.encode(errors="surrogateescape")) for candidate in candidates):
        return None
    hint = "pass it as access_key, or as the header Authorization: Bearer KEY"
    return ApiError(401, "UNAUTHORIZED", f"the access key is {'wrong' if any(candidates) else 'missing'}; {hint}")


def _check_origin(request: Request, path: str) -> ApiError | None:
    """Without a key, only local programs and the app's own page may send requests."""
    host, origin = request.headers.get("Host", ""), request.headers.get("Origin")
    is_navigation = request.method == "GET" and request.headers.get("Sec-Fetch-Mode") == "navigate"
    if not is_loopback(re.sub(r":\d+$", "", host)):
        cause = "a Host other than localhost"
    elif origin is not None and origin != f"{request.scope['scheme']}://{host}":
        cause = "a foreign Origin"
    elif is_cross_site(request) and not (is_navigation and path in _PAGE_PATHS):
        cause = "a cross-site request"
    else:
        return None
    return ApiError(403, "FORBIDDEN", f"{cause} is refused, because the server has no {KEY_VARIABLE}")
