"""The features of the program `hands`: their geometry, their sources and their masks."""

import json
from datetime import timedelta

import numpy as np
import polars as pl
import pytest

from egodata_assets.analyzers.hands.columns import POINTS
from egodata_assets.capture.hands import depth
from egodata_assets.capture.privacy.review import Reviewer
from egodata_assets.core.media.h264 import read_frames
from egodata_assets.core.records.time import Interval
from egodata_assets.core.records.timeline import Clip
from egodata_assets.labels.steps.signals import Signals
from egodata_assets_tests import factories as make
from egodata_assets_tests import prerequisites
from egodata_assets_tests.hands import planted
from egodata_assets_tests.hands.planted import FOV_DEG, INDEX_TIP
from egodata_assets_tests.models import SHARED

RIGHT, LEFT = "observation.hands.right", "observation.hands.left"
ARIA_NAMES = {0: "WRIST", 3: "THUMB_DISTAL", 4: "THUMB_FINGERTIP", 5: "INDEX_PROXIMAL", 18: "PINKY_INTERMEDIATE"}
MICROSECOND = timedelta(microseconds=1)
STORED = {  # how the frames are stored, and the display matrix that makes them upright
    "turned": (np.rot90, (0, 1, -1, 0)),
    "mirrored": (np.fliplr, (-1, 0, 0, 1)),
}


@pytest.mark.parametrize(
    ("stored", "fps", "export"),
    [
        ("turned", 60, {"width": 128, "height": 128, "framing": {"main": {"crop": [20, 10, 120, 90]}}}),
        ("mirrored", 24, {"width": 240, "height": 120, "framing": {"main": {"rectify_fov_deg": 70}}}),
    ],
)
def test_points_follow_the_picture_into_the_clip(platform, tmp_path, stored, fps, export):
    planted.program(platform, export)
    points = planted.crossing(8)
    video = planted.take(tmp_path / "in", points, fps=fps, stored=STORED[stored][0])
    make.set_display_matrix(video, *STORED[stored][1])

    state = planted.ingest(platform, video.parent, camera_fov_deg=str(FOV_DEG))

    steps, clip = planted.columns(platform, state), platform.lake.pinned(state.records["observation.images.head"], Clip)
    frames = read_frames(platform.lake.payload(clip, "clip.mp4"), clip.result.rate_hz, range(clip.result.frames))
    pictures = (frame.to_ndarray(format="rgb24").astype(int) for frame in frames)
    dots = np.array([np.argwhere(picture[..., 0] - picture[..., 1] > 130).mean(axis=0)[::-1] for picture in pictures])
    assert steps[f"{RIGHT}.pixels"].reshape(-1, 21, 2)[:, INDEX_TIP] == pytest.approx(dots, abs=1)
    assert dots[-1, 0] > dots[0, 0]
    assert steps[f"{RIGHT}.wrist"] == pytest.approx(points[steps["row.head"], 0], abs=0.005)
    assert (steps[f"valid.{RIGHT}.pixels"] == steps["valid.head"]).all()


def test_a_stated_fisheye_places_a_hand_far_from_its_axis(platform, tmp_path):
    planted.program(platform)
    points = planted.hands_at([(0.4, 0.1, 0.15)] * 3)
    planted.take(tmp_path / "in", points, pixels=planted.pixels_of(points, 180, fisheye=True))

    state = planted.ingest(platform, tmp_path / "in", camera_fov_deg="180", camera_lens="fisheye")

    steps = planted.columns(platform, state)
    assert steps[f"{RIGHT}.wrist"] == pytest.approx(points[:, 0], abs=0.005)
    assert steps[f"{RIGHT}.joints"] == pytest.approx((points - points[:, :1]).reshape(3, -1), abs=0.005)


def test_a_hand_in_a_calibrated_camera_whose_picture_is_mirrored_keeps_its_true_side(platform, tmp_path):
    planted.program(platform)
    shown = planted.hands_at(np.linspace((0.1, 0.1, 0.45), (0.12, 0.1, 0.45), 3))  # a model takes it for a right hand
    make.set_display_matrix(planted.take(tmp_path / "in", shown, stored=np.fliplr), -1, 0, 0, 1)
    lens = {"image_width": 160, "image_height": 120, "distortion_model": "plumb_bob"}
    lens |= {
        "camera_matrix": {"data": [80, 0, 79.5, 0, 80, 59.5, 0, 0, 1]},
        "distortion_coefficients": {"data": [0] * 5},
    }
    (tmp_path / "in/lens.yaml").write_text(json.dumps(lens))
    streams = {"head": {"path": "take.mp4", "calibration": "lens.yaml"}, "table": "take.hands.npz"}

    steps = planted.columns(platform, planted.ingest(platform, make.with_manifest(tmp_path / "in", streams=streams)))

    assert steps[f"{LEFT}.wrist"] == pytest.approx(shown[:, 0] * (-1, 1, 1), abs=0.005)
    assert steps[f"{LEFT}.pixels"] == pytest.approx(planted.pixels_of(shown).reshape(3, -1), abs=0.01)


def test_a_size_that_flickers_does_not_move_the_wrist():
    points = planted.crossing(5)
    joints = (points - points[:, :1]) * np.array([1, 1.2, 0.8, 1, 1])[:, None, None]
    rays = points / np.linalg.norm(points, axis=2, keepdims=True)

    assert depth.locate(depth.with_steady_size(joints), rays) == pytest.approx(points, abs=0.003)


def test_a_device_wins_over_a_table_and_its_points_are_in_mediapipes_order(platform, samples, tmp_path):
    from projectaria_tools.core import data_provider, mps

    planted.program(platform, {"width": 336, "height": 252, "fps": 10})
    (tmp_path / "in").mkdir()
    (tmp_path / "in/a.vrs").symlink_to(samples / "aria/gen2_hands.vrs")
    np.savez(tmp_path / "in/a.hands.npz", frame=[0], side=["left"], pixels=np.full((1, 21, 2), 500))

    state = planted.ingest(platform, tmp_path / "in")

    provider = data_provider.create_vrs_data_provider(str(samples / "aria/gen2_hands.vrs"))
    tracking, rgb = map(provider.get_stream_id_from_label, ("handtracking", "camera-rgb"))
    before, after = (provider.get_hand_pose_data_by_index(tracking, index) for index in (3, 4))
    times_s = [sample.tracking_timestamp.total_seconds() for sample in (before, after)]
    share = np.interp(provider.get_image_data_by_index(rgb, 1)[1].capture_timestamp_ns / 1e9, times_s, (0, 1))
    first, second = (np.array(sample.left_hand.landmark_positions_device) for sample in (before, after))
    camera = provider.get_device_calibration().get_camera_calib("camera-rgb")
    points = (camera.get_transform_device_camera().inverse() @ (first + share * (second - first)).T).T
    steps = planted.columns(platform, state)
    for number, name in ARIA_NAMES.items():
        point = points[int(getattr(mps.hand_tracking.HandLandmark, name))]
        ours = steps[f"{LEFT}.wrist"][1] + steps[f"{LEFT}.joints"][1].reshape(21, 3)[number]
        assert ours == pytest.approx(point, abs=1e-4)
        assert steps[f"{LEFT}.pixels"][1].reshape(21, 2)[number] == pytest.approx(
            (camera.project(point) + 0.5) / 6 - 0.5, abs=0.1
        )
    assert (steps["hands.source"] == 3).all()
    assert state.disposition == "accept"
    assert "the hands come from elsewhere" in {stream.reason for stream in state.unexported}


def test_the_estimators_hands_lie_near_those_that_the_device_tracked(platform, samples, monkeypatch):
    monkeypatch.setenv("EGODATA_MODELS", str(prerequisites.model(SHARED / "hand_landmark_full.tflite").parent))
    planted.program(platform, {"fps": 10})
    state = planted.ingest(platform, samples / "aria/gen2_hands.vrs")
    tracked = planted.columns(platform, state)
    planted.program(platform, {"fps": 10}, hands={"sources": ["estimator"]})

    state = platform.judge(state.id)

    estimated = planted.columns(platform, state)
    for hand in (LEFT, RIGHT):
        found = estimated[f"valid.{hand}.wrist"]
        assert found.sum() >= 2
        assert np.abs(estimated[f"{hand}.pixels"] - tracked[f"{hand}.pixels"])[found].mean() < 3
        assert np.linalg.norm(estimated[f"{hand}.wrist"] - tracked[f"{hand}.wrist"], axis=1)[found].max() < 0.12
    assert "MediaPipe" in state.layout.features[f"{LEFT}.pixels"].method


def test_mps_landmarks_are_put_in_mediapipes_order(platform, samples, tmp_path):
    from projectaria_tools.core import mps

    from_mps = samples / "aria/mps/hand_tracking/hand_tracking_results_v2.csv"
    result = next(row for row in mps.hand_tracking.read_hand_tracking_results(str(from_mps)) if row.right_hand)
    row = pl.read_csv(from_mps).filter(pl.col("tracking_timestamp_us") == result.tracking_timestamp // MICROSECOND)
    folder = tmp_path / "in"
    make.video(folder / "take.mp4", 2)
    both = [row.with_columns(tracking_timestamp_us=pl.lit(time_us)) for time_us in (0, 33_333)]
    pl.concat(both).write_csv(folder / from_mps.name)
    make.with_manifest(
        folder,
        streams={"head": "take.mp4", "hands": {"path": from_mps.name, "clock": "head"}},
        geometry={"transforms": {"T_device_camera": {"unit": "m", "matrix": np.eye(4).tolist()}}},
    )
    planted.program(platform, hands={"min_share": 0})

    steps = planted.columns(platform, planted.ingest(platform, folder, camera_fov_deg="140"))

    ours = steps[f"{RIGHT}.wrist"][0] + steps[f"{RIGHT}.joints"][0].reshape(21, 3)
    for number, name in ARIA_NAMES.items():
        theirs = result.right_hand.landmark_positions_device[int(getattr(mps.hand_tracking.HandLandmark, name))]
        assert ours[number] == pytest.approx(theirs, abs=1e-5)


def cvat_skeleton(pixels, outside_from):
    def skeleton(frame, outside):
        points = "".join(
            f'<points label="{n + 1}" outside="{outside}" occluded="0" points="{x + 0.5},{y + 0.5}"/>'
            for n, (x, y) in reversed(list(enumerate(pixels[frame])))
        )
        return f'<skeleton frame="{frame}" keyframe="1">{points}</skeleton>'

    size = "<original_size><width>160</width><height>120</height></original_size>"
    shapes = skeleton(1, 0) + skeleton(outside_from - 1, 0) + skeleton(outside_from, 1)
    return f'<annotations><meta>{size}</meta><track id="0" label="right hand">{shapes}</track></annotations>'


def test_a_persons_labels_beat_an_estimate_and_joints_that_contradict_them_are_masked(platform, tmp_path):
    planted.program(platform)
    points = planted.hands_at(np.linspace((-0.1, 0.1, 0.45), (0, 0.1, 0.45), 6))
    planted.take(tmp_path / "in", points)
    capture = planted.ingest(platform, tmp_path / "in").id
    drawn = planted.pixels_of(points) + np.array([0, 1, 15.5, 30, 0, 0])[:, None, None]

    platform.label(capture, cvat_skeleton(drawn, outside_from=4), "a.xml")

    state = platform.judge(capture)
    steps = planted.columns(platform, state)
    assert steps[f"{RIGHT}.pixels"][1:4] == pytest.approx(drawn[1:4].reshape(3, -1), abs=0.01)
    assert steps["hands.source"][:, 1].tolist() == [2, 4, 4, 4, 0, 2]
    assert steps[f"valid.{RIGHT}.joints"].tolist() == [True, True, False, False, False, True]
    assert state.layout.features[f"{RIGHT}.pixels"].method == "labelled by a person; else imported from Planted"


@pytest.mark.parametrize("tool", ["vector", "keypoints"])
def test_label_studios_points_are_a_hand(platform, tmp_path, tool):
    planted.program(platform)
    planted.take(tmp_path / "in", planted.crossing(3))
    capture = planted.ingest(platform, tmp_path / "in").id
    drawn = planted.pixels_of(planted.hands_at([(-0.2, 0.1, 0.5)]))[0]
    shares = [{"id": name, "x": x, "y": y} for name, (x, y) in zip(POINTS, (drawn + 0.5) / (1.6, 1.2), strict=True)]
    vector = {"sequence": [{"frame": 3, "enabled": False, "vertices": shares}], "videovectorlabels": ["Left hand"]}
    results = {
        "vector": [{"type": "videovectorlabels", "value": vector}],
        "keypoints": [
            {"type": "keypointlabels", "value": share | {"keypointlabels": [f"left {share['id']}"]}}
            for share in reversed(shares)
        ],
    }
    task = {"data": {"video": "take.mp4", "fps": 30, "frame": 2}, "annotations": [{"result": results[tool]}]}

    platform.label(capture, json.dumps([task]), "a.json")

    state = platform.judge(capture)
    steps = planted.columns(platform, state)
    assert steps[f"valid.{LEFT}.pixels"].tolist() == [False, False, True]
    assert steps[f"{LEFT}.pixels"][2] == pytest.approx(drawn.ravel(), abs=0.01)


def test_a_hand_that_a_person_hid_is_in_no_feature_and_does_not_count_against_the_take(platform, tmp_path):
    planted.program(platform, hands={"min_share": 1})
    planted.take(tmp_path / "in", planted.crossing(6))
    capture = planted.ingest(platform, tmp_path / "in", camera_fov_deg="90").id
    reviewer = Reviewer(platform.lake, capture, "Rae", "a tattoo")
    reviewer.mark("hide", Interval(start_ns=0, end_ns=66_000_000), None, None)
    reviewer.mark("hide", Interval(start_ns=134_000_000, end_ns=166_000_000), "head", (0.5, 0.5, 0.7, 0.7))
    reviewer.mark("hide", None, "head", (0, 0, 0.1, 0.1))

    state = platform.judge(capture)

    steps, shown = planted.columns(platform, state), [False, False, True, True, False, True]
    for part in ("pixels", "joints", "wrist"):
        assert steps[f"valid.{RIGHT}.{part}"].tolist() == steps[f"{RIGHT}.{part}"].any(axis=1).tolist() == shown
    assert (state.disposition, state.hands[0].steps) == ("accept", 3)


def test_no_step_is_found_from_hands_that_a_person_hid(platform, egodata, tmp_path, without_runs, monkeypatch):
    planted.program(platform)
    planted.take(tmp_path / "in", planted.crossing(30))
    capture = planted.ingest(platform, tmp_path / "in").id
    Reviewer(platform.lake, capture, "Rae", "a tattoo").mark("hide", None, "head", (0, 0.2, 1, 1))
    analyzed = ("right", np.linspace((0, 0), (5, 0), 30), np.ones(30))  # its own rows are never masked
    monkeypatch.setattr(Signals, "_estimated_hands", lambda _: [analyzed])

    (result,) = egodata("annotate", "--json").json["captures"]

    assert result["steps"] == []


def test_captures_with_different_sources_or_no_hand_share_a_release_whose_card_names_them(platform, tmp_path):
    planted.program(platform, hands={"min_share": 0}, split={"shares": {"train": 1, "validation": 0, "test": 0}})
    points = planted.crossing(4)
    planted.take(tmp_path / "a", points, model="WiLoR", confidence=np.full(4, 0.75))
    planted.take(tmp_path / "b", points[::-1], seen=[], model=None)
    first, second = planted.ingest(platform, tmp_path / "a"), planted.ingest(platform, tmp_path / "b")

    folder = platform.folder(platform.build("hands", formats=("parquet",)))

    steps = pl.read_parquet(folder / "parquet/train/steps").sort(f"valid.{RIGHT}.pixels", "frame_index")
    assert steps[f"valid.{RIGHT}.pixels"].to_list() == [False] * 4 + [True] * 4
    assert steps[f"{RIGHT}.pixels"].to_numpy()[4:] == pytest.approx(planted.pixels_of(points).reshape(4, -1), abs=1e-3)
    assert steps["hands.confidence"].to_list()[-1] == [0, 0.75]
    assert not steps.select(pl.any_horizontal(f"valid.{RIGHT}.wrist", f"valid.{LEFT}.pixels").any()).item()
    assert steps[f"reconstructed.{RIGHT}.pixels"][4:].all()
    card = (folder / "README.md").read_text()
    assert f"| imported from WiLoR | 1 | {first.public_id} |" in card
    assert f"| imported from an unnamed estimator | 1 | {second.public_id} |" in card
