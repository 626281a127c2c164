"""Recordings with a planted truth. Nothing here uses the code under test."""

import json
import shutil
from fractions import Fraction

import av
import numpy as np
import polars as pl
import yaml

BITS = 16
_STAMPED = {}  # the bytes of each stamped video, since most tests ask for the same few


def stamp(number, width=128, height=96):
    """A picture of its own number: 4 by 4 blocks, each black or white."""
    bits = (number >> np.arange(BITS) & 1).reshape(4, 4)
    rows, columns = np.arange(height) * 4 // height, np.arange(width) * 4 // width
    return np.repeat((bits[np.ix_(rows, columns)] * 219 + 16).astype(np.uint8)[..., None], 3, axis=2)


def read_stamp(picture):
    picture = np.asarray(picture)
    picture = picture.transpose(1, 2, 0) if picture.shape[0] == 3 else picture
    height, width = picture.shape[:2]
    centres = picture[height // 8 :: height // 4, width // 8 :: width // 4].mean(axis=2)
    return int(((centres.ravel() > 127) << np.arange(BITS)).sum())


def video(
    path, frames=30, fps=30, *, first=0, size=(128, 96), pts=None, time_base=None, codec="libx264", pix_fmt="yuv420p",
    draw=None, stamps=None, options=None, container_options=None, tags=None, metadata=None,
):  # fmt: skip
    """Stamped from `first` on, unless `stamps` gives each frame's number, or `draw` its picture."""
    path.parent.mkdir(parents=True, exist_ok=True)
    pts = list(pts or range(frames))
    stamps = stamps or range(first, first + len(pts))
    form = (path.suffix, fps, size, time_base, codec, pix_fmt, options, container_options, tags, metadata)
    key = None if draw else repr((stamps, pts, form))
    if key in _STAMPED:
        path.write_bytes(_STAMPED[key])
        return path
    fps = Fraction(fps)
    time_base = time_base or 1 / fps
    with av.open(str(path), "w", container_options=container_options or {}) as container:
        container.metadata.update(metadata or {})
        defaults = {"libx264": {"preset": "veryfast", "crf": "12"}, "libx265": {"x265-params": "log-level=none"}}
        stream = container.add_stream(codec, rate=fps, options=options or defaults.get(codec, {}))
        stream.width, stream.height = size
        stream.pix_fmt, stream.codec_context.time_base = pix_fmt, time_base
        for name, value in (tags or {}).items():
            setattr(stream.codec_context, name, value)
        for index, time in enumerate(pts):
            drawn = draw(index) if draw else stamp(stamps[index], *size)
            frame = drawn if isinstance(drawn, av.VideoFrame) else av.VideoFrame.from_ndarray(drawn, format="rgb24")
            frame.pts, frame.time_base = time, time_base
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    if key:
        _STAMPED[key] = path.read_bytes()
    return path


def set_display_matrix(path, a, b, c, d):
    """Writes the track header's matrix, as a phone does. A clockwise quarter turn is (0, 1, -1, 0)."""
    data = bytearray(path.read_bytes())
    start = data.rindex(b"tkhd") + 44
    data[start : start + 20] = np.array([a << 16, b << 16, 0, c << 16, d << 16], ">i4").tobytes()
    path.write_bytes(data)
    return path


def writable_copy(source, target, **options):
    """Copy a folder that may be read-only, as the samples are, so that a user who is not root can change the copy."""
    shutil.copytree(source, target, copy_function=shutil.copyfile, **options)
    for folder in (target, *target.rglob("*/")):
        folder.chmod(0o755)
    return target


def truncate(path, share=0.5):
    path.write_bytes(path.read_bytes()[: int(path.stat().st_size * share)])
    return path


def capture_folder(folder, manifest=None, **video_arguments):
    video(folder / "take.mp4", **video_arguments)
    text = (
        manifest
        if isinstance(manifest, str)
        else yaml.safe_dump({"streams": {"head": {"path": "take.mp4"}}} | (manifest or {}))
    )
    (folder / "capture.yaml").write_text(text)
    return folder


def with_manifest(folder, **manifest):
    folder.mkdir(exist_ok=True)
    (folder / "capture.yaml").write_text(yaml.safe_dump(manifest, sort_keys=False))
    return folder


def write_rows(path, rows):
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))


def edit_lines(path, edit):
    path.write_text("".join(edit(path.read_text().splitlines(keepends=True))))
    return path.parent


def action_at(tick):
    return {"tick": tick, "control_vector": [tick / 4, -tick], "discrete_command": ("fire", "jump", "use")[tick % 3]}


def game_session(
    folder,
    ticks=30,
    *,
    first_tick=100,
    tick_hz=30,
    fps=30,
    without_actions=(),
    action=action_at,
    frame_ticks=None,
    **keys,
):
    """Each frame is stamped with its tick, and each action and state is a function of its tick."""
    frame_ticks = frame_ticks or [first_tick + n * tick_hz // fps for n in range(ticks * fps // tick_hz)]
    video(folder / "obs.mp4", len(frame_ticks), fps, stamps=list(frame_ticks))
    pl.DataFrame({"frame_index": range(len(frame_ticks)), "tick": frame_ticks}).write_parquet(folder / "lut.parquet")
    played = range(first_tick, first_tick + ticks)
    write_rows(folder / "actions.jsonl", [action(tick) for tick in played if tick not in without_actions])
    write_rows(
        folder / "state.jsonl", [{"tick": tick, "pose": {"x": tick, "y": 0.5}, "zone": "dock"} for tick in played]
    )
    manifest = {
        "master_clock": "engine_tick",
        "tick_hz": tick_hz,
        "video": {"path": "obs.mp4", "fps": fps, "pts_to_tick": "lut.parquet"},
        "actions": "actions.jsonl",
        "state": "state.jsonl",
    }
    (folder / "session.json").write_text(json.dumps(manifest | keys, indent=1))
    return folder
