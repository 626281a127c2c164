"""Poses and transforms: their conventions, and the chains between frames."""

import numpy as np
import pytest
import yaml
from scipy.spatial.transform import Rotation

from egodata_assets.core.geometry import cameras
from egodata_assets_tests import factories as make
from egodata_assets_tests.capture.test_time import view_of
from egodata_assets_tests.capture.test_views import feature, with_table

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
    state = platform.run_gates(make.capture_folder(tmp_path / "c", {"geometry": geometry}))
    assert says in state.reason if says else state.disposition == "accept"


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
