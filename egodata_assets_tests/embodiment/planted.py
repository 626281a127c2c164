"""A hand's pick and place as a moving head sees it, and kinematics worked out from the URDF alone."""

from dataclasses import dataclass
from functools import cache
from importlib.metadata import distribution
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import polars as pl
from scipy.spatial import ConvexHull, KDTree
from scipy.spatial.transform import Rotation

from egodata_assets_tests import factories as make

SHARE = Path(distribution("example-robot-data").locate_file("cmeel.prefix/share"))
POINTS = {"wrist": "wrist", "thumb": "thumb_tip", "index": "index_tip", "confidence": "score"}
T_BASE_WORLD = {
    "unit": "m",
    "translation": [0.3, -1.0, -0.7],
    "rotation": [0, 0, 40],
    "convention": "axis_angle",
    "angle_unit": "deg",
}
STEPS = 120


@dataclass(frozen=True)
class Arm:
    urdf: str
    tool: str
    joints: tuple
    pick: tuple
    place: tuple
    lift_m: float


ARMS = {
    "so101": Arm(
        "so_arm_description/urdf/so101.urdf",
        "gripper_frame_link",
        ("shoulder_pan", "shoulder_lift", "elbow_flex", "wrist_flex", "wrist_roll", "gripper"),
        (0.22, -0.08, 0.03),
        (0.20, 0.10, 0.03),
        0.05,
    ),
    "panda": Arm(
        "panda_description/urdf/panda.urdf",
        "panda_hand_tcp",
        (*(f"panda_joint{n}" for n in range(1, 8)), "panda_finger_joint1"),
        (0.50, -0.15, 0.04),
        (0.45, 0.20, 0.04),
        0.15,
    ),
}


def eased(knots):
    """From each knot to the next in equal times, at rest on each."""
    knots, at = np.array(knots, float).reshape(len(knots), -1), np.linspace(0, len(knots) - 1 - 1e-9, STEPS)
    first, share = at.astype(int), (1 - np.cos(np.pi * (at % 1)))[:, None] / 2
    return knots[first] + share * (knots[first + 1] - knots[first])


def pick_and_place(robot):
    """In the robot's base: where the fingertips meet, and how wide the object between them may be."""
    arm, up = ARMS[robot], np.array([0, 0, ARMS[robot].lift_m])
    path = eased(
        [arm.pick + up, arm.pick, arm.pick, arm.pick + up, arm.place + up, arm.place, arm.place, arm.place + up]
    )
    return path, eased([0.06, 0.06, 0.02, 0.02, 0.02, 0.02, 0.06, 0.06])[:, 0]


def matrix(rotation, translation):
    found = np.eye(4)
    found[:3, :3], found[:3, 3] = rotation.as_matrix(), translation
    return found


def head_at(seconds):
    turn = Rotation.from_euler(
        "zyx", [0.5 * np.sin(2.1 * seconds), 0.9 + 0.2 * np.sin(3.3 * seconds), 0.1 * np.cos(seconds)]
    )
    return turn, np.array([0.4, 0.8, 1.3]) + 0.06 * np.sin(seconds * np.array([1.7, 2.9, 0.8]))


def take(folder, path, widths_m, untracked=(), scores=None, pose_hz=200, **keys):
    """The hand points down, leaning a little away from the robot. The head's pose is not on the hand's moments."""
    outward = path * [1, 1, 0] / np.linalg.norm(path[:, :2], axis=1, keepdims=True)
    approach, across = 0.2 * outward + [0, 0, -1], np.cross([0, 0, 1], outward)
    gaps = (widths_m[:, None] + 0.015) * across / 2
    in_base = {"wrist": path - 0.12 * approach, "thumb_tip": path - gaps, "index_tip": path + gaps}
    into_world = np.linalg.inv(matrix(Rotation.from_rotvec([0, 0, 40], degrees=True), T_BASE_WORLD["translation"]))
    seconds = np.arange(len(path)) / 30
    into_device = np.array([np.linalg.inv(matrix(*head_at(each))) @ into_world for each in seconds])
    hand = {"t": seconds, "score": np.full(len(path), 0.9) if scores is None else scores}
    for name, points in in_base.items():
        seen = np.einsum("nij,nj->ni", into_device[:, :3, :3], points) + into_device[:, :3, 3]
        seen[list(untracked)] = np.nan
        hand |= {f"{name}_{axis}": 1000 * column for axis, column in zip("xyz", seen.T, strict=True)}
    moments = np.arange(-0.013, seconds[-1] + 0.2, 1 / pose_hz)
    poses = [[t, *place, *turn.as_quat()] for t in moments for turn, place in [head_at(t)]]
    table = {"time": {"column": "t", "unit": "s"}, "clock": "head", "origin": "estimate"}
    streams = {
        "head": "take.mp4",
        "hand": table
        | {"path": "hand.csv", "kind": "hands", "frame": "device", "units": {n: "mm" for n in hand if "_" in n}},
        "pose": table
        | {"path": "pose.csv", "kind": "pose", "frame": "T_world_device", "units": dict.fromkeys("xyz", "m")},
    }
    manifest = {
        "streams": streams,
        "geometry": {"transforms": {"T_base_world": T_BASE_WORLD}},
        "task": "Move the block",
    }
    make.capture_folder(
        folder, manifest | keys, frames=len(path), size=(64, 48), first=int(abs(path.sum()) * 100) % 50000
    )
    pl.DataFrame(hand).write_csv(folder / "hand.csv")
    pl.DataFrame(poses, ["t", "x", "y", "z", "qx", "qy", "qz", "qw"], orient="row").write_csv(folder / "pose.csv")
    return folder


def program(platform, robot, name="ego", **transfer):
    keys = {"route": "retargeting", "embodiment": robot, "points": POINTS} | transfer
    platform.program(name, transfer=keys, export={"width": 64, "height": 48}, privacy={"redact": []})


@cache
def urdf(robot):
    return ElementTree.parse(SHARE / "example-robot-data/robots" / ARMS[robot].urdf).getroot()


def origin_of(element):
    origin = element.find("origin")
    xyz, rpy = (
        np.array(("0 0 0" if origin is None else origin.get(n, "0 0 0")).split(), float) for n in ("xyz", "rpy")
    )
    return matrix(Rotation.from_euler("xyz", rpy), xyz)


def link_pose(robot, link, values):
    joint = next((each for each in urdf(robot).findall("joint") if each.find("child").get("link") == link), None)
    if joint is None:
        return np.eye(4)
    moved = np.eye(4)
    if joint.get("type") != "fixed":
        joints = ARMS[robot].joints
        value = values[joints.index(joint.get("name")) if joint.get("name") in joints else -1]
        along = value * np.array(joint.find("axis").get("xyz").split(), float)
        is_turning = joint.get("type") == "revolute"
        moved = matrix(Rotation.from_rotvec(along * is_turning), along * (not is_turning))
    return link_pose(robot, joint.find("parent").get("link"), values) @ origin_of(joint) @ moved


def limits(robot):
    """For each joint: its least, its most and its speed."""
    stated = {each.get("name"): each.find("limit") for each in urdf(robot).findall("joint")}
    return np.array(
        [[float(stated[name].get(n)) for n in ("lower", "upper", "velocity")] for name in ARMS[robot].joints]
    )


@cache
def corners(robot):
    """Of each moving link's solids, in its own frame."""
    found, moving = {}, {each.find("child").get("link") for each in urdf(robot).findall("joint")}
    for link in (each for each in urdf(robot).findall("link") if each.get("name") in moving):
        for solid in link.findall("collision"):
            shape = solid.find("geometry")[0]
            if shape.tag == "box":
                points = np.array(shape.get("size").split(), float) * (np.indices((2, 2, 2)).reshape(3, -1).T - 0.5)
            else:
                data = (SHARE / shape.get("filename").removeprefix("package://")).read_bytes()
                points = np.frombuffer(data, [("", "3f4"), ("corners", "(3,3)f4"), ("", "u2")], offset=84)[
                    "corners"
                ].reshape(-1, 3)
            points = points[ConvexHull(points).vertices] @ origin_of(solid)[:3, :3].T + origin_of(solid)[:3, 3]
            found[link.get("name")] = np.vstack([found.get(link.get("name"), np.zeros((0, 3))), points])
    return found


def in_so101_tool(link, points, jaw):
    values = [0, 0, 0, 0, 0, jaw]
    pose = np.linalg.inv(link_pose("so101", ARMS["so101"].tool, values)) @ link_pose("so101", link, values)
    return points @ pose[:3, :3].T + pose[:3, 3]


@cache
def so101_tip(link):
    reach = in_so101_tool(link, corners("so101")[link], -0.17)[:, 2]
    return corners("so101")[link][reach > reach.max() - 0.003]


@cache
def jaw_gap(jaw):
    """Between the SO-101's tips, by its meshes."""
    fixed, moving = (in_so101_tool(link, so101_tip(link), jaw) for link in ("gripper_link", "moving_jaw_so101_v1_link"))
    return KDTree(fixed).query(moving)[0].min()


def between_fingers(robot, values):
    """The SO-101's tool frame is on the face of its fixed finger."""
    aside = -jaw_gap(values[-1]) / 2 if robot == "so101" else 0
    return (link_pose(robot, ARMS[robot].tool, values) @ [aside, 0, 0, 1])[:3]


def lowest(robot, values):
    poses = {link: link_pose(robot, link, values) for link in corners(robot)}
    return min((points @ poses[link][2, :3] + poses[link][2, 3]).min() for link, points in corners(robot).items())
