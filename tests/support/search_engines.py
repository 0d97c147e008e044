"""Loopback mocks of Search Console and IndexNow, built from their documented behaviour."""

import base64
import gzip
import json
import re
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, unquote, urlsplit

TOKEN = "ya29.mock-access-token"
SCOPE = "https://www.googleapis.com/auth/webmasters"


class MockService:
    url = ""

    def __init__(self):
        self.requests = []
        self.script = []
        """Responses to send first. None stands for the normal response."""

    def build_response(self, method, target, headers, body):
        raise NotImplementedError

    @contextmanager
    def serve_requests(self):
        service = self

        class MockRequestHandler(BaseHTTPRequestHandler):
            def handle_request(self):
                body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
                service.requests.append((self.command, self.path))
                scripted = service.script.pop(0) if service.script else None
                status, answer = scripted or service.build_response(self.command, self.path, self.headers, body)
                text = answer if isinstance(answer, str) else json.dumps(answer)
                data = b"" if answer is None else gzip.compress(text.encode())
                self.send_response(status)
                self.send_header("Content-Length", str(len(data)))
                self.send_header("Content-Encoding", "gzip" if data else "identity")
                self.end_headers()
                self.wfile.write(data)

            do_GET = do_PUT = do_POST = do_DELETE = handle_request

            def log_message(self, *_):
                pass

        with ThreadingHTTPServer(("127.0.0.1", 0), MockRequestHandler) as server:
            self.url = f"http://127.0.0.1:{server.server_port}"
            threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
            try:
                yield self
            finally:
                server.shutdown()


def build_google_error(status, message, reason="", form="errors"):
    return status, {"error": {"code": status, "message": message, form: [{"reason": reason}]}}


class MockSearchConsole(MockService):
    """Also serves the OAuth token endpoint."""

    def __init__(self):
        super().__init__()
        self.properties = {"sc-domain:example.com": "siteOwner"}
        self.sitemaps = {}
        """Each status, by property and sitemap."""
        self.children = []

    def build_response(self, method, target, headers, body):
        if target == "/token":
            claims = json.loads(base64.urlsafe_b64decode(parse_qs(body.decode())["assertion"][0].split(".")[1] + "=="))
            granted = claims["scope"] == SCOPE
            return (200, {"access_token": TOKEN, "expires_in": 3600}) if granted else (400, {"error": "invalid_scope"})
        if headers["Authorization"] != f"Bearer {TOKEN}":
            return build_google_error(401, "Request had invalid authentication credentials.")
        if target == "/webmasters/v3/sites":
            entries = [{"siteUrl": site, "permissionLevel": level} for site, level in self.properties.items()]
            return 200, {"siteEntry": entries} if entries else {}
        if not (path := re.fullmatch(r"/webmasters/v3/sites/([^/:]+)/sitemaps(?:/([^/:]+))?", urlsplit(target).path)):
            return 404, "<html>Not found</html>"
        site, sitemap = unquote(path[1]), unquote(path[2] or "")
        if site not in self.properties:
            return build_google_error(403, f"User does not have sufficient permission for site '{site}'.", "forbidden")
        if not sitemap:
            return 200, {"sitemap": self.children}
        if method == "PUT" and not body:
            self.sitemaps[site, sitemap] = {"path": sitemap, "isPending": True, "lastSubmitted": "2027-01-04T10:00:00Z"}
            return 204, None
        if (site, sitemap) not in self.sitemaps:
            return build_google_error(404, f"'{sitemap}' is not a submitted or a known sitemap.", "notFound")
        status = self.sitemaps.pop((site, sitemap)) if method == "DELETE" else self.sitemaps[site, sitemap]
        return (204, None) if method == "DELETE" else (200, status)


class MockIndexNow(MockService):
    def __init__(self):
        super().__init__()
        self.received = []

    def build_response(self, method, target, headers, body):
        if (method, target, headers["Content-Type"]) != ("POST", "/indexnow", "application/json; charset=utf-8"):
            return 400, None
        sent = json.loads(body)
        if not 0 < len(sent["urlList"]) <= 10_000:
            return 400, None
        hosts = {urlsplit(url).netloc for url in sent["urlList"]}
        if hosts != {sent["host"]} or not re.fullmatch("[A-Za-z0-9-]{8,128}", sent["key"]):
            return 422, None
        self.received.append(sent)
        return 202 if len(self.received) == 1 else 200, None
