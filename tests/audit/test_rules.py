import re

import pytest

from siteatlas.audit.rules import RULES
from tests.audit.cases import CASES
from tests.support.paths import DATA_DIRECTORY, ROOT, requires_shared_data


def test_every_rule_has_a_case():
    assert list(CASES) == list(RULES)


@pytest.mark.parametrize("name", CASES)
def test_violation_is_reported_by_its_rule_only(name, audit_case):
    result = audit_case(CASES[name][0])
    findings = {finding.rule: finding for finding in result.findings}
    assert (findings[name].severity, findings[name].count) == (RULES[name].severity, 1)
    assert findings[name].examples[0].url if name.startswith("link-") else findings[name].examples[0].sitemap
    implied = {"loc-non-public-host": {"loc-other-origin"}, "gzip-invalid": {"xml-malformed"}}.get(name, set())
    assert {rule for rule, finding in findings.items() if finding.severity != "info"} <= {name, *implied}


@pytest.mark.parametrize("name", CASES)
def test_similar_valid_site_passes(name, audit_case):
    result = audit_case(CASES[name][1])
    assert name in result.passed_rules
    assert result.complete
    expected = ["page-redirect"] if name == "page-redirect-loop" else []
    assert [finding.rule for finding in result.findings if finding.severity != "info"] == expected


def test_the_reference_page_is_current(cli):
    page = (ROOT / "docs" / "rules.md").read_text(encoding="utf-8")
    assert page == cli("rules", "-f", "markdown").out, "run: siteatlas rules -o docs/rules.md"


@requires_shared_data
def test_names_and_severities_match_the_protocol_reference():
    reference = (DATA_DIRECTORY.parent / "reference" / "protocols.md").read_text(encoding="utf-8")
    expected = re.findall(r"(?m)^\| `([\w-]+)` \| (error|warning|info) \|", reference)
    assert len(expected) == 77
    assert expected == [(rule.name, rule.severity) for rule in RULES.values() if rule.name in dict(expected)]
