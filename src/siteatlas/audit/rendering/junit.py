"""Render an audit as JUnit XML."""

from lxml import etree

from siteatlas.audit.findings import AuditData
from siteatlas.audit.rendering.text import format_finding
from siteatlas.core.text import escape_unprintable


def render_junit(audit: AuditData) -> bytes:
    """Return one test case per rule. It fails if the rule fails the gate; other findings are its output."""
    suite = etree.Element("testsuite", name=_join_xml_text(f"siteatlas check {audit.source}"))

    def add_case(name: str) -> etree._Element:
        return etree.SubElement(suite, "testcase", classname="siteatlas", name=name)

    if lost := [problem.message for problem in audit.problems if problem.lost]:
        etree.SubElement(add_case("complete"), "error", message="The audit is incomplete").text = _join_xml_text(*lost)
    violated_rules = dict.fromkeys(finding.rule for finding in audit.findings)
    for rule in violated_rules:
        findings = [finding for finding in audit.findings if finding.rule == rule]
        failure = next((finding for finding in findings if finding.fails_gate(audit.fail_on)), None)
        attributes = {"message": _join_xml_text(failure.message), "type": failure.severity} if failure else {}
        element = etree.SubElement(add_case(rule), "failure" if failure else "system-out", attributes)
        element.text = _join_xml_text(*(line for finding in findings for line in format_finding(finding)))
    for rule in audit.passed_rules:
        add_case(rule)
    for rule, reason in audit.skipped:
        if rule not in violated_rules:
            etree.SubElement(add_case(rule), "skipped", message=_join_xml_text(reason))
    paths = {"tests": "testcase", "failures": "*/failure", "errors": "*/error", "skipped": "*/skipped"}
    totals = {name: str(len(suite.findall(path))) for name, path in paths.items()}
    suite.attrib.update(totals)
    root = etree.Element("testsuites", totals)
    root.append(suite)
    return etree.tostring(root, encoding="UTF-8", xml_declaration=True, pretty_print=True)


def _join_xml_text(*lines: str) -> str:
    return "\n".join(map(escape_unprintable, lines)).replace("\ufffe", "%EF%BF%BE").replace("\uffff", "%EF%BF%BF")
