"""The real nginx and Apache on loopback, loaded with an export."""

import http.client
import os
import shutil
import socket
import subprocess
import tempfile
import time
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from string import punctuation
from urllib.parse import quote

import polars as pl
import pytest

import siteatlas

_PATH = f"{os.environ.get('PATH', '')}{os.pathsep}/usr/sbin"
NGINX, APACHE = (shutil.which(name, path=_PATH) for name in ("nginx", "apache2"))
_NGINX_CONFIG = """
daemon off; master_process off; pid {dir}/pid; error_log {dir}/log warn;
events {{}}
http {{
    access_log off;
    {temporary}
    {before}
    include {dir}/rules;
    {after}
    server {{
        listen 127.0.0.1:{port};
        root {dir}/site;
        {server_body}
        location /docs/ {{ index index.html; }}
        location / {{ return 200 page; }}
    }}
}}
"""
_APACHE_CONFIG = """
ServerRoot /usr/lib/apache2
ServerName localhost
{modules}
{user}
PidFile {dir}/pid
DefaultRuntimeDir {dir}
ErrorLog {dir}/log
Listen 127.0.0.1:{port}
DocumentRoot {dir}/site
<Directory {dir}/site>
    AllowOverride All
</Directory>
<VirtualHost *>
    {include}
</VirtualHost>
"""
_RETURN_EXPORTED_TARGET = "if ($siteatlas_redirect) { return 301 $siteatlas_redirect; }"
_FALLBACK_REWRITE = 'RewriteCond "%{REQUEST_URI}" "!^/docs/"\nRewriteRule "^" "/docs/page.html" [L]\n'


def build_plan(pairs, **options):
    table = pl.DataFrame(list(pairs), {"from": str, "to": str}, orient="row")
    return siteatlas.plan_redirects(from_sheet=table, **options)


@dataclass
class StubSite:
    """A `SiteContent` on example.com, whose pages are `paths`."""

    paths: tuple = ()

    def is_internal(self, url):
        return url.site_key == "example.com"

    def is_listed(self, url):
        return url.path in self.paths

    has_file = is_listed

    def find_refresh_target(self, url):
        return None


@dataclass
class WebServer:
    port: int

    @property
    def url(self):
        return f"http://127.0.0.1:{self.port}"

    def send_request(self, target, **headers):
        """Return the status and the Location of the response."""
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=10)
        connection.request("GET", target, headers={name.replace("_", "-"): value for name, value in headers.items()})
        with connection.getresponse() as response:
            status, location = response.status, response.getheader("Location")
        connection.close()
        return status, location and quote(location, punctuation, "latin-1")

    def get_location(self, target, **headers):
        """Return the Location for the request `target`, without this server's origin, or None for a page."""
        status, location = self.send_request(target, **headers)
        assert status in (200, 301), f"{target[:80]} answers {status}"
        host = headers.get("host", "127.0.0.1")
        for own_origin in (f"http://{host}:{self.port}/", f"http://{host}/"):
            location = location and location.replace(own_origin, "/", location.startswith(own_origin))
        return location


@contextmanager
def run_server(kind, rules, *, serves_any_page=True, **nginx_sections):
    """`kind` is nginx, apache or htaccess. The server must start without a warning."""
    if not (NGINX if kind == "nginx" else APACHE):
        pytest.skip(f"the server for {kind} is not installed")
    with tempfile.TemporaryDirectory() as directory, socket.socket() as probe:
        root = Path(directory)
        root.chmod(0o755)
        (root / "site" / "docs").mkdir(parents=True)
        for name in ("index.html", "page.html"):
            (root / "site" / "docs" / name).write_text("page")
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
        probe.close()
        command = (
            _configure_nginx(root, port, rules, **nginx_sections)
            if kind == "nginx"
            else _configure_apache(root, port, rules + _FALLBACK_REWRITE * serves_any_page, kind)
        )
        with (root / "output").open("wb") as output:
            process = subprocess.Popen(command, stdout=output, stderr=output, start_new_session=True)
        try:
            while process.poll() is None and not _is_listening(port):
                time.sleep(0.01)
            output_text = "".join(path.read_text() for path in (root / "output", root / "log") if path.exists())
            assert process.poll() is None and "warn" not in output_text, output_text
            yield WebServer(port)
        finally:
            process.kill()
            process.wait()


def _configure_nginx(root, port, rules, before="", after="", server_body=_RETURN_EXPORTED_TARGET):
    kinds = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    temporary = " ".join(f"{kind}_temp_path {root};" for kind in kinds)
    (root / "rules").write_text(rules)
    (root / "conf").write_text(
        _NGINX_CONFIG.format(
            dir=root, port=port, temporary=temporary, before=before, after=after, server_body=server_body
        )
    )
    return [NGINX, "-c", root / "conf", "-e", root / "log"]


def _configure_apache(root, port, rules, kind):
    names = ("mpm_event", "authz_core", "dir", "alias", "rewrite")
    modules = "\n".join(f"LoadModule {name}_module modules/mod_{name}.so" for name in names)
    (root / "rules" if kind == "apache" else root / "site" / ".htaccess").write_text(rules)
    include = f"Include {root}/rules" if kind == "apache" else ""
    user = "User nobody\nGroup nogroup" if os.getuid() == 0 else ""
    (root / "conf").write_text(_APACHE_CONFIG.format(dir=root, port=port, modules=modules, include=include, user=user))
    return [APACHE, "-X", "-f", root / "conf"]


def _is_listening(port):
    with socket.socket() as client:
        return client.connect_ex(("127.0.0.1", port)) == 0
