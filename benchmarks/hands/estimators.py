"""Runs each estimator on one camera of a recording."""

import json
import subprocess
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl

from egodata_assets.analyzers.base import Camera
from egodata_assets.analyzers.hands.analyzer import Hands
from egodata_assets.analyzers.hands.columns import SIDES, confidence_column, joint_columns, pixel_columns
from egodata_assets.analyzers.runner import CameraRunner, Job
from egodata_assets.core.geometry.framing import even
from egodata_assets.core.media.fit import FrameResizer
from egodata_assets.core.models.registry import find_model
from egodata_assets.core.records.streams import Picture
from egodata_assets.sources.readers import reader_for

PEER_PYTHON = Path(__file__).parents[2] / ".tools/mediapipe/bin/python"


@dataclass
class Footage:
    path: Path
    label: str
    picture: Picture
    times_s: list[float]

    def frames(self):
        return reader_for(self.path.name).frames(self.path, self.label)

    def upright(self, size, wanted=None):
        """Yields the wanted frames, or all, as RGB."""
        with tempfile.TemporaryDirectory() as scratch:
            resizer = FrameResizer(self.picture, *size, Path(scratch))
            for index, frame in enumerate(self.frames()):
                if wanted is None or index in wanted:
                    yield resizer.fit(frame).to_ndarray(format="rgb24")


@dataclass
class Seen:
    side: str
    pixels: np.ndarray
    joints_m: np.ndarray


@dataclass
class Estimate:
    frames: list[list[Seen]]
    cpu_s: float  # without decoding


def cameras_in(path):
    with tempfile.TemporaryDirectory() as scratch:
        reading, cameras = reader_for(path.name).read(path, Path(scratch)), []
        for stream in (stream for stream in reading.streams if stream.picture and stream.samples):
            times_ns = pl.read_parquet(Path(scratch) / stream.table)["time_ns"]
            cameras.append(Footage(path, stream.label, stream.picture, ((times_ns - times_ns[0]) / 1e9).to_list()))
    return cameras


def ours(footage):
    return analyze(footage.frames(), footage.picture, footage.times_s)


def analyze(frames, picture, times_s, is_fixed=False):
    """Runs the analyzer as `ingest` does. Its time includes loading the models, and scaling and converting frames."""
    job = Job(Hands, "frames", {}, {spec.name: find_model(spec.name) for spec in Hands.models})
    with tempfile.TemporaryDirectory() as scratch:
        started_s = time.thread_time()
        runner = CameraRunner(Camera(picture, 30, None, True, False, is_fixed), [job], Path(scratch))
        cpu_s = time.thread_time() - started_s
        for index, (frame, time_s) in enumerate(zip(frames, times_s, strict=False)):
            started_s = time.thread_time()
            runner.add(frame, time_s, index == 0)
            cpu_s += time.thread_time() - started_s
        started_s = time.thread_time()
        (output,) = runner.finish().values()
        cpu_s += time.thread_time() - started_s
        if isinstance(output, Exception):
            raise output
        rows = pl.read_parquet(output.folder / Hands.table).sort("frame").iter_rows(named=True)
    return Estimate([_hands_in(row) for row in rows], cpu_s)


def mediapipe(footage, mode="tracking"):
    size = [even(length) for length in footage.picture.upright_size]
    command = [PEER_PYTHON, "-I", Path(__file__).with_name("peer.py"), *map(str, size), mode]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(command, **pipes) as peer:
        for pixels in footage.upright(size):
            peer.stdin.write(pixels.tobytes())
        result = json.loads(peer.communicate()[0])
    frames = [[Seen(side, *map(np.array, points)) for side, *points in frame] for frame in result["frames"]]
    return Estimate(frames, result["cpu_s"])


def _hands_in(row):
    return [
        Seen(side, *(np.reshape([row[key] for key in keys(side)], (21, -1)) for keys in (pixel_columns, joint_columns)))
        for side in SIDES
        if row[confidence_column(side)] is not None
    ]
