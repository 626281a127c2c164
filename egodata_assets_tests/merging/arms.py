"""Demonstrations of a small arm, and LeRobot datasets of them in the ways that people record them."""

from dataclasses import dataclass

import cv2
import numpy as np

from egodata_assets.curation.merging.joints import Joints
from egodata_assets_tests.sources.lerobot_sets import CAMERA, FPS, Draft, vector

PLAIN = ("shoulder_pan", "shoulder_lift", "elbow_flex", "wrist_flex", "wrist_roll", "gripper")
NEW, OLD = tuple(f"{name}.pos" for name in PLAIN), tuple(f"main_{name}" for name in PLAIN)
MODEL = ("Rotation", "Pitch", "Elbow", "Wrist_Pitch", "Wrist_Roll", "Jaw")
MOTORS = tuple(f"motor_{number}" for number in range(6))
REST, REACH = np.array([0, -98, 92, 70, -8, 2.0]), np.array([35, 25, -20, 40, -45, 42.0])
TO_RADIANS = np.array([np.pi / 180] * 5 + [1])


def demonstrations(seed, count=4, steps=60, reach=REACH, idle=0):
    """Each rests for `idle` steps, reaches out and comes back. The arm is in degrees, and the gripper in percent."""
    random, episodes = np.random.default_rng(seed), []
    for _ in range(count):
        out = np.sin(np.linspace(0, np.pi, steps + random.integers(8)))[:, None] ** np.array([1, 2, 2, 3, 2, 4])
        moving = REST + out * (reach - REST) * random.uniform(0.92, 1.08, 6)
        episodes.append(np.vstack([np.tile(REST, (idle, 1)), moving]))
    return episodes


def joints(dataset, episodes, names=NEW, task="Pick the cube"):
    rows = tuple(each.astype(np.float32).astype(np.float64) for each in episodes)
    return Joints(dataset, tuple(names), rows, (None,) * len(names), frozenset([task]))


def scenery(seed):
    noise = np.random.default_rng(seed).integers(30, 226, (16, 20, 3), np.uint8)
    return cv2.resize(noise, (160, 128), interpolation=cv2.INTER_CUBIC)


def picture(scene, pose, is_on_the_wrist, size=(64, 48)):
    """A wrist camera sees its scenery slide by. A fixed one sees a small arm move in front of it."""
    across, down = (np.clip((pose[:2] - REST[:2]) / (REACH - REST)[:2], 0, 1.1) * (50, 40)).astype(int)
    seen = scene[down : down + 72, across : across + 96] if is_on_the_wrist else scene[:72, :96].copy()
    if not is_on_the_wrist:
        seen[down : down + 14, across : across + 14] = 235
    return cv2.resize(seen, size, interpolation=cv2.INTER_AREA)


@dataclass
class Recorded:
    """A dataset on disk, with its true states and actions in degrees."""

    root: object
    states: list
    actions: list


def record(root, episodes, names=NEW, cameras=None, *, scale=1, order=range(6), fps=FPS, size=(64, 48), **options):
    """`cameras` gives each camera's scenery by a seed. That of a wrist camera is negative."""
    info = {"fps": fps, "robot_type": options.pop("robot_type", "so101_follower")}
    draft = Draft(lengths=tuple(map(len, episodes)), tasks=("Pick the cube",) * 2, info=info, **options)
    actions = [np.vstack([rows[1:], rows[-1:]]) + 0.3 for rows in episodes]
    poses, listed = np.concatenate(episodes), [names[column] for column in order]
    for key, values in (("observation.state", poses), ("action", np.concatenate(actions))):
        draft.add(key, (values * scale)[:, list(order)].tolist().__getitem__, vector(6, listed))
    draft.add("timestamp", lambda number: draft.rows[number]["frame_index"] / fps)
    draft.add("task_index", lambda _: 0)
    draft.tasks, videos, pointers = draft.tasks[:1], draft.videos, [dict(row) for row in draft.episodes]
    draft.remove(CAMERA)
    draft.episodes = [{key: value for key, value in row.items() if CAMERA not in key} for row in pointers]
    for camera, seed in (cameras or {}).items():
        key, scene = f"observation.images.{camera}", scenery(abs(seed))
        draft.features[key] = {"dtype": "video", "shape": [size[1], size[0], 3], "names": None}
        for row, own in zip(draft.episodes, pointers, strict=True):
            row |= {name.replace(CAMERA, key): value * FPS / fps for name, value in own.items() if CAMERA in name}
        for name, video in videos.items():
            shown = [picture(scene, pose, seed < 0, size) for pose in poses[video.get("first", 0) :][: video["frames"]]]
            draft.videos[name.replace(CAMERA, key)] = video | {"fps": fps, "size": size, "draw": shown.__getitem__}
    return Recorded(draft.write(root), episodes, actions)
