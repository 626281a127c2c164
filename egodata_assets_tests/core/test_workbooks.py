"""A workbook is read by what its cells hold, wherever its formats, merged ranges and stated size reach."""

import io
import re
import zipfile

import openpyxl
import pytest
from openpyxl.styles import Font

from egodata_assets.core.mentions import Mentions
from egodata_assets.core.tables import tables_in
from egodata_assets.core.workbooks import Gap
from egodata_assets.maintenance.erasure.label_files import RowOwners, without_erased_rows
from egodata_assets.maintenance.erasure.traces import Traces
from egodata_assets_tests.labels.test_archives import zipped

ROWS = [["capture", "start_s", "text"], ["k1", 1.5, "opens"], ["k2", 2, "stirs"]]


def workbook(rows=ROWS, bold=(), merged=(), dimension=None, values=()):
    book, saved = openpyxl.Workbook(), io.BytesIO()
    for row in rows:
        book.active.append(row)
    for place in bold:
        book.active[place].font = Font(bold=True)
    for place, value in values:
        book.active[place] = value
    book.save(saved)
    with zipfile.ZipFile(saved) as archive:
        files = {name: archive.read(name) for name in archive.namelist()}
    sheet = files["xl/worksheets/sheet1.xml"].decode()
    if merged:  # openpyxl itself would make an object for each of their cells
        ranges = "".join(f'<mergeCell ref="{each}"/>' for each in merged)
        sheet = sheet.replace("</sheetData>", f"</sheetData><mergeCells>{ranges}</mergeCells>")
    if dimension:
        sheet = re.sub('(?<=<dimension ref=")[^"]*', dimension, sheet)
    return zipped(files | {"xl/worksheets/sheet1.xml": sheet})


def cells_of(data):
    ((cells,),) = tables_in("a.xlsx", data)
    return cells


@pytest.mark.parametrize(
    "traits",
    [
        {"bold": ["A1048576"]},
        {"bold": ["XFD1"]},
        {"bold": ["XFD1048576"]},
        {"values": [("XFD1048576", " ")]},
        {"dimension": "A1:XFD1048576"},
        {"dimension": "A1"},
        {"merged": ["A5:XFD1048576"]},
        {"merged": ["C3:C1048576"]},
    ],
    ids=str,
)
def test_what_holds_nothing_changes_nothing(traits):
    data, owners = workbook(**traits), RowOwners(Traces(ids=("k1",)), {"k2": []}, Mentions([]))
    assert cells_of(data).rows == [(line, list(map(str, row))) for line, row in enumerate(ROWS, 1)]
    assert not cells_of(data).unread
    erased = openpyxl.load_workbook(io.BytesIO(without_erased_rows("a.xlsx", data, owners, None)))
    assert list(map(list, erased.active.values)) == [ROWS[0], ROWS[2]]


def test_a_value_in_the_last_cell_is_read_without_the_columns_before_it():
    line, row = cells_of(workbook(values=[("XFD1048576", "stray")])).rows[-1]
    assert (line, row[-1], len(row)) == (1_048_576, "stray", 256)


def test_a_range_merged_to_the_end_still_fills_its_rows_or_marks_them():
    rows = [ROWS[0], ["k1", 1, "opens"], [None, "=B2+1", None]]
    cells = cells_of(workbook(rows, merged=["A2:A1048576", "C2:XFD1048576"]))
    assert cells.rows[1:] == [(2, ["k1", "1", "opens"]), (3, ["k1", "", ""])]
    assert cells.unread == {3: {1: Gap.FORMULA, 2: Gap.MERGED}}
