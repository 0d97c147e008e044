"""The app behind nginx, with TLS and a path prefix."""

import shutil
import socket
import subprocess

import polars as pl
import pytest
import trustme
from playwright.sync_api import expect

from tests.support.browser import download_file, get_button, get_row
from tests.support.commands import wait_until
from tests.support.web import STALL, build_shop

CONFIGURATION = """
daemon off; master_process off; pid {directory}/nginx.pid; events {{}}
http {{
    access_log off; proxy_temp_path {directory}; client_body_temp_path {directory};
    fastcgi_temp_path {directory}; uwsgi_temp_path {directory}; scgi_temp_path {directory};
    server {{
        listen 127.0.0.1:{port} ssl; ssl_certificate {directory}/server.pem; ssl_certificate_key {directory}/server.pem;
        location /siteatlas/ {{ proxy_pass {upstream}/; proxy_set_header Host $http_host; }}
    }}
}}
"""


@pytest.fixture
def proxy_url(start_server, tmp_path):
    if not (nginx := shutil.which("nginx") or shutil.which("nginx", path="/usr/sbin")):
        pytest.skip("nginx is not on PATH")
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
    trustme.CA().issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(tmp_path / "server.pem")
    upstream = start_server(access_key="s3cret").url
    (tmp_path / "nginx.conf").write_text(CONFIGURATION.format(directory=tmp_path, port=port, upstream=upstream))
    with subprocess.Popen([nginx, "-e", "stderr", "-c", tmp_path / "nginx.conf"]) as process:
        try:
            wait_until((tmp_path / "nginx.pid").exists)
            yield f"https://127.0.0.1:{port}/siteatlas/"
        finally:
            process.terminate()


def test_progress_cancel_and_download_work_through_the_proxy(page, proxy_url, site):
    page.goto(f"{proxy_url}#source={site(build_shop(more=STALL)).url}")
    page.get_by_label("Access key", exact=True).fill("s3cret")
    page.keyboard.press("Enter")
    expect(get_row(page, "blog.xml").locator(".count")).to_have_text("3")  # The proxy must not buffer the events.
    get_button(page, "Cancel").click()
    assert pl.read_csv(download_file(page, "Download", "CSV")).height == 3
