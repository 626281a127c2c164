"""What a user of LeRobot alone would write, with its default encoder. Each function is a process of its own."""

import json
import sys
from pathlib import Path

import av
import numpy as np
import pyarrow.parquet as pq
import yaml
from av.video.reformatter import VideoReformatter
from lerobot.datasets.lerobot_dataset import LeRobotDataset

KEY = "observation.images.head"


def _pictures(path):
    scaler = VideoReformatter()
    with av.open(str(path)) as container:
        container.streams.video[0].thread_type = "AUTO"
        for frame in container.decode(video=0):
            picture = np.zeros((480, 640, 3), np.uint8)
            picture[60:420] = scaler.reformat(frame, 640, 360, "rgb24", src_colorspace="itu709").to_ndarray()
            yield frame.time, picture


def take(folder, into):
    """Decode a take, fit it to 640×480, and add its frames."""
    features = {KEY: {"dtype": "video", "shape": (480, 640, 3), "names": ["height", "width", "channels"]}}
    dataset = LeRobotDataset.create("local/bench", 30, features, into)
    manifest = yaml.safe_load((folder / "capture.yaml").read_text())
    ends_s = [episode["end_s"] for episode in manifest["episodes"]]
    for time_s, picture in _pictures(folder / "take.mp4"):
        dataset.add_frame({KEY: picture, "task": manifest["task"]})
        if time_s + 1.5 / 30 > ends_s[0]:
            dataset.save_episode()
            ends_s.pop(0)
    dataset.finalize()


def g1(source):
    """Write the G1 episodes as two halves, and merge those. This makes an input, and is not measured."""
    from lerobot.datasets.dataset_tools import merge_datasets

    declared, camera = json.loads((source / "meta/info.json").read_text()), "observation.images.cam_high"
    features = {camera: {"dtype": "video", "shape": (240, 320, 3), "names": ["height", "width", "channels"]}}
    for key in ("observation.state", "action"):
        features[key] = {"dtype": "float32", "shape": (26,), "names": declared["features"][key]["names"][0]}
    task = json.loads((source / "meta/tasks.jsonl").read_text())["task"]
    halves = dict(zip(("first", "second"), np.array_split(range(declared["total_episodes"]), 2), strict=True))
    options = {"robot_type": declared["robot_type"], "streaming_encoding": True, "encoder_drop_on_full": False}
    for name, numbers in halves.items():
        dataset = LeRobotDataset.create(f"local/{name}", 30, features, Path(name), **options)
        for number in numbers:
            rows = pq.read_table(source / f"data/chunk-000/episode_{number:06d}.parquet").to_pylist()
            with av.open(str(source / f"videos/chunk-000/{camera}/episode_{number:06d}.mp4")) as container:
                for row, frame in zip(rows, container.decode(video=0), strict=True):
                    values = {key: np.array(row[key], np.float32) for key in ("observation.state", "action")}
                    dataset.add_frame({camera: frame.to_ndarray(format="rgb24"), "task": task, **values})
            dataset.save_episode()
        dataset.finalize()
    merge_datasets([LeRobotDataset(f"local/{name}", Path(name)) for name in halves], "local/whole", Path("whole"))


if __name__ == "__main__":
    globals()[sys.argv[1]](*map(Path, sys.argv[2:]))
