"""Normalize each field of an entry, and log every value that is truncated or omitted."""

from functools import partial
from itertools import groupby

import polars as pl

from siteatlas.core.errors import Code, Problem
from siteatlas.model.dates import parse_timestamps
from siteatlas.model.extensions import Alternate, FieldSpec, get_field_specs
from siteatlas.model.schema import find_nonempty_list_columns
from siteatlas.urls.columns import update_where
from siteatlas.urls.parse import redact_url
from siteatlas.writing import validators
from siteatlas.writing.invalid_rows import add_occurrence_count
from siteatlas.writing.markup import has_any_value, render_element
from siteatlas.writing.result import WriteProblemKind
from siteatlas.writing.url_encoding import encode_urls
from siteatlas.writing.validators import FieldValidator

_LOCATION_COLUMNS = ("sitemap", "line")
_INVALID_XML_CHARACTER = r"[\x00-\x08\x0b\x0c\x0e-\x1f\x{fffe}\x{ffff}]"
_MAX_EXAMPLES = 3


class DroppedValueLog:
    """The values that were not written as given: for each reason, a count and the first rows."""

    def __init__(self) -> None:
        self._entries: dict[tuple[str, str], tuple[int, list[tuple[str | None, int | None, str | None]]]] = {}

    def add_rows(self, kind: str, reason: str, rows: pl.DataFrame, value_column: str) -> None:
        if rows.height:
            count, examples = self._entries.get((kind, reason), (0, []))
            examples += rows.head(_MAX_EXAMPLES - len(examples)).select(*_LOCATION_COLUMNS, value_column).rows()
            self._entries[kind, reason] = count + rows.height, examples

    def list_problems(self) -> list[Problem]:
        problems = []
        for (kind, reason), (count, examples) in self._entries.items():
            for document, line, value in examples:
                value = value and redact_url(value)
                problems.append(Problem(Code.INVALID_INPUT, reason, document, line=line, kind=kind, value=value))
            problems[-1] = add_occurrence_count(problems[-1], count - len(examples))
        return problems


class FieldNormalizer:
    """Every table here has `_LOCATION_COLUMNS`, for problem reports. A column that is all null is absent."""

    def __init__(self, base_url: str, log: DroppedValueLog) -> None:
        self._log = log
        self._url_validator = FieldValidator("a URL", partial(encode_urls, base_url=base_url))

    def normalize_entries(self, rows: pl.DataFrame) -> pl.DataFrame:
        """Normalize the scalar fields, and add `modified`, the timestamp of each valid `lastmod`."""
        if "lastmod" in rows.columns:
            timestamps = parse_timestamps(original := rows["lastmod"])
            validator = validators.DATE._replace(normalize=partial(validators.normalize_dates, timestamps=timestamps))
            rows = self._apply_validator(validator, rows, "lastmod", "lastmod", "lastmod-invalid")
            is_unchanged = original.equals(rows["lastmod"])
            rows = rows.with_columns(modified=timestamps if is_unchanged else parse_timestamps(rows["lastmod"]))
        for name, validator in (("changefreq", validators.CHANGEFREQ), ("priority", validators.PRIORITY)):
            if name in rows.columns:
                rows = self._apply_validator(validator, rows, name, name, f"{name}-invalid")
        return rows

    def render_list(self, parents: pl.DataFrame, field: FieldSpec) -> pl.Series:
        """Return the XML of a repeating field for each row of `parents`, or null where it has no valid item."""
        assert field.item
        items, max_count = pl.col(field.name), validators.MAX_ITEM_COUNTS.get(field.name)
        lists = parents.select(*_LOCATION_COLUMNS, "page", items).with_row_index("parent").filter(items.list.len() > 0)
        if max_count and (too_long := lists.filter(items.list.len() > max_count)).height:
            self._log_rows(f"at most {max_count:,} <{field.path}> are allowed, so the rest were left out", too_long)
            lists = lists.with_columns(items.list.head(max_count))
        records = lists.explode(field.name)
        records = records.rename({field.name: "text"}) if field.item is str else records.unnest(field.name)
        records = self._drop_incomplete(self._normalize_records(drop_empty_columns(records), field), field)
        xml = pl.repeat(None, parents.height, dtype=pl.String, eager=True).alias(field.name)
        if not records.height:
            return xml
        element = render_element(field.path, get_field_specs(field.item), records.columns)
        elements = records.select(pl.col("parent").set_sorted(), xml=element)
        groups = elements.group_by("parent", maintain_order=True).agg("xml")
        return xml.scatter(groups["parent"], groups["xml"].list.join(""))

    def _normalize_records(self, records: pl.DataFrame, field: FieldSpec) -> pl.DataFrame:
        assert field.item
        for member in get_field_specs(field.item):
            if (name := member.name) not in records.columns:
                continue
            if member.item:
                records = records.with_columns(self.render_list(records, member))
                continue
            label = f"the {name} of <{field.path}>"
            records = self._clean_text(records, name, label)
            is_url = name in validators.URL_FIELDS
            if validator := self._url_validator if is_url else validators.VALIDATORS.get(field.item, {}).get(name):
                records = self._apply_validator(validator, records, name, label, WriteProblemKind.EXTENSION_INVALID)
            if max_length := validators.MAX_LENGTHS.get(field.item, {}).get(name):
                too_long = records.filter(pl.col(name).str.len_chars() > max_length)
                self._log_rows(f"{label} was truncated to its limit of {max_length:,} characters", too_long, name)
                records = records.with_columns(pl.col(name).str.head(max_length).str.strip_chars_end())
        if field.item is Alternate:
            rel = pl.col("rel") if "rel" in records.columns else pl.lit(None, pl.String)
            records = records.with_columns(rel=rel.fill_null("alternate"))
        return records

    def _drop_incomplete(self, records: pl.DataFrame, field: FieldSpec) -> pl.DataFrame:
        """Drop the records, and the optional elements in them, that lack a required field."""
        assert field.item
        for tag, members in groupby(get_field_specs(field.item), lambda member: member.path.partition("/")[0]):
            names = [member.name for member in members if member.name in records.columns]
            for required in validators.REQUIRED_ELEMENT_FIELDS.get(tag, ()) if names else ():
                is_complete = has_any_value({required} & {*names})
                incomplete = records.filter(has_any_value(names) & ~is_complete)
                self._log_rows(f"<{tag}> has no {required}, and was left out", incomplete)
                records = records.with_columns(pl.when(is_complete).then(pl.col(name)).alias(name) for name in names)
        for choices in validators.REQUIRED_FIELDS[field.item]:
            is_complete = has_any_value({*choices} & {*records.columns})
            if (incomplete := records.filter(~is_complete)).height:
                self._log_rows(f"<{field.path}> has no {' or '.join(choices)}, and was left out", incomplete)
                records = records.filter(is_complete)
        return records

    def _clean_text(self, rows: pl.DataFrame, name: str, label: str) -> pl.DataFrame:
        texts = rows[name]
        if (is_invalid := texts.str.contains(_INVALID_XML_CHARACTER)).any():
            reason = f"{label} has a character that XML forbids, which became a space"
            self._log_rows(reason, rows.filter(is_invalid), name)
            texts = texts.str.replace_all(_INVALID_XML_CHARACTER, " ")
        is_padded = texts.str.contains(r"^\s|\s$|^$")
        return rows.with_columns(update_where(texts, is_padded, lambda rows: rows.str.strip_chars().replace("", None)))

    def _apply_validator(
        self, validator: FieldValidator, rows: pl.DataFrame, name: str, label: str, kind: str
    ) -> pl.DataFrame:
        normalized = validator.normalize(original := rows[name]).alias(name)
        if normalized.null_count() > original.null_count():
            invalid = rows.filter(normalized.is_null() & original.is_not_null())
            self._log.add_rows(kind, f"{label} is not {validator.expected}, and was left out", invalid, name)
        if validator.expected == validators.DATE.expected:
            lost_time = (normalized.str.len_bytes() == len("2026-05-31")) & original.str.contains("[Tt ][0-9]+:")
            reason = f"{label} has a time with no zone, so only its date was written"
            self._log.add_rows(kind, reason, rows.filter(lost_time), name)
        return rows.with_columns(normalized)

    def _log_rows(self, reason: str, rows: pl.DataFrame, value_column: str = "page") -> None:
        self._log.add_rows(WriteProblemKind.EXTENSION_INVALID, reason, rows, value_column)


def drop_empty_columns(rows: pl.DataFrame) -> pl.DataFrame:
    """Drop the columns that have no value, so that no time is spent on them."""
    kept = {*_LOCATION_COLUMNS, *find_nonempty_list_columns(rows)}
    value_counts = rows.select((~pl.selectors.list()).count()).row(0, named=True)
    return rows.select(name for name in rows.columns if name in kept or value_counts.get(name))
