"""Render entries as XML, with column expressions that are derived from the field specifications."""

from collections.abc import Collection, Mapping, Sequence
from itertools import groupby

import polars as pl

from siteatlas.model.extensions import NAMESPACES, FieldSpec

# Whitespace is escaped too: a parser would normalize it, and each entry must stay on one line.
_ENTITIES = {"&": "amp", "'": "apos", '"': "quot", "<": "lt", ">": "gt", "\t": "#9", "\n": "#10", "\r": "#13"}
ENTRY_FIELDS = tuple(FieldSpec(name, name) for name in ("loc", "lastmod", "changefreq", "priority"))


def render_element(tag: str, fields: Sequence[FieldSpec], columns: Collection[str], suffix: str = "") -> pl.Expr:
    """Render one element for each row. Each of `columns` holds text or, for a repeating field, rendered XML."""
    paths = {field.name: field.path for field in fields if field.name in columns}
    rendered_names = {field.name for field in fields if field.item}
    return pl.concat_str(*_list_fragments(tag, paths, rendered_names), pl.lit(suffix), ignore_nulls=True)


def _list_fragments(tag: str, paths: Mapping[str, str], rendered_names: Collection[str]) -> list[pl.Expr]:
    attributes = [
        pl.concat_str(pl.lit(f' {path[1:]}="'), escape_xml(name), pl.lit('"'))
        for name, path in paths.items()
        if path.startswith("@")
    ]
    content = []
    for step, group in groupby(paths, lambda name: paths[name].partition("/")[0]):
        names = list(group)
        if names[0] in rendered_names:
            content.append(pl.col(names[0]))
        elif step == ".":
            content.append(escape_xml(names[0]))
        elif not step.startswith("@"):
            child_paths = {name: paths[name].partition("/")[2] or "." for name in names}
            child = pl.concat_str(_list_fragments(step, child_paths, rendered_names), ignore_nulls=len(names) > 1)
            content.append(pl.when(has_any_value(names)).then(child) if len(names) > 1 else child)
    if not content:
        return [pl.lit(f"<{tag}"), *attributes, pl.lit("/>")]
    start_tag = [pl.lit(f"<{tag}"), *attributes, pl.lit(">")] if attributes else [pl.lit(f"<{tag}>")]
    return [*start_tag, *content, pl.lit(f"</{tag}>")]


def escape_xml(column: str) -> pl.Expr:
    """Few values need escaping, and a search is much faster than a replacement."""
    texts = pl.col(column)
    escaped = pl.when(texts.str.contains(f"[{''.join(_ENTITIES)}]")).then(texts)
    return escaped.str.replace_many(list(_ENTITIES), [f"&{name};" for name in _ENTITIES.values()]).fill_null(texts)


def has_any_value(columns: Collection[str]) -> pl.Expr:
    return pl.any_horizontal(pl.col(name).is_not_null() for name in columns) if columns else pl.lit(False)


def render_signature(file_name: str) -> bytes:
    """Return the start of a file that we write. It holds `file_name`, so a renamed copy counts as the user's."""
    return f'<?xml version="1.0" encoding="UTF-8"?>\n<!-- {file_name}, written by siteatlas (format 1) -->\n'.encode()


def render_envelope(file_name: str, root_tag: str, prefixes: Collection[str] = ()) -> tuple[bytes, bytes]:
    """Return the bytes before and after the entries of a file."""
    declarations = "".join(f' xmlns:{prefix}="{uri}"' for prefix, uri in NAMESPACES.items() if prefix in prefixes)
    start_tag = f'<{root_tag} xmlns="{NAMESPACES["sm"]}"{declarations}>\n'
    return render_signature(file_name) + start_tag.encode(), f"</{root_tag}>\n".encode()


def join_to_bytes(texts: pl.Series, separator: str = "") -> bytes:
    joined: bytes = texts.str.join(separator).cast(pl.Binary).item()
    return joined
