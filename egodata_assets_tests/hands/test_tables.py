"""Tables of hands from other estimators."""

import numpy as np
import polars as pl
import pytest

from egodata_assets.sources.readers import hand_tables
from egodata_assets.sources.readers.base import ReadError
from egodata_assets_tests.hands import planted

POINTS = planted.crossing(2)
PIXELS = planted.pixels_of(POINTS)


@pytest.mark.parametrize("suffix", ["npz", "parquet", "csv", "jsonl"])
def test_each_kind_of_file_gives_the_same_hands(tmp_path, suffix):
    path, plain = tmp_path / f"take.hands.{suffix}", {"frame": [0, 1], "is_right": [0, 1], "note": [7, 7]}
    if suffix == "npz":  # as WiLoR-mini returns them
        np.savez(path, **plain, pred_keypoints_2d=PIXELS[:, None])
    elif suffix == "csv":
        pl.DataFrame(plain | {f"pixels_{n}": values for n, values in enumerate(PIXELS.reshape(2, -1).T)}).write_csv(
            path
        )
    else:
        table = pl.DataFrame(plain | {"pixels": PIXELS.tolist()})
        table.write_parquet(path) if suffix == "parquet" else table.write_ndjson(path)

    reading = hand_tables.read(path, tmp_path)

    table = pl.read_parquet(tmp_path / reading.streams[0].table)
    assert table["pixels"].to_numpy() == pytest.approx(PIXELS.reshape(2, -1))
    assert (table["side"].to_list(), [item.name for item in reading.unread]) == (["left", "right"], ["note"])


@pytest.mark.parametrize(
    ("fields", "says"),
    [
        ({"pixels": np.array([{}, {}])}, "Python objects"),
        ({"pixels": PIXELS[:, :16]}, "42 numbers"),
        ({"pixels": PIXELS.swapaxes(1, 2)}, "last axis"),
        ({"side": ["left", "both"]}, "in hand 2"),
        ({"frame": [0, 0.5]}, "whole number"),
        ({"wrist": POINTS[:, 0] * 1000}, "in metres"),
        ({"confidence": [90, 80]}, "Rescale"),
    ],
)
def test_a_table_that_is_laid_out_wrongly_is_refused(tmp_path, fields, says):
    np.savez(tmp_path / "hands.npz", **{"frame": [0, 1], "side": ["left", "left"], "pixels": PIXELS} | fields)
    with pytest.raises(ReadError, match=says):
        hand_tables.read(tmp_path / "hands.npz", tmp_path)


@pytest.mark.parametrize(
    ("fields", "says"),
    [
        ({"frame": [1, 2]}, "Count from 0"),
        ({"joints": POINTS * 1000}, "in metres"),
        ({"width": 16, "height": 12}, "outside"),
    ],
)
def test_a_table_that_does_not_fit_its_video_holds_the_capture(platform, tmp_path, fields, says):
    planted.program(platform)
    planted.take(tmp_path / "in", POINTS, **fields)
    check = planted.check(platform.run_gates(tmp_path / "in", program="hands"), "hand_sources")
    assert check.disposition == "quarantine"
    assert says in check.message


def test_rows_with_times_find_their_frames_and_two_hands_of_one_side_are_not_guessed_between(platform, tmp_path):
    planted.program(platform)
    points, seen = planted.crossing(8), np.array([0, 2, 2, 6])
    planted.take(tmp_path / "in", points, fps=60, seen=seen, frame=None, time_s=seen / 60, wrist=points[seen, 0])

    state = planted.ingest(platform, tmp_path / "in")

    steps = planted.columns(platform, state)
    assert steps["valid.observation.hands.right.wrist"].tolist() == [True, False, False, True]
    assert steps["observation.hands.right.wrist"][3] == pytest.approx(points[6, 0])
    assert "2 hands that share a frame" in planted.check(state, "hand_sources").message
