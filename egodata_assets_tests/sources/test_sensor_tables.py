"""A sensor's table is read exactly, or refused with its cause."""

import codecs
from functools import partial

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from egodata_assets.sources.readers import sensor_tables, tick_logs
from egodata_assets.sources.readers.base import ReadError
from egodata_assets_tests.sources.tables import read

PLAIN = "time,fx,fy\n1700000000.000000001,1.5,-2\n1700000000.5,,3e2\n"
EXPECTED = [(1700000000_000000001, 1.5, -2), (1700000000_500000000, None, 300)]
any_folder = settings(suppress_health_check=[HealthCheck.function_scoped_fixture])


@pytest.mark.parametrize(
    "saved",
    [
        PLAIN.encode(),
        codecs.BOM_UTF8 + PLAIN.replace("\n", "\r\n").encode(),
        PLAIN.replace(",", "\t").encode("utf-16"),
        PLAIN.replace(",", ";").replace(".", ",").encode(),
        ("Force log, café rig\n\n" + PLAIN.replace("time,fx", " Time , FX").replace("\n", "\n\n")).encode(),
        b'{"time": 1700000000.000000001, "fx": 1.5, "fy": -2}\n{"time": 1700000000.5, "fx": null, "fy": 300}\n',
    ],
)
def test_a_table_reads_the_same_to_the_nanosecond_however_it_was_saved(tmp_path, saved):
    table = read(tmp_path, saved)
    assert (table.columns, table.rows()) == (["time_ns", "fx", "fy"], EXPECTED)


@pytest.mark.parametrize(
    ("text", "line", "says"),
    [
        ("time,fx\n0,1\n1,2\n2,about 3\n", 4, "`fx` is 'about 3', not a number"),
        ("time,fx\n0,1\n1,2,5\n", 3, "3 cells, and the header has 2"),
        ("time;fx\n0;1,234\n1;2.5\n", 2, "ambiguous"),
        ('time,fx\n0,"1,5"\n', 2, "`fx` is '1,5', not a number"),
        ("time,fx\n12:03:44,1\n", 2, "the time is '12:03:44'"),
        ("t,fx\n0,1\n", None, "no header names the time column `time`"),
        ("time,fx,FX\n0,1,2\n", None, "two columns are called `fx`"),
    ],
)
def test_a_table_that_cannot_be_trusted_names_its_line_and_cause(tmp_path, text, line, says):
    with pytest.raises(ReadError, match=says) as error:
        read(tmp_path, text.encode())
    assert error.value.fault.line == line


@any_folder
@given(
    st.lists(st.tuples(st.integers(-(2**61), 2**61), st.floats(allow_nan=False)), min_size=1), st.sampled_from(",;\t|")
)
def test_any_numbers_come_back_exactly(tmp_path, rows, separator):
    text = "".join(f"{time}{separator}{value!r}\n" for time, value in rows)
    assert read(tmp_path, f"t{separator}v\n{text}".encode(), column="t", unit="ns").rows() == rows


@any_folder
@given(
    st.sampled_from(
        [b"", b"time,a\n", b'{"time": 1, "tick": 1}\n', b"PAR1", b"tscale,1\nt,gx\n", b"tracking_timestamp_us,a\n"]
    ),
    st.binary(max_size=30) | st.text('0123456789.,;e-"\n{}:an', max_size=30).map(str.encode),
    st.sampled_from(
        [
            sensor_tables.read_table,
            sensor_tables.read_gcsv,
            sensor_tables.read_mps,
            tick_logs.read_log,
            tick_logs.read_lookup,
        ]
    ),
)
def test_any_bytes_are_read_or_refused_with_a_cause(tmp_path, head, rest, reader):
    try:
        assert {"time_ns", "tick"} & {*read(tmp_path, head + rest, reader).columns}
    except ReadError as error:
        assert error.fault.cause.endswith(".")


def test_a_lone_gyroflow_log_joins_its_video_in_si_units(platform, samples, tmp_path):
    state = platform.ingest(samples / "headworn/neon")
    assert {s.name: s.samples for s in state.streams}["imu"] == 539
    first = read(tmp_path, (samples / "headworn/neon/imu.gcsv").read_bytes(), sensor_tables.read_gcsv).row(
        1, named=True
    )
    assert (first["time_ns"], first["gyro_x"], first["accel_z"]) == pytest.approx(
        (11_021_000, np.radians(16.60347), 1.01221 * 9.80665)
    )


@pytest.mark.parametrize(
    ("reader", "text", "left"),
    [
        (partial(sensor_tables.read_table, column="t", unit="s"), "t,time_ns,fx\n0,5,1\n", ["time_ns"]),
        (partial(sensor_tables.read_table, column="time_ns", unit="ns"), "time_ns,fx\n5,1\n", []),
        (sensor_tables.read_gcsv, "tscale,1\ngscale,1\nt,gx,gy,gz,temp\n0,1,2,3,40\n", ["temp"]),
        (sensor_tables.read_umi, "timestamp,state,x,y,z,q_x,q_y,q_z,q_w,width\n0,2,0,0,0,0,0,0,1,8\n", ["width"]),
    ],
)
def test_a_column_that_is_left_is_named(tmp_path, reader, text, left):
    (tmp_path / "log").write_text(text)
    assert [item.name for item in reader(tmp_path / "log", tmp_path).unread] == [f"column `{name}`" for name in left]
