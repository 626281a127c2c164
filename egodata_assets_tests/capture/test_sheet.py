import csv
import io

import openpyxl
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from egodata_assets.capture.ingest.sheet import match, read_sheet
from egodata_assets.core.errors import BadDataError

TARGETS = {"a": ["s3://b/day1/GX01.MP4"], "b": ["s3://b/day2/GX01.MP4"], "c": ["s3://b/day2/café.mov"]}
ROWS = [
    ["File", "Contributor ID", "Task", "Deliver?"],
    ["day1/GX01.MP4", "007", "Pack; then zip, fast", "yes"],
    ["café", "c-2", "=1+1", "No"],
]


def saved(path, rows, separator=",", encoding="utf-8", before=""):
    text = io.StringIO()
    csv.writer(text, delimiter=separator).writerows(rows)
    path.write_bytes((before + text.getvalue()).encode(encoding))
    return read_sheet(str(path))


def assert_read_right(sheet):
    matches = match(sheet, TARGETS)
    assert {target: (given.values, given.rights) for target, given in matches.overrides.items()} == {
        "a": ({"contributor": "007", "task": "Pack; then zip, fast"}, {"deliver": True}),
        "c": ({"contributor": "c-2", "task": "=1+1"}, {"deliver": False}),
    }
    assert (matches.without_row, matches.unmatched) == (["b"], [])


@pytest.mark.parametrize("before", ["", "Recordings, March\r\n\r\n"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("separator", [",", ";", "\t"])
def test_a_csv_reads_the_same_however_it_was_saved(tmp_path, separator, encoding, before):
    assert_read_right(saved(tmp_path / "sheet.csv", ROWS, separator, encoding, before))


def test_a_workbook_reads_as_its_author_sees_it(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Notes only"])
    sheet = book.create_sheet()
    for row in [[], *ROWS]:
        sheet.append(row)
    sheet["B3"], sheet["B3"].number_format, sheet["D3"], sheet["C4"].data_type = 7, "000", True, "s"
    book.save(tmp_path / "sheet.xlsx")
    assert_read_right(read_sheet(str(tmp_path / "sheet.xlsx")))


def test_rows_that_fit_nothing_or_several_or_are_bad_give_doubts_and_no_values(tmp_path):
    rows = [
        ["file", "attempt"],
        ["GX01.MP4", "1"],
        ["gone.mp4", "1"],
        ["day1/GX01.MP4", "soon"],
        ["café.mov", "1"],
        ["café", "2"],
    ]
    matches = match(saved(tmp_path / "s.csv", rows), TARGETS)
    assert [row.place for row in matches.unmatched] == ["s.csv, line 3"]
    doubts = {target: [doubt.message for doubt in row.doubts] for target, row in matches.overrides.items()}
    assert doubts["b"] == doubts["a"][:1] == ["s.csv, line 2: 'GX01.MP4' fits 2 captures. Give more of its path."]
    assert "line 4: `attempt` is 'soon'" in doubts["a"][1]
    assert "line 6 and s.csv, line 5 differ" in doubts["c"][0]
    assert not any(row.values for row in matches.overrides.values())


@pytest.mark.parametrize(
    ("headings", "says"),
    [
        (["file", "contributer"], "nearest is `contributor`"),
        (["file", "tsak"], "nearest is `task`"),
        (["who", "what"], "Head one `file`"),
        (["file", "task", "Task"], "two columns mean `task`"),
    ],
)
def test_a_header_that_cannot_be_trusted_stops_the_sheet(tmp_path, headings, says):
    with pytest.raises(BadDataError, match=says):
        saved(tmp_path / "s.csv", [headings, ["x"] * len(headings)])


def test_a_quote_that_never_closes_does_not_swallow_the_rows_after_it(tmp_path):
    (tmp_path / "s.csv").write_text('file,task\na.mp4,"Pack\nb.mp4,Zip\n')
    with pytest.raises(BadDataError, match="line 2"):
        read_sheet(str(tmp_path / "s.csv"))


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    st.text(st.characters(exclude_categories=["Cs", "Cc"], include_characters="\n"), min_size=1).filter(
        lambda text: text == text.strip()
    ),
    st.sampled_from(",;\t"),
)
def test_any_text_in_a_cell_comes_back_unchanged(tmp_path, text, separator):
    sheet = saved(tmp_path / "s.csv", [["file", "task"], ["a.mp4", text]], separator)
    assert sheet.rows[0].overrides.values == {"task": text}


def test_every_tab_and_every_row_of_a_merged_cell_is_read(tmp_path):
    book = openpyxl.Workbook()
    for row in (
        ["id", "source", "contributor", "count", "Recorded"],
        ["a", "vendor", "p1", 3, "today"],
        ["c", "vendor"],
    ):
        book.active.append(row)
    book.active.merge_cells("C2:C3")
    consent = book.create_sheet("Consent")
    for row in (["file", "deliver"], ["café.mov", "no"]):
        consent.append(row)
    book.save(tmp_path / "sheet.xlsx")

    sheet = read_sheet(str(tmp_path / "sheet.xlsx"))

    given = match(sheet, {name: [name, *paths] for name, paths in TARGETS.items()}).overrides["c"]
    assert (given.values["contributor"], given.rights) == ("p1", {"deliver": False})
    assert "`count`, `recorded`" in sheet.remarks[0]
