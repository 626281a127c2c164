"""A sensor's stream passes the gates and reaches the export."""

import shutil

import numpy as np
import polars as pl
import pytest

from egodata_assets_tests import factories as make
from egodata_assets_tests.sources.tables import read


def test_a_take_with_no_camera_is_released(platform, samples, tmp_path):
    logs = {"mcu": ("mcu_gyro_data.csv", "mcu_time"), "phone": ("smartphone_gyro_data.csv", "sm_time")}
    streams = {
        name: {"path": path, "kind": "gyro", "time": {"column": column, "unit": "s"}}
        for name, (path, column) in logs.items()
    }
    folder = make.with_manifest(tmp_path / "gyros", program="gyros", master="mcu", streams=streams)
    for path, _ in logs.values():
        shutil.copyfile(samples / "two_gyros" / path, folder / path)
    platform.program(
        "gyros",
        streams={"main": {"required": False}},
        export={"fps": 50, "features": {"observation.state": {"stream": "mcu", "sampling": "latest"}}},
    )

    state = platform.ingest(folder)

    assert [(round(s.rate_hz, -1), c.offset_s) for s, c in zip(state.streams, state.clocks, strict=True)] == [
        (500, 0),
        (500, pytest.approx(0.3267, abs=0.001)),
    ]
    source = pl.read_csv(folder / "mcu_gyro_data.csv")
    expected = source.filter(pl.col("mcu_time") <= source["mcu_time"][0] + 2).row(-1)[1:]
    assert platform.load(platform.build("gyros"))[100]["observation.state"].tolist() == pytest.approx(expected)


@pytest.mark.parametrize(("origin", "disposition"), [("measured", "accept"), ("estimate", "reject")])
def test_force_reaches_the_export_and_a_contact_program_requires_it_measured(platform, tmp_path, origin, disposition):
    force = {
        "path": "ft.csv",
        "clock": "head",
        "kind": "force",
        "origin": origin,
        "time": {"column": "t", "unit": "ms"},
        "units": {"fz": "N"},
    }
    folder = make.capture_folder(tmp_path / "c", {"streams": {"head": "take.mp4", "force": force}})
    pl.DataFrame({"t": range(1000), "fz": np.arange(1000) / 2}).write_csv(folder / "ft.csv")
    platform.program(
        must_be_measured=["force"],
        export={"tables": ["force"], "features": {"observation.force": {"stream": "force", "sampling": "latest"}}},
    )
    assert platform.ingest(folder, id="c").disposition == disposition
    if disposition == "accept":
        release = platform.build()
        dataset = platform.load(release)
        assert [dataset[n]["observation.force"].item() for n in (0, 1, 2)] == [0, 16.5, 33]
        assert dataset.features["observation.force"]["info"]["units"] == {"fz": "N"}
        native = pl.read_parquet(platform.folder(release) / "tables/train/force/c.000.parquet")
        assert (len(native), native["frame_index"][34], native["fz"][34]) == (1000, 1, 17)


def test_a_flash_at_frame_5400_of_ntsc_video_and_a_spike_at_its_time_fall_within_one_exported_frame(platform, tmp_path):
    imu = {"path": "imu.csv", "clock": "head", "time": {"column": "t", "unit": "ms"}}
    grey, white = (np.full((16, 16, 3), level, np.uint8) for level in (90, 230))
    folder = make.capture_folder(
        tmp_path / "c",
        {"streams": {"head": "take.mp4", "imu": imu}},
        frames=5420,
        fps="30000/1001",
        size=(16, 16),
        draw=lambda n: white if n == 5400 else grey,
    )
    pl.DataFrame({"t": range(0, 181_000, 10)}).with_columns(
        spike=pl.col("t").is_between(180_180, 180_210).cast(int)
    ).write_csv(folder / "imu.csv")
    platform.program(export={"width": 16, "height": 16, "features": {"observation.imu": {"stream": "imu"}}})
    platform.ingest(folder)
    dataset = platform.load(platform.build())
    steps = [dataset[n] for n in range(5395, 5415)]
    flashes = [n for n, step in enumerate(steps) if step["observation.images.head"].float().mean() > 200]
    assert flashes == [n for n, step in enumerate(steps) if step["observation.imu"]] == [11]


def test_a_force_of_zero_before_contact_and_a_steady_temperature_are_not_stuck(platform, tmp_path):
    force = {"path": "ft.csv", "clock": "head", "kind": "force", "time": {"column": "t", "unit": "ms"}}
    folder = make.capture_folder(tmp_path / "c", {"streams": {"head": "take.mp4", "force": force}}, frames=90)
    rows = pl.DataFrame({"t": range(3000)}).with_columns(
        fz=(pl.col("t") - 2500).clip(0), temp=21, touch=pl.col("t") > 2500
    )
    rows.drop("touch").write_csv(folder / "ft.csv")
    platform.program(streams={"force": {}})
    assert platform.ingest(folder).disposition == "accept"
    assert read(tmp_path, rows.write_csv().encode(), column="t", unit="ms")["touch"].sum() == 499
