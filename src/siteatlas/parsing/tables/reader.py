"""The table reader, for every format."""

from dataclasses import replace

from siteatlas.core.errors import ProblemLog
from siteatlas.core.options import Options
from siteatlas.parsing.compression import DecompressedData
from siteatlas.parsing.encoding import normalize_newlines, repair_utf8, transcode_unicode
from siteatlas.parsing.tables.binary import (
    PARQUET_MAGIC,
    is_binary_table,
    is_csv_archive,
    read_csv_members,
    read_parquet,
    read_workbook,
)
from siteatlas.parsing.tables.delimited import detect_dialect, read_delimited
from siteatlas.parsing.tables.json_records import JSON_START, read_json_records
from siteatlas.parsing.tables.table import URL_COLUMN, KeyColumn, Table


def read_tables(
    source: DecompressedData, options: Options, log: ProblemLog, key: KeyColumn = URL_COLUMN
) -> list[Table]:
    """Return the table in `source`, or one for each visible sheet or archived CSV file that has `key`.

    The result is empty if `source` is not a table, as with a plain list of URLs.
    """
    key = key.with_name(options.source.column)
    if source.data.startswith(PARQUET_MAGIC):
        return [read_parquet(source, options)]
    if is_csv_archive(source.data):
        return [
            replace(table, sheet=name)
            for name, data in read_csv_members(source, options).items()
            for table in _read_text_table(source._replace(data=data), log, key)
        ]
    if is_binary_table(source.data):
        return read_workbook(source, options, log, key)
    return _read_text_table(source, log, key)


def _read_text_table(source: DecompressedData, log: ProblemLog, key: KeyColumn) -> list[Table]:
    data = transcode_unicode(source.data)[0]
    if JSON_START.match(data):
        return [read_json_records(repair_utf8(normalize_newlines(data), log).decode(), log, source.is_user_file)]
    if not (dialect := detect_dialect(data, key)):
        return []
    data = repair_utf8(normalize_newlines(data), log)
    return [read_delimited(data[: data.rfind(b"\n") + 1] if source.damage else data, *dialect, key)]
