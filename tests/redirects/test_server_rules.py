"""The evaluation of Apache and nginx rules, compared with the real servers."""

import random
from urllib.parse import unquote

import pytest

from siteatlas import SitemapError
from siteatlas.redirects.rule_set import ResolutionOutcome
from siteatlas.redirects.rules import RequestUrl
from siteatlas.redirects.server_format import RuleSource
from siteatlas.redirects.servers import get_server_format
from tests.redirects.test_real_servers import EDGE_CASE_PAIRS, LONG_PATH
from tests.support.redirect_servers import StubSite, build_plan, run_server

SITE = StubSite(("/docs/", "/docs/page.html", "/docs/index.html"))
SEGMENTS = ("a", "b", "A", "ab", "a.html", "7", "caf%C3%A9", "a%20b", "c")
QUERIES = ("", "", "?id=7", "?x=1&id=7", "?id=70")
APACHE_RULES = [
    "Redirect /a/b /n/alias",
    "Redirect 301 /b/ https://example.org/n/",
    'redirect permanent "/a b" /n/space?from=alias',
    "RedirectPermanent /café /n/th%C3%A9",
    "Redirect gone /7/7",
    r"RedirectMatch 301 ^/(\d+)/(.*)$ /n/$2/$1",
    r"RedirectMatch (?i)/ab$ /n/a%20b#top",
    r"RewriteRule ^/?a/(.*)\.html$ /n/$1/ [R=301,L]",
    "RewriteRule ^a$ /n/relative [R=301,L]",
    "RewriteRule ^/a$ /n/absolute [R,L]",
    "RewriteRule ^/?A/b /n/nocase? [NC,R=permanent,L]",
    "RewriteRule ^/?b/(.+) /n?path=$1 [R=302,QSA,L]",
    "RewriteRule ^/?ab/(.*) https://example.org/$1 [L]",
    "RewriteRule ^/?7$ /n/#top [NE,QSD,R=308,L]",
    "RewriteRule ^/?c/a - [G]",
    "RewriteRule ^/?c/b - [L]",
    "RewriteRule ^/?c/(7|A)$ /a/$1",
    "RewriteRule ^/?c$ /7/b [L]",
    "RewriteRule ^/?café/(.+) /n/$1 [R=301]",
    "RewriteRule ^/?b - [S=1]\nRewriteRule /c$ /n/skip [R=301,L]",
    "RewriteRule ^/?7 - [C]\nRewriteRule b$ /n/chain [R=301,L]",
    "RewriteCond %{QUERY_STRING} (^|&)id=(7)(&|$)\nRewriteRule ^/?(a|b)$ /n/$1/%2? [R=301,L]",
    "RewriteCond %{REQUEST_URI} ^/A/ [OR]\nRewriteCond %{QUERY_STRING} =id=70\nRewriteRule /7/?$ /n/or [R=301,L]",
    "RewriteCond %{THE_REQUEST} \\s/(\\w+)/a\\.html\nRewriteRule ^ /n/%1 \\\n [R=301,L]",
    "RewriteCond %{HTTP_HOST} !^127\\. [NC]\nRewriteRule ^ https://example.org/ [R=301,L]",
    "RewriteCond %{HTTP_COOKIE} beta\nRewriteRule ^ /n/beta [R=302,L]",
    "RewriteCond %{REQUEST_FILENAME} !-d\nRewriteRule ^/?(A/.*)/$ /$1 [R=301,L]",
    "<IfModule !mod_rewrite.c>\nRedirect /c /n/never\n</IfModule>",
]
NGINX_RULES = [
    "location = /a { return 301 /n/exact; }",
    "location /a/ { return 302 /n/prefix$request_uri; }",
    "location ^~ /a/b { return 301 https://example.org$uri$is_args$args; }",
    r"location ~ ^/(\d+)/(.*)$ { return 301 /n/$1; }",
    r"location ~* \.HTML$ { rewrite ^/(.*)\.html$ /n/$1/ permanent; }",
    "location /b { location ~ /7$ { return 308 /n/nested; } rewrite ^/b/c /a last; }",
    "location /c/ { try_files $uri $uri/ @old; } location @old { rewrite ^/c/(a|b)$ /n/$1 redirect; }",
    "location = /7 { if ($arg_id = 7) { return 301 /n/seven; } return 410; }",
    "location /A { rewrite ^/A/a /docs/page.html break; return 301 /n/upper; }",
    "location /7/ { internal; return 301 /n/internal; }",
    "rewrite ^/ab$ /n/query?a=1 permanent;",
    "rewrite ^/ab/(?<rest>.+)$ /n/$rest? redirect;",
    "rewrite ^/café/(.*) https://example.org/$1;",
    'rewrite "^/a b/\\d{1,2}$" /7/b;',
    "rewrite ^/c$ /a last;",
    'if ($args ~ "(^|&)id=(\\d\\d)") { return 301 /n/$2; }',
    "if ($host != 127.0.0.1) { return 301 https://example.org; }",
    "if ($http_cookie ~ beta) { return 302 /n/beta; }",
    "set $hit ''; if ($uri ~ ^/A/) { set $hit a; } if ($args) { set $hit ${hit}b; }"
    " if ($hit = ab) { return 301 /n/both; }",
    "if ($moved) { return 301 $moved; }",
]
NGINX_MAP = """map $request_uri $moved {
    default ""; /b /n/map; "/b?id=7" /n/map-query; # Keys ignore case.
    ~^/b/(?<name>\\w+)/$ /n/map/$name; ~*^/a%20B$ '/n/map-space';
}"""


def generate_target(rng):
    return "/" + "/".join(rng.choices(SEGMENTS, k=rng.randint(1, 2))) + rng.choice(("", "", "/")) + rng.choice(QUERIES)


def parse_rules(kind, text):
    source = RuleSource(text, ".htaccess" if kind == "htaccess" else "site.conf")
    return get_server_format("nginx" if kind == "nginx" else "apache").parse_rules(source)


def describe_redirect(status, location, base):
    """Return the status and the decoded target of a redirect or a 410, and None for any other response."""
    if status // 100 == 3 and location:
        return status, unquote(str(RequestUrl.from_text(location, base)))
    return 410 if status == 410 else None


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("kind", ["nginx", "apache", "htaccess"])
def test_random_rules_match_as_on_the_server(kind, seed):
    rng = random.Random(seed)
    choices = NGINX_RULES if kind == "nginx" else APACHE_RULES
    body = "\n".join(rng.sample(choices, 2 * len(choices) // 3))
    if kind == "nginx":
        text, running = f"{NGINX_MAP}\nserver {{\n{body}\n}}", run_server(kind, NGINX_MAP, server_body=body)
    else:
        text = f"RewriteEngine On\n{body}\n"
        running = run_server(kind, text, serves_any_page=False)
    rule_set, redirect_count = parse_rules(kind, text), 0
    with running as server:
        for target in sorted({generate_target(rng) for _ in range(400)}):
            expected = describe_redirect(*server.send_request(target), server.url)
            response = rule_set.route_request(RequestUrl.from_text(target, server.url), SITE)
            actual = response and describe_redirect(response.status, response.location, server.url)
            assert actual == expected, f"{target}\n{text}"
            redirect_count += expected is not None
    assert redirect_count > 20


@pytest.mark.parametrize("kind", ["nginx", "apache", "htaccess"])
def test_an_export_is_read_back_as_its_pairs(kind):
    pairs = (
        EDGE_CASE_PAIRS
        | {LONG_PATH: f"/n{LONG_PATH}{LONG_PATH}"}
        | {f"/{index}": f"/n/{index}" for index in range(1200)}
    )
    rule_set = parse_rules(kind, build_plan(pairs.items()).export("nginx" if kind == "nginx" else "apache").text)
    for source, target in pairs.items():
        url = RequestUrl.from_text(source)
        assert rule_set.route_request(url, SITE).resolve_location(url) == RequestUrl.from_text(target)
    assert not rule_set.problems
    assert rule_set.find_response(RequestUrl.from_text("/1200")) is None


@pytest.mark.parametrize(
    ("kind", "text", "cause"),
    [
        ("apache", "RewriteRule ^/a ${moved:$1} [R=301,L]", "RewriteMap 'moved'"),
        ("apache", "RewriteCond %{TIME_HOUR} ^1\nRewriteRule ^/a /docs/ [R=301,L]", "%{TIME_HOUR}"),
        ("apache", "RewriteCond %{HTTP_COOKIE} !beta\nRewriteRule ^/a /docs/ [R=301,L]", "%{HTTP_COOKIE}"),
        ("apache", "RewriteRule ^/a /docs/ [N,R=301]", "flag N"),
        ("apache", '<If "%{TIME_HOUR} == 1">\nRedirect /a /docs/\n</If>', "<if>"),
        ("nginx", "location /a { return 301 $upstream_target; }", "$upstream_target"),
        ("nginx", "location /a { if ($cookie_beta != 1) { return 301 /docs/; } }", "$cookie_beta"),
        ("nginx", "map $uri $new { include old.map; }\nlocation /a { if ($new) { return 301 $new; } }", "old.map"),
    ],
)
def test_a_directive_that_cannot_be_evaluated_is_listed_and_not_guessed(kind, text, cause):
    other_rule = "location /b { return 301 /docs/; }" if kind == "nginx" else "RewriteEngine On\nRedirect /b /docs/"
    rule_set = parse_rules(kind, f"{text}\n{other_rule}")
    assert [cause in problem.reason for problem in rule_set.problems] == [True]
    unknown, known = (
        rule_set.resolve(RequestUrl.from_text(f"https://example.com{path}"), SITE) for path in ("/a", "/b")
    )
    assert unknown.outcome is ResolutionOutcome.UNKNOWN and cause in unknown.reason
    assert known.is_covered


@pytest.mark.parametrize(
    ("kind", "body"),
    [
        ("htaccess", "RewriteBase /\nRewriteRule ^a$ new [R=301,L]"),
        ("htaccess", "RewriteRule ^a$ /new [R=301]\nRewriteRule new /docs/page.html [L]"),
        ("htaccess", "RewriteRule ^a$ /b\nRewriteRule ^b$ /new [R=301,L]\nRewriteRule ^/b$ /slash [R=301,L]"),
        ("htaccess", "RewriteRule ^(a)$ docs/page.html?q=$1 [L]\nRedirect 301 /a /new"),
        ("htaccess", "RewriteRule ^ - [E=one:n,E=two:ew]\nRewriteRule ^a$ /%{ENV:one}%{ENV:two} [R=301,L]"),
        ("htaccess", "RewriteCond %{HTTP_REFERER} !^$\nRewriteCond %{HTTP_REFERER} !site\nRewriteRule a - [F]"),
        ("htaccess", "RewriteCond %{HTTP_USER_AGENT} !Mobile\nRewriteRule ^ - [E=DESKTOP:1]\nRedirect /a /new"),
        ("htaccess", "RedirectMatch 301 ^/a$ new"),
        ("nginx", r"server_name ~^(?<first>\d+); return 301 /$first;"),
        ("nginx", "set $id $request_id; if ($http_cookie !~ x) { set $skip 1; } rewrite ^/a /new permanent;"),
        ("nginx", "if ($http_referer != '') { return 403; } rewrite ^/a /new permanent;"),
    ],
)
def test_a_common_idiom_matches_as_on_the_server(kind, body):
    text = f"server {{\n{body}\n}}" if kind == "nginx" else f"RewriteEngine On\n{body}\n"
    running = (
        run_server(kind, "", server_body=body) if kind == "nginx" else run_server(kind, text, serves_any_page=False)
    )
    with running as server:
        expected = describe_redirect(*server.send_request("/a"), server.url)
    response = parse_rules(kind, text).route_request(RequestUrl.from_text("/a", server.url), SITE)
    assert (response and describe_redirect(response.status, response.location, server.url)) == expected


def test_a_relative_target_with_no_rewrite_base_is_dead():
    text = "RewriteEngine On\nRewriteRule ^a$ docs/ [R=301,L]\n"
    with run_server("htaccess", text, serves_any_page=False) as server:
        assert server.get_location("/a").endswith("/site/docs/")
    resolution = parse_rules("htaccess", text).resolve(RequestUrl.from_text("https://example.com/a"), SITE)
    assert resolution.outcome is ResolutionOutcome.DEAD_TARGET


@pytest.mark.parametrize(
    "directive",
    [
        "RewriteRule ^b$ /new [R=301, L]",
        "RewriteRule ^old page$ /new [R=301,L]",
        "RewriteRule ^b$ /new [R=301,X]",
        "Redirect 301 /b /new # moved",
        "Redirect 301 /b new",
        "</IfModule>",
    ],
)
def test_a_syntax_error_disables_every_apache_rule(directive):
    text = f"Redirect 301 /a /docs/\n{directive}\n"
    with run_server("htaccess", text, serves_any_page=False) as server:
        assert server.send_request("/a")[0] == 500
    resolution = parse_rules("htaccess", text).resolve(RequestUrl.from_text("https://example.com/a"), SITE)
    assert "line 2: Apache refuses the whole file" in resolution.reason


@pytest.mark.parametrize(
    "text",
    [
        "rewrite ^/a /b permanent\nrewrite ^/c /d permanent;",
        "rewrite ^/a /b 301;",
        "location = /a { return 301 /b; }\nlocation = /a { return 301 /c; }",
        "map $uri $new { /a /b; /A /c; }",
    ],
)
def test_a_file_that_nginx_would_not_load_is_refused(text):
    with pytest.raises(SitemapError, match="nginx refuses"):
        parse_rules("nginx", text)


@pytest.mark.parametrize(
    ("kind", "text"),
    [
        (
            "nginx",
            """server { listen 80; server_name example.com; return 301 https://$host$request_uri; }
            server { listen 443 ssl; server_name www.example.com; return 301 https://example.com$request_uri; }
            server { listen 443 ssl; server_name example.com; rewrite ^/a$ /docs/ permanent; }""",
        ),
        (
            "apache",
            """<VirtualHost *:80>\nServerName example.com\nRedirect 301 / https://example.com/\n</VirtualHost>
            <VirtualHost *:443>\nServerName www.example.com\nRedirect 301 / https://example.com/\n</VirtualHost>
            <VirtualHost *:443>\nServerName example.com\nDocumentRoot /srv\n<Directory /srv/>
            RewriteEngine On\nRewriteRule ^a$ /docs/ [R=301,L]\n</Directory>\n</VirtualHost>""",
        ),
    ],
)
def test_the_virtual_host_is_selected_by_scheme_and_name(kind, text):
    rule_set = parse_rules(kind, text)
    for origin in ("http://example.com", "https://www.example.com"):
        resolution = rule_set.resolve(RequestUrl.from_text(f"{origin}/a"), SITE)
        assert list(map(str, resolution.urls[1:])) == ["https://example.com/a", "https://example.com/docs/"]
        assert not rule_set.resolve(RequestUrl.from_text(f"{origin}/b"), SITE).is_covered
