"""The network layer, against loopback servers."""

import asyncio
import gzip
import ssl
import sys
import threading
import time

import pytest
import trustme

import siteatlas
from siteatlas.core.options import HttpOptions, Options
from siteatlas.net.client import HttpClient, HttpRequest
from siteatlas.net.cookie_check import CookieCheckTransport
from siteatlas.net.proxy import ProxySelector
from siteatlas.urls.hosts import is_public_address
from siteatlas.urls.parse import parse_url, redact_url
from tests.support.commands import run_shell
from tests.support.documents import build_index, build_urlset, list_paths
from tests.support.scenarios import Reply, build_redirect_reply

SITEMAP = build_urlset("/a").encode()


def get_fetch_error(url, **options):
    with pytest.raises(siteatlas.SitemapError) as raised:
        siteatlas.fetch(url, **options)
    return raised.value


@pytest.mark.parametrize(
    "url",
    "127.0.0.1 0.0.0.0 10.1.2.3 172.16.0.1 192.168.0.1 169.254.1.1 100.64.0.1 192.0.0.9 198.18.0.1 224.0.0.1 240.0.0.1 "
    ":: ::1 fe80::1%eth0 fc00::1 fec0::1 ff02::1 ::10.0.0.1 ::ffff:10.0.0.1 ::ffff:100.64.0.1 "
    "2002:a00:1:: 64:ff9b::a00:1 64:ff9b:1::1 2001::1 2001:db8::1".split(),
)
def test_special_use_addresses_are_not_public(url):
    assert not is_public_address(url)


@pytest.mark.parametrize("url", ["93.184.216.34", "2606:2800:220:1::1", "::ffff:93.184.216.34", "64:ff9b::5db8:d822"])
def test_global_addresses_are_public(url):
    assert is_public_address(url)


@pytest.mark.parametrize("host", ["127.0.0.1", "localhost", "2130706433", "0x7f.1", "127.1", "[::ffff:127.0.0.1]"])
@pytest.mark.parametrize("proxied", [False, True])
def test_loopback_is_refused_in_any_spelling(site, host, proxied):
    server = site({"*": SITEMAP})
    url = server.url.replace("127.0.0.1", host) + "/s.xml"
    error = get_fetch_error(url, allow_private_networks=False, proxy=server.url if proxied else None)
    assert (error.code, "allow_private_networks" in str(error), server.requests) == ("UNSAFE_ADDRESS", True, [])


def test_children_and_redirects_are_guarded(site, monkeypatch):
    private_server = site({"*": SITEMAP})
    private_url = private_server.url.replace("127.0.0.1", "127.0.0.2")
    public_server = site(
        {
            "/sitemap.xml": build_index(f"{private_url}/a.xml", "{base}/hop.xml"),
            "/hop.xml": build_redirect_reply(f"{private_url}/b.xml"),
        }
    )
    monkeypatch.setattr("siteatlas.net.address_guard.is_public_address", lambda url: url == "127.0.0.1")
    scan = siteatlas.scan(f"{public_server.url}/sitemap.xml", allow_private_networks=False)
    assert [problem.code for problem in scan.problems] == ["UNSAFE_ADDRESS"] * 2


def test_headers_are_sent_only_to_their_origin(site):
    received = {}

    def record_headers(name, reply):
        return lambda headers: received.update({name: (headers["X-Key"], headers["Authorization"])}) or reply

    other_server = site(
        {"/b.xml": record_headers("child", Reply(SITEMAP)), "/c.xml": record_headers("redirect", Reply(SITEMAP))}
    )
    index_reply = Reply(build_index("/a.xml", f"{other_server.url}/b.xml").encode())
    source_server = site(
        {
            "/robots.txt": record_headers("robots", Reply(status=404)),
            "/sitemap.xml": record_headers("index", index_reply),
        }
    )
    source_server.routes["/a.xml"] = record_headers("own child", build_redirect_reply(f"{other_server.url}/c.xml"))
    assert siteatlas.scan(source_server.url, header="X-Key: k", auth="user:pw").complete
    expected = ("k", "Basic dXNlcjpwdw==")
    assert received == {
        "robots": expected,
        "index": expected,
        "own child": expected,
        "child": (None, None),
        "redirect": (None, None),
    }


def test_header_must_name_an_origin_if_there_are_several(site):
    first, second = (
        site({"/s.xml": lambda headers: Reply(build_urlset(f"/{headers['X-Key']}").encode())}) for _ in range(2)
    )
    sources = (f"{first.url}/s.xml", f"{second.url}/s.xml")
    with pytest.raises(siteatlas.SitemapError, match="several origins") as raised:
        siteatlas.scan(*sources, header="X-Key: secret")
    assert "secret" not in str(raised.value)
    assert list_paths(siteatlas.scan(*sources, header=f"{second.url}=X-Key: k")) == ["/None", "/k"]


def test_secrets_are_sent_but_never_reported(site, cli, tmp_path):
    server = site(
        {
            "/s.xml?token=secret1": build_index(
                "/p.xml?n=1&key=secret2", "/p.xml?n=1&key=secret3", "http://u:secret4@127.0.0.1/"
            )
        }
    )
    server.routes["/p.xml?n=1&key=secret2"] = build_urlset("/a")
    result = cli("urls", f"{server.url}/s.xml?token=secret1", "-f", "json", "--header", "X-Key: secret5")
    cli("urls", f"{server.url}/s.xml?token=secret1", "-o", tmp_path / "s.parquet")
    snapshot = siteatlas.scan(tmp_path / "s.parquet")
    assert (result.status, list_paths(snapshot), len({document.url for document in snapshot.documents})) == (
        3,
        ["/a"],
        4,
    )
    assert "secret" not in result.out + result.err + repr(
        (snapshot.source, snapshot.documents, snapshot.problems, snapshot.entries.rows())
    )


@pytest.mark.parametrize(
    "name", ["token", "access_key", "apiKey", "X-Amz-Signature", "sig", "x-vercel-protection-bypass"]
)
def test_secret_parameters_are_redacted(name):
    assert (
        redact_url(f"https://a.example/s?keyword=k&{name}=secret&page=2")
        == f"https://a.example/s?keyword=k&{name}=REDACTED&page=2"
    )


def test_request_url_is_not_normalized(site):
    server = site({"/s.xml": build_index("/a%7E%2C.xml?x=%2F&y=1", "/é b.xml"), "*": SITEMAP})
    siteatlas.scan(f"{server.url}/s.xml")
    assert set(server.requests) == {"/s.xml", "/a%7E%2C.xml?x=%2F&y=1", "/%C3%A9%20b.xml"}


@pytest.mark.parametrize(("status", "requests"), [(500, 3), (408, 3), (429, 3), (404, 1), (403, 1)])
def test_transient_statuses_are_retried(site, status, requests):
    server = site({"*": Reply(status=status, headers={"Retry-After": "0"})})
    get_fetch_error(f"{server.url}/s.xml")
    assert len(server.requests) == requests


def test_retry_after_above_the_limit_is_not_awaited(site):
    server = site({"*": Reply(status=503, headers={"Retry-After": "Fri, 01 Jan 2100 00:00:00 GMT"})})
    assert (get_fetch_error(f"{server.url}/s.xml").code, len(server.requests)) == ("FETCH_FAILED", 1)


def test_redirect_limit_boundary(site):
    server = site({**{f"/{n}": build_redirect_reply(f"/{n - 1}") for n in range(1, 12)}, "/0": gzip.compress(SITEMAP)})
    assert siteatlas.fetch(f"{server.url}/10") == SITEMAP
    assert get_fetch_error(f"{server.url}/11").code == "LIMIT_EXCEEDED"


def test_broken_connection_is_retried(raw_server):
    attempts = []
    url = raw_server(
        lambda handler: (
            attempts.append(1)
            or handler.send_reply(SITEMAP if len(attempts) > 1 else SITEMAP[:50], length=len(SITEMAP))
        )
    )
    assert (siteatlas.fetch(url), len(attempts)) == (SITEMAP, 2)


def test_slow_body_reaches_the_timeout(raw_server):
    def send_slowly(handler):
        handler.send_reply(b"", length=1000)
        for _ in range(100):
            handler.wfile.write(b" ")
            time.sleep(0.05)

    error = get_fetch_error(raw_server(send_slowly), timeout=0.4)
    assert (error.code, error.options == ("timeout",)) == ("TIMEOUT", True)


def test_endless_body_is_refused(raw_server):
    def send_endless_body(handler):
        handler.wfile.write(b"HTTP/1.0 200 OK\r\n\r\n")
        for _ in range(1000):
            handler.wfile.write(b" " * 65536)

    assert get_fetch_error(raw_server(send_endless_body), max_document_bytes=1 << 20).code == "LIMIT_EXCEEDED"


def test_large_headers_are_accepted(raw_server):
    assert (
        siteatlas.fetch(
            raw_server(
                lambda handler: handler.send_reply(SITEMAP, Link="x" * 60_000, **{f"H{n}": n for n in range(200)})
            )
        )
        == SITEMAP
    )


@pytest.mark.parametrize("allowed", [1, 4])
def test_concurrency_is_reduced_until_the_server_accepts_it(raw_server, allowed):
    slots = threading.Semaphore(allowed)

    def handle_request(handler):
        if handler.path == "/s.xml":
            return handler.send_reply(build_index(*(f"/{n}.xml" for n in range(60))).encode())
        if not slots.acquire(blocking=False):
            return handler.send_reply(b"", 429, Retry_After=0)
        time.sleep(0.01)
        slots.release()
        return handler.send_reply(build_urlset(handler.path).encode())

    assert list_paths(siteatlas.scan(f"{raw_server(handle_request)}/s.xml")) == [f"/{n}.xml" for n in range(60)]


def test_tls_verification_and_downgrade(raw_server, site, tmp_path):
    authority, context = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    authority.cert_pem.write_to_path(bundle := tmp_path / "ca.pem")
    plain = site({"/s.xml": SITEMAP})
    url = raw_server(
        lambda handler: (
            handler.send_reply(b"", 301, Location=f"{plain.url}/s.xml")
            if handler.path == "/down"
            else handler.send_reply(SITEMAP)
        ),
        context,
    )
    assert "ca_bundle" in str(get_fetch_error(url))
    assert list_paths(siteatlas.scan(f"{url.removeprefix('https://')}/s.xml", ca_bundle=bundle)) == ["/a"]
    assert (get_fetch_error(f"{url}/down", ca_bundle=bundle).code, plain.requests) == ("UNSAFE_ADDRESS", [])
    assert siteatlas.fetch(f"{url}/down", ca_bundle=bundle, allow_insecure_redirects=True) == SITEMAP


def test_only_the_command_line_obeys_proxy_variables(site, cli, monkeypatch):
    direct, proxy = site({"*": build_urlset("/direct")}), site({"*": build_urlset("/proxied")})
    url = f"{direct.url}/s.xml"
    monkeypatch.setenv("http_proxy", proxy.url)
    assert (cli("urls", url).out, proxy.requests) == ("https://example.com/proxied\n", [url])
    assert list_paths(siteatlas.scan(url)) == ["/direct"]
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    assert cli("urls", url).out == "https://example.com/direct\n"


@pytest.mark.parametrize(
    ("no_proxy", "url", "is_bypassed"),
    [
        ("localhost, 10.0.0.0/8", "http://10.1.2.3:8080/", True),
        ("10.0.0.0/8", "http://11.1.2.3/", False),
        ("10.0.0.0/8", "http://example.com/", False),
        ("192.168.1.7/24", "http://192.168.1.200/", True),
        ("fd00::/8", "http://[fd12::1]/", True),
        ("::1", "http://[::1]:81/", True),
        ("fd00::/8,10.0.0.0/99", "http://10.0.0.1/", False),
        ("*.example.com", "http://www.example.com/", True),
        ("example.com", "http://notexample.com/", False),
        ("example.com:80", "http://example.com/", True),
        ("example.com:443", "http://example.com/", False),
        ("example.com.", "http://example.com/", True),
        ("localhost,*", "http://example.com/", True),
    ],
)
def test_no_proxy_entries(monkeypatch, no_proxy, url, is_bypassed):
    monkeypatch.setenv("HTTP_PROXY", "proxy.example:3128")
    monkeypatch.setenv("NO_PROXY", no_proxy)
    proxy = ProxySelector(HttpOptions(proxy_from_environment=True)).select_proxy(parse_url(url))
    assert proxy == (None if is_bypassed else "http://proxy.example:3128")


def test_retry_after_past_the_limit_is_named_in_the_error(site, cli):
    result = cli("urls", f"{site({'*': Reply(status=429, headers={'Retry-After': '3600'})}).url}/s.xml")
    assert (result.status, "Retry-After of 3,600 s" in result.err, "--max-retry-after" in result.err) == (2, True, True)


def test_retry_after_wait_is_reported_once(site, cli):
    replies = [Reply(status=429, headers={"Retry-After": "1"})] * 2
    server = site({"/s.xml": build_index("{base}/a.xml", "{base}/b.xml")})
    server.routes["*"] = lambda _: replies.pop() if replies else Reply(SITEMAP)
    result = cli("urls", f"{server.url}/s.xml")
    assert (result.status, result.err.count("answered 429 with Retry-After; waiting 1 s")) == (0, 1)


def test_cookie_dependence_is_detected(site):
    def require_cookie(reply):
        return lambda headers: Reply(SITEMAP) if "a=1" in headers.get("Cookie", "") else reply

    redirect = build_redirect_reply("/loop.xml", cookie="a=1")
    server = site({"/loop.xml": require_cookie(redirect), "/gate.xml": require_cookie(Reply(status=403)), "*": SITEMAP})

    async def list_cookie_flags():
        async with HttpClient(Options()) as client:
            transport = CookieCheckTransport(client)
            requests = [HttpRequest(server.url + path) for path in ("/loop.xml", "/gate.xml", "/open.xml", "/loop.xml")]
            return [(await transport.send_request(request)).required_cookie for request in requests]

    assert asyncio.run(list_cookie_flags()) == [True, True, False, True]


@pytest.mark.skipif(sys.platform != "linux", reason="needs ulimit")
@pytest.mark.parametrize("limit", [10, 20])
def test_low_open_file_limit_gives_a_result_or_names_the_cause(site, limit):
    server = site({"/s.xml": build_index(*(f"{{base}}/{index}.xml" for index in range(60))), "*": SITEMAP})
    result = run_shell(f"ulimit -n {limit}; siteatlas urls {server.url}/s.xml --concurrency 32")
    assert "Traceback" not in result.err
    if limit == 20 or result.status == 0:
        assert (result.status, len(result.out.split())) == (0, 60)
    else:
        assert (result.status in (2, 3), "many open files" in result.err) == (True, True)
