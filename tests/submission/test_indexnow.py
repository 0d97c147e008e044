import pytest

import siteatlas
from siteatlas import SitemapError
from siteatlas.submission.indexnow_key import make_indexnow_key
from tests.support.documents import build_entry, build_index, build_urlset
from tests.support.scenarios import Reply
from tests.support.search_engines import MockIndexNow

KEY = "Secret-0123456789"


@pytest.fixture
def engine():
    with MockIndexNow().serve_requests() as service:
        yield service


@pytest.fixture
def server(site):
    return site(
        {
            f"/{KEY}.txt": f"\ufeff{KEY}\r\n",
            "/sitemap.xml": build_urlset(build_entry("{base}/a"), build_entry("{base}/b")),
        }
    )


@pytest.fixture
def submit(cli, engine, server, monkeypatch):
    monkeypatch.setenv("INDEXNOW_KEY", KEY)

    def run_command(*arguments):
        result = cli("submit", "indexnow", f"{server.url}/sitemap.xml", "--endpoint", engine.url, *arguments)
        assert KEY not in result.out + result.err
        return result

    return run_command


def submit_urls(engine, source, **options):
    return siteatlas.submit_indexnow(source, key=KEY, endpoint=f"{engine.url}/indexnow", retries=0, **options)


def test_the_key_is_verified_and_202_is_success(submit, engine, server):
    run = submit()
    assert (run.status, run.out) == (0, "IndexNow received 2 URLs in 1 request; it has yet to check the key\n")
    host = server.url.removeprefix("http://")
    assert engine.received == [{"host": host, "key": KEY, "urlList": [f"{server.url}/a", f"{server.url}/b"]}]
    assert f"/{KEY}.txt" in server.requests


def test_batches_of_ten_thousand_for_each_host(engine):
    urls = [f"https://a.example/{n}" for n in range(10_000)]
    urls += ["https://b.example/ü", "http://A.example/plain", urls[0], "ftp://a.example/file"]
    result = submit_urls(engine, urls, no_verify=True)
    assert result.batches == (("a.example", 10_000, 202), ("a.example", 1, 200), ("b.example", 1, 200))
    assert engine.received[2]["urlList"] == ["https://b.example/%C3%BC"]
    assert (result.sent, result.complete, [problem.value for problem in result.problems]) == (10_002, True, urls[-1:])


def test_a_baseline_leaves_only_the_changes(submit, engine, server):
    def build_dated_entry(path, day):
        return build_entry(f"{{base}}/{path}", f"<lastmod>2026-01-0{day}</lastmod>")

    server.routes["/old.xml"] = build_urlset(
        build_dated_entry("same", 1), build_dated_entry("changed", 1), build_dated_entry("removed", 1)
    )
    server.routes["/sitemap.xml"] = build_urlset(
        build_dated_entry("same", 1), build_dated_entry("changed", 2), build_dated_entry("added", 1)
    )
    expected = [f"{server.url}/{name}" for name in ("added", "changed", "removed")]
    dry = submit("--since", f"{server.url}/old.xml", "--dry-run")
    assert (dry.out.split(), engine.requests) == (expected, [])
    assert "3 URLs (1 added, 1 changed, 1 removed)" in submit("--since", f"{server.url}/old.xml").out
    assert submit("--since", f"{server.url}/sitemap.xml").out == "Nothing to send\n"
    assert [sent["urlList"] for sent in engine.received] == [expected]


def test_an_incomplete_diff_sends_nothing(submit, engine, server, cli, tmp_path):
    server.routes |= {
        "/old.xml": build_index("{base}/c.xml", "{base}/gone.xml"),
        "/c.xml": build_urlset(build_entry("{base}/c")),
    }
    cli("urls", f"{server.url}/sitemap.xml", "--limit", 1, "-o", truncated_path := tmp_path / "cut.parquet")
    for baseline in (f"{server.url}/old.xml", truncated_path):
        run = submit("--since", baseline)
        assert (run.status, run.out, engine.requests) == (3, "Nothing was sent\n", [])


@pytest.mark.parametrize(
    "served", [None, "<html>Not found</html>", Reply(status=302, headers={"Location": f"ftp://127.0.0.1/{KEY}.txt"})]
)
def test_a_bad_key_file_stops_the_run(submit, engine, server, served):
    server.routes.pop(f"/{KEY}.txt")
    server.routes |= {f"/{KEY}.txt": served} if served else {}
    run = submit()
    assert (run.status, engine.requests) == (2, [])
    assert "/KEY.txt cannot be verified" in run.err


def test_a_key_file_elsewhere_covers_only_its_directory(engine, server):
    server.routes["/shop/proof.txt"] = KEY
    location = f"{server.url}/shop/proof.txt"
    submit_urls(engine, [f"{server.url}/shop/a"], key_location=location)
    assert engine.received[0]["keyLocation"] == location
    with pytest.raises(SitemapError, match="1 URL is outside the directory"):
        submit_urls(engine, [f"{server.url}/shop/a", f"{server.url}/shopping"], key_location=location)


@pytest.mark.parametrize(
    ("answer", "advice"),
    [
        ((400, None), "malformed"),
        ((403, {"message": KEY}), "serve the key file"),
        ((403, {"errorCode": "SiteVerificationNotCompleted"}), "try again in some minutes"),
        ((422, None), "key file's host"),
        ((429, None), "--since"),
        ((500, "<html>"), "try again later"),
    ],
)
def test_each_failure_says_what_to_do(submit, engine, answer, advice):
    engine.script = [answer]
    run = submit("--retries", 0)
    assert run.status == 2
    assert advice in run.err


def test_a_failure_part_way_is_incomplete(engine):
    engine.script = [None, (429, None)]
    result = submit_urls(engine, [f"https://{host}.example/" for host in "abc"], no_verify=True)
    assert (result.complete, result.summary, len(engine.requests)) == (False, "IndexNow received only 1 of 3 URLs", 2)


def test_a_key_is_made_once_and_found_again(cli, engine, server, tmp_path):
    public = tmp_path / "public"
    runs = [cli("submit", "indexnow", "--make-key", public) for _ in range(2)]
    (path,) = public.iterdir()
    assert (path.read_text(), len(path.stem), make_indexnow_key(public)) == (path.stem, 32, path)
    server.routes[f"/{path.name}"] = path.read_bytes()
    command = ("submit", "indexnow", f"{server.url}/sitemap.xml", "--endpoint", engine.url)
    runs += [cli(*command, "--key-file", given) for given in (public, path, tmp_path / path.name)]
    runs += [cli(*command), cli(*command, "--key", f"{path.stem}!")]
    assert [run.status for run in runs] == [0, 0, 0, 0, 2, 2, 2]
    assert [sent["key"] for sent in engine.received] == [path.stem] * 2
    assert not any(path.stem in run.out + run.err for run in runs)


def test_a_new_scheme_is_a_change_and_rolling_out_of_the_news_is_not():
    def list_changes(before, after):
        return siteatlas.submit_indexnow(after, since=before, dry_run=True).urls.select("change", "url").rows()

    old, new = "http://example.com/a", "https://example.com/a"
    assert list_changes([old], [new]) == [("added", new), ("removed", old)]
    news = "<news:news><news:title>Today</news:title></news:news>"
    assert list_changes(build_urlset(build_entry("/yesterday", news)), build_urlset(build_entry("/a", news))) == [
        ("added", new)
    ]
