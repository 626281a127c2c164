"""A full disk is named in one line, whichever library meets it, and no capture is blamed."""

import re
import resource
import sqlite3
from pathlib import Path

import av
import h5py
import numpy as np
import polars as pl
import pyarrow.parquet as pq
import pytest
import sqlalchemy

from egodata_assets.core import machine
from egodata_assets.core.errors import BadDataError, CannotStoreError
from egodata_assets.core.machine import machine_fault, writing_to
from egodata_assets.core.subprocesses import Subprocess
from egodata_assets.release import publishing
from egodata_assets_tests import factories as make

FULL = Path("/dev/full")  # every write to it fails as on a full disk
TABLE = pl.DataFrame({"a": range(100)})

pytestmark = pytest.mark.skipif(not FULL.exists(), reason="this system has no /dev/full")


def with_pyav(path):
    with av.open(str(path), "w", "mp4") as container:
        stream = container.add_stream("mpeg4", 30, width=16, height=16)
        container.mux(stream.encode(av.VideoFrame.from_ndarray(np.zeros((16, 16, 3), np.uint8))) + stream.encode())


def with_sqlite(_):
    database = sqlite3.connect(":memory:")
    try:
        database.executescript("pragma max_page_count = 1; create table a (b)")
    finally:
        database.close()


def with_the_cause_hidden(path):
    try:
        path.write_bytes(b"x")
    except OSError:
        raise ValueError("the reader gave up") from None


def in_a_child(path):
    child = Subprocess()
    try:
        child.call(Path.write_bytes, path, b"x")
    finally:
        child.stop()


WRITERS = {
    "polars": lambda path: TABLE.write_parquet(path),
    "pyarrow": lambda path: pq.write_table(TABLE.to_arrow(), str(path)),
    "hdf5": lambda path: h5py.File(path, "w").close(),
    "pyav": with_pyav,
    "sqlite": with_sqlite,
    "wrapped": with_the_cause_hidden,
    "child": in_a_child,
}


@pytest.mark.parametrize("writer", WRITERS)
def test_each_librarys_own_error_becomes_one_that_names_the_place(home, writer):
    (home / "lake").mkdir(parents=True)
    (home / "lake/file").symlink_to(FULL)  # a library may remove the file that it could not write
    with pytest.raises(CannotStoreError, match=r"the disk that holds \S+ is full.*free some space"), writing_to():
        WRITERS[writer](home / "lake/file")


def test_an_error_with_no_cause_is_the_disks_only_while_that_is_full(home, monkeypatch):
    error = BadDataError("a.csv, line 2: `text` is 'No space left on device'.")
    assert machine_fault(error) is None
    monkeypatch.setattr(machine, "_MIN_FREE_BYTES", 2**62)
    assert f"the disk that holds {home / 'lake'} is full" in str(machine_fault(error))


def test_a_buyers_full_disk_is_named_and_keeps_no_half_file(lake, tmp_path):
    lake.create("a", b"x" * 2**20)
    target, limits = publishing.destination(str(tmp_path / "buyer")), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (2**19, limits[1]))
    try:
        with pytest.raises(CannotStoreError, match=re.escape(f"a file in {tmp_path / 'buyer'} is over")):
            publishing._copy(lake, "a", target, "a")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert target.list() == []


def test_a_run_whose_history_fills_the_disk_ends_in_one_line_and_the_next_finishes(platform, egodata, tmp_path):
    def limit(connection, _):
        pages = connection.execute("pragma page_count").fetchone()[0]
        if connection.execute("select 1 from sqlite_master where name = 'event_logs'").fetchone():
            connection.execute(f"pragma max_page_count = {pages}")

    for first_tick, name in enumerate("ab"):
        platform.receive(make.game_session(tmp_path / name, 12, first_tick=100 * first_tick, session_id=name), id=name)
    sqlalchemy.event.listen(sqlalchemy.Engine, "connect", limit)
    try:
        (line,) = egodata("run", status=1).err.splitlines()
    finally:
        sqlalchemy.event.remove(sqlalchemy.Engine, "connect", limit)

    assert line.startswith(f"error: No space left on device: the disk that holds {platform.home / 'dagster'} is full")
    assert [platform.judge(name).disposition for name in "ab"] == ["accept", "accept"]
