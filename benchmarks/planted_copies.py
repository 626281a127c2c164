"""Makes altered copies of real clips, and the fingerprints of their encoded videos."""

import io
import zlib
from fractions import Fraction
from itertools import islice

import av
import cv2
import numpy as np

from egodata_assets.analyzers.fingerprint import Thumbnails
from egodata_assets.analyzers.frames import small_copy

CLIP_S, WIDTH = 4, 320
FIVE = ("re-encoded", "trimmed", "resized", "brightened", "mirrored")
CHANGES = {name: {name} for name in ("cropped", "speed", "montage", *FIVE, "half rate", "letterboxed")} | {
    "cropped, speed and the five": {"cropped", "speed", *FIVE},
    "the five": {*FIVE},
    "letterboxed and the five": {"letterboxed", *FIVE},
}
SCREENS = ((320, 240), (256, 256), (426, 240), (240, 426))
SPEEDS = (0.5, 0.75, 0.9, 1.1, 1.25, 1.5, 2)


def chance_for(*names):
    return np.random.default_rng(zlib.crc32(repr(names).encode()))


def clips_of(path, most=4, seconds=CLIP_S):
    """In grey, which is all that the search reads. Stretches of one video must not be linked."""
    with av.open(str(path)) as container:
        stream = container.streams.video[0]
        fps, size = Fraction(round(stream.average_rate)), (WIDTH, WIDTH * stream.height // stream.width // 2 * 2)
        frames = (resized(frame.to_ndarray(format="gray"), size) for frame in container.decode(stream))
        for _ in range(most):
            if len(clip := list(islice(frames, int(seconds * fps)))) >= min(2, seconds) * fps:
                yield clip, fps


def resized(frame, size):
    return cv2.resize(frame, size, interpolation=cv2.INTER_AREA if size[0] < frame.shape[1] else cv2.INTER_LINEAR)


def held(frame, fps, chance):
    """A still scene of 2 s: one real frame, under new sensor noise in each frame."""
    noise = chance.normal(0, 2, (2 * len(frame), frame.shape[1])).astype(np.float32)
    rows = chance.integers(len(frame), size=int(2 * fps))
    return [(frame + noise[row : row + len(frame)]).clip(0, 255).astype(np.uint8) for row in rows]


def letterboxed(frames, width, height):
    """On its side if the picture would fill the screen."""
    if abs(frames[0].shape[1] / frames[0].shape[0] - width / height) < 0.05:
        width, height = height, width + 40
    scale = min(width / frames[0].shape[1], height / frames[0].shape[0])
    across, down = (round(side * scale) for side in frames[0].shape[::-1])
    bars = [(spare // 2, spare - spare // 2) for spare in (height - down, width - across)]
    return [np.pad(resized(frame, (across, down)), bars) for frame in frames]


def cropped(frames, chance):
    """Half keep 70% of each side. The rest keep 70 to 95%, and half of those lose only width. Any place will do."""
    share = 0.7 if chance.random() < 0.5 else chance.uniform(0.7, 0.95)
    shares = (1 if share > 0.7 and chance.random() < 0.5 else share, share)
    down, across = (int(side * kept) // 2 * 2 for side, kept in zip(frames[0].shape, shares, strict=True))
    top, left = chance.integers(np.subtract(frames[0].shape, (down, across)) + 1)
    return [frame[top : top + down, left : left + across] for frame in frames]


def montage(clips, chance):
    """Two seconds of each clip, or all of it, one after another at the first one's size and rate."""
    size, fps, joined = clips[0][0][0].shape[::-1], clips[0][1], []
    for frames, own_fps in clips:
        start = chance.integers(len(frames) - int(2 * own_fps) + 1)
        joined += [resized(frames[start + int(n * own_fps / fps)], size) for n in range(int(2 * fps))]
    return joined, fps


def changed(frames, fps, steps, chance):
    if "trimmed" in steps:
        frames = frames[chance.integers(1, len(frames) // 4) : -chance.integers(1, len(frames) // 4)]
    if "half rate" in steps:
        frames, fps = frames[::2], fps / 2
    if "speed" in steps:  # by dropping or repeating frames, or by playing the same ones at another rate
        speed = SPEEDS[chance.integers(len(SPEEDS))]
        if chance.random() < 0.5:
            frames = [frames[int(at)] for at in np.arange(0, len(frames) - 0.5, speed)]
        else:
            fps *= Fraction(str(speed))
    if "cropped" in steps:
        frames = cropped(frames, chance)
    if "resized" in steps:
        scale = chance.uniform(0.4, 1.5)
        frames = [resized(frame, tuple(int(side * scale) // 2 * 2 for side in frame.shape[::-1])) for frame in frames]
    if "letterboxed" in steps:
        frames = letterboxed(frames, *SCREENS[chance.integers(len(SCREENS))])
    if "brightened" in steps:
        levels = (255 * (np.arange(256) / 255) ** chance.uniform(0.75, 1) + chance.uniform(5, 30)).clip(0, 255)
        frames = [cv2.LUT(frame, levels.astype(np.uint8)) for frame in frames]
    if "mirrored" in steps:
        frames = [frame[:, ::-1] for frame in frames]
    return frames, fps, chance.integers(28, 36) if "re-encoded" in steps else 23


def encoded(frames, fps, crf=18):
    """An H.264 file, in memory."""
    video, limited = io.BytesIO(), (16 + np.arange(256) * 219 / 255).round().astype(np.uint8)
    with av.open(video, "w", "mp4") as container:
        stream = container.add_stream("libx264", fps, {"preset": "veryfast", "crf": str(crf), "threads": "1"})
        stream.height, stream.width = frames[0].shape
        colour = np.full((stream.height // 2, stream.width), 128, np.uint8)
        for frame in frames:
            planes = np.vstack([cv2.LUT(frame, limited), colour])
            container.mux(stream.encode(av.VideoFrame.from_ndarray(planes, format="yuv420p")))
        container.mux(stream.encode())
    video.seek(0)
    return video


def thumbnails_of(video):
    """The time of each frame, and what the analyzer keeps of it."""
    maker, times_s, thumbnails = Thumbnails(), [], []
    with av.open(video) as container:
        for frame in container.decode(video=0):
            luma = frame.to_ndarray()[: frame.height]
            times_s.append(frame.time)
            thumbnails.append(maker.of(luma, small_copy(luma), frame.time))
    return np.array(times_s), thumbnails
