"""Builders of workbooks and Parquet files."""

import io
import zipfile

import polars as pl
import xlsxwriter


def build_workbook(**sheets):
    """Return an XLSX file. Each sheet is a list of rows, or a mapping from (row index, column index) to a value."""
    file = io.BytesIO()
    with xlsxwriter.Workbook(file, {"default_date_format": "dd/mm/yy", "strings_to_urls": False}) as workbook:
        for name, cells in sheets.items():
            sheet = workbook.add_worksheet(name)
            if isinstance(cells, list):
                cells = {
                    (row, column): value for row, values in enumerate(cells) for column, value in enumerate(values)
                }
            for position, value in cells.items():
                sheet.write(*position, value)
    return file.getvalue()


def build_parquet(columns):
    file = io.BytesIO()
    pl.DataFrame(columns).write_parquet(file)
    return file.getvalue()


def edit_archive(data, member_name, edit):
    """Return the zip file `data`, with `edit` applied to the bytes of one member."""
    file = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(data)) as source, zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as target:
        for name in source.namelist():
            target.writestr(name, edit(source.read(name)) if name == member_name else source.read(name))
    return file.getvalue()
