"""Releases whose every frame, action and label is known."""

import io
import json
from fractions import Fraction

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from PIL import Image

from egodata_assets_tests import factories as make

HEAD, SCREEN, STATE = "observation.images.head", "observation.images.screen", "observation.state"
DEPTH, FORCE, GAZE = "observation.depth.screen", "observation.force", "observation.gaze"
CUTSCENE = (105, 106)  # ticks, whose actions are masked
# Train has ticks 100 to 159, as four episodes of 15 steps. Test has ticks 5000 to 5014.
EPISODES = [
    {"start_s": 0, "end_s": 0.5, "task": "Open the door", "outcome": "success", "takeover": 0.2},
    {"start_s": 0.5, "end_s": 1, "task": "Shut the door", "outcome": "failure", "failure_onset": 0.8},
    {"start_s": 1, "end_s": 1.5, "outcome": "unknown"},
    {"start_s": 1.5, "end_s": 2, "task": "Open the door", "outcome": "interrupted"},
]
LABELS = """start_s,end_s,text,layer,kind,objects,role,hindsight
0,0.2,reach,subtask,,,input,false
0.2,0.4,pull,subtask,,,input,false
0.5,0.7,fumble,subtask,,,target,true
0.3,,opens,event,state_change,door,,
0.8,,breaks,event,state_change,door,,
"""


def game(platform, folder):
    features = {
        STATE: {"stream": "state", "fields": ["pose"]},
        "target.x": {"stream": "state", "fields": ["pose.x"]},
        "observation.smooth": {"stream": "state", "fields": ["pose.x"], "sampling": "interpolate"},
    }
    platform.program("game", export={"features": features}, routes={"failure": ["main"], "recovered": ["main"]})

    def action(tick):
        return make.action_at(tick) | {"cutscene": tick in CUTSCENE}

    platform.ingest(make.game_session(folder / "a", 60, action=action, episodes=EPISODES), id="a")
    platform.ingest(make.game_session(folder / "b", 15, first_tick=5000, action=action), id="b")
    platform.label("a", LABELS)
    return platform.build("game")


def human(platform, folder):
    """At 30000/1001 fps, with no action and no outcome."""
    platform.program("teleop", predicts=[])
    platform.ingest(make.video(folder / "a.mp4", 45, Fraction(30000, 1001)), program="teleop", id="a")
    platform.label("a", "start_s,end_s,text,hindsight\n0,1,drop the cup,true\n")
    return platform.build("teleop")


def extended(release, into):
    """A copy whose train has depth, a sensor that it never measured, pixels, two ticks a step and a redacted frame."""
    make.writable_copy(release, into)
    root = into / "lerobot/train"
    (data,) = root.glob("data/*/*.parquet")
    table = pq.read_table(data)
    info, stats = (json.loads((root / f"meta/{name}.json").read_text()) for name in ("info", "stats"))
    steps = np.arange(len(table))

    def add(key, column, feature, valid):
        nonlocal table
        table = table.append_column(key, column).append_column(f"valid.{key}", pa.array(valid))
        info["features"] |= {key: feature, f"valid.{key}": info["features"]["valid.action"]}

    def add_vector(key, names, rows, valid=steps >= 0, **about):
        column = pa.FixedSizeListArray.from_arrays(np.float32(rows).ravel(), len(names))
        add(key, column, {"dtype": "float32", "shape": [len(names)], "names": names, "info": about}, valid)
        stats[key] = {"mean": [0] * len(names), "std": [1] * len(names), "count": [int(valid.sum())]}

    depth = np.tile(np.uint16([0, 0, 0, 1000, 1000, 3000, 3000, 3000]), (6, 1))
    Image.fromarray(depth).save(png := io.BytesIO(), "PNG")
    about = {"is_depth_map": True, "depth_unit": "mm"}
    feature = {"dtype": "image", "shape": [6, 8, 1], "names": ["height", "width", "channels"], "info": about}
    add(DEPTH, pa.array([{"bytes": png.getvalue(), "path": ""}] * len(steps)), feature, steps < 45)
    add_vector(FORCE, ["x", "y"], np.zeros((len(steps), 2)), valid=steps < 0)
    add_vector(GAZE, ["x", "y"], np.ones((len(steps), 2)), units={"x": "px", "y": "px"})
    ticks = [[n, 1, n + 0.5, 2] if n % 2 else [n, 1, 0, 0] for n in steps]
    add_vector("ticks.action", ["+0 x", "+0 key", "+1 x", "+1 key"], ticks, commands=["a", "b", "c"])
    add_vector("ticks.present", ["+0 present", "+1 present"], [[1, n % 2] for n in steps])
    redacted = f"redacted.{SCREEN}"
    table = table.set_column(table.column_names.index(redacted), redacted, pa.array(steps == 2))
    for path, content in ((root / "meta/info.json", info), (root / "meta/stats.json", stats)):
        path.unlink()
        path.write_text(json.dumps(content))
    data.unlink()
    pq.write_table(table, data)
    return into
