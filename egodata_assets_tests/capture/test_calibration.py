"""Which calibration a camera gets, and whether it holds for the take."""

import shutil

import cv2
import numpy as np
import pytest
import yaml
from scipy.spatial.transform import Rotation

from benchmarks import faults as corpus
from benchmarks import motion
from benchmarks.sync import checks_of, write_manifest
from benchmarks.takes import Rigged
from egodata_assets.core.geometry import cameras
from egodata_assets.core.records.timeline import View
from egodata_assets_tests import factories as make
from egodata_assets_tests.capture.test_geometry import HEAD, write_lens
from egodata_assets_tests.sources.test_ros import MS, mcap, message, raw_image

CENTRED = np.array([[100, 0, 63.5], [0, 100, 47.5], [0, 0, 1]])


@pytest.mark.parametrize(
    ("bound", "take", "disposition", "says"),
    [
        ({"device": "a", "mount": "head"}, {"device": "A", "mount": "head"}, "accept", "is for this take"),
        ({"device": "a"}, {"device": "b"}, "quarantine", "is for the device 'a', not 'b'"),
        ({"session": "s1"}, {}, "unverified", "the take has no session"),
        ({"valid_until": "2026-03-01"}, {"recorded_at": "2026-03-01T00:30+01:00"}, "accept", "is for this take"),
        ({"valid_until": "2026-03-01"}, {"recorded_at": "2026-02-28 23:59:59.5"}, "quarantine", "expired at"),
        ({"valid_from": "2026-03-01"}, {"recorded_at": "2026-02-01"}, "quarantine", "after the take began"),
        ({"valid_from": "2026-03-01"}, {"recorded_at": "last week"}, "unverified", "no recorded_at"),
        ({}, {}, "unverified", "Nothing says which device"),
    ],
)
def test_a_calibration_holds_only_for_what_it_is_bound_to(platform, tmp_path, bound, take, disposition, says):
    folder = make.capture_folder(
        tmp_path / "c",
        {"streams": {"head": {"path": "take.mp4", "calibration": {"path": "lens.yaml", **bound}}}, **take},
    )
    write_lens(folder / "lens.yaml", CENTRED, (128, 96))
    (check,) = checks_of(platform.run_gates(folder), "calibration_holds")
    assert (check.disposition, says in check.message) == (disposition, True), check.message


def test_a_copy_with_another_calibration_is_still_a_duplicate(platform, tmp_path):
    folder = make.capture_folder(
        tmp_path / "a", {"streams": {"head": {"path": "take.mp4", "calibration": "lens.yaml"}}}
    )
    write_lens(folder / "lens.yaml", CENTRED, (128, 96))
    write_lens(shutil.copytree(folder, tmp_path / "b") / "lens.yaml", CENTRED * [0.99, 0.99, 1], (128, 96))
    assert [platform.ingest(tmp_path / name).disposition for name in "ab"] == ["accept", "reject"]


def test_a_bags_camera_info_and_static_transforms_reach_the_export(platform, tmp_path):
    roi = message("sensor_msgs/msg/RegionOfInterest", x_offset=0, y_offset=0, height=0, width=0, do_rectify=False)
    k = np.array([90.0, 0, 60, 0, 91, 50, 0, 0, 1])
    lens = {
        "distortion_model": "plumb_bob",
        "d": np.array([-0.2, 0.05, 0.01, 0.02, 0]),
        "k": k,
        "r": np.eye(3).ravel(),
        "p": np.zeros(12),
    }
    info = message(
        "sensor_msgs/msg/CameraInfo", 0, "base", height=96, width=128, binning_x=0, binning_y=0, roi=roi, **lens
    )
    pose = message(
        "geometry_msgs/msg/Transform",
        translation=message("geometry_msgs/msg/Vector3", x=0.0, y=0.0, z=-1.0),
        rotation=message("geometry_msgs/msg/Quaternion", x=0.0, y=0.0, z=0.0, w=1.0),
    )
    link = message("geometry_msgs/msg/TransformStamped", 0, "table_top", child_frame_id="base", transform=pose)
    frames = [("/eye/image_raw", n * 50 * MS, raw_image(n * 50 * MS, make.stamp(n))) for n in range(5)]
    mcap(
        tmp_path / "a.mcap",
        [
            *frames,
            ("/eye/camera_info", 0, info),
            ("/tf_static", 0, message("tf2_msgs/msg/TFMessage", transforms=[link])),
        ],
    )
    platform.program("teleop", predicts=[])
    state = platform.ingest(tmp_path / "a.mcap", id="c")
    assert not state.disposition.holds, state.reason

    (camera,) = cameras.load_cameras(platform.folder(platform.build("teleop")), "c").values()

    point = np.array([[0.2, 0.1, 0]])
    expected = cv2.projectPoints(point, np.zeros(3), np.array([0, 0, 1.0]), k.reshape(3, 3), lens["d"])[0][:, 0]
    assert cameras.project(camera, point, "table_top") == pytest.approx(expected)


def test_a_mount_that_slipped_before_the_take_disagrees_with_its_calibration(tmp_path):
    take = Rigged(2, seconds=10)
    take.slip = (0, Rotation.from_rotvec([20, 0, 0], degrees=True))
    (check,) = checks_of(corpus.gate_results(take, tmp_path), "mount_slip")
    assert (check.disposition, check.observed) == ("quarantine", pytest.approx(20, abs=2))


@pytest.mark.parametrize("degrees", [0, 4])
def test_a_fixed_camera_that_is_knocked_is_flagged_from_then_on(platform, tmp_path, degrees):
    chance, knock = np.random.default_rng(0), (2, Rotation.from_rotvec([0, degrees, 0], degrees=True))
    motion.film(motion.Path.wandering(chance, 4, 0), chance, 4, tmp_path / "c/take.mp4", (160, 120), knock)
    state = platform.run_gates(write_manifest(tmp_path / "c", {"head": {"path": "take.mp4", "fixed": True}}))
    (check,) = checks_of(state, "mount_slip")
    assert [round(each.start_ns / 1e9, 1) for each in check.stretches] == [2.0] * bool(degrees)
    assert check.disposition == ("quarantine" if degrees else "accept")


def camera_info(time_ns, fx=90.0, p=(0,) * 12, size=(128, 96), binning=0):
    roi = message("sensor_msgs/msg/RegionOfInterest", x_offset=0, y_offset=0, height=0, width=0, do_rectify=False)
    k = np.array([fx, 0, (size[0] - 1) / 2, 0, fx, (size[1] - 1) / 2, 0, 0, 1])
    lens = {"distortion_model": "plumb_bob", "d": np.zeros(5), "k": k, "r": np.eye(3).ravel(), "p": np.float64(p)}
    shape = {"width": size[0], "height": size[1], "binning_x": binning, "binning_y": binning, "roi": roi}
    return message("sensor_msgs/msg/CameraInfo", time_ns, "/base", **shape, **lens)


def images(topic):
    return [(topic, n * 50 * MS, raw_image(n * 50 * MS, make.stamp(n + len(topic)))) for n in range(4)]


def exported_cameras(platform, state):
    assert not state.disposition.holds, state.reason
    return platform.lake.pinned(state.records["view"], View).result.cameras


@pytest.mark.parametrize(
    ("topic", "infos", "pixel"),
    [
        ("/r/image_rect", [camera_info(0, p=(90, 0, 63.5, -10.8, 0, 90, 47.5, 0, 0, 0, 1, 0))], 61.7),
        ("/r/image_corrected", [camera_info(0, p=(90, 0, 63.5, -10.8, 0, 90, 47.5, 0, 0, 0, 1, 0))], 72.5),
        ("/r/image_raw", [camera_info(0, 180, size=(256, 192), binning=2)], 72.5),
        ("/r/image_raw", [camera_info(0), camera_info(99 * MS, 270)], None),
        ("/r/image_raw", [camera_info(0, size=(640, 480))], None),
    ],
    ids=["stereo baseline", "not rectified", "binned", "zooming", "another size"],
)
def test_camera_info_is_used_as_ros_means_it_or_not_at_all(platform, tmp_path, topic, infos, pixel):
    mcap(
        tmp_path / "a.mcap", [*images(topic), *(("/r/camera_info", n * 99 * MS, each) for n, each in enumerate(infos))]
    )
    state = platform.ingest(tmp_path / "a.mcap")
    (camera,) = exported_cameras(platform, state).values()
    if pixel:
        assert cameras.project(camera, [0.1, 0, 1], "base") == pytest.approx([pixel, 47.5])
    else:
        assert camera.lens is None
        assert any("not used" in check.message for check in state.checks if check.disposition == "unverified")


def kalibr_camera(x_m, **keys):
    lens = {"camera_model": "pinhole", "distortion_model": "none", "intrinsics": [90, 90, 63.5, 47.5]}
    return lens | {"resolution": [128, 96], "T_cam_imu": (np.eye(4) + np.eye(4, k=3) * x_m).tolist(), **keys}


def test_one_kalibr_chain_finds_each_camera_of_a_bag_by_its_topic(platform, tmp_path):
    (tmp_path / "c").mkdir()
    mcap(tmp_path / "c/a.mcap", [*images("/left/image"), *images("/right/image")])
    chain = {"cam0": kalibr_camera(-0.1, rostopic="/right/image"), "cam1": kalibr_camera(0.01, rostopic="/left/image")}
    (tmp_path / "c/chain.yaml").write_text(yaml.safe_dump(chain))
    state = platform.ingest(write_manifest(tmp_path / "c", {"bag": {"path": "a.mcap", "calibration": "chain.yaml"}}))
    found = {key: camera.T_camera_from["imu"][0][3] for key, camera in exported_cameras(platform, state).items()}
    assert found == {"observation.images.left_image": 0.01, "observation.images.right_image": -0.1}


def test_two_kalibr_files_do_not_share_an_imu(platform, tmp_path):
    for number, name in enumerate(("head", "wrist")):
        make.video(tmp_path / f"c/{name}.mp4", first=100 * number)
        (tmp_path / f"c/{name}.yaml").write_text(yaml.safe_dump({"cam0": kalibr_camera(number / 10)}))
    streams = {name: {"path": f"{name}.mp4", "calibration": f"{name}.yaml"} for name in ("head", "wrist")}
    camera = exported_cameras(platform, platform.ingest(write_manifest(tmp_path / "c", streams)))[HEAD]
    assert set(camera.T_camera_from) == {"head", "camera", "head/imu"}
