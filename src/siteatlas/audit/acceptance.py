"""Distinguish new occurrences from those of an earlier JSON report.

A report has a hash of each occurrence's URL, or of its file name if it has no URL. Line numbers are not part of this
fingerprint, because they change whenever an entry is added. Report version 2 hashes the detail instead.
"""

import os
from collections import Counter, defaultdict
from collections.abc import Mapping
from typing import Any
lazy import json
lazy from base64 import b64decode, b64encode
lazy from hashlib import blake2b
lazy from pathlib import Path

lazy import polars as pl
lazy from xxhash import xxh3_64_digest

from siteatlas.audit.findings import Example, Finding
from siteatlas.core.errors import Code, Option, SitemapError

REPORT_VERSION = 2
_COUNT_RULE = "url-count-dropped"


def encode_fingerprints(finding: Finding) -> str | None:
    """Return the concatenated fingerprints in base64, or None for an info finding, which never fails the gate."""
    if finding.severity == "info":
        return None
    return b64encode(_hash_occurrences(finding.rule, finding.occurrences, REPORT_VERSION)).decode()


class Acceptance:
    """The occurrences of the `accept` report, by rule and severity."""

    def __init__(self, report: str | os.PathLike[str] | Mapping[str, Any] | None) -> None:
        self._fingerprints: dict[tuple[str, str], bytes] = defaultdict(bytes)
        self._counts: Counter[tuple[str, str]] = Counter()
        """For findings without fingerprints. Report version 1 has none above 50,000 occurrences."""
        self.notes: list[str] = []
        if report is None:
            return
        name = None if isinstance(report, Mapping) else os.fspath(report)
        try:
            self._load_report(report if isinstance(report, Mapping) else json.loads(Path(report).read_bytes()), name)
        except OSError as error:
            raise SitemapError(Code.NOT_FOUND, t"{Option('accept')} cannot be read: {error.strerror}", name) from None
        except ValueError, LookupError, TypeError, AttributeError, RecursionError:
            reason = t"{Option('accept')} must be a complete JSON report of an earlier audit"
            raise SitemapError(Code.INVALID_INPUT, reason, name) from None

    def _load_report(self, report: Mapping[str, Any], name: str | None) -> None:
        if (version := report.get("version", 1)) > REPORT_VERSION:
            raise SitemapError(Code.INVALID_INPUT, f"report version {version} requires a newer siteatlas", name)
        self._version, self._fingerprint_size = version, 6 if version == 1 else 8
        for finding in report["findings"]:
            key, examples = (finding["rule"], finding["severity"]), finding.get("examples", [])
            if fingerprints := b64decode(finding.get("fingerprints") or "", validate=True):
                if len(fingerprints) % self._fingerprint_size:
                    raise ValueError("the last fingerprint is truncated")
                self._fingerprints[key] += fingerprints
            elif len(examples) >= finding["count"]:
                rows = [tuple(str(example.get(name) or "") or None for name in Example._fields) for example in examples]
                occurrences = pl.DataFrame(rows, dict.fromkeys(Example._fields, pl.String), orient="row")
                self._fingerprints[key] += _hash_occurrences(finding["rule"], occurrences, version)
            else:
                self._counts[key] += finding["count"]

    def mark_accepted(self, rule: str, severity: str, occurrences: pl.DataFrame) -> pl.DataFrame:
        """Add the `accepted` column. Each occurrence of the report accepts at most one."""
        key, accepted = (rule, severity), pl.lit(False)
        if known := self._fingerprints.get(key):
            current = self._split_fingerprints(_hash_occurrences(rule, occurrences, self._version))
            known_counts = self._split_fingerprints(known).group_by("id").len()
            current = current.join(known_counts, "id", "left", maintain_order="left")
            accepted = pl.lit(current.select(pl.cum_count("id").over("id") <= pl.col("len").fill_null(0)).to_series())
        if (allowance := self._counts[key]) and severity == "info":
            self._counts[key] = max(0, allowance - occurrences.height)
            accepted |= (~accepted).cum_sum() <= allowance if known else pl.int_range(pl.len()) < allowance
        elif allowance:  # An equal count does not show that the occurrences are the same.
            self.notes.append(
                f"the {Option('accept')} report does not identify the occurrences of {rule}, so they count as new; "
                "save a new report"
            )
        return occurrences.with_columns(accepted=accepted)

    def _split_fingerprints(self, fingerprints: bytes) -> pl.DataFrame:
        """Return each fingerprint as an integer, in the column `id`."""
        digits = pl.Series("id", [fingerprints.hex()]).str.extract_all(f".{{{2 * self._fingerprint_size}}}")
        return digits.explode().str.to_integer(base=16, dtype=pl.UInt64).to_frame()


def _hash_occurrences(rule: str, occurrences: pl.DataFrame, version: int) -> bytes:
    # The detail of a whole file is usually a measurement that drifts, but an accepted decrease is no other decrease.
    has_detail = (pl.col("line").is_not_null() | (rule == _COUNT_RULE)) & (version > 1)
    location = pl.concat_str("sitemap", pl.when(has_detail).then("detail"), separator="\n", ignore_nulls=True)
    identities = occurrences.select(pl.col("url").replace("", None).fill_null(location).cast(pl.Binary))
    hash_function = _hash_version_1 if version == 1 else xxh3_64_digest
    blocks = (block.to_series().to_list() for block in identities.iter_slices(50_000))
    return b"".join(b"".join(map(hash_function, block)) for block in blocks)


def _hash_version_1(identity: bytes) -> bytes:
    return blake2b(identity, digest_size=6).digest()
