import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from egodata_assets.core.errors import BadDataError
from egodata_assets.sources.calibrations import read_calibration

K = ((410.0, 0, 322.5), (0, 405, 236.25))
KALIBR = """cam0:
  T_cam_imu:
  - [0, -1, 0, 0.06]
  - [1, 0, 0, -0.02]
  - [0, 0, 1, 0]
  - [0.0, 0.0, 0.0, 1.0]
  camera_model: pinhole
  distortion_coeffs: [0.1, 0.2, 0.3, 0.4]
  distortion_model: equidistant
  intrinsics: [410, 405, 322.5, 236.25]
  resolution: [640, 480]
  line_delay: 5.0e-05
cam1:
  T_cn_cnm1: [[1, 0, 0, -0.11], [0, 1, 0, 0], [0, 0, 1, 0], [0, 0, 0, 1]]
  camera_model: ds
  distortion_coeffs: []
  distortion_model: none
  intrinsics: [-0.18, 0.59, 410, 405, 322.5, 236.25]
  resolution: [640, 480]
"""
ROS_FILE = """image_width: 640
image_height: 480
camera_name: narrow
camera_matrix: {rows: 3, cols: 3, data: [410, 0, 322.5, 0, 405, 236.25, 0, 0, 1]}
distortion_model: plumb_bob
distortion_coefficients: {rows: 1, cols: 5, data: [0.1, 0.2, 0.3, 0.4, 0.5]}
"""
ROS_ECHO = """header: {frame_id: eye}
height: 480
width: 640
distortion_model: "plumb_bob"
D: [0.1, 0.2, 0.3, 0.4, 0.5]
K: [410, 0, 322.5, 0, 405, 236.25, 0, 0, 1]
---
"""


def by_opencv(path, distortion):
    storage = cv2.FileStorage(str(path), cv2.FILE_STORAGE_WRITE)
    values = {"image_width": 640, "image_height": 480, "avg_reprojection_error": 0.25}
    for key, value in (
        values | {"camera_matrix": np.array([*K, (0, 0, 1)]), "distortion_coefficients": np.array(distortion)}
    ).items():
        storage.write(key, value)
    storage.release()
    return path.read_bytes()


@pytest.mark.parametrize("name", ["lens.yml", "lens.json"])
def test_what_opencv_writes_is_read(tmp_path, name):
    (camera,) = read_calibration(name, by_opencv(tmp_path / name, [0.1, 0.2, 0.3, 0.4, 0.5])).cameras.values()
    assert (camera.lens.model, camera.lens.matrix, camera.error_px) == ("radtan", K, 0.25)
    assert camera.lens.distortion == (0.1, 0.2, 0.3, 0.4, 0.5)


def test_four_terms_with_no_model_are_refused_until_it_is_stated(tmp_path):
    data = by_opencv(tmp_path / "a.yml", [0.1, 0.2, 0.3, 0.4])
    with pytest.raises(BadDataError, match="or a fisheye's"):
        read_calibration("a.yml", data)
    assert read_calibration("a.yml", data, "equidistant").cameras["camera"].lens.model == "equidistant"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_kalibr_chain_gives_lenses_transforms_and_the_shutter(encoding):
    rig = read_calibration("chain.yaml", f"%YAML:1.0\n{KALIBR}".replace("\n", "\r\n").encode(encoding))
    first, second = rig.cameras.values()
    assert (first.lens.model, first.lens.matrix, first.shutter, first.readout_s) == ("equidistant", K, "rolling", 0.024)
    assert (second.lens.model, second.lens.matrix, second.lens.distortion) == ("double_sphere", K, (-0.18, 0.59))
    assert [(each.into, each.out_of, each.matrix[0][3]) for each in rig.transforms] == [
        ("cam0", "imu", 0.06),
        ("cam1", "cam0", -0.11),
    ]


def test_ros_camera_info_reads_the_same_from_its_file_and_from_a_topics_echo():
    assert read_calibration("a.yaml", ROS_FILE.encode()) == read_calibration("a.yaml", ROS_ECHO.encode())
    assert read_calibration("a.yaml", ROS_ECHO.encode()).cameras["camera"].lens.matrix == K


def test_umis_sample_is_a_fisheye(samples):
    (camera,) = read_calibration(
        "a.json", (samples / "calibration/umi_gopro_fisheye.json").read_bytes()
    ).cameras.values()
    assert (camera.lens.model, camera.lens.width, camera.lens.height) == ("equidistant", 2704, 2028)
    assert (camera.lens.matrix[0][0], camera.error_px) == (
        pytest.approx(796.854, abs=1e-3),
        pytest.approx(0.2916, abs=1e-4),
    )


@given(
    st.sampled_from([KALIBR, ROS_FILE, ROS_ECHO]),
    st.integers(0, 500),
    st.integers(0, 12),
    st.sampled_from(["", "x", "[]", ".nan", "1e999", "{}", "~", "-"]),
)
def test_a_damaged_file_is_read_or_refused_by_name(text, place, length, filler):
    try:
        rig = read_calibration("lens.yaml", (text[:place] + filler + text[place + length :]).encode())
    except BadDataError as error:
        assert str(error).startswith("lens.yaml")
    else:
        assert all(np.isfinite(camera.lens.matrix).all() for camera in rig.cameras.values())


def test_distortion_is_found_under_its_usual_names_and_never_taken_to_be_absent():
    usual = read_calibration("a.yaml", ROS_FILE.encode())
    assert read_calibration("a.yaml", ROS_FILE.replace("distortion_coefficients", "dist_coefs").encode()) == usual
    assert read_calibration("a.yaml", (ROS_ECHO * 2).encode()) == usual
    for text in (ROS_FILE.replace("distortion_coefficients", "bend"), KALIBR.replace("distortion_coeffs", "bend")):
        with pytest.raises(BadDataError, match="no `distortion_coefficients`"):
            read_calibration("a.yaml", text.encode())
