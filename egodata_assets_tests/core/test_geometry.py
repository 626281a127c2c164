"""Lenses against OpenCV's own projection, and transforms against scipy."""

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from egodata_assets.core.errors import BadDataError
from egodata_assets.core.geometry import lenses
from egodata_assets.core.geometry.framing import Framing
from egodata_assets.core.geometry.rotations import from_matrices, to_matrices
from egodata_assets.core.geometry.transforms import FrameGraph, FrameLink, Transform
from egodata_assets.core.records.calibration import Lens
from egodata_assets.core.records.streams import Picture

K = np.array([[410.0, 0, 322.5], [0, 405, 236.25], [0, 0, 1]])
POINTS = np.random.default_rng(0).uniform([-0.6, -0.5, 1], [0.6, 0.5, 3], (50, 3))
DISTORTIONS = {
    "pinhole": (),
    "radtan": (-0.28, 0.07, 0.002, -0.004, 0.01, 0.02, -0.01, 0.003),
    "equidistant": (-0.02, -0.019, 0.0017, -0.0002),
    "fisheye624": (0.39, -0.56, 0.41, 0.75, -1.4, 0.56, 0.006, -0.005, -0.015, 0.002, 0.017, -0.001),
    "omni": (1.2, -0.2, 0.1, 0.003, -0.002),
    "eucm": (0.62, 1.05),
    "double_sphere": (-0.18, 0.59),
}


def lens(model):
    return Lens(model=model, width=640, height=480, matrix=K[:2].tolist(), distortion=DISTORTIONS[model])


def test_projection_is_opencvs():
    zero = np.zeros(3)
    plain = cv2.projectPoints(POINTS, zero, zero, K, np.array(DISTORTIONS["radtan"]))[0]
    fisheye = cv2.fisheye.projectPoints(POINTS[:, None], zero, zero, K, np.array(DISTORTIONS["equidistant"]))[0]
    assert lenses.project(lens("radtan"), POINTS) == pytest.approx(plain[:, 0], abs=1e-6)
    assert lenses.project(lens("equidistant"), POINTS) == pytest.approx(fisheye[:, 0], abs=1e-6)


def test_the_sphere_models_agree_where_their_definitions_meet():
    """The unified model with xi is the extended one with alpha = xi / (1 + xi), and the double sphere with no shift."""
    omni = lens("omni").model_copy(update={"distortion": (1.5, 0, 0, 0, 0), "matrix": (K * [2.5, 2.5, 1])[:2].tolist()})
    on_sphere = POINTS / np.linalg.norm(POINTS, axis=1, keepdims=True) + [0, 0, 1.5]
    expected = (on_sphere / on_sphere[:, 2:] @ (K * [2.5, 2.5, 1]).T)[:, :2]
    for each in (
        omni,
        *(lens(m).model_copy(update={"distortion": d}) for m, d in (("eucm", (0.6, 1)), ("double_sphere", (0, 0.6)))),
    ):
        assert lenses.project(each, POINTS) == pytest.approx(expected)


@pytest.mark.parametrize("model", DISTORTIONS)
def test_unprojecting_gives_the_ray_back(model):
    rays = POINTS / np.linalg.norm(POINTS, axis=1, keepdims=True)
    assert lenses.unproject(lens(model), lenses.project(lens(model), POINTS)) == pytest.approx(rays, abs=1e-6)


def test_a_point_behind_the_camera_or_past_the_models_fold_has_no_pixel():
    folding = lens("radtan").model_copy(update={"distortion": (-0.3, 0, 0, 0)})
    assert np.isnan(lenses.project(folding, np.array([[0.1, 0, -1], [1.7, 0, 1]]))).all()


@given(st.sampled_from([*DISTORTIONS]), st.sampled_from([0, 90, 180, 270]), st.booleans(), st.sampled_from([None, 80]))
def test_the_exported_lens_puts_a_point_where_its_pixel_went(model, turn, mirrored, fov_deg):
    picture = Picture(width=640, height=480, codec="raw", pixel_format="gray", mirrored=mirrored, turn_cw_deg=turn)
    framing = Framing(picture, 320, 200, (20, 30, 400, 300), lens(model), fov_deg)
    turned = np.column_stack([POINTS[:, :2] @ framing.turn.T, POINTS[:, 2]])
    went = framing.to_export(lenses.project(lens(model), POINTS))
    assert lenses.project(framing.exported_lens, turned) == pytest.approx(went, abs=1e-3)
    assert framing.from_export(went) == pytest.approx(lenses.project(lens(model), POINTS), abs=1e-3)


@given(st.integers(0, 2**32))
def test_one_rotation_in_each_convention_is_the_same_rotation(seed):
    truth = Rotation.random(3, rng=seed)
    written = {
        "quaternion_xyzw": truth.as_quat(canonical=True),
        "quaternion_wxyz": np.roll(truth.as_quat(canonical=True), 1, axis=1),
        "euler_intrinsic_xyz": truth.as_euler("XYZ"),
        "euler_extrinsic_xyz": truth.as_euler("xyz"),
        "euler_intrinsic_zyx": truth.as_euler("xyz")[:, ::-1],
        "axis_angle": truth.as_rotvec(),
        "rot6d": truth.as_matrix()[:, :2].reshape(3, 6),
        "matrix": truth.as_matrix().reshape(3, 9),
    }
    for convention, rows in written.items():
        assert to_matrices(rows, convention, "rad") == pytest.approx(truth.as_matrix(), abs=1e-9)
        assert from_matrices(truth.as_matrix(), convention) == pytest.approx(rows, abs=1e-6)


def test_chains_compose_by_name_in_either_direction_and_one_that_does_not_connect_is_an_error():
    names = [("base_link", "world"), ("world", "device"), ("camera", "device")]
    turns, shifts = Rotation.random(3, rng=0), np.arange(9.0).reshape(3, 3)
    a, b, c = (Transform.of(*each) for each in zip(*zip(*names, strict=True), turns.as_matrix(), shifts, strict=True))
    frames = FrameGraph(map(FrameLink.fixed, (a, b, c)), ["tool"])

    expected = a.matrix @ b.matrix @ np.linalg.inv(c.matrix)
    assert frames.named("T_base_link_camera").matrix == pytest.approx(expected)
    assert (a @ b @ c.inverse()).name == "T_base_link_camera"
    with pytest.raises(BadDataError, match="T_world_device cannot follow T_camera_device"):
        b @ c
    with pytest.raises(BadDataError, match="No chain of transforms leads from `tool` into `world`"):
        frames.named("T_world_tool")
