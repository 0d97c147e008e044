"""The index of rules misses no match and is near-linear, and no file of rules crashes its parser."""

import random
import re

import pytest

from siteatlas.core.options import Options
from siteatlas.migration.rule_files import read_rule_file
from siteatlas.model.sources import Upload
from siteatlas.redirects.rule_set import ResolutionOutcome
from siteatlas.redirects.rules import RequestUrl
from siteatlas.redirects.text_patterns import LiteralIndex, LiteralPattern, RegexPattern
from tests.migration.test_migration import EXISTING_RULES
from tests.migration.test_review import PLUGIN_HEADER
from tests.redirects.test_host_parsers import generate_line, generate_vercel_config
from tests.redirects.test_server_rules import APACHE_RULES, NGINX_MAP, NGINX_RULES
from tests.support.fuzzing import run_fuzzer
from tests.support.redirect_servers import StubSite

SITE = "https://example.com"


def read_rules(name, text):
    return read_rule_file(Upload(text.encode() if isinstance(text, str) else text, name), Options(), "netlify")


def test_the_index_returns_every_pattern_that_matches():
    rng = random.Random(14)
    atoms = (
        "a",
        "b",
        "ab/",
        "/",
        "A",
        ".",
        r"\.",
        r"\x61",
        "[ab]",
        "[^/]",
        "(a|bb)",
        "(?!a)b",
        r"\w",
        "(?i:A)",
        "|",
        "(ab/)",
        "(?:a(b)?b)",
    )
    quantifiers = (*[""] * 8, "?", "*", "+", "{2}", "{0,1}", "*?")
    patterns = []
    while len(patterns) < 600:
        body = "".join(rng.choice(atoms) + rng.choice(quantifiers) for _ in range(rng.randint(2, 6)))
        if not re.search(r"\|[?*+{]", body):
            patterns.append(RegexPattern(rng.choice(("", "^")) + body + rng.choice(("", "$")), rng.random() < 0.2))
    index, match_count = LiteralIndex([pattern.list_required_literals() for pattern in patterns]), 0
    for _ in range(200):
        subject = "".join(rng.choices(("a", "b", "ab/", "/", "A", "."), k=rng.randint(0, 6)))
        matches = {position for position, pattern in enumerate(patterns) if pattern.match_text(subject) is not None}
        assert matches <= set(index.find_candidates(subject))
        match_count += len(matches)
    assert match_count > 1000


@pytest.mark.parametrize(
    ("name", "rule", "path"),
    [
        ("_redirects", "/index.php option=content id={0} /new 301", "/index.php?option=content&id={0}"),
        ("_redirects", "/section-{0}/* /new 301", "/section-{0}/a"),
        ("_redirects", "/:language/post-{0} /new 301", "/en/post-{0}"),
        (
            ".htaccess",
            "RewriteEngine On\nRewriteCond %{{QUERY_STRING}} (^|&)id={0}$\nRewriteRule ^p /new? [R,L]",
            "/p?id={0}",
        ),
        (".htaccess", "RedirectMatch ^/(section-{0}/.*)$ /new", "/section-{0}/a"),
        (".htaccess", "RedirectMatch ^/.*/post-{0}$ /new", "/en/post-{0}"),
        ("site.conf", "if ($arg_id = {0}) {{ return 301 /new; }}", "/p?id={0}"),
        ("site.conf", "rewrite ^/[a-z]+/post-{0}$ /new permanent;", "/en/post-{0}"),
    ],
)
def test_a_url_is_matched_against_few_rules(monkeypatch, name, rule, path):
    rule_count, subjects = 500, []
    rule_file = read_rules(name, "\n".join(rule.format(index) for index in range(rule_count)))
    for pattern_type in (LiteralPattern, RegexPattern):

        def record_match(pattern, subject, match_text=pattern_type.match_text):
            subjects.append(subject)
            return match_text(pattern, subject)

        monkeypatch.setattr(pattern_type, "match_text", record_match)
    for index in range(rule_count):
        assert rule_file.resolve_url(RequestUrl.from_text(SITE + path.format(index)), StubSite(("/new",))).is_covered
    assert len(subjects) < 10 * rule_count


@pytest.mark.parametrize("pattern", ["^/(a|aa)+$", "((a{999}){999}){999}", "(a|b)" * 10_000], ids=range(3))
def test_an_explosive_pattern_is_reported_as_unknown(pattern):
    rule_file = read_rules(".htaccess", f"RedirectMatch {pattern} /new")
    resolution = rule_file.resolve_url(RequestUrl.from_text(f"{SITE}/{'a' * 80}!"), StubSite())
    assert resolution.outcome is ResolutionOutcome.UNKNOWN


@pytest.mark.parametrize("name", [*EXISTING_RULES, "rules"])
def test_fuzz_rule_files(name):
    rng = random.Random(0)
    samples = EXISTING_RULES | {
        "_redirects": "\n".join(generate_line(rng) for _ in range(20)),
        "vercel.json": generate_vercel_config(rng),
        "old.csv": PLUGIN_HEADER + r"^/a/(\w+),/b/$1,1,301,url,0,,active",
        ".htaccess": "\n".join(["RewriteEngine On", *APACHE_RULES]),
        "site.conf": f"{NGINX_MAP}\nserver {{\n{'\n'.join(NGINX_RULES)}\n}}",
    }

    def resolve_sample_urls(data):
        rule_file = read_rules(name, data)
        for path in ("/a", "/a/b.html?id=7", "/7/b/", "/caf%C3%A9/c", *rule_file.list_sources()[:5]):
            rule_file.resolve_url(RequestUrl.from_text(path, SITE), StubSite(("/new",)))

    tokens = [token.encode() for token in (*"(){}[]*+?$%:;\\\"'!|#\n ", "null", "$1", ":splat", "<If>", "{99}", "[R=")]
    texts = [samples[name]] if name in samples else samples.values()
    run_fuzzer(resolve_sample_urls, [text.encode() for text in texts], tokens)
