"""A watched loopback site, and a webhook server."""

import json
import threading
from contextlib import contextmanager
from hashlib import md5
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.support.documents import SITE, build_index, build_urlset
from tests.support.scenarios import Reply


class WatchedSiteDriver:
    """A loopback site whose documents have ETags, and the store that it is watched into."""

    def __init__(self, server, store, cli):
        self.server, self.store, self.cli = server, store, cli
        self.source = f"{server.url}/sitemap.xml"
        self.sent_paths = []

    def put_document(self, path, text):
        body = text.replace("{base}", self.server.url).encode()
        etag = f'"{md5(body).hexdigest()}"'

        def handle_request(headers):
            if headers.get("If-None-Match") == etag:
                return Reply(status=304)
            self.sent_paths.append(path)
            return Reply(body, headers={"ETag": etag})

        self.server.routes[path] = handle_request

    def publish_sitemaps(self, **children):
        """`publish_sitemaps(a=["/1"], b=["/2"])` serves an index of /a.xml and /b.xml."""
        self.put_document("/sitemap.xml", build_index(*(f"{{base}}/{name}.xml" for name in children)))
        for name, entries in children.items():
            self.put_document(f"/{name}.xml", build_urlset(*entries))

    def fail_path(self, path, status=503):
        self.server.routes[path] = Reply(b"down", "text/plain", status)

    def run_watch(self, *options):
        return self.cli("watch", self.source, "--store", self.store, "--retries", "0", *options)

    def get_report(self, *options):
        run = self.run_watch("-f", "json", *options)
        [report] = json.loads(run.out)["sites"]
        return {**report, "status": run.status}

    def get_changes(self, *options):
        """Run a pass, and return its exit status and the paths of each kind of change that it reported."""
        report = self.get_report(*options)
        return report["status"], {
            name: sorted((entry.get("loc") or entry["url"]).removeprefix(SITE) for entry in report[name])
            for name in ("added", "removed", "changed", "unknown")
            if report[name]
        }

    def get_history(self, *options):
        return json.loads(self.cli("history", self.source, "--store", self.store, "-f", "json", *options).out)

    def list_stored_paths(self, selector="latest"):
        return self.cli("urls", f"{self.source}@{selector}", "--store", self.store).out.replace(SITE, "").split()

    def list_files(self, directory="*"):
        return sorted(self.store.glob(f"sites/*/{directory}/*.parquet"))


@contextmanager
def serve_webhook():
    """Yield a server that answers `status`, and appends the bodies that it accepts to `messages`."""

    class WebhookHandler(BaseHTTPRequestHandler):
        def do_POST(self):
            message = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            if server.status < 300:
                server.messages.append(message)
                server.headers = self.headers
            self.send_response(server.status)
            self.send_header("Content-Length", "0")
            self.end_headers()

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), WebhookHandler) as server:
        server.status, server.messages, server.origin = 200, [], f"http://127.0.0.1:{server.server_port}"
        server.url = f"{server.origin}/services/T0/hooksecret"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
