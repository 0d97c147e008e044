import json
import sys

import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa
from google.oauth2.credentials import Credentials

import siteatlas
from tests.support.search_engines import TOKEN, MockSearchConsole, build_google_error

SITEMAP = "https://www.example.com/shop/sitemap.xml?part=a%20b"
ACCOUNT = "robot@project.example"


@pytest.fixture(scope="module")
def private_key():
    form = (serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    return rsa.generate_private_key(65537, 2048).private_bytes(*form).decode()


@pytest.fixture
def google():
    with MockSearchConsole().serve_requests() as service:
        yield service


@pytest.fixture
def key_file(google, private_key, tmp_path):
    info = {"client_email": ACCOUNT, "private_key": private_key, "token_uri": f"{google.url}/token"}
    (path := tmp_path / "key.json").write_text(json.dumps({"type": "service_account", **info}))
    return path


@pytest.fixture
def submit(cli, google, key_file, monkeypatch):
    monkeypatch.setenv("GOOGLE_APPLICATION_CREDENTIALS", str(key_file))

    def run_command(*arguments):
        result = cli("submit", "google", SITEMAP, "--endpoint", google.url, "--retries", 0, *arguments)
        assert TOKEN not in result.out + result.err
        return result

    return run_command


def test_submit_status_and_delete(submit, google):
    assert submit().out.startswith(f"Submitted {SITEMAP} to sc-domain:example.com")
    assert list(google.sitemaps) == [("sc-domain:example.com", SITEMAP)]
    assert "pending, 0 errors, 0 warnings" in submit("--status").out
    found = {"isPending": False, "errors": "2", "warnings": "1", "isSitemapsIndex": True}
    google.sitemaps["sc-domain:example.com", SITEMAP] |= {**found, "contents": [{"type": "WEB", "submitted": "1200"}]}
    google.children = [{"path": "https://www.example.com/\x1b[2J.xml", "errors": "2"}]
    text = submit("--status").out
    assert "processed, 2 errors, 1 warning, 1,200 web" in text
    assert "/%1B[2J.xml: processed, 2 errors" in text
    report = json.loads(submit("--status", "-f", "json").out)
    assert (report["status"]["errors"], report["status"]["isIndex"], len(report["children"])) == (2, True, 1)
    assert (submit("--delete").status, google.sitemaps) == (0, {})
    assert "submit it first" in submit("--status").err


@pytest.mark.parametrize(
    ("properties", "chosen"),
    [
        ({"sc-domain:example.com": "siteOwner", "https://www.example.com/": "SITE_FULL_USER"}, 1),
        ({"https://www.example.com/shop/": "siteOwner", "https://www.example.com/": "siteOwner"}, 0),
        ({"https://www.example.com/": "siteRestrictedUser", "sc-domain:example.com": "siteOwner"}, 1),
        ({"https://www.example.com/": "siteUnverifiedUser", "sc-domain:www.example.com": "siteOwner"}, 1),
        ({"sc-domain:ample.com": "siteOwner", "https://example.com/": "siteOwner"}, "no verified property"),
        ({"http://www.example.com/": "siteOwner", "https://www.example.com/blog/": "siteOwner"}, "it has http://"),
        ({"sc-domain:example.com": "siteRestrictedUser"}, "may only view"),
        ({}, f"add {ACCOUNT} as a full user"),
    ],
)
def test_the_property_is_found_in_the_accounts_list(submit, google, properties, chosen):
    google.properties = properties
    run = submit()
    if isinstance(chosen, int):
        assert (run.status, list(google.sitemaps)) == (0, [(list(properties)[chosen], SITEMAP)])
    else:
        assert (run.status, google.sitemaps) == (2, {})
        assert chosen in run.err


def test_status_looks_in_every_property_that_covers_it(submit, google):
    google.properties["https://www.example.com/"] = "siteOwner"
    assert submit("--property", "example.com").status == 0
    assert "property: sc-domain:example.com" in submit("--status").out
    assert "does not cover" in submit("--property", "https://example.com").err


@pytest.mark.parametrize(
    ("answer", "advice"),
    [
        (build_google_error(400, "Could not process sitemap"), "inside the property"),
        (build_google_error(401, f"Invalid token {TOKEN}"), "renew"),
        (build_google_error(403, "User does not have sufficient permission for site", "forbidden"), f"add {ACCOUNT}"),
        (build_google_error(403, "Insufficient Permission", "insufficientPermissions"), "lacks the scope"),
        (build_google_error(403, "Disabled", "SERVICE_DISABLED", "details"), "gcloud services enable"),
        (build_google_error(403, "Quota", "quotaExceeded"), "wait a minute"),
        (build_google_error(429, "Quota"), "wait a minute"),
        ((502, "<html>Bad gateway</html>"), "try again later"),
    ],
)
def test_each_failure_says_what_to_do(submit, google, answer, advice):
    google.script = [None, None, answer]
    run = submit()
    assert (run.status, run.out) == (2, "")
    assert advice in run.err


@pytest.mark.parametrize("answer", [(200, "<html>"), (200, {"siteEntry": [1]}), (404, "<html>")])
def test_a_response_from_another_service_is_an_error(submit, google, answer):
    google.script = [None, answer]
    assert "check --endpoint" in submit().err


def test_a_dry_run_makes_no_request(submit, google):
    assert submit("--dry-run", "--delete").out.startswith(f"Would delete {SITEMAP}")
    assert google.requests == []


def test_credential_failures(submit, google, key_file, private_key, monkeypatch):
    google.script = [(400, {"error": "invalid_grant", "error_description": "Invalid JWT Signature."})]
    assert "invalid_grant: Invalid JWT Signature." in submit().err
    assert "cannot be read" in submit("--credentials", key_file.with_name("absent.json")).err
    inline = submit("--credentials", key_file.read_text())
    assert "not its content" in inline.err
    assert private_key[40:80] not in inline.err
    for text in ("[]", "not JSON", '{"installed": {}}', '{"type": "service_account"}'):
        key_file.write_text(text)
        assert "not a Google credentials file" in submit().err
    monkeypatch.delenv("GOOGLE_APPLICATION_CREDENTIALS")
    assert "no Google credentials" in submit().err
    monkeypatch.setitem(sys.modules, "google.auth", None)
    assert "siteatlas[google]" in submit().err
    monkeypatch.setenv("SITEATLAS_GOOGLE_TOKEN", TOKEN)
    assert submit().status == 0


def test_the_library_takes_google_auth_credentials(google):
    result = siteatlas.submit_google(SITEMAP, credentials=Credentials(TOKEN), endpoint=f"{google.url}/webmasters/v3/")
    assert (result.property, len(google.sitemaps)) == ("sc-domain:example.com", 1)
    assert TOKEN not in repr(result) + result._repr_html_()
