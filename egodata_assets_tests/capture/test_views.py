"""Training views: causal, steady under jitter, filtered before decimation, and marked where they look ahead."""

import tempfile
from fractions import Fraction
from pathlib import Path

import numpy as np
import polars as pl
import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st
from polars.testing import assert_frame_equal
from scipy.spatial.transform import Rotation, Slerp

from benchmarks.sync import write_manifest
from egodata_assets.core.errors import EgodataError
from egodata_assets.core.lake import open_lake
from egodata_assets.core.programs import Programs
from egodata_assets.pipeline.run import CaptureRun
from egodata_assets.stages import all_gates
from egodata_assets_tests import factories as make
from egodata_assets_tests.capture.test_time import view_of
from egodata_assets_tests.harness import Platform

TABLE = {"clock": "head", "time": {"column": "t", "unit": "s"}}
MICROSECOND = Fraction(1, 10**6)


def with_table(folder, rows, frames=60, **keys):
    make.video(folder / "take.mp4", frames, size=(32, 24))
    pl.DataFrame(rows).write_parquet(folder / "table.parquet")
    return write_manifest(folder, {"head": "take.mp4", "table": {"path": "table.parquet", **TABLE, **keys}})


def feature(platform, folder, key="observation.x", **mapping):
    platform.program(export={"features": {key: {"stream": "table", **mapping}}})
    return platform.ingest(folder, id="c")


def jittered(chance, count, fps, jitter_s):
    return np.round((1 + np.arange(count) / float(fps) + chance.uniform(-jitter_s, jitter_s, count)) * 1e6).astype(int)


def causal_view(folder, frames_us, tables):
    """Through the whole pipeline: a camera, a filtered IMU that arrives late, and joints and commands at 30 Hz."""
    make.video(
        folder / "c/take.mov",
        size=(32, 24),
        pts=frames_us.tolist(),
        time_base=MICROSECOND,
        codec="png",
        pix_fmt="rgb24",
    )
    streams = {"head": "take.mov"}
    for name, rows in tables.items():
        pl.DataFrame(rows).write_parquet(folder / f"c/{name}.parquet")
        streams[name] = {"path": f"{name}.parquet", "kind": name, "arrival": {"column": "got", "unit": "s"}, **TABLE}
    keys = {"imu": "observation.imu", "state": "observation.state", "action": "action"}
    features = {key: {"stream": name, "fields": ["x"]} for name, key in keys.items()}
    (folder / "causal.yaml").write_text(yaml.safe_dump({"export": {"fps": 30, "features": features}}))
    with open_lake(str(folder / "lake")) as lake:
        platform = Platform(lake, folder)
        capture = platform.receive(write_manifest(folder / "c", streams, program="causal"))
        view = CaptureRun(lake, Programs(folder, [gate.name for gate in all_gates()]), capture).view
        assert (view.result.faults, view.result.features["observation.imu"].sampling) == ((), "low_pass")
        return pl.read_parquet(lake.payload(view, "steps.parquet"))


@settings(max_examples=25)
@given(st.integers(0, 2**32), st.sampled_from([30, Fraction(30000, 1001), 24, 60]), st.floats(1.2, 2.4), st.booleans())
def test_no_step_of_a_causal_view_changes_when_later_samples_change(seed, fps, cut_s, is_jittery):
    chance = np.random.default_rng(seed)

    def recording():
        frames_us = jittered(chance, round(2 * fps), fps, 0.003 * is_jittery)
        tables = {}
        for name, rate_hz in (("imu", 200), ("state", 30), ("action", 30)):
            times_s = jittered(chance, 2 * rate_hz, rate_hz, 0.1 / rate_hz) / 1e6
            got_s = np.maximum.accumulate(times_s + chance.uniform(0, 0.012, len(times_s)))
            tables[name] = pl.DataFrame({"t": times_s, "got": got_s, "x": chance.normal(size=len(times_s))})
        return frames_us[chance.random(len(frames_us)) > 0.03], tables

    (frames_us, tables), (other_frames_us, others) = recording(), recording()
    changed_us = np.append(frames_us[frames_us <= cut_s * 1e6], other_frames_us[other_frames_us > cut_s * 1e6])
    changed = {
        name: pl.concat(
            [
                past := rows.filter(pl.col("got") <= cut_s),
                others[name].filter(pl.col("got") > cut_s, pl.col("t") > past["t"].max()),
            ]
        )
        for name, rows in tables.items()
    }
    with tempfile.TemporaryDirectory() as scratch:
        before, after = (
            causal_view(Path(scratch, "a"), frames_us, tables),
            causal_view(Path(scratch, "b"), changed_us, changed),
        )

    steps = (before["moment_ns"] + int(frames_us[0]) * 1000 <= cut_s * 1e9 - 1000).sum()
    assert steps >= 2
    assert_frame_equal(before.head(steps), after.head(steps), check_exact=True)
    assert not before.equals(after)


@pytest.mark.parametrize(("fps", "jitter_s"), [(30, 0.001), (30, 0.009), (60, 0.004)])
@pytest.mark.parametrize("seed", range(3))
def test_jitter_alone_repeats_no_frame_and_skips_none(platform, tmp_path, seed, fps, jitter_s):
    frames_us = jittered(np.random.default_rng(seed), 3 * fps, fps, jitter_s)
    state = platform.ingest(make.video(tmp_path / "a.mp4", fps=fps, pts=frames_us.tolist(), time_base=MICROSECOND))
    view = view_of(platform, state).head(90)
    assert view["row.head"].to_list() == list(range(0, 3 * fps, fps // 30))
    assert view["valid.head"].all()
    assert (view["time_ns.head"] <= view["moment_ns"] + 1000).all()


def test_a_jittery_camera_that_is_a_little_slow_repeats_only_as_many_frames_as_it_lacks(platform, tmp_path):
    frames_us = jittered(np.random.default_rng(0), 600, 29.7, 0.004)
    view = view_of(
        platform,
        platform.ingest(make.video(tmp_path / "a.mp4", size=(32, 24), pts=frames_us.tolist(), time_base=MICROSECOND)),
    )
    strides = np.diff(view["row.head"])
    assert ((strides == 0).sum(), strides.max()) == (6, 1)


def test_a_lost_frame_is_marked_as_repeated_with_its_age_in_the_loader(platform, tmp_path):
    platform.ingest(make.video(tmp_path / "a.mp4", pts=[*range(5), *range(6, 12)]))
    dataset, key = platform.load(platform.build()), "observation.images.head"
    found = [
        (bool(i[f"repeated.{key}"]), bool(i[f"valid.{key}"]), round(int(i[f"age_ns.{key}"]) / 1e6)) for i in dataset
    ]
    assert found == [(False, True, 0)] * 5 + [(True, False, 53)] + [(False, True, 0)] * 6


def test_a_fast_vibration_does_not_alias_and_the_native_rows_are_shipped(platform, tmp_path):
    times_s = np.arange(2000) / 1000
    slow = np.sin(2 * np.pi * times_s)
    folder = with_table(tmp_path / "c", {"t": times_s, "fz": slow + np.cos(2 * np.pi * 60.5 * times_s)}, kind="force")
    state = feature(platform, folder)
    about, values = state.layout.features["observation.x"], view_of(platform, state)["observation.x"].arr.get(0)

    assert (about.sampling, about.policy_input) == ("low_pass", True)
    assert np.abs(values.to_numpy() - np.sin(2 * np.pi * (np.arange(60) / 30 - about.delay_s)))[3:].max() < 0.02
    assert len(pl.read_parquet(platform.folder(platform.build()) / "tables/train/table/c.000.parquet")) == 2000

    state = feature(platform, folder, "target.x", sampling="centred_low_pass")
    view = view_of(platform, state)
    assert np.abs(view["target.x"].arr.get(0).to_numpy() - np.sin(2 * np.pi * np.arange(60) / 30))[2:-2].max() < 0.02
    assert (state.layout.features["target.x"].policy_input, view["reconstructed.target.x"].all()) == (False, True)


def test_interpolation_is_by_slerp_stops_at_a_gap_and_is_marked_in_the_loader(platform, tmp_path):
    times_s = np.delete(np.arange(31) / 15, [15, 16, 17])
    turns = Rotation.from_rotvec(np.outer(times_s, [9, 3, 20]))
    quaternions = turns.as_quat() * np.resize([1, -1], (28, 1))
    folder = with_table(
        tmp_path / "c",
        {"t": times_s, "x": 3 * times_s} | dict(zip(("qx", "qy", "qz", "qw"), quaternions.T, strict=True)),
    )
    assert not view_of(platform, feature(platform, folder))["valid.observation.x"][1]

    feature(platform, folder, sampling="interpolate")
    release = platform.build()

    dataset = platform.load(release)
    assert dataset.features["observation.x"]["info"]["policy_input"] is False
    assert "not a valid policy input" in (platform.folder(release) / "README.md").read_text()
    for step, item in enumerate(dataset):
        in_gap, values = 28 < step < 36, item["observation.x"].numpy()
        assert bool(item["valid.observation.x"]) == (not in_gap)
        assert bool(item["reconstructed.observation.x"]) == (step % 2 == 1 and not in_gap)
        if not in_gap:
            assert values[0] == pytest.approx(step / 10, abs=1e-5)
            assert (Rotation.from_quat(values[1:]) * Slerp(times_s, turns)(step / 30).inv()).magnitude() < 1e-5


def test_actions_and_undeclared_rotations_are_never_interpolated(platform, tmp_path):
    rows = {"t": np.arange(40) / 20, "roll": 0.1, "pitch": 0.2, "yaw": np.arange(40.0)}
    assert (
        "Nothing declares how roll"
        in feature(platform, with_table(tmp_path / "c", rows), sampling="interpolate").reason
    )
    assert "never filtered" in platform.amend("c", {"streams.table.kind": "action"}).reason
    with pytest.raises(EgodataError, match="commands that nobody gave"):
        feature(platform, tmp_path / "c", "action", sampling="interpolate")


def test_a_trajectory_that_was_closed_afterwards_is_no_policy_input(platform, samples):
    assert platform.ingest(samples / "aria/mps").layout.features["observation.trajectory"].policy_input is False


def test_a_program_can_keep_the_cameras_native_rate(platform, tmp_path):
    platform.program(export={"fps": "native"})
    state = platform.ingest(make.video(tmp_path / "a.mp4", 50, Fraction(60000, 1001)))
    assert (state.layout.rate_hz, view_of(platform, state)["row.head"].to_list()) == (
        Fraction(60000, 1001),
        [*range(50)],
    )
