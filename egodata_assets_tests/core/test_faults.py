"""A bad network and a full disk are the machine's faults, and never a recording's."""

import errno
import random

import pytest

from benchmarks.chaos import network
from egodata_assets.core.errors import StorageError
from egodata_assets.core.lake import open_lake, s3
from egodata_assets.core.machine import raise_if_system_error
from egodata_assets_tests import factories as make


@pytest.mark.parametrize("size_bytes", [100, 6 * 2**20])
def test_a_write_whose_answer_is_lost_is_ours_and_a_cut_download_goes_on(wire, bucket, size_bytes, monkeypatch):
    monkeypatch.setattr(s3, "PART_BYTES", 5 * 2**20)
    data = random.Random(0).randbytes(size_bytes)
    with open_lake(bucket.url("lake")) as lake:
        for is_first in (True, False):
            (lake.scratch / "file").write_bytes(data)
            wire.planned = [network.UNANSWERED] * 3
            assert lake.store.create_from("a/b", lake.scratch / "file", lake.scratch) == is_first
        wire.planned = [network.HALVED] * 2
        assert lake.store.read("a/b") == data
    assert (wire.injected[network.HALVED], wire.injected[network.UNANSWERED] > 0) == (2, True)


def test_a_run_fetches_each_original_once(wire, bucket, platform, egodata, tmp_path, monkeypatch):
    monkeypatch.setenv("EGODATA_LAKE", bucket.url("lake"))
    folder = make.game_session(tmp_path / "session")
    with open_lake() as lake:
        type(platform)(lake, platform.home).receive(folder)
    (capture,) = egodata("run", "--json").json
    fetched = [path for path in wire.downloads if "/raw/objects/" in path]
    assert capture["episodes"]
    assert len(fetched) == len(set(fetched)) == len(list(folder.iterdir()))


def test_a_full_disk_is_seen_through_whatever_wraps_it_and_a_damaged_file_is_not():
    def wrapped(cause):
        error = ValueError("the reader gave up")
        error.__cause__ = cause
        return error

    for cause in (OSError(errno.ENOSPC, "full"), RuntimeError("could not write (os error 28)")):
        with pytest.raises(StorageError, match="No space left on device: the disk that holds"):
            raise_if_system_error(wrapped(cause))
    assert raise_if_system_error(wrapped(OSError(errno.EIO, "bad packet"))) is None
