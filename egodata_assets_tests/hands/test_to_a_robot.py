"""A hand in the picture of a fixed or tracked camera, as SO-101 actions."""

import numpy as np
import polars as pl
import pytest
from scipy.spatial.transform import Rotation

from egodata_assets_tests import factories as make
from egodata_assets_tests.embodiment.planted import between_fingers
from egodata_assets_tests.hands import planted

STEPS = 8
# The camera is beyond the hand and looks back along the base's x, so the picture's right is the base's y.
T_BASE_CAMERA = np.array([[0, 0, -1, 0.67], [1, 0, 0, 0], [0, -1, 0, 0.15]])
POINTS = planted.hands_at(np.linspace((0, -0.06, 0.45), (0.02, -0.06, 0.45), STEPS), turn=(-90, 0, 0))
GRASPS = POINTS[:, [4, 8]].mean(axis=1) @ T_BASE_CAMERA[:, :3].T + T_BASE_CAMERA[:, 3]


def program(platform, **transforms):
    stated = {name: {"unit": "m", "matrix": matrix.tolist()} for name, matrix in transforms.items()}
    transfer = {"route": "retargeting", "embodiment": "so101", "transforms": stated, "within_deg": 60}
    planted.program(platform, transfer=transfer, split={"shares": {"train": 1, "validation": 0, "test": 0}})


def test_a_fixed_camera_gives_actions_that_are_flagged_exported_and_shown(platform, egodata, tmp_path):
    from rerun.experimental import RrdReader

    program(platform, T_base_camera=T_BASE_CAMERA)
    planted.take(tmp_path / "in", POINTS, confidence=np.where(np.arange(STEPS) == 3, 0.2, 0.9))

    state = planted.ingest(platform, tmp_path / "in", camera_fov_deg="90")

    assert state.reason is None
    steps, names = planted.columns(platform, state), state.layout.features["retargeting.flags"].names
    flagged = {name: np.flatnonzero(on).tolist() for name, on in zip(names, steps["retargeting.flags"].T, strict=True)}
    assert (flagged["uncertain_depth"], flagged["uncertain_contact"]) == ([*range(STEPS)], [3])
    assert np.array([between_fingers("so101", row) for row in steps["action"]]) == pytest.approx(GRASPS, abs=0.01)
    release = platform.build("hands", formats=("groot",))
    (table,) = platform.folder(release).glob("groot/train/data/*/*.parquet")
    assert pl.read_parquet(table)["observation.hands.right.wrist"].to_numpy() == pytest.approx(POINTS[1:, 0], abs=0.005)
    written = egodata("view", state.episodes[0].id, "--out", tmp_path / "a.rrd", "--json").json["path"]
    shown = {str(chunk.entity_path) for chunk in RrdReader(written).stream()}
    assert shown >= {"/cameras/observation.images.head/right_hand", "/hands/right", "/scene/hand/thumb"}


def test_a_tracked_cameras_own_motion_is_taken_out(platform, tmp_path):
    program(platform, T_base_world=np.eye(4)[:3])
    shifts = np.outer(np.arange(STEPS), (0.01, 0, 0))
    planted.take(tmp_path / "in", POINTS - shifts[:, None], pan=lambda frame: 2 * frame)
    turn = Rotation.from_matrix(T_BASE_CAMERA[:, :3]).as_quat()
    poses = [[n / 30, *T_BASE_CAMERA @ [*shift, 1], *turn] for n, shift in enumerate(shifts)]
    pl.DataFrame(poses, ["t", *"xyz", "qx", "qy", "qz", "qw"], orient="row").write_csv(tmp_path / "in/pose.csv")
    pose = {"path": "pose.csv", "kind": "pose", "frame": "T_world_camera", "units": dict.fromkeys("xyz", "m")}
    pose |= {"time": {"column": "t", "unit": "s"}, "clock": "head"}
    make.with_manifest(tmp_path / "in", streams={"head": "take.mp4", "hands": "take.hands.npz", "pose": pose})

    state = planted.ingest(platform, tmp_path / "in", camera_fov_deg="90")

    assert planted.check(state, "retargetable").message.endswith("follows head.")
    assert planted.columns(platform, state)["retargeting.motion"][:, :3] == pytest.approx(GRASPS, abs=0.005)


@pytest.mark.parametrize(
    ("pan", "keys", "says"),
    [
        (lambda frame: 3 * min(frame, STEPS - 1 - frame), {"camera_fov_deg": "90"}, "The camera moves"),
        (lambda frame: 3 * frame, {"camera_fov_deg": "90", "camera_fixed": "true"}, "The camera moves"),
        (lambda frame: 0, {}, "camera_fov_deg"),
    ],
    ids=["moves and comes back", "is only said to be fixed", "no lens"],
)
def test_a_take_whose_hand_has_no_place_in_the_room_is_refused_with_the_reason(platform, tmp_path, pan, keys, says):
    program(platform, T_base_camera=T_BASE_CAMERA)
    planted.take(tmp_path / "in", POINTS, pan=pan)
    check = planted.check(platform.run_gates(tmp_path / "in", program="hands", **keys), "retargetable")
    assert check.disposition == "quarantine"
    assert says in check.message
