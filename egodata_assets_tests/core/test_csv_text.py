"""Sheets and sensor logs go through one reader, so they agree on every file."""

import pytest

from egodata_assets.core.errors import BadDataError
from egodata_assets.core.tables import tables_in
from egodata_assets.sources.readers import tick_logs
from egodata_assets.sources.readers.base import ReadError
from egodata_assets.sources.readers.rows import open_rows
from egodata_assets_tests.sources.tables import read


def as_a_sheet(data):
    return tables_in("a.csv", data)[0][1].rows[1:]


def as_a_log(folder, data):
    (folder / "a.csv").write_bytes(data)
    return [row for batch in open_rows(folder / "a.csv", "time").batches for row in batch]


@pytest.mark.parametrize("name", ["Zoë", "É", "Søren O\u2019Brien", "Šárka; 20 °C", "two\nlines €"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252"])
def test_a_sheet_and_a_log_read_the_same_text(tmp_path, encoding, name):
    data = f'time;who\n;\n1;"{name}"\n'.replace("\n", "\r\n").encode(encoding)
    assert as_a_sheet(data) == as_a_log(tmp_path, data) == [(3, ["1", name])]


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
@pytest.mark.parametrize("offset", [2**16 - 2, 2**16 - 1, 2**16, 2**16 + 1])
def test_an_only_accent_far_down_a_file_is_read_right(tmp_path, encoding, offset):
    data = ("time;who\n0;".ljust(offset - 3, "a") + "\n1;€ each, or so\n").encode(encoding)
    assert as_a_sheet(data)[-1] == as_a_log(tmp_path, data)[-1] == (3, ["1", "€ each, or so"])


def test_bytes_that_are_not_text_are_refused_with_their_line_by_both(tmp_path):
    data = b"time;who\n1;a\n2;\x81\x8d\n"
    with pytest.raises(BadDataError, match=r"a\.csv, line 3: the text is not UTF-8"):
        as_a_sheet(data)
    with pytest.raises(ReadError, match="the text is not UTF-8") as error:
        as_a_log(tmp_path, data)
    assert error.value.fault.line == 3


def test_a_look_up_table_reads_the_same_from_a_spreadsheet(tmp_path):
    saved = "Séance 3\r\nFrame Index;Tick\r\n0;10\r\n;\r\n1;12\r\n".encode("cp1252")
    assert read(tmp_path, saved, tick_logs.read_lookup).rows() == [(0, 10), (1, 12)]
