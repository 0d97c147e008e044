"""The public function `check`."""

import os
from collections.abc import Mapping
from typing import Any, Unpack

from siteatlas.audit.acceptance import Acceptance
from siteatlas.audit.auditor import Auditor
from siteatlas.audit.options import DEFAULT_CRAWLER, DEFAULT_MAX_DROP, AuditOptions, FailOn
from siteatlas.audit.result import Audit
from siteatlas.core.options import Options, ReadOptions, Strings, split_values, to_list
from siteatlas.core.progress import ProgressCallback
from siteatlas.model.sources import Source
from siteatlas.net.client import HttpClient


async def check(
    source: Source,
    *,
    select: Strings = (),
    ignore: Strings = (),
    fail_on: FailOn = "error",
    accept: str | os.PathLike[str] | Mapping[str, Any] | Audit | None = None,
    baseline: Source | None = None,
    max_drop: float = DEFAULT_MAX_DROP,
    crawl: Source | None = None,
    pages: bool = False,
    sample: int | None = None,
    rate: float | None = None,
    crawler: str = DEFAULT_CRAWLER,
    verified_host: Strings = (),
    client: HttpClient | None = None,
    on_progress: ProgressCallback | None = None,
    **options: Unpack[ReadOptions],
) -> Audit:
    """Audit the sitemaps of `source` and, with `pages` or `sample`, the pages that they list.

    With `follow_links`, or a saved crawl as `source`, the site's links and content are audited too.
    A site whose sitemaps cannot be read also returns an audit, with a finding for the cause.
    """
    audit_options = AuditOptions(
        select=to_list(select),
        ignore=to_list(ignore),
        fail_on=fail_on,
        pages=pages or sample is not None,
        sample=sample,
        max_pages=options.get("max_pages"),
        rate=rate,
        crawler=crawler,
        verified_hosts=split_values(verified_host),
        max_drop=max_drop,
    )
    acceptance = Acceptance(accept.to_dict() if isinstance(accept, Audit) else accept)
    auditor = Auditor(source, baseline, crawl, audit_options, Options.from_keywords(**options), client, on_progress)
    return await auditor.run_audit(acceptance)
