"""What each format's own reader returns, against what was planted."""

import io
import json
import os
import subprocess
import sys
from pathlib import Path

import av
import numpy as np
import polars as pl
import pytest
from PIL import Image

from egodata_assets.core.errors import EgodataError
from egodata_assets.core.records.release import Findings
from egodata_assets.release import exports, proofs
from egodata_assets.release.proofs.train_smoke import refuse_if_it_cannot_run
from egodata_assets_tests import factories as make
from egodata_assets_tests.release.planted import CHASE, CUTSCENE, DEPTH, FORMATS, SCREEN, STATE, TRAIN, depth_at
from egodata_assets_tests.sources.test_pictures import flat_yuv
from egodata_assets_tests.test_docs import example

TICKS = [tick for _, ticks, _, _ in TRAIN for tick in ticks]
POSE = {STATE: {"stream": "state", "fields": ["pose"]}}
JPEG = b"\xff\xd8\xff"
CHECKOUT = os.environ.get("EGODATA_GROOT")
IN_TFDS = """
import json, sys, tensorflow_datasets as tfds
from egodata_assets.release.proofs.__main__ import main
for episode in tfds.as_numpy(tfds.builder_from_directory(sys.argv[1]).as_dataset("train")):
    steps = list(episode["steps"])
    seen = {name: [bool(s[name]) for s in steps] for name in ("is_first", "is_last", "is_terminal", "valid.action")}
    for name in ("images.screen", "depth.screen"):
        seen[name] = [s["observation"][name][::6, ::8].tolist() for s in steps]
    seen |= {"action": [s["action"][:2].tolist() for s in steps], "task": steps[0]["language_instruction"].decode()}
    print(json.dumps([episode["episode_metadata"]["id"].decode(), seen]))
main(sys.argv[2:])
"""


def stamps(path):
    with av.open(str(path)) as container:
        return [make.read_stamp(frame.to_ndarray(format="rgb24")) for frame in container.decode(video=0)]


def doubled(depth):
    return depth.repeat(2, axis=0).repeat(2, axis=1)


def test_lerobot_gives_two_cameras_and_depth_to_the_millimetre(every_format):
    platform, release = every_format
    dataset = platform.load(release)
    for item, tick in zip((dataset[n] for n in range(len(dataset))), TICKS, strict=True):
        assert (make.read_stamp(item[SCREEN]), make.read_stamp(item[CHASE])) == (tick, tick + 20000)
        assert np.array_equal(item[DEPTH][0], doubled(depth_at(tick)))
    assert dataset.meta.depth_keys == [DEPTH]
    assert dataset.meta.stats[DEPTH]["mean"].item() == pytest.approx(np.mean([depth_at(t) for t in TICKS]), rel=0.05)


def test_groot_has_one_file_for_each_valid_stretch_and_both_routes_agree(every_format):
    from lerobot.datasets.lerobot_dataset import LeRobotDataset

    platform, release = every_format
    root, stretches = platform.folder(release) / "groot/train", [range(103, 106), range(109, 115), range(115, 130)]
    for number, ticks in enumerate(stretches):
        rows = pl.read_parquet(root / f"data/chunk-000/episode_{number:06d}.parquet")
        assert stamps(root / f"videos/chunk-000/{SCREEN}/episode_{number:06d}.mp4") == list(ticks)
        assert [row[:2] for row in rows["action"].to_list()] == [make.action_at(t)["control_vector"] for t in ticks]
    ids = pl.read_parquet(root / "meta/episode_ids.parquet").select("id", "outcome").rows()
    assert ids == [("a.000.valid1", "interrupted"), ("a.000.valid2", "success"), ("a.001", "interrupted")]
    assert json.loads((root / "meta/modality.json").read_text())["state"] == {"state": {"start": 0, "end": 2}}
    native = LeRobotDataset("local/test", root=platform.folder(release) / "groot_lerobot/train", return_uint8=True)
    assert [make.read_stamp(native[n][SCREEN]) for n in range(len(native))] == [t for t in TICKS if t not in CUTSCENE]
    assert (native.num_episodes, native.meta.depth_keys) == (3, [])
    assert "groot has no masks, so it leaves out 3 steps" in (platform.folder(release) / "README.md").read_text()


def test_parquet_joins_its_streams_on_ticks_and_points_at_the_right_frames(every_format):
    platform, release = every_format
    root = platform.folder(release) / "parquet/train"
    steps = pl.read_parquet(root / "steps")
    joined = steps.join(pl.read_parquet(root / "streams/state"), on=["episode", "tick"])
    assert [json.loads(row)["pose"]["x"] for row in joined["row"]] == joined["tick"].to_list() == TICKS
    shown = {file: stamps(root / file) for file in set(steps[f"video.{CHASE}"])}
    assert [shown[file][n] - 20000 for file, n in steps.select(f"video.{CHASE}", f"frame.{CHASE}").rows()] == TICKS


def test_a_stream_keeps_its_own_frame_index(platform, tmp_path):
    force = {"path": "ft.parquet", "clock": "head", "time": {"column": "t", "unit": "ms"}}
    folder = make.capture_folder(tmp_path / "c", {"streams": {"head": "take.mp4", "force": force}}, frames=6)
    columns = {"t": range(0, 200, 10), "fz": np.arange(20.0), "frame_index": range(500, 520)}
    pl.DataFrame(columns).write_parquet(folder / "ft.parquet")
    platform.program("teleop", predicts=[])
    platform.ingest(folder, program="teleop")
    release = platform.build("teleop", formats=["parquet"])
    rows = pl.read_parquet(platform.folder(release) / "parquet/train/streams/force")
    assert rows.select("frame_index", "own_frame_index").row(4) == (1, 504)


def test_tfds_gives_the_episodes_and_only_a_finished_one_is_terminal_and_its_proof_finds_a_flipped_byte(
    every_format, tmp_path
):
    platform, release = every_format
    copy = make.writable_copy(platform.folder(release), tmp_path / "copy")
    data = bytearray((shard := next(copy.glob("rlds/test/*.tfrecord-*"))).read_bytes())
    data[len(data) // 2] ^= 1
    shard.write_bytes(data)
    proof = [platform.lake.store.url(), release.location, copy, tmp_path, "format-rlds"]
    done = subprocess.run([sys.executable, "-c", IN_TFDS, copy / "rlds/train", *proof], capture_output=True, check=True)

    episodes = dict(map(json.loads, done.stdout.splitlines()))
    assert len(episodes) == len(TRAIN)
    for name, ticks, task, outcome in TRAIN:
        seen, last = episodes[name], [tick == ticks[-1] for tick in ticks]
        assert (seen["is_first"], seen["is_last"], seen["task"]) == (last[::-1], last, task)
        assert seen["is_terminal"] == [each and outcome == "success" for each in last]
        assert [make.read_stamp(each) for each in seen["images.screen"]] == list(ticks)
        assert seen["action"] == [make.action_at(tick)["control_vector"] for tick in ticks]
        assert seen["valid.action"] == [tick not in CUTSCENE for tick in ticks]
        assert np.array_equal(np.squeeze(seen["depth.screen"]), [depth_at(tick)[::3, ::4] for tick in ticks])
    checks = Findings.model_validate_json((tmp_path / "format-rlds/findings.json").read_bytes()).checks
    assert {(each.stream, each.disposition) for each in checks} == {("rlds/train", "accept"), ("rlds/test", "reject")}


def test_red_and_the_levels_of_full_range_video_are_right_in_every_export(platform, tmp_path):
    colours = [(1, 0, 0), (0.1, 0.1, 0.1), (0.9, 0.9, 0.9)]
    make.video(
        make.game_session(tmp_path / "s", 3) / "obs.mp4",
        3,
        draw=lambda n: flat_yuv(colours[n], 0.2126, 0.0722, True),
        tags={"colorspace": 1, "color_range": 2},
    )
    platform.program("game", export={"codec": "av1", "features": POSE})
    platform.ingest(tmp_path / "s")
    root = platform.folder(platform.build("game", formats=FORMATS))

    jpegs = next(root.glob("rlds/train/*.tfrecord-*")).read_bytes().split(JPEG)[1:]
    found = {"rlds": [Image.open(io.BytesIO(JPEG + each)).getpixel((64, 48)) for each in jpegs]}
    for path in root.rglob("*.mp4"):
        with av.open(str(path)) as container:
            frames = container.decode(video=0)
            found[path.relative_to(root).parts[0]] = [each.to_ndarray(format="rgb24")[48, 64] for each in frames]
    assert len(found) == 5
    assert np.array([*found.values()]) == pytest.approx(np.array([colours] * 5) * 255, abs=6)


def test_av1_is_written_on_request_and_passes_its_proof(platform, tmp_path):
    platform.program("game", export={"codec": "av1"})
    platform.ingest(
        make.game_session(tmp_path / "s", episodes=[{"start_s": 0.1, "end_s": 0.5}, {"start_s": 0.5, "end_s": 1}])
    )
    release = platform.build("game")
    dataset = platform.load(release)
    with av.open(str(next(dataset.root.glob("videos/*/*/*.mp4")))) as container:
        assert container.streams.video[0].codec_context.codec.canonical_name == "av1"
    assert [make.read_stamp(dataset[n][SCREEN]) for n in range(len(dataset))] == TICKS
    assert not platform.failed_checks(release, "format-lerobot")


@pytest.mark.parametrize(
    ("program", "export", "says"),
    [
        ("ego", {}, "no robot actions"),
        ("game", {}, "needs `observation.state`"),
        ("game", {"features": {STATE: {"stream": "state", "fields": ["pose.x"]}}}, "loads as a scalar"),
        (
            "game",
            {"features": POSE, "groot": {"groups": {"arm": ["pose.z"]}}},
            "`pose.z`, which is not in the state or the action",
        ),
        ("game", {"features": POSE, "groot": {"relative": ["arm"]}}, "not a group of the same size"),
    ],
)
def test_groot_is_refused_with_the_reason_and_nothing_is_written(platform, home, tmp_path, program, export, says):
    platform.program(program, export=export)
    platform.ingest(make.game_session(tmp_path / "s") if program == "game" else make.video(tmp_path / "a.mp4"))
    with pytest.raises(EgodataError, match=says):
        platform.build(program, formats=["groot"])
    assert not (home / "lake/export").exists()


@pytest.fixture
def with_relative_joints(platform, tmp_path):
    joints = {"fields": ["pose"], "names": ["pan", "lift"]}
    meaning = {"kind": "joint_position", "reference": "absolute"}
    features = {STATE: joints | {"stream": "state"}, "action": joints | {"stream": "actions", "meaning": meaning}}
    groot = {"groups": {"base": ["pan"]}, "relative": ["base"], "action_horizon": 3}
    platform.program("game", export={"features": features, "groot": groot})
    platform.ingest(
        make.game_session(tmp_path / "s", action=lambda tick: {"tick": tick, "pose": {"x": tick + 2, "y": 1}})
    )
    return platform.build("game", formats=["groot"])


def test_relative_groups_store_absolute_targets_and_ship_their_statistics(platform, with_relative_joints):
    meta = platform.folder(with_relative_joints) / "groot/train/meta"
    assert list(json.loads((meta / "modality.json").read_text())["action"]) == ["base", "action_1"]
    assert json.loads((meta / "relative_stats.json").read_text())["base"]["mean"] == [[2], [3], [4]]
    stats, relative = (json.loads((meta / name).read_text()) for name in ("stats.json", "relative_stats.json"))
    assert stats["action"]["min"] == [102, 1]
    # Training keeps an entry only if it is of a float feature, and has the fingerprint that Isaac-GR00T computes.
    assert stats.keys() - {"__fingerprints__"} == stats["__fingerprints__"].keys() == {STATE, "action", "timestamp"}
    assert (stats["__fingerprints__"]["action"], relative["__fingerprints__"]["base"]) == (
        "sha256:7a0dd5ce2fc01d6683b29a14d54877a75d4f5a58ca7b403f7b9a7995e7819dba",
        "sha256:b2359bfff4daa6fd7e4baca4406d0539b3620378362256241982e4afee414860",
    )


@pytest.mark.skipif(not CHECKOUT, reason="Isaac-GR00T is on no package index: set EGODATA_GROOT to a checkout")
def test_isaac_groots_own_loader_passes_and_would_write_the_same_statistics(
    platform, with_relative_joints, monkeypatch, tmp_path
):
    monkeypatch.setenv("EGODATA_GROOT", CHECKOUT)
    proofs.run_proofs(platform.lake, with_relative_joints, [proofs.ISAAC])
    checks = proofs.stored_results(platform.lake, with_relative_joints)[proofs.ISAAC].result.checks
    assert [each.disposition for each in checks] == ["accept"] * 6, [each.message for each in checks]
    ours = platform.folder(with_relative_joints) / "groot/train"
    (make.writable_copy(ours, tmp_path / "theirs") / "meta/relative_stats.json").unlink()
    code = (
        "import runpy, sys; from gr00t.data import stats\n"
        "tag = runpy.run_path(sys.argv[1] + '/modality_config.py')['tag']\n"
        "for root in sys.argv[1:]: stats.generate_stats(root); stats.generate_rel_stats(root, tag)"
    )
    before = {path: path.read_bytes() for path in ours.glob("meta/*")}
    subprocess.run([sys.executable, "-Bc", code, ours, tmp_path / "theirs"], check=True, cwd=CHECKOUT)
    assert {path: path.read_bytes() for path in ours.glob("meta/*")} == before
    assert json.loads((tmp_path / "theirs/meta/relative_stats.json").read_text()) == json.loads(
        before[ours / "meta/relative_stats.json"]
    )


@pytest.mark.skipif(not CHECKOUT, reason="Isaac-GR00T is on no package index: set EGODATA_GROOT to a checkout")
def test_statistics_that_isaac_groot_would_rewrite_fail_its_proof(
    platform, with_relative_joints, monkeypatch, tmp_path
):
    monkeypatch.setenv("EGODATA_GROOT", CHECKOUT)
    root = make.writable_copy(platform.folder(with_relative_joints), tmp_path / "copy")
    path = root / "groot/train/meta/stats.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | {"__fingerprints__": {}}))

    assert platform.failed_checks(with_relative_joints, proofs.ISAAC, root) == {"loader_statistics"}


def test_another_package_adds_a_format_which_is_unverified_until_it_can_be_reopened(
    platform, tmp_path, monkeypatch, request
):
    (tmp_path / "site/buyer-1.dist-info").mkdir(parents=True)
    (tmp_path / "site/buyer-1.dist-info/METADATA").write_text("Name: buyer\nVersion: 1\n")
    (tmp_path / "site/buyer-1.dist-info/entry_points.txt").write_text(
        "[egodata.exports]\na = buyer:FORMAT\nb = buyer:BLIND\n"
    )
    unsearchable = "\nBLIND = Format('blind', 1, 'Blind', Arrays)\n"
    (tmp_path / "site/buyer.py").write_text(example("exports.md", "python") + unsearchable)
    monkeypatch.syspath_prepend(tmp_path / "site")
    exports.formats.cache_clear()
    request.addfinalizer(exports.formats.cache_clear)
    platform.ingest(make.game_session(tmp_path / "s"))

    release = platform.build("game", formats=["npz", "blind"])

    path = Path(platform.folder(release) / "npz/train/0.npz")
    assert np.load(path)["action"][3, :2].tolist() == make.action_at(103)["control_vector"]
    assert {each.disposition for each in platform.checks(release, "format-npz")} == {"accept"}
    assert [each.disposition for each in platform.checks(release, "format-blind")] == ["unverified"]


@pytest.mark.slow
def test_act_trains_on_a_release_with_a_camera_depth_and_masks(every_format):
    platform, release = every_format
    (check,) = platform.checks(release, proofs.TRAINING)
    assert (check.disposition, len(check.observed)) == ("accept", 3), check.message


def test_the_smoke_test_fails_where_training_breaks_and_is_refused_without_actions(
    every_format, egodata, platform, tmp_path, monkeypatch
):
    platform.ingest(make.video(tmp_path / "a.mp4"))
    build = ("release", "build", "ego", "1", "--waive", "faces", "--why", "x")
    assert "has no `action`" in egodata(*build, "--train-smoke", status=1).err
    not_finite = subprocess.CompletedProcess([], 0, "", "step:1 loss:1.0 \nstep:2 loss:nan \nstep:3 loss:nan ")
    monkeypatch.setattr(subprocess, "run", lambda *_, **__: not_finite)
    assert every_format[0].failed_checks(every_format[1], proofs.TRAINING) == {"train_smoke"}
    broken = subprocess.CompletedProcess([], 1, "", "Traceback:\nKeyError: 'x'\n\rTraining:   0%|  | 0/3")
    monkeypatch.setattr(subprocess, "run", lambda *_, **__: broken)
    assert "failed: KeyError: 'x'" in every_format[0].checks(every_format[1], proofs.TRAINING)[0].message


def test_the_smoke_test_is_refused_where_lerobot_would_fail_a_right_release(every_format):
    layout = every_format[1].result.plan.layout
    action = layout.features["action"]
    for features, says in (
        ({"action": action}, "breaks without `observation.state`"),
        (layout.features | {"action": action.model_copy(update={"names": ("throttle",)})}, "loads as a scalar"),
    ):
        with pytest.raises(EgodataError, match=says):
            refuse_if_it_cannot_run(layout.model_copy(update={"features": features}))
