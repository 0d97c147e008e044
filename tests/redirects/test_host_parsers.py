"""Rule evaluation and exports, compared with the code of Netlify, Cloudflare and Vercel on seeded random input."""

import json
import random
import re
import shutil
import subprocess
from pathlib import Path
from urllib.parse import unquote

import pytest

from siteatlas.redirects.rules import RequestUrl
from siteatlas.redirects.server_format import RuleSource
from siteatlas.redirects.servers import get_server_format
from tests.support.redirect_servers import StubSite, build_plan

SCRIPT = Path(__file__).parent / "host_parsers" / "route_requests.js"
SITE = "https://example.com"
SEGMENTS = ("a", "b", "ab", "A", "a.html", "index.html", "7")
HOSTS = ("netlify", "cloudflare-pages", "vercel")

needs_host_parsers = pytest.mark.skipif(
    not (shutil.which("node") and (SCRIPT.parent / "node_modules").is_dir()),
    reason="needs Node.js, and `npm install` in tests/redirects/host_parsers",
)
pytestmark = needs_host_parsers


def route_with_host_code(server, cases, name="_redirects"):
    """`cases` are pairs of a file's text and its URLs."""
    payload = json.dumps([{"server": server, "name": name, "text": text, "urls": urls} for text, urls in cases])
    result = subprocess.run(["node", SCRIPT], input=payload, capture_output=True, encoding="utf-8", timeout=120)
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)


def normalize_answer(status, location):
    """The hosts' matchers do not forward the query themselves, so only the status and the path are compared."""
    location = re.sub("^/+", "/", location)  # An empty splat can leave two slashes, which no URL parser accepts alone.
    return status, unquote(str(RequestUrl.from_text(location, SITE)._replace(query="")))


def generate_path(rng, segments=SEGMENTS):
    return "/" + "/".join(rng.choices(segments, k=rng.randint(1, 3))) + rng.choice(("", "", "/"))


def generate_url(rng):
    origin = rng.choice((SITE, SITE, SITE, "http://example.com", "https://www.example.com"))
    return origin + rng.choice(("/", *[generate_path(rng)] * 20)) + rng.choice(("", "", "?id=1", "?id=2&x=y"))


def generate_line(rng):
    source = generate_path(rng, (*SEGMENTS, ":x", ":y")) if rng.random() < 0.9 else ""
    source = source.removesuffix("/") + rng.choice(("/*", "/*", "*", "/*.html")) if rng.random() < 0.4 else source
    origin = rng.choice((*[""] * 8, SITE, "http://example.com"))
    query = rng.choice((*[""] * 8, " id=1", " id=:id", " id=2 x=y"))
    target = rng.choice((*[""] * 6, SITE, "https://example.org", "http://example.org", "new"))
    target += generate_path(rng, (*SEGMENTS, "new", ":splat", ":x", ":id"))
    status = rng.choice(("", "", " 301", " 302", " 301!", " 200", " 404", " 308 # note", " 302 Country=nz"))
    return f"{origin}{source or '/'}{query} {target}{status}"


def generate_vercel_config(rng):
    def generate_entry():
        tokens = (":x", ":x*", ":x+", ":x?", "(.*)", r":x(\d+)", ":x.html", "a-:x", "a{/:x}?", ":x(a|b)", "a{b}?")
        segments = rng.choices(SEGMENTS, k=rng.randint(0, 2))
        token = rng.choice((*tokens, "a", "b"))
        segments.insert(rng.randint(0, len(segments)), token)
        references = (":x", ":x*") if ":x" in token else ("$1",) if token == "(.*)" else ()
        entry = {"source": "/" + "/".join(segments) + rng.choice(("", "", "/"))}
        entry["destination"] = f"/new/{rng.choice(('page', *references))}"
        conditions = ({"type": "query", "key": "id", "value": "1|3"}, {"type": "host", "value": r"example\.com"})
        entry |= rng.choice(({}, {}, {"permanent": False}, {"statusCode": 301}))
        return entry | rng.choice(({}, {}, {}, *({key: [rng.choice(conditions)]} for key in ("has", "missing"))))

    settings = {key: rng.choice((True, False)) for key in ("cleanUrls", "trailingSlash") if rng.random() < 0.3}
    return json.dumps(settings | {"redirects": [generate_entry() for _ in range(6)]})


def assert_same_answers(server, cases, name="_redirects"):
    match_count = 0
    for (text, urls), answers in zip(cases, route_with_host_code(server, cases, name), strict=True):
        source = RuleSource("", netlify_toml=RuleSource(text)) if name == "netlify.toml" else RuleSource(text, name)
        rule_set = get_server_format(server).parse_rules(source)
        for url, answer in zip(urls, answers, strict=True):
            response = rule_set.route_request(RequestUrl.from_text(url), StubSite())
            actual = normalize_answer(response.status, response.location) if response and response.location else None
            assert actual == (answer and normalize_answer(*answer)), f"{url}\n{text}"
            match_count += answer is not None
    assert match_count > len(cases)


@pytest.mark.parametrize("server", HOSTS)
def test_random_rules_match_as_on_the_host(server):
    rng = random.Random(13)

    def generate_text():
        return generate_vercel_config(rng) if server == "vercel" else "\n".join(generate_line(rng) for _ in range(6))

    assert_same_answers(server, [(generate_text(), [generate_url(rng) for _ in range(25)]) for _ in range(150)])


def test_netlify_stops_at_a_splat_rule_whose_other_conditions_fail():
    rules = ("/* id=1 /v2/:splat 301", "/* /v2/:splat 302 Language=de", "/* id=1 /v2/:splat 200")
    rules += ("https://example.org/* id=1 /v2/:splat 301",)
    urls = [f"{SITE}/v2/a", f"{SITE}/v2/a?id=2", f"{SITE}/a"]
    assert_same_answers("netlify", [(f"{rule}\n/v2/a /new\n/a /new", urls) for rule in rules])


def test_netlify_toml_matches_as_on_the_host():
    fields = ('force = "true"', "force = true", "query = {id = 1}", 'status = "302"', 'conditions = {Role = ["a"]}')
    texts = [f'[[redirects]]\nfrom = "/a"\nto = "/b"\n{field}\n' for field in fields]
    assert_same_answers(
        "netlify", [(text, [f"{SITE}/a", f"{SITE}/a/?id=1", f"{SITE}/a?id=2"]) for text in texts], "netlify.toml"
    )


def test_cloudflare_drops_rules_past_its_limits():
    static_rules = "".join(f"/{index} /new\n" for index in range(2005))
    urls = [f"{SITE}/{index}" for index in (0, 98, 99, 100, 1999, 2000)]
    assert_same_answers("cloudflare-pages", [(static_rules, urls), (f"/a/* /b\n{static_rules}", urls)])


@pytest.mark.parametrize("server", HOSTS)
def test_the_host_serves_each_exported_pair(server):
    rng = random.Random(13)
    segments = (*SEGMENTS, "caf%C3%A9", "a%20b", "c++", "(1)", "x:y", "$1", "a,b;c", "it's", "~a", "*", "a=b&c")
    cases, expected_targets = [], []
    for _ in range(25):
        sources = {generate_path(rng, segments) + rng.choice(("", "", "", "?id=1", "?q=%C3%A9")) for _ in range(12)}
        pairs = {SITE + source: f"{SITE}/new{generate_path(rng, segments)}" for source in sorted(sources)}
        export = build_plan(pairs.items()).export(server)
        urls = [source for source in pairs if source not in export.left_out["from"]]
        cases.append((export.text, urls))
        expected_targets += [normalize_answer(301, pairs[url]) for url in urls]
    answers = [answer for answers in route_with_host_code(server, cases) for answer in answers]
    assert [answer and normalize_answer(*answer) for answer in answers] == expected_targets
    assert len(answers) > 100
