"""The snapshot of one pass: a row for each document, with the IDs of the parts that hold its entries."""

from collections.abc import Collection
from dataclasses import dataclass, field, fields, replace
from typing import Any

lazy import polars as pl

from siteatlas.core.options import COLUMNS
from siteatlas.model.scan import DocumentInfo, DocumentStatus, Scan
from siteatlas.storage.history.files import ContentAddressedStore, decode_metadata, decode_table, encode_table
from siteatlas.storage.history.parts import PartReference
lazy from siteatlas.model.schema import create_empty_table
lazy from siteatlas.storage.snapshot import deserialize_scan, serialize_metadata


@dataclass(slots=True)
class SnapshotDocument:
    """The field names after `info` are stored column names."""

    info: DocumentInfo
    parts: list[str] = field(default_factory=list)
    kept: list[str] = field(default_factory=list)
    """Those of `parts` that were carried over from an earlier pass, for entries that this pass did not read."""
    listed: bool = True
    """False if this pass did not reach the document, for example because its index failed."""
    unseen: bool = False
    """True if no pass has read it completely. URLs that appear in it later are then not reported as added."""

    @property
    def is_repeat(self) -> bool:
        return self.info.status in (DocumentStatus.REPEATED, DocumentStatus.CYCLE)

    @property
    def was_read(self) -> bool:
        return self.listed and self.info.status in (DocumentStatus.READ, DocumentStatus.PARTIAL)


@dataclass
class StoredSnapshot:
    metadata: Scan
    """The problems and notes of the pass. It has no documents and no entries."""
    documents: list[SnapshotDocument]
    settings: dict[str, Any]
    """The options that decided how the documents were parsed."""
    discovery_incomplete: bool = False
    """True if no pass so far has found all of the site's sitemaps."""

    def list_references(self) -> list[PartReference]:
        return [PartReference(document.info.url, part_id) for document in self.documents for part_id in document.parts]

    def index_by_url(self) -> dict[str, SnapshotDocument]:
        return {document.info.url: document for document in self.documents if not document.is_repeat}

    def find_descendants(self, urls: Collection[str]) -> set[str]:
        """Return `urls` and their descendants. In `documents`, a parent always precedes its children."""
        found = set(urls)
        for document in self.documents:
            if document.info.parent in found and not document.is_repeat:
                found.add(document.info.url)
        return found

    def to_scan(self, entries: pl.DataFrame) -> Scan:
        infos = tuple(document.info for document in self.documents if document.listed)
        return replace(self.metadata, entries=entries, documents=infos)

    def to_baseline_scan(self, entries: pl.DataFrame) -> Scan:
        """Return a complete scan for a comparison, in which carried-over documents count as read."""
        infos = tuple(
            replace(info, status=DocumentStatus.READ) if document.parts and info.status != DocumentStatus.READ else info
            for document in self.documents
            if (info := document.info).status != DocumentStatus.SKIPPED or document.parts
        )
        return replace(self.metadata, entries=entries, documents=infos, problems=(), notes=())


class SnapshotStore(ContentAddressedStore):
    def save_snapshot(self, snapshot: StoredSnapshot) -> str:
        dtypes: dict[object, Any] = {
            int: pl.Int64,
            int | None: pl.Int64,
            bool: pl.Boolean,
            list[str]: pl.List(pl.String),
        }
        infos = [document.info for document in snapshot.documents]
        columns = [
            pl.Series(column.name, [getattr(row, column.name) for row in rows], dtypes.get(column.type, pl.String))
            for rows, row_fields in ((infos, fields(DocumentInfo)), (snapshot.documents, fields(SnapshotDocument)[1:]))
            for column in row_fields
        ]
        metadata = {"scan": serialize_metadata(snapshot.metadata), "settings": snapshot.settings}
        return self.add_file(encode_table(pl.DataFrame(columns), **metadata, blind=snapshot.discovery_incomplete))

    def read_snapshot(self, digest: str) -> StoredSnapshot:
        data, path = self.read_file(digest), self.get_path(digest)
        metadata, table = decode_metadata(data, path), decode_table(data, path)
        own_columns = [column.name for column in fields(SnapshotDocument)[1:]]
        records = metadata["scan"] | {"documents": table.drop(own_columns).to_dicts()}
        scan = deserialize_scan(records, create_empty_table(COLUMNS))
        rows = zip(scan.documents, table.select(own_columns).iter_rows(), strict=True)
        documents = [SnapshotDocument(info, *row) for info, row in rows]
        return StoredSnapshot(replace(scan, documents=()), documents, metadata["settings"], metadata["blind"])
