"""Points, keypoints, boxes and gaze, from the stored picture to the exported one."""

import cv2
import numpy as np
import polars as pl
import pytest
import yaml

from benchmarks.sync import write_manifest
from egodata_assets.core.geometry import cameras
from egodata_assets_tests import factories as make
from egodata_assets_tests.capture.test_time import view_of
from egodata_assets_tests.capture.test_views import TABLE, feature, with_table

HEAD = "observation.images.head"
FISHEYE = np.array([-0.02, -0.019, 0.0017, -0.0002])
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


def test_boxes_that_are_a_corner_and_a_size_are_refused(platform, tmp_path):
    folder = with_table(tmp_path / "c", {"t": np.arange(60) / 30, "a": 20.0, "b": 15.0, "c": 4.0, "d": 4.0})
    assert "not left, top, right and bottom" in feature(platform, folder, pixels_of="boxes").reason
