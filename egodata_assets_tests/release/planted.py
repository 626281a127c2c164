"""One small release in every format, with a truth planted in each of its parts."""

import json

import numpy as np
from PIL import Image

from egodata_assets_tests import factories as make

SCREEN, CHASE, DEPTH = "observation.images.screen", "observation.images.chase", "observation.depth.screen"
STATE = "observation.state"
FORMATS = ("groot", "rlds", "parquet")
CUTSCENE = range(106, 109)  # ticks on which the action is not the player's
# Each episode's id, ticks, task and outcome. Frame 3 is no keyframe.
TRAIN = [("a.000", range(103, 115), "Dock", "success"), ("a.001", range(115, 130), "Sail «über»", "interrupted")]
TEST = [("b.000", range(5000, 5010), "Row", "success")]


def depth_at(tick):
    """In millimetres, at half the camera's size."""
    return (tick + np.arange(48 * 64).reshape(48, 64)).astype(np.uint16)


def session(folder, first_tick, ticks, episodes):
    played = range(first_tick, first_tick + ticks)
    make.game_session(
        folder, ticks, first_tick=first_tick, episodes=episodes, views={"chase": "chase.mp4"}, depth={"path": "range"}
    )
    make.video(folder / "chase.mp4", ticks, first=first_tick + 20000)
    make.write_rows(
        folder / "state.jsonl", [{"tick": t, "pose": {"x": t, "y": t % 7}, "cutscene": t in CUTSCENE} for t in played]
    )
    (folder / "range").mkdir()
    for number, tick in enumerate(played):
        Image.fromarray(depth_at(tick)).save(folder / f"range/{number}.png")
    return folder


def release(platform, folder):
    export = {
        "features": {STATE: {"stream": "state", "fields": ["pose"]}},
        "depth": {"screen": {"stream": "depth", "metres_per_unit": 0.001}},
        "groot": {"action_horizon": 4},
        "video_file_mb": 0.02,
    }
    platform.program("game", export=export, license="CC-BY-4.0", controller="Keys at 30 Hz")
    for name, first, ticks, episodes in (("a", 100, 30, TRAIN), ("b", 5000, 10, TEST)):
        stated = [
            {
                "start_s": round((own.start - first) / 30, 4),
                "end_s": round((own.stop - first) / 30, 4),
                "task": task,
                "outcome": outcome,
            }
            for _, own, task, outcome in episodes
        ]
        state = platform.ingest(session(folder / name, first, ticks, stated), id=name, contributor=f"Player {name}")
        assert not state.disposition.holds, state.reason
    return platform.build("game", formats=FORMATS)


def edit_json(path, edit):
    edit(values := json.loads(path.read_text()))
    path.write_text(json.dumps(values))
