"""Workbooks are read back by calamine, which shares no code with the writer."""

import io
import zipfile

import fastexcel
import openpyxl
import polars as pl
from hypothesis import example, given
from hypothesis import strategies as st
from lxml import etree

from siteatlas.output.workbook import write_xlsx


def write_workbook(**tables):
    file = io.BytesIO()
    write_xlsx(tables, file)
    return file.getvalue()


def read_first_sheet(data, **keywords):
    return fastexcel.read_excel(data).load_sheet(0, **keywords).to_polars()


@given(st.lists(st.text("ax_01F&<>\"' \t\n\r\x1b=é😀{}", min_size=1).map(lambda text: f"{text}."), min_size=1))
@example(["_x0041_x0042_", "img_x1200.jpg", " padded ", "]]>", "0.50", "{}"])
def test_text_round_trips(texts):
    data = write_workbook(Texts=[pl.DataFrame({"text": texts})])
    etree.fromstring(zipfile.ZipFile(io.BytesIO(data)).read("xl/worksheets/sheet1.xml"))
    assert read_first_sheet(data, dtypes="string")["text"].to_list() == texts


def test_types_and_blanks_keep_their_columns():
    table = pl.DataFrame({"none": [None, None], "count": [1, None], "share": [None, 0.25], "sure": [True, False]})
    assert read_first_sheet(write_workbook(Table=[table.clear(), table, table])).rows() == 2 * table.rows()


def test_long_text_continues_in_extra_columns():
    table = pl.DataFrame({"a": ["a" * 70_000, None, "short"], "b": ["😀" * 20_000, "b" * 40_000, None]})
    rows = read_first_sheet(write_workbook(Table=[table]), header_row=None).rows()[1:]
    assert [[len(cell or "") for cell in row] for row in rows] == [
        [32_767, 16_383, 32_767, 4_466, 3_617],
        [0, 32_767, 7_233, 0, 0],
        [5, 0, 0, 0, 0],
    ]


def test_each_sheet_states_its_extent():
    table = pl.DataFrame({"a": [1, 2, 3], "b": "x"})
    archive = zipfile.ZipFile(io.BytesIO(write_workbook(Full=[table], Absent=[], Empty=[table.clear()])))
    sheets = (etree.fromstring(archive.read(name)) for name in archive.namelist() if "worksheets/sheet" in name)
    assert [sheet.find("{*}dimension").get("ref") for sheet in sheets] == ["A1:B4", "A1:B1"]


def test_constant_columns_are_shared_across_sheets():
    table = pl.DataFrame(
        {"index": range(200), "rule": ' a & <b> _x0041_ t="s"><v>1', "blank": None, "index_text": "index"}
    )
    other = table.with_columns(rule=pl.lit("other"))
    data = write_workbook(First=[table, other], Second=[other])
    assert read_first_sheet(data).to_dicts() == pl.concat([table, other]).to_dicts()
    workbook = openpyxl.load_workbook(io.BytesIO(data))
    assert list(workbook["Second"].values) == [tuple(other.columns), *other.rows()]
    assert zipfile.ZipFile(io.BytesIO(data)).read("xl/sharedStrings.xml").count(b"other") == 1


def test_every_cell_has_its_reference():
    archive = zipfile.ZipFile(io.BytesIO(write_workbook(Table=[pl.DataFrame({"a": [1, None], "b": "x"})])))
    cells = etree.fromstring(archive.read("xl/worksheets/sheet1.xml")).iter("{*}c")
    assert [cell.get("r") for cell in cells] == ["A1", "B1", "A2", "B2", "B3"]


def test_nan_and_infinity_are_blank_cells():
    table = pl.DataFrame({"index": [1, 2, 3], "share": [float("nan"), float("inf"), 0.5]})
    assert read_first_sheet(write_workbook(Table=[table]))["share"].to_list() == [None, None, 0.5]
