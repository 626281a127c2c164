"""Two LeRobot v2.1 datasets of a drawn arm, which differ as two people's datasets do."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from egodata_assets.sources.recorders.practice.drawing import Image, path_through, stroke, surface, write_video

EPISODES, RATE_HZ, WIDTH, HEIGHT = 6, 15, 320, 240
JOINTS = ("shoulder_lift", "elbow_flex", "wrist_flex", "gripper")
_SHOULDER, _LINKS_PX, _TABLE_Y, _BOWL_X = np.array([50.0, 170.0]), (120, 120, 42), 200, 250
_OPEN_RAD, _CLOSED_RAD = 0.9, 0.35
_DATA = "data/chunk-{episode_chunk:03d}/episode_{episode_index:06d}.parquet"
_VIDEO = "videos/chunk-{episode_chunk:03d}/{video_key}/episode_{episode_index:06d}.mp4"


@dataclass(frozen=True)
class Owner:
    """One person's names and units, and the episodes that go wrong for them."""

    name: str
    camera: str
    joint_name: str
    units_per_rad: float
    task: str
    seed: int
    waits: int
    stalls: int | None = None
    never_grasps: int | None = None


OWNERS = (
    Owner("ann", "front", "{}.pos", 180 / np.pi, "put the cube in the bowl", seed=1, waits=1, stalls=3),
    Owner("ben", "laptop", "main_{}", 1, "Put the cube in the bowl.", seed=2, waits=4, never_grasps=2),
)


def write_datasets(folder: Path) -> None:
    """Write a dataset for each owner into `folder`."""
    for owner in OWNERS:
        _write_dataset(folder / owner.name, owner)


def _write_dataset(root: Path, owner: Owner) -> None:
    camera = f"observation.images.{owner.camera}"
    lengths: list[int] = []
    for episode in range(EPISODES):
        random = np.random.default_rng([owner.seed, episode])
        cube_x = random.uniform(120, 185)
        action = _commands(cube_x, random, waits=episode == owner.waits, grasps=episode != owner.never_grasps)
        state = _follow(action, random, stalls=episode == owner.stalls)
        frame = np.arange(len(state))
        columns = {
            "observation.state": list((state * owner.units_per_rad).astype(np.float32)),
            "action": list((action * owner.units_per_rad).astype(np.float32)),
            "timestamp": (frame / RATE_HZ).astype(np.float32),
            "frame_index": frame,
            "episode_index": np.full_like(frame, episode),
            "index": frame + sum(lengths),
            "task_index": np.zeros_like(frame),
        }
        table = root / _DATA.format(episode_chunk=0, episode_index=episode)
        table.parent.mkdir(parents=True, exist_ok=True)
        pq.write_table(pa.table(columns), table)
        video = root / _VIDEO.format(episode_chunk=0, video_key=camera, episode_index=episode)
        write_video(video, _frames(state, cube_x, random), WIDTH, HEIGHT, RATE_HZ)
        lengths.append(len(state))
    _write_metadata(root / "meta", owner, camera, lengths)


def _commands(cube_x: float, random: np.random.Generator, *, waits: bool, grasps: bool) -> NDArray[Any]:
    """Return the joint targets, in radians, that take the cube to the bowl."""
    grip, low = _CLOSED_RAD if grasps else _OPEN_RAD, _TABLE_Y - 10
    start, high, bowl_x = random.uniform((110, 80), (150, 110)), random.uniform(95, 135), random.normal(_BOWL_X, 3)
    places = [(*start, _OPEN_RAD)] * 2 + [(cube_x, low, _OPEN_RAD), (cube_x, low, grip), (cube_x + 25, high, grip)]
    places += [(bowl_x, low - 16, grip), (bowl_x, low - 16, _OPEN_RAD), *[(bowl_x - 30, high, _OPEN_RAD)] * 2]
    moves_s = np.array([0.9, 0.4, 0.8, 0.9, 0.4, 0.6]) * random.uniform(0.8, 1.2, 6)
    x, y, gripper = path_through(places, [2.5 if waits else 0.2, *moves_s, 0.3], RATE_HZ).T
    across, up = x - _SHOULDER[0], _SHOULDER[1] - y + _LINKS_PX[2]
    bend = np.arccos(np.hypot(across, up) / (_LINKS_PX[0] + _LINKS_PX[1]))
    shoulder, elbow = np.arctan2(up, across) + bend, -2 * bend
    return np.column_stack([shoulder, elbow, -np.pi / 2 - shoulder - elbow, gripper])  # the gripper points down


def _follow(action: NDArray[Any], random: np.random.Generator, *, stalls: bool) -> NDArray[Any]:
    """Return the positions of motors that lag behind their targets."""
    state = action.copy()
    for step in range(1, len(state)):
        state[step] = state[step - 1] + 0.7 * (action[step - 1] - state[step - 1])
    state += random.normal(0, 0.0005, state.shape)
    if stalls:
        state[2 * RATE_HZ : 3 * RATE_HZ + 5, 1] = state[2 * RATE_HZ, 1]
    return state


def _towards(angle_rad: float) -> NDArray[Any]:
    return np.array([np.cos(angle_rad), -np.sin(angle_rad)])


def _frames(state: NDArray[Any], cube_x: float, random: np.random.Generator) -> Iterator[Image]:
    room = surface(WIDTH, HEIGHT, (196, 208, 218), np.random.default_rng(0))
    room[_TABLE_Y:] = surface(WIDTH, HEIGHT - _TABLE_Y, (168, 122, 80), np.random.default_rng(0))
    stroke(room, [_SHOULDER, (_SHOULDER[0], _TABLE_Y - 6)], (55, 60, 70), 26)
    cube, is_held = np.array([cube_x, _TABLE_Y - 10.0]), False
    for *arm, gripper in state:
        angles = np.cumsum(arm)
        links = [length * _towards(angle) for length, angle in zip(_LINKS_PX, angles, strict=True)]
        shoulder, elbow, wrist, tip = np.cumsum([_SHOULDER, *links], axis=0)
        is_held = gripper < 0.5 and (is_held or bool(np.linalg.norm(tip - cube) < 12))
        cube = tip if is_held else np.array([cube[0], min(cube[1] + 8, _TABLE_Y - 10)])
        image = cv2.add(room, random.integers(0, 4, room.shape, np.uint8))  # a sensor's noise
        cv2.rectangle(image, (cube - 9).astype(int).tolist(), (cube + 9).astype(int).tolist(), (210, 50, 45), -1)
        cv2.ellipse(image, (_BOWL_X, _TABLE_Y - 22), (32, 24), 0, 0, 180, (50, 110, 180), -1, cv2.LINE_AA)
        stroke(image, [shoulder, elbow, wrist], (240, 165, 40), 13)
        for side in (-1, 1):
            stroke(image, [wrist, wrist + 44 * _towards(angles[2] + side * gripper * 0.7)], (55, 60, 70), 5)
        for joint in (shoulder, elbow, wrist):
            stroke(image, [joint, joint], (55, 60, 70), 17)
        yield image


def _write_metadata(meta: Path, owner: Owner, camera: str, lengths: list[int]) -> None:
    joints = {"dtype": "float32", "shape": [len(JOINTS)], "names": [owner.joint_name.format(name) for name in JOINTS]}
    counters = ("frame_index", "episode_index", "index", "task_index")
    info = {
        "codebase_version": "v2.1",
        "robot_type": "drawn_arm",
        "fps": RATE_HZ,
        "total_episodes": len(lengths),
        "total_frames": sum(lengths),
        "total_tasks": 1,
        "chunks_size": 1000,
        "splits": {"train": f"0:{len(lengths)}"},
        "data_path": _DATA,
        "video_path": _VIDEO,
        "features": {
            "observation.state": joints,
            "action": joints,
            camera: {"dtype": "video", "shape": [HEIGHT, WIDTH, 3], "names": ["height", "width", "channels"]},
            "timestamp": {"dtype": "float32", "shape": [1], "names": None},
            **{name: {"dtype": "int64", "shape": [1], "names": None} for name in counters},
        },
    }
    episodes = [{"episode_index": n, "tasks": [owner.task], "length": length} for n, length in enumerate(lengths)]
    meta.mkdir()
    (meta / "info.json").write_text(json.dumps(info, indent=2))
    (meta / "tasks.jsonl").write_text(json.dumps({"task_index": 0, "task": owner.task}) + "\n")
    (meta / "episodes.jsonl").write_text("".join(json.dumps(episode) + "\n" for episode in episodes))
