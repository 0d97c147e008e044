import json
from base64 import b64encode
from hashlib import blake2b

import pytest

import siteatlas
from tests.support.documents import SITE, build_entry, build_urlset

RULE = "lastmod-invalid"


def audit_invalid_dates(indices, **options):
    entries = (build_entry(f"/{index}", "<lastmod>soon</lastmod>") for index in indices)
    return siteatlas.check(build_urlset(*entries), select=RULE, **options)


def build_version_1_report(count, fingerprints):
    finding = {"rule": RULE, "severity": "error", "count": count, "examples": [], "fingerprints": fingerprints}
    return {"findings": [finding], "version": 1}


def test_new_occurrence_is_detected_among_many():
    report = json.loads(audit_invalid_dates(range(60_000)).to_json())
    result = audit_invalid_dates(range(1, 60_001), accept=report)
    assert (result.ok, result.findings[0].accepted) == (False, 59_999)
    assert result.findings[0].examples[0].url == f"{SITE}/60000"
    assert result.gate_failures == (f"{RULE} (error, 1 new occurrence) fails fail_on='error'.",)


def test_each_occurrence_accepts_only_one():
    result = audit_invalid_dates([1, 2, 1, 1], accept=audit_invalid_dates([1, 1, 2, 3]))
    assert result.occurrences["accepted"].to_list() == [True, True, True, False]


def test_version_1_fingerprints_are_matched():
    digests = b"".join(blake2b(f"{SITE}/{index}".encode(), digest_size=6).digest() for index in range(20))
    result = audit_invalid_dates([0, 19, 20], accept=build_version_1_report(20, b64encode(digests).decode()))
    assert (result.occurrences["accepted"].to_list(), result.notes) == ([True, True, False], ())


def test_version_1_finding_without_fingerprints_accepts_nothing():
    result = audit_invalid_dates(range(3), accept=build_version_1_report(60_000, None))
    assert not result.ok and "they count as new" in result.notes[0]


def test_truncated_fingerprints_are_rejected():
    with pytest.raises(siteatlas.SitemapError, match="complete JSON report"):
        audit_invalid_dates([0], accept=build_version_1_report(1, "AAAA"))


def test_filters_name_the_options_in_force():
    assert audit_invalid_dates([0], exclude="/1").filters == (f"select={RULE!r}", "exclude='/1'")


def test_another_defect_in_the_same_file_is_new(tmp_path):
    def audit_lines(*lines, **options):
        (path := tmp_path / "sitemap.txt").write_text("\n".join((f"{SITE}/a", *lines, f"{SITE}/b")))
        return siteatlas.check(path, **options)

    report = audit_lines("old heading")
    assert audit_lines(f"{SITE}/c", "old heading", accept=report).ok
    assert not audit_lines("new heading", accept=report).ok


def test_an_accepted_decrease_does_not_accept_a_larger_one():
    urls = [f"{SITE}/{index}" for index in range(10)]
    report = siteatlas.check(urls[:8], baseline=urls)
    verdicts = [siteatlas.check(urls[:count], baseline=urls, accept=report, fail_on="warning").ok for count in (8, 1)]
    assert verdicts == [True, False]
