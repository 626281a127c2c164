"""What a user of LeRobot alone would write: decode, fit to 640×480, and `add_frame`."""

import sys
from pathlib import Path

import av
import numpy as np
import yaml
from av.video.reformatter import VideoReformatter
from lerobot.configs.video import RGBEncoderConfig
from lerobot.datasets.lerobot_dataset import LeRobotDataset

from benchmarks.speed.measuring import the_work

KEY = "observation.images.head"


def pictures(path):
    scaler = VideoReformatter()
    with av.open(str(path)) as container:
        container.streams.video[0].thread_type = "AUTO"
        for frame in container.decode(video=0):
            picture = np.zeros((480, 640, 3), np.uint8)
            picture[60:420] = scaler.reformat(frame, 640, 360, "rgb24", src_colorspace="itu709").to_ndarray()
            yield frame.time, picture


def write(settings, into, takes):
    fastest = {
        "streaming_encoding": True,
        "encoder_drop_on_full": False,
        "rgb_encoder": RGBEncoderConfig(vcodec="h264", preset="ultrafast", crf=23, g=2),
    }
    features = {KEY: {"dtype": "video", "shape": (480, 640, 3), "names": ["height", "width", "channels"]}}
    dataset = LeRobotDataset.create("local/bench", 30, features, into, **(fastest if settings == "fastest" else {}))
    for take in takes:
        manifest = yaml.safe_load((take / "capture.yaml").read_text())
        ends_s = [each["end_s"] for each in manifest["episodes"]]
        for time_s, picture in pictures(take / "take.mp4"):
            dataset.add_frame({KEY: picture, "task": manifest["task"]})
            if time_s + 1.5 / 30 > ends_s[0]:
                dataset.save_episode()
                ends_s.pop(0)
    dataset.finalize()


if __name__ == "__main__":
    with the_work():
        write(sys.argv[1], Path(sys.argv[2]), list(map(Path, sys.argv[3:])))
