"""720p takes of any length, with real texture and motion: the head-worn sample, played to and fro with its gyro."""

from contextlib import closing
from fractions import Fraction
from functools import cache
from pathlib import Path

import av
import numpy as np

from benchmarks.sync import NEON_OFFSET_S, SAMPLES, write_manifest
from egodata_assets.core.media.splice import Shard, codec_header

FPS, SIZE = 30, (1280, 720)
PLANTED_OFFSET_S = -0.4
FACE_FEATURES = (1000, 194, 1080, 262)  # left, top, right and bottom of the planted face's eyes, nose and mouth
_NEON = SAMPLES / "headworn/neon"
_ROW_S = 0.028 / 960  # the sample's rolling shutter, at the height that it is scaled to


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


def shows_face(frame):
    """Whether a take with a face has it in this frame, as it does for one second in ten."""
    return frame // FPS % 10 == 2


def _patch(pixels, width, height):
    planes = av.VideoFrame.from_ndarray(pixels.copy(), format="rgb24").reformat(width, height, "yuv420p").to_ndarray()
    return planes[:height], planes[height:].reshape(2, height // 2, width // 2)


@cache
def _face():
    with av.open(str(SAMPLES / "phone/face_bt601.mov")) as container:
        return _patch(next(container.decode(video=0)).to_ndarray(format="rgb24")[80:380, 220:470], 160, 192)


@cache
def _hands():
    from projectaria_tools.core import data_provider

    recording = data_provider.create_vrs_data_provider(str(SAMPLES / "aria/gen2_hands.vrs"))
    pixels = recording.get_image_data_by_index(recording.get_stream_id_from_label("camera-rgb"), 2)[0].to_numpy_array()
    return _patch(pixels[940:1512, 768:1248], 240, 288), _patch(pixels[660:1232, 1648:2016], 184, 288)


def with_face(frame):
    """Return what to paste into a frame: each patch with its left and top."""
    return [(_face(), 960, 120)] if shows_face(frame) else []


def with_face_and_hands(frame):
    (left, right), sway = _hands(), 2 * round(30 * np.sin(frame / 10))
    return [*with_face(frame), (left, 300 + sway, 432), (right, 800 - sway, 432)]


def _cropped(planes, top, patches):
    luma = planes[top : top + 720].copy()
    chroma = planes[960:].reshape(2, 480, 640)[:, top // 2 : top // 2 + 360].copy()
    for (patch_luma, patch_chroma), x, y in patches:
        height, width = patch_luma.shape
        luma[y : y + height, x : x + width] = patch_luma
        chroma[:, y // 2 : (y + height) // 2, x // 2 : (x + width) // 2] = patch_chroma
    return av.VideoFrame.from_ndarray(np.append(luma, chroma).reshape(-1, 1280), format="yuv420p")


def _write_video(path, shown, top, size=SIZE, crf=23, pasted=None):
    """As a camera writes it: a keyframe each second, no B-frames, and BT.709."""
    with av.open(str(path), "w") as container:
        options = {"preset": "veryfast", "crf": str(crf), "g": str(FPS), "bf": "0", "x264-params": "stitchable=1"}
        stream = container.add_stream("libx264", rate=FPS, options=options)
        stream.width, stream.height = size
        stream.colorspace = stream.color_primaries = stream.color_trc = stream.color_range = 1
        for frame, number in enumerate(shown):
            container.mux(stream.encode(_cropped(_footage()[1][number], top, pasted(frame) if pasted else ())))
        container.mux(stream.encode())


def _write_the_rest(folder, shown, top, imu_hz, episodes):
    seconds = len(shown) / FPS
    logged = np.loadtxt((_NEON / "imu.gcsv").read_text().partition("az\n")[2].splitlines(), delimiter=",").T
    stamps_s = np.arange(round(seconds * imu_hz)) / imu_hz
    # A frame is dated by the row read last, the top one when played backwards, so the gyro is tied to the middle row.
    middle_row = SIZE[1] // 2
    middle_in_take_s = np.arange(len(shown)) / FPS - middle_row * _ROW_S
    middle_in_sample_s = _footage()[0][shown] - (960 - top - middle_row) * _ROW_S
    in_sample_s = np.interp(stamps_s + PLANTED_OFFSET_S, middle_in_take_s, middle_in_sample_s)
    values = np.column_stack([np.interp(in_sample_s - NEON_OFFSET_S, logged[0] / 1000, axis) for axis in logged[1:]])
    values[:, :3] = np.radians(values[:, :3]) * np.gradient(in_sample_s, stamps_s)[:, None]
    values += np.random.default_rng(0).normal(0, 0.002, values.shape)
    header = "GYROFLOW IMU LOG\ntscale,1\ngscale,1\nascale,1\nt,gx,gy,gz,ax,ay,az"
    np.savetxt(folder / "imu.gcsv", np.column_stack([stamps_s, values]), "%.6f", ",", header=header, comments="")
    bounds = [{"start_s": n * seconds / episodes, "end_s": (n + 1) * seconds / episodes} for n in range(episodes)]
    streams = {"head": "take.mp4", "imu": "imu.gcsv"}
    return write_manifest(folder, streams, id=folder.name, task="Look around", rights="all", episodes=bounds)


def write_take(folder: Path, seed, seconds, episodes=1, pasted=None):
    folder.mkdir(parents=True)
    shown, top = _to_and_fro(seed, seconds * FPS), 2 * (seed * 37 % 120)
    _write_video(folder / "take.mp4", shown, top, pasted=pasted)
    return _write_the_rest(folder, shown, top, 200, episodes)


def write_hour(folder: Path, seconds):
    """1080p with an IMU at 1 kHz. Up to ten loops are copied in a random order, to save encoding an hour."""
    folder.mkdir(parents=True)
    loops, rate_hz, top = [], Fraction(FPS), 120
    for number, (low, high) in enumerate(
        np.random.default_rng(0).integers((3, 110), (30, 143), (min(10, seconds // 4), 2))
    ):
        loops.append([*range(70, low, -1), *range(low, high), *range(high, 70, -1)])
        _write_video(folder / f"{number}.mp4", loops[-1], top, size=(1920, 1080), crf=35)
    chance, shown = np.random.default_rng(1), []
    with closing(Shard(folder / "take.mp4", rate_hz, codec_header(folder / "0.mp4"))) as joined:
        while left := seconds * FPS - len(shown):
            number = chance.integers(len(loops))
            joined.append(folder / f"{number}.mp4", range(len(loops[number][:left])))
            shown += loops[number][:left]
    for number in range(len(loops)):
        (folder / f"{number}.mp4").unlink()
    return _write_the_rest(folder, np.array(shown), top, 1000, max(1, seconds // 30))
