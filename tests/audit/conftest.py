import pytest

import siteatlas


@pytest.fixture
def audit_case(site):
    """`audit_case(case)` serves an `AuditCase` and returns its audit. `audit_case.site` is the most recent site."""

    def run_audit(case, **overrides):
        run_audit.site, options = site(case.routes), case.options | overrides
        if isinstance(options.get("crawl"), list):
            options["crawl"] = [url.format(base=run_audit.site.url) for url in options["crawl"]]
        return siteatlas.check(run_audit.site.url + case.start_path, **options)

    return run_audit
