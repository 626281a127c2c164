"""720p takes of any length, with real texture and motion: the head-worn sample, played to and fro with its gyro."""

from functools import cache
from pathlib import Path

import av
import numpy as np

from benchmarks import motion
from benchmarks.sync import NEON_OFFSET_S, SAMPLES, write_manifest

FPS, SIZE = 30, (1280, 720)
PLANTED_OFFSET_S = -0.4
_NEON = SAMPLES / "headworn/neon"


@cache
def _footage():
    with av.open(str(_NEON / "scene.mp4")) as container:
        frames = [(frame.time, frame.reformat(1280, 960).to_ndarray()) for frame in container.decode(video=0)]
    return np.array([time_s - frames[0][0] for time_s, _ in frames]), [planes for _, planes in frames]


def _to_and_fro(seed, count):
    """Which of the sample's frames each one shows. It turns at random, so that only one offset fits."""
    chance, last = np.random.default_rng(seed), len(_footage()[1]) - 1
    shown = [int(chance.integers(3, last))]
    while len(shown) < count:
        if abs((turn := int(chance.integers(3, last))) - shown[-1]) >= 30:
            step = 1 if turn > shown[-1] else -1
            shown += range(shown[-1] + step, turn + step, step)
    return np.array(shown[:count])


def _cropped(planes, top):
    luma, chroma = planes[:960], planes[960:].reshape(2, 480, 640)
    inside = [luma[top : top + 720].ravel(), chroma[:, top // 2 : top // 2 + 360].ravel()]
    return av.VideoFrame.from_ndarray(np.concatenate(inside).reshape(-1, 1280), format="yuv420p")


def write_take(folder: Path, seed, seconds, episodes=1):
    folder.mkdir(parents=True)
    shown, (times_s, pictures) = _to_and_fro(seed, seconds * FPS), _footage()
    with av.open(str(folder / "take.mp4"), "w") as container:
        # As a camera writes it: a keyframe each second, no B-frames, and BT.709.
        options = {"preset": "veryfast", "crf": "23", "g": str(FPS), "bf": "0"}
        stream = container.add_stream("libx264", rate=FPS, options=options)
        stream.width, stream.height = SIZE
        stream.colorspace = stream.color_primaries = stream.color_trc = stream.color_range = 1
        for number in shown:
            container.mux(stream.encode(_cropped(pictures[number], 2 * (seed * 37 % 120))))
        container.mux(stream.encode())
    logged = np.loadtxt((_NEON / "imu.gcsv").read_text().partition("az\n")[2].splitlines(), delimiter=",").T
    stamps_s = np.arange(seconds * 200) / 200
    in_sample_s = np.interp((stamps_s + PLANTED_OFFSET_S) * FPS, np.arange(len(shown)), times_s[shown])
    rates = np.column_stack([np.interp(in_sample_s - NEON_OFFSET_S, logged[0] / 1000, axis) for axis in logged[1:4]])
    motion.write_gcsv(folder / "imu.gcsv", stamps_s, np.radians(rates) * np.gradient(in_sample_s, stamps_s)[:, None])
    bounds = [{"start_s": n * seconds / episodes, "end_s": (n + 1) * seconds / episodes} for n in range(episodes)]
    streams = {"head": "take.mp4", "imu": "imu.gcsv"}
    return write_manifest(folder, streams, id=folder.name, task="Look around", rights="all", episodes=bounds)
