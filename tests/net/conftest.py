import threading
from contextlib import ExitStack, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest


class RawRequestHandler(BaseHTTPRequestHandler):
    def do_GET(self):
        with suppress(OSError):
            self.server.handle_get(self)

    def send_reply(self, body, status=200, length=None, **headers):
        self.send_response(status)
        for name, value in {"Content_Length": length or len(body), **headers}.items():
            self.send_header(name.replace("_", "-"), str(value))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


class RawHttpServer(ThreadingHTTPServer):
    request_queue_size = 64


@pytest.fixture
def raw_server():
    """`raw_server(handle_get)` calls `handle_get(handler)` for each request, concurrently, and returns its URL."""
    with ExitStack() as stack:

        def start_server(handle_get, tls_context=None):
            server = stack.enter_context(RawHttpServer(("127.0.0.1", 0), RawRequestHandler))
            server.handle_get = handle_get
            if tls_context:
                server.socket = tls_context.wrap_socket(server.socket, server_side=True)
            threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
            stack.callback(server.shutdown)
            return f"{'https' if tls_context else 'http'}://127.0.0.1:{server.server_port}"

        yield start_server
