"""Short, small clips of the real samples with their sensors, and the encoders that faults are planted through."""

import os
from dataclasses import dataclass
from functools import cached_property
from itertools import cycle, islice
from pathlib import Path

import av
import numpy as np
import polars as pl
import yaml

from egodata_assets_tests import factories as make

SAMPLES = Path(os.environ.get("EGODATA_SAMPLES") or Path(__file__).parents[2] / "shared/samples")
FPS, WIDTH, FRAMES, GOP = 30, 256, 120, 48


@dataclass(frozen=True)
class Encoding:
    codec: str
    crf: int

    def __str__(self):
        return f"{self.codec} crf {self.crf}"

    @property
    def options(self):
        own = {
            "libx264": {"preset": "veryfast", "threads": "1"},
            "libx265": {"preset": "superfast", "x265-params": "log-level=none:pools=none:frame-threads=1"},
            "libsvtav1": {"preset": "10", "svtav1-params": "lp=1"},
        }
        return own[self.codec] | {"crf": str(self.crf), "g": str(GOP)}


ORDINARY = (Encoding("libx264", 23), Encoding("libx265", 28), Encoding("libsvtav1", 35))  # each encoder's default
LOW = (Encoding("libx264", 35), Encoding("libx265", 38), Encoding("libsvtav1", 55))


@dataclass(frozen=True)
class Clip:
    name: str
    video: str
    first: int = 0  # the frame of the video at which it begins
    sensor: str | None = None  # a gyro's log, or an episode's table of joints
    gyro_offset_s: float = 0
    true_hz: int = FPS

    @cached_property
    def pictures(self):
        """A video that is too short plays forwards and backwards."""
        with av.open(str(SAMPLES / self.video)) as container:
            frames = islice(container.decode(video=0), self.first, self.first + FRAMES)
            small = [
                frame.to_ndarray(
                    format="rgb24",
                    width=WIDTH,
                    height=round(WIDTH * frame.height / frame.width / 8) * 8,
                    interpolation="AREA",
                )
                for frame in frames
            ]
        return list(islice(cycle([*small, *small[-2:0:-1]]), FRAMES))

    def table(self):
        """Returns the sensor's rows, with `t` in seconds on the camera's clock, and its manifest entry."""
        path = SAMPLES / self.sensor
        if path.suffix == ".parquet":
            joints = np.array(pl.read_parquet(path)["observation.state"].to_list())[self.first : self.first + FRAMES]
            columns = {f"joint_{number}": values for number, values in enumerate(joints.T)}
            return {"t": np.arange(len(joints)) / FPS} | columns, {"kind": "state"}
        lines = [line.split(",") for line in path.read_text().splitlines()]
        start = next(number for number, line in enumerate(lines) if line[0] == "t")
        scale = {line[0][0]: float(line[1]) for line in lines[:start] if line[0].endswith("scale")}
        values = np.array(lines[start + 1 :], float).T
        columns = {name: column * scale[name[0]] for name, column in zip(lines[start], values, strict=True)}
        columns["t"] += self.gyro_offset_s
        columns = {name: column[columns["t"] < FRAMES / FPS] for name, column in columns.items() if name[0] != "a"}
        return columns, {"kind": "imu", "units": dict.fromkeys(("gx", "gy", "gz"), "rad/s")}


def _g1(episode, first):
    name = f"episode_{episode:06d}"
    video = f"robot/g1_bottle_40/videos/chunk-000/observation.images.cam_high/{name}.mp4"
    return Clip(f"G1 episode {episode}", video, first, f"robot/g1_bottle_40/data/chunk-000/{name}.parquet", true_hz=15)


def _simulated(episode, first):
    name = f"episode_{episode:06d}"
    video = f"robot/groot_v20/videos/chunk-000/observation.images.ego_view/{name}.mp4"
    return Clip(f"simulated GR1 episode {episode}", video, first, f"robot/groot_v20/data/chunk-000/{name}.parquet")


# The gates' constants were chosen on the first set. The docs report the second.
TUNING = (
    Clip("Neon, head-worn", "headworn/neon/scene.mp4", 0, "headworn/neon/imu.gcsv", 0.0568),
    Clip("GoPro HERO7", "gopro/hero7.mp4", 100),
    _g1(1, 60),
    _g1(2, 0),
    _simulated(0, 20),
)
HELD_OUT = (
    Clip("GoPro on a gimbal", "gopro/karma.mp4", 120),
    Clip("phone, nearly still", "phone/variable_rate.mov"),
    Clip("phone, panning", "phone/rotated.mp4"),
    _g1(17, 40),
    _g1(33, 100),
    _simulated(3, 60),
)


def write_take(folder, pictures=None, encoding=None, sensor=None):
    """Writes a capture of these pictures, and of the sensor that `Clip.table` gave. Either may be absent."""
    folder.mkdir(parents=True)
    streams = {}
    if pictures:
        options = {"codec": encoding.codec, "options": encoding.options, "size": pictures[0].shape[1::-1]}
        make.video(folder / "take.mp4", len(pictures), FPS, draw=pictures.__getitem__, **options)
        streams["head"] = {"path": "take.mp4", "clock": "rig"}
    if sensor:
        columns, entry = sensor
        pl.DataFrame(columns).write_parquet(folder / "sensor.parquet")
        streams["sensor"] = entry | {"path": "sensor.parquet", "clock": "rig", "time": {"column": "t", "unit": "s"}}
    (folder / "capture.yaml").write_text(yaml.safe_dump({"program": "bench", "streams": streams}))
