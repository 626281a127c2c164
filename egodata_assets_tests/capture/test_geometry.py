"""Calibrations, poses and pixels, from the files to the export."""

import shutil

import cv2
import numpy as np
import polars as pl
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
from egodata_assets_tests.capture.test_time import view_of
from egodata_assets_tests.capture.test_views import TABLE, feature, with_table
from egodata_assets_tests.sources.test_ros import MS, mcap, message, raw_image

HEAD = "observation.images.head"
FISHEYE = np.array([-0.02, -0.019, 0.0017, -0.0002])
CENTRED = np.array([[100, 0, 63.5], [0, 100, 47.5], [0, 0, 1]])
TURNS = {0: (1, 0, 0, 1), 90: (0, 1, -1, 0), 180: (-1, 0, 0, -1), 270: (0, -1, 1, 0), "mirrored": (0, 1, 1, 0)}


def write_lens(path, matrix, size, distortion=()):
    lens = {"image_width": size[0], "image_height": size[1], "camera_matrix": matrix.tolist()}
    path.write_text(
        yaml.safe_dump(
            lens | {"distortion_model": "equidistant" if len(distortion) else "none", "D": list(map(float, distortion))}
        )
    )


def spot(pixel, size, radius):
    across, down = np.meshgrid(*map(np.arange, size))
    glow = np.exp(-((across - pixel[0]) ** 2 + (down - pixel[1]) ** 2) / (2 * radius**2))
    return np.repeat((30 + 220 * glow).astype(np.uint8)[..., None], 3, axis=2)


def centre_of_spot(image):
    weights = np.clip(image.numpy().mean(axis=0) - 90, 0, None)
    down, across = (np.average(axis, weights=weights) for axis in np.indices(weights.shape))
    return np.array([across, down])


@pytest.mark.parametrize(
    "framing",
    [{}, {"crop": [40, 60, 380, 400]}, {"rectify_fov_deg": 90, "crop": [10, 20, 440, 400]}],
    ids=["whole", "cropped", "rectified"],
)
@pytest.mark.parametrize("turn", TURNS)
def test_a_point_its_keypoint_and_its_box_follow_the_picture_through_every_change(platform, tmp_path, turn, framing):
    point, matrix = np.array([-0.21, 0.13, 1.0]), np.array([[300, 0, 325.5], [0, 302, 236.0], [0, 0, 1]])
    pixel = cv2.fisheye.projectPoints(point[None, None], np.zeros(3), np.zeros(3), matrix, FISHEYE)[0].ravel()
    make.video(tmp_path / "c/take.mp4", 3, size=(640, 480), draw=lambda _: spot(pixel, (640, 480), 4))
    make.set_display_matrix(tmp_path / "c/take.mp4", *TURNS[turn])
    write_lens(tmp_path / "c/lens.yaml", matrix, (640, 480), FISHEYE)
    fields = {"keypoints": ["u", "v"], "boxes": ["left", "top", "right", "bottom"], "points": ["x", "y", "z"]}
    values = [*pixel, *(pixel - 5), *(pixel + 5), *(point * 1000)]
    rows = dict(zip([name for names in fields.values() for name in names], values, strict=True))
    pl.DataFrame({"t": np.arange(3) / 30, **rows}).write_csv(tmp_path / "c/marks.csv")
    marks = {"path": "marks.csv", "frame": "head", "units": dict.fromkeys("xyz", "mm"), **TABLE}
    features = {
        f"observation.{kind}": {"stream": "marks", "fields": names, "pixels_of": kind} for kind, names in fields.items()
    }
    platform.program(export={"width": 320, "height": 200, "features": features, "framing": {"main": framing}})
    state = platform.ingest(
        write_manifest(tmp_path / "c", {"head": {"path": "take.mp4", "calibration": "lens.yaml"}, "marks": marks}),
        id="c",
    )
    assert not state.disposition.holds, state.reason

    release = platform.build()

    item, camera = platform.load(release)[1], cameras.load_cameras(platform.folder(release), "c")[HEAD]
    seen, box = centre_of_spot(item[HEAD]), item["observation.boxes"].numpy()
    found = [
        cameras.project(camera, point, "head"),
        item["observation.keypoints"],
        item["observation.points"],
        (box[:2] + box[2:]) / 2,
    ]
    assert max(np.linalg.norm(np.asarray(each) - seen) for each in found) < 0.3
    assert (box[:2] + 1 < seen).all()


def test_intrinsics_for_the_whole_sensor_are_flagged_and_then_land_once_the_manifest_relates_them(platform, tmp_path):
    point, matrix = np.array([0.3, -0.2, 1.0]), np.array([[1220, 0, 1460.0], [0, 1220, 1435.0], [0, 0, 1]])
    pixel = ((matrix @ point)[:2] - 32 + 0.5) / 2 - 0.5  # 32 px are cut from each side, and the rest is binned by two
    make.video(tmp_path / "c/take.mp4", 2, size=(1408, 1408), draw=lambda _: spot(pixel, (1408, 1408), 8))
    make.set_display_matrix(tmp_path / "c/take.mp4", *TURNS[90])
    write_lens(tmp_path / "c/lens.yaml", matrix, (2880, 2880))
    state = platform.ingest(
        write_manifest(tmp_path / "c", {"head": {"path": "take.mp4", "calibration": {"path": "lens.yaml"}}}), id="c"
    )
    assert "lens.yaml is for 2880×2880, and head is 1408×1408" in state.reason

    platform.amend("c", {"streams.head.calibration.scaled_from": "[32, 32, 2816, 2816]"})
    release = platform.build()

    camera = cameras.load_cameras(platform.folder(release), "c")[HEAD]
    assert (
        np.linalg.norm(cameras.project(camera, point, "head") - centre_of_spot(platform.load(release)[0][HEAD])) < 0.3
    )


@pytest.mark.parametrize("fov_deg", [None, 100], ids=["as recorded", "rectified"])
@pytest.mark.parametrize(("sample", "is_turned"), [("gen1_timecode.vrs", True), ("gen2_hands.vrs", False)])
def test_an_aria_point_lands_within_a_pixel_of_projectaria_tools(platform, samples, sample, is_turned, fov_deg):
    from projectaria_tools.core import calibration, data_provider

    platform.program(export={"framing": {"main": {"rectify_fov_deg": fov_deg}}})
    platform.ingest(samples / "aria" / sample, id="c")
    release = platform.build()
    camera = cameras.load_cameras(platform.folder(release), "c")[HEAD]

    provider = data_provider.create_vrs_data_provider(str(samples / "aria" / sample))
    theirs = source = provider.get_device_calibration().get_camera_calib("camera-rgb")
    picture = provider.get_image_data_by_index(provider.get_stream_id_from_label("camera-rgb"), 0)[0].to_numpy_array()
    width, height = source.get_image_size()
    if fov_deg:
        focal = width / 2 / np.tan(np.radians(fov_deg / 2))
        theirs = calibration.get_linear_camera_calibration(
            width, height, focal, "", source.get_transform_device_camera()
        )
        picture = calibration.distort_by_calibration(picture, theirs, source)
    in_camera = np.random.default_rng(0).uniform([-0.7, -0.6, 1], [0.7, 0.6, 2], (200, 3))
    pixels = np.array([theirs.project_no_checks(point) for point in in_camera])
    if is_turned:
        pixels, picture = np.column_stack([height - 1 - pixels[:, 1], pixels[:, 0]]), np.rot90(picture, -1)
    left, inner = (80, 480) if is_turned else (0, 640)
    expected = (pixels + 0.5) * 480 / height - 0.5 + [left, 0]
    in_device = (source.get_transform_device_camera() @ in_camera.T).T
    assert np.linalg.norm(cameras.project(camera, in_device, "device") - expected, axis=1).max() < 0.25

    ours = platform.load(release)[0][HEAD].numpy().mean(axis=0)[:, left : left + inner]
    wanted = cv2.resize(picture.mean(axis=2), (inner, 480), interpolation=cv2.INTER_AREA)
    for top, side in ((60, 60), (60, inner - 188), (292, 60), (292, inner - 188)):
        patches = (each[top : top + 128, side : side + 128].astype(np.float32) for each in (ours, wanted))
        assert np.abs(cv2.phaseCorrelate(*patches, cv2.createHanningWindow((128, 128), cv2.CV_32F))[0]).max() < 0.5


def test_arias_gaze_lands_where_projectaria_tools_puts_it(platform, samples):
    from projectaria_tools.core import data_provider, mps
    from projectaria_tools.core.mps.utils import get_gaze_vector_reprojection

    folder = samples / "aria/gen1_with_gaze"
    (table,) = folder.rglob("*gaze*.csv")
    platform.program(export={"features": {"observation.gaze": {"stream": table.stem, "pixels_of": "gaze"}}})
    view = view_of(platform, platform.ingest(folder)).filter("valid.observation.gaze")

    device = data_provider.create_vrs_data_provider(str(folder / "video.vrs")).get_device_calibration()
    assert len(view)
    for row, ours in zip(view["row.observation.gaze"], view["observation.gaze"], strict=True):
        gaze = mps.read_eyegaze(str(table))[row]
        x, y = get_gaze_vector_reprojection(
            gaze, "camera-rgb", device, device.get_camera_calib("camera-rgb"), gaze.depth or 1
        )
        assert ours.to_list() == pytest.approx((np.array([1407 - y, x]) + 0.5) * 480 / 1408 - 0.5 + [80, 0], abs=0.5)


TRUTH = Rotation.random(60, rng=1)
WRITTEN = {
    "euler_intrinsic_xyz": TRUTH.as_euler("XYZ", degrees=True),
    "euler_extrinsic_xyz": TRUTH.as_euler("xyz", degrees=True),
    "quaternion_xyzw": TRUTH.as_quat(),
    "quaternion_wxyz": np.roll(TRUTH.as_quat(), 1, axis=1),
}


def tracked(folder, convention, **keys):
    turns = {f"r{n}": column for n, column in enumerate(WRITTEN[convention].T)}
    rows = {"t": np.arange(60) / 30, "x": np.arange(60.0), "y": 20.0, "z": -30.0, **turns}
    keys = {"rotation": {"fields": [*turns], "convention": convention, "unit": "deg"}} | keys
    return with_table(folder, rows, kind="pose", units=dict.fromkeys("xyz", "cm"), frame="T_world_device", **keys)


@pytest.mark.parametrize("convention", WRITTEN)
def test_one_pose_in_any_declared_convention_is_exported_as_the_same_rotation(platform, tmp_path, convention):
    state = feature(platform, tracked(tmp_path / "c", convention), rotation_as="quaternion_wxyz")
    assert state.layout.features["observation.x"].names == ("x", "y", "z", "qw", "qx", "qy", "qz")
    expected = TRUTH.as_quat(canonical=True, scalar_first=True)
    assert view_of(platform, state)["observation.x"].to_numpy()[:, 3:] == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize(
    ("rotation", "says"),
    [
        (None, "Nothing declares how r0, r1, r2"),
        ({"fields": ["r0", "r1", "r2"]}, "convention` is missing"),
        ({"fields": ["r0", "r1", "r2"], "convention": "XYZ", "unit": "deg"}, "euler_intrinsic_xyz (scipy's XYZ)"),
        ({"fields": ["r0", "r1", "r2"], "convention": "euler_intrinsic_xyz"}, "rad or deg"),
    ],
)
def test_an_undeclared_convention_is_refused(platform, tmp_path, rotation, says):
    state = feature(platform, tracked(tmp_path / "c", "euler_intrinsic_xyz", rotation=rotation), rotation_as="rot6d")
    assert (state.disposition, says in state.reason) == ("quarantine", True), state.reason


def test_a_chain_through_a_moving_pose_composes_by_name_once_it_connects(platform, tmp_path):
    state = feature(
        platform, tracked(tmp_path / "c", "quaternion_xyzw"), transform="T_base_camera", rotation_as="matrix"
    )
    assert "No chain of transforms leads from `camera` into `base`" in state.reason

    mount, base = Rotation.from_euler("xyz", [10, 20, 30], degrees=True), Rotation.from_rotvec([0, 0, 2])
    transforms = {
        "T_device_camera": {
            "unit": "mm",
            "translation": [10, 0, 50],
            "rotation": [10, 20, 30],
            "convention": "euler_extrinsic_xyz",
            "angle_unit": "deg",
        },
        "T_world_base": {"unit": "m", "matrix": np.column_stack([base.as_matrix(), [1, 2, 0]]).tolist()},
    }
    state = platform.amend("c", {"geometry": yaml.safe_dump({"transforms": transforms}, default_flow_style=True)})

    assert state.disposition == "accept", state.reason
    values = view_of(platform, state)["observation.x"].to_numpy()
    in_world = TRUTH.apply([0.01, 0, 0.05]) + np.column_stack([np.arange(60), [20] * 60, [-30] * 60]) / 100
    assert values[:, :3] == pytest.approx(base.inv().apply(in_world - [1, 2, 0]), abs=1e-5)
    assert values[:, 3:].reshape(60, 3, 3) == pytest.approx((base.inv() * TRUTH * mount).as_matrix(), abs=1e-5)


@pytest.mark.parametrize(
    ("transform", "axes", "says"),
    [
        ({"matrix": [[1, 0, 0, 0], [0, -1, 0, 0], [0, 0, 1, 0]]}, {"unreal": "FRU", "robot": "FLU"}, None),
        ({"matrix": [[1, 0, 0, 0], [0, -1, 0, 0], [0, 0, 1, 0]]}, {}, "is a reflection"),
        ({"matrix": [[1, 0, 0, 0], [0, 1, 0, 0], [0, 0, 1, 0]]}, {"unreal": "FRU"}, "only one of its frames"),
        ({"matrix": [[100, 0, 0, 0], [0, 100, 0, 0], [0, 0, 100, 0]]}, {}, "scales by 100"),
        ({"rotation": [1, 1, 0, 0], "convention": "quaternion_wxyz"}, {}, "41.4% off"),
        ({"rotation": [1, 0, 0, 0]}, {}, "does not say how its rotation is written"),
    ],
)
def test_a_stated_transform_is_judged_against_its_frames(platform, tmp_path, transform, axes, says):
    geometry = {"transforms": {"T_robot_unreal": {"unit": "cm", **transform}}, "axes": axes}
    state = platform.ingest(make.capture_folder(tmp_path / "c", {"geometry": geometry}))
    assert says in state.reason if says else state.disposition == "accept"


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
    (check,) = checks_of(platform.ingest(folder), "calibration_holds")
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
    state = platform.ingest(tmp_path / "a.mcap", id="c")
    assert not state.disposition.holds, state.reason

    (camera,) = cameras.load_cameras(platform.folder(platform.build("teleop")), "c").values()

    point = np.array([[0.2, 0.1, 0]])
    expected = cv2.projectPoints(point, np.zeros(3), np.array([0, 0, 1.0]), k.reshape(3, 3), lens["d"])[0][:, 0]
    assert cameras.project(camera, point, "table_top") == pytest.approx(expected)


def test_an_engines_camera_is_a_pinhole_and_its_pose_converts_as_the_program_declares(platform, tmp_path):
    folder = make.game_session(tmp_path / "s", camera="camera.jsonl")
    rows = [
        {"tick": t, "fx_px": 64, "at": [t, 0, 5], "rot": {"yaw": 90, "pitch": 0, "roll": 0}} for t in range(100, 130)
    ]
    make.write_rows(folder / "camera.jsonl", rows)
    rotation = {"fields": ["rot.yaw", "rot.pitch", "rot.roll"], "convention": "euler_intrinsic_zyx", "unit": "deg"}
    pose = {
        "stream": "camera",
        "fields": ["at", "rot"],
        "unit": "cm",
        "frame": "T_world_eye",
        "rotation": rotation,
        "transform": "T_eye_world",
    }
    platform.program("game", export={"features": {"observation.pose": pose}})
    state = platform.ingest(folder, id="s")

    assert view_of(platform, state)["observation.pose"][0].to_list() == pytest.approx(
        [0, 1, -0.05, 0.5**0.5, 0, 0, -(0.5**0.5)], abs=1e-6
    )
    (camera,) = cameras.load_cameras(platform.folder(platform.build("game")), "s").values()
    assert cameras.project(camera, [1, 0, 1]).tolist() == [127.5, 47.5]


def test_a_mount_that_slipped_before_the_take_disagrees_with_its_calibration(tmp_path):
    take = Rigged(2, seconds=10)
    take.slip = (0, Rotation.from_rotvec([20, 0, 0], degrees=True))
    (check,) = checks_of(corpus.judge(take, tmp_path), "mount_slip")
    assert (check.disposition, check.observed) == ("quarantine", pytest.approx(20, abs=2))


@pytest.mark.parametrize("degrees", [0, 4])
def test_a_fixed_camera_that_is_knocked_is_flagged_from_then_on(platform, tmp_path, degrees):
    chance, knock = np.random.default_rng(0), (2, Rotation.from_rotvec([0, degrees, 0], degrees=True))
    motion.film(motion.Path.wandering(chance, 4, 0), chance, 4, tmp_path / "c/take.mp4", (160, 120), knock)
    state = platform.ingest(write_manifest(tmp_path / "c", {"head": {"path": "take.mp4", "fixed": True}}))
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
        ("/r/image_raw", [camera_info(0, 180, size=(256, 192), binning=2)], 72.5),
        ("/r/image_raw", [camera_info(0), camera_info(99 * MS, 270)], None),
        ("/r/image_raw", [camera_info(0, size=(640, 480))], None),
    ],
    ids=["stereo baseline", "binned", "zooming", "another size"],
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


def test_a_poses_position_goes_by_name_and_not_by_order(platform, tmp_path):
    rows = {
        "t": np.arange(60) / 30,
        "grip": 0.08,
        "z": 3.0,
        "y": 2.0,
        "x": 1.0,
        "qw": 1.0,
        "qx": 0.0,
        "qy": 0.0,
        "qz": 0.0,
    }
    folder = with_table(tmp_path / "c", rows, units=dict.fromkeys(("grip", *"xyz"), "m"), frame="T_world_tool")
    view = view_of(platform, feature(platform, folder, transform="T_world_tool"))
    assert view["observation.x"][0].to_list() == [1, 2, 3, 1, 0, 0, 0]


def test_boxes_that_are_a_corner_and_a_size_are_refused(platform, tmp_path):
    folder = with_table(tmp_path / "c", {"t": np.arange(60) / 30, "a": 20.0, "b": 15.0, "c": 4.0, "d": 4.0})
    assert "not left, top, right and bottom" in feature(platform, folder, pixels_of="boxes").reason
