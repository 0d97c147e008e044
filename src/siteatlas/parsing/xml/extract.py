"""The extractor: chunks in the normal form to columns, with no Python step for each entry.

In the normal form, `<` only starts markup and an element's name determines its parent. Splitting at `<` therefore gives
one token for each tag with the text that follows it, and each token belongs to the nearest preceding parent.
"""

from collections.abc import Collection, Sequence
from itertools import groupby
lazy from html.entities import html5

import polars as pl

from siteatlas.model.extensions import EXTENSION_ELEMENTS, EXTENSIONS, TEXT_FIELDS, ElementSpec, get_field_specs
from siteatlas.model.schema import build_list_dtype
from siteatlas.parsing.result import NormalizedChunk
from siteatlas.urls.columns import update_where

_CDATA_MARK = "\x01"  # XML forbids this character, so it can replace the `<![CDATA[` that would split a value.
_URL, _LINE = ElementSpec("url"), ElementSpec("line")
_NEEDS_DECODING = (pl.first().str.len_bytes() == 0) | pl.first().str.contains(f"[&\r{_CDATA_MARK}]")


def extract_entries(chunks: Sequence[NormalizedChunk], columns: Collection[str]) -> pl.DataFrame:
    """Return `loc`, and each of `columns` that the chunks can provide. `modified` needs `lastmod`."""
    names = [name for name in TEXT_FIELDS[1:] if name in columns or (name == "lastmod" and "modified" in columns)]
    extensions = [spec for spec in EXTENSIONS if spec.name in columns]
    if not names and not extensions:
        fields = {"loc": _extract_locs(chunks)}
    else:
        tokens = _TokenColumn(chunks)
        entries = tokens.find_positions(_URL)
        elements = map(ElementSpec, ("loc", *names))
        fields = {element.name: _read_text(tokens.gather_first(element, entries), element) for element in elements}
        for spec in extensions:
            element = EXTENSION_ELEMENTS[spec.name]
            if spec.item and len(items := tokens.find_positions(element)):
                fields[spec.name] = _extract_list(tokens, element, spec.item, items, entries)
    if "line" in columns:
        fields["line"] = extract_line_numbers(chunks)
    return pl.DataFrame(fields)


def extract_line_numbers(chunks: Sequence[NormalizedChunk]) -> pl.Series:
    """Return the line of each entry's `<loc>` in its document."""
    lines = [pl.Series("line", dtype=pl.UInt32)]
    for is_rewritten, group in groupby(chunks, lambda chunk: chunk.is_rewritten):
        run = list(group)
        if is_rewritten:
            tokens = _TokenColumn(run)
            lines.append(
                _read_text(tokens.gather_first(_LINE, tokens.find_positions(_URL)), _LINE).cast(pl.UInt32, strict=False)
            )
            continue
        first_lines = pl.Series([chunk.first_line for chunk in run], dtype=pl.UInt32)
        newline_counts = pl.element().str.count_matches("\n", literal=True).cum_sum().head(pl.len() - 1)
        offsets = _to_series(run).str.split("<loc>").list.eval(newline_counts)
        lines.append(_explode_lists(offsets + first_lines))
    return pl.concat(lines)


def _extract_locs(chunks: Sequence[NormalizedChunk]) -> pl.Series:
    """No other tag is needed, so the text is sliced at the offsets of these two and not split."""
    data = _mark_cdata([NormalizedChunk(b"".join(chunk.data for chunk in chunks))]).cast(pl.Binary)
    offsets = _explode_lists(data.bin.find_many([b"<loc>", b"</loc>"]))
    starts, ends = offsets.gather_every(2) + len("<loc>"), offsets.gather_every(2, 1)
    values = pl.select(pl.lit(data).first().bin.slice(starts, ends - starts)).to_series()
    return _decode_values(values.cast(pl.String))


def _to_series(chunks: Sequence[NormalizedChunk]) -> pl.Series:
    return pl.Series([chunk.data for chunk in chunks], dtype=pl.Binary).cast(pl.String)


def _mark_cdata(chunks: Sequence[NormalizedChunk]) -> pl.Series:
    text = _to_series(chunks)
    has_cdata = any(b"[" in chunk.data for chunk in chunks)
    return text.str.replace_all("<![CDATA[", _CDATA_MARK, literal=True) if has_cdata else text


def _explode_lists(lists: pl.Series) -> pl.Series:
    return lists.explode(empty_as_null=False, keep_nulls=False)


class _TokenColumn:
    """The tags of some chunks, each without its `<` and with the text that follows it."""

    def __init__(self, chunks: Sequence[NormalizedChunk]) -> None:
        self._tokens = _explode_lists(_mark_cdata(chunks).str.split("<"))
        self._keys = self._tokens.cast(pl.Binary).bin.head(4).bin.reinterpret(dtype=pl.UInt32)

    def find_positions(self, element: ElementSpec) -> pl.Series:
        """Return the positions of the start tags of `element`."""
        start = element.name + ("" if element.attributes else ">")
        # The first four bytes identify a prefix or an unprefixed name, and integers compare much faster than strings.
        positions = (self._keys == int.from_bytes(start[:4].encode(), "little")).arg_true()
        if ":" not in start or positions.is_empty():
            return positions
        return positions.filter(self.gather_tokens(positions).str.starts_with(start))

    def gather_tokens(self, positions: pl.Series) -> pl.Series:
        return self._tokens.gather(positions)

    def gather_first(self, element: ElementSpec, parents: pl.Series) -> pl.Series:
        """Return the first token of `element` in each of `parents`, or null."""
        positions = self.find_positions(element)
        if positions.is_empty():
            return self._tokens.clear(len(parents))
        if len(positions) != len(parents) or not ((positions > parents) & (positions < parents.shift(-1))).all():
            owners = parents.search_sorted(positions) - 1
            is_first = owners.is_first_distinct()
            positions = parents.clear(len(parents)).scatter(owners.filter(is_first), positions.filter(is_first))
        return self.gather_tokens(positions)


def _extract_list(
    tokens: _TokenColumn, element: ElementSpec, item_type: type, items: pl.Series, parents: pl.Series
) -> pl.Series:
    """Return a list of the records at the positions `items` for each of `parents`."""
    fields = {}
    attributes: dict[str, dict[str, pl.Series]] = {}
    for spec in get_field_specs(item_type):
        path, _, attribute = spec.path.partition("@")
        source = element.get_descendant(path)
        if spec.item:
            fields[spec.name] = _extract_list(tokens, source, spec.item, tokens.find_positions(source), items)
        elif attribute and source.name in attributes:
            fields[spec.name] = attributes[source.name][attribute]
        else:
            tags = tokens.gather_tokens(items) if source is element else tokens.gather_first(source, items)
            if attribute:
                attributes[source.name] = _read_attributes(tags, source)
            fields[spec.name] = attributes[source.name][attribute] if attribute else _read_text(tags, source)
    records = fields["text"] if item_type is str else pl.DataFrame(fields).to_struct()
    owners = (parents.search_sorted(items) - 1).set_sorted()
    groups = pl.DataFrame({"owner": owners, "item": records}).group_by("owner", maintain_order=True).agg("item")
    if groups.height == len(parents):
        return groups["item"]
    # Row 0 is the empty list, for the parents that have no item.
    lists = pl.concat([pl.Series("item", [[]], build_list_dtype(item_type)), groups["item"]])
    list_indices = pl.int_range(1, groups.height + 1, dtype=pl.UInt32, eager=True)
    return lists.gather(pl.zeros(len(parents), pl.UInt32, eager=True).scatter(groups["owner"], list_indices))


def _read_text(tokens: pl.Series, element: ElementSpec) -> pl.Series:
    if tokens.null_count() == len(tokens):
        return tokens
    if element.attributes:
        return _decode_values(tokens.str.splitn(">", 2).struct[1])
    return _decode_values(tokens.str.strip_prefix(f"{element.name}>"))


def _read_attributes(tokens: pl.Series, element: ElementSpec) -> dict[str, pl.Series]:
    if tokens.null_count() == len(tokens):
        return dict.fromkeys(element.attributes, tokens)
    # Splitting a tag at its quotes gives attribute names and values in turn.
    indices = range(0, 2 * len(element.attributes), 2)
    parts = tokens.str.splitn(">", 2).struct[0].str.splitn('"', indices.stop + 1).struct.unnest()
    values = parts.select(
        pl.coalesce(
            pl.when(pl.nth(index).str.ends_with(f"{name}=")).then(pl.nth(index + 1)) for index in indices
        ).alias(name)
        for name in element.attributes
    )
    return {column.name: _decode_values(column) for column in values}


def _decode_values(values: pl.Series) -> pl.Series:
    """Return the text that `values` denote, stripped, with null for an empty one."""
    values = values.str.strip_chars()
    return update_where(values, values.to_frame().select_seq(_NEEDS_DECODING).to_series(), _decode_markup)


def _decode_markup(values: pl.Series) -> pl.Series:
    values = values.str.replace_all("\r\n?", "\n")
    is_cdata = values.str.starts_with(_CDATA_MARK)
    references = values.filter(~is_cdata).str.extract_all(r"&#?\w+;").explode().drop_nulls().unique()
    replacements = {reference: _decode_reference(reference) for reference in references}
    decoded = values.str.replace_many(replacements) if replacements else values
    if is_cdata.any():
        decoded = values.str.strip_prefix(_CDATA_MARK).str.strip_suffix("]]>").zip_with(is_cdata, decoded)
    return decoded.str.strip_chars().replace("", None)


def _decode_reference(reference: str) -> str:
    if reference.startswith("&#x"):
        return chr(int(reference[3:-1], 16))
    return chr(int(reference[2:-1])) if reference.startswith("&#") else html5[reference[1:]]
