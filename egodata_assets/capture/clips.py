"""Makes a camera's clip: the whole take, upright, redacted and on the export grid. Exports copy its packets."""

import hashlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from av import VideoFrame
from av.video.reformatter import VideoReformatter

from egodata_assets.capture.copying import SourcePackets
from egodata_assets.capture.streams.take import Signal
from egodata_assets.capture.timeline import view as views
from egodata_assets.core import progress
from egodata_assets.core.arrays import Integers
from egodata_assets.core.errors import EgodataError
from egodata_assets.core.geometry.framing import Framing
from egodata_assets.core.geometry.rotations import Numbers
from egodata_assets.core.lake import Derived, Lake, Step
from egodata_assets.core.media.fit import FrameResizer, black_planes
from egodata_assets.core.media.h264 import encoder
from egodata_assets.core.media.histograms import histogram
from egodata_assets.core.media.scaled_frames import ScaledFrames
from egodata_assets.core.media.splice import Splice, codec_header, write_splice
from egodata_assets.core.media.warp import FrameWarper
from egodata_assets.core.programs.export import MAX_GOP
from egodata_assets.core.records.timeline import Clip, Encoding, View
from egodata_assets.sources.readers.base import table_writer

VERSION = 2
VIDEO = "clip.mp4"
HISTOGRAMS = "histograms.parquet"
# For each frame, 256 counts of red, then green, then blue, as uint16.
_SCHEMA = pa.schema([("counts", pa.binary()), ("hidden_share", pa.float32())])
_ROW_GROUP_FRAMES = 256  # an episode reads only the groups that it touches
_GREY = 128


@dataclass(frozen=True)
class PaintedClip:
    """A stored clip, and the rectangles that were painted over in it."""

    clip: Derived[Clip]
    hidden: Integers


def build_clip(
    lake: Lake,
    capture: str,
    camera: Signal,
    view: Derived[View],
    framing: Framing,
    encoding: Encoding,
    scaled: ScaledFrames | None,
    hidden: Integers,
    earlier: PaintedClip | None = None,
    packets: SourcePackets | None = None,
) -> Derived[Clip]:
    """Return a camera's stored clip, making it if there is none: from `packets` if it can, or else by encoding.

    Each row of `hidden` is a step and a rectangle to paint over, on even pixels. Rows are sorted by step. Without
    `scaled` frames, the source is decoded again. `earlier` is the same clip with other rectangles, and its packets are
    kept wherever those agree.
    """
    rows = views.source_rows(lake, view, camera.name)
    width, height = framing.width, framing.height
    clip = Clip(
        width=width,
        height=height,
        rate_hz=view.result.grid.rate_hz,
        frames=len(rows),
        content_box=framing.content_box,
        encoding=encoding,
    )
    # Not the view's key: a new feature or a renamed stream picks the same frames, and must not encode them again.
    inputs = {"reading": camera.file.frames_key, "frames": hashlib.sha256(rows.tobytes()).hexdigest()}
    warp = [framing.crop, framing.rectify_fov_deg, framing.rectified and framing.lens]
    inputs["hidden"] = hashlib.sha256(hidden.tobytes()).hexdigest()
    step = Step("clip", VERSION, inputs, {"stream": camera.stream.label, "clip": clip, "warp": warp})

    def encode(steps: Integers, into: Path) -> Numbers:
        """Write these steps' frames and histograms, and return the share of each that is hidden."""
        with (
            lake.new_folder() as scratch,
            encoder(into / VIDEO, width, height, clip.rate_hz, clip.encoding) as write,
            table_writer(into / HISTOGRAMS, _SCHEMA, _ROW_GROUP_FRAMES) as append,
            progress.task("Encoding", len(steps)) as advance,
        ):
            to_rgb, shares = VideoReformatter(), []
            edges = np.searchsorted(hidden[:, 0], np.arange(len(rows) + 1))
            # A capture whose frames go back in time is held, so its clip is only for review and stays in file order.
            frames = _frames_at_rows(lake, camera, np.maximum.accumulate(rows)[steps], framing, scaled, scratch)
            for number, unredacted in zip(steps.tolist(), frames, strict=True):
                frame, pixels = _painted(unredacted, hidden[edges[number] : edges[number + 1], 1:])
                shares.append(pixels / (framing.content_box[2] * framing.content_box[3]))
                append((histogram(frame, to_rgb), shares[-1]))
                write(frame)
                advance(1)
        return np.array(shares)

    def patch(into: Path) -> Numbers | None:
        if not earlier or earlier.clip.result.copied or camera.file.reading.fault:
            return None
        with lake.new_folder() as folder:
            steps = _changed_steps(earlier.hidden, hidden, clip)
            encode(steps, folder)
            return _replace_steps(lake, earlier.clip, steps, folder, into)

    def make(into: Path) -> Clip:
        if packets and not len(hidden) and (result := packets.copy(clip, rows, into / VIDEO)):
            copy, counts = result
            table = pa.table([counts, np.zeros(len(rows), np.float32)], schema=_SCHEMA)
            pq.write_table(table, into / HISTOGRAMS, _ROW_GROUP_FRAMES, compression="zstd")
            return copy
        if (shares := patch(into)) is None:
            shares = encode(np.arange(len(rows)), into)
        totals = {"redacted_frames": int((shares > 0).sum()), "hidden_share": round(float(shares.mean()), 5)}
        return clip.model_copy(update=totals)

    # A copy and an encoding show the same frames, so they have one key, and a stored clip of either kind is kept.
    # Only a copy that the program has since ruled out gives way, to a clip under another key.
    if not packets or packets.longest_gop == MAX_GOP:
        return lake.derive(capture, step, Clip, make)
    stricter = replace(step, settings=[step.settings, packets.longest_gop])
    stored = lake.derived(lake.location_of(capture, stricter), Clip) or lake.derive(capture, step, Clip, make)
    is_ruled_out = stored.result.copied and stored.result.gop > packets.longest_gop
    return lake.derive(capture, stricter, Clip, make) if is_ruled_out else stored


def _changed_steps(before: Integers, after: Integers, clip: Clip) -> Integers:
    """Return the steps, from keyframe to keyframe, in which two sets of rectangles differ."""
    changed = {row[0] // clip.gop for row in set(map(tuple, before.tolist())) ^ set(map(tuple, after.tolist()))}
    return np.flatnonzero(np.isin(np.arange(clip.frames) // clip.gop, list(changed)))


def _replace_steps(lake: Lake, earlier: Derived[Clip], steps: Integers, patch: Path, into: Path) -> Numbers | None:
    """Write a clip with the frames in the folder `patch` at these steps, and return each frame's hidden share.

    Return None if the two cannot share a file, as when another version of x264 encoded the clip.
    """
    video = lake.payload(earlier, VIDEO)
    if not len(steps) or (header := codec_header(video)) != codec_header(patch / VIDEO):
        return None
    count = earlier.result.frames
    order = np.arange(count)  # of the earlier clip's frames followed by the patch's
    order[steps] = count + np.arange(len(steps))
    runs = np.split(order, np.flatnonzero(np.diff(order >= count)) + 1)
    pieces = [(patch / VIDEO if run[0] >= count else video, range(run[0] % count, run[-1] % count + 1)) for run in runs]
    write_splice(into / VIDEO, earlier.result.rate_hz, Splice(header, pieces))
    tables = [pq.ParquetFile(path).read() for path in (lake.payload(earlier, HISTOGRAMS), patch / HISTOGRAMS)]
    table = pa.concat_tables(tables).take(order)
    pq.write_table(table, into / HISTOGRAMS, _ROW_GROUP_FRAMES, compression="zstd")
    return np.array(table["hidden_share"].to_pylist())


def _frames_at_rows(
    lake: Lake, camera: Signal, rows: Integers, framing: Framing, scaled: ScaledFrames | None, scratch: Path
) -> Iterator[VideoFrame]:
    frame_at = partial(scaled.frame, framing=framing) if scaled else _decoder(lake, camera, framing, scratch)
    # It is black until the camera's first frame.
    shown, frame = -1, VideoFrame.from_ndarray(black_planes(framing.width, framing.height), format="yuv420p")
    for row in rows.tolist():
        if row > shown:
            shown, frame = row, frame_at(row) or frame
        yield frame


def _decoder(lake: Lake, camera: Signal, framing: Framing, scratch: Path) -> Callable[[int], VideoFrame | None]:
    """Return a function that decodes up to a later row, and frames it. In a damaged file it may find none."""
    is_warped = framing.crop or framing.rectify_fov_deg
    size = framing.width, framing.height
    resizer = FrameWarper(framing, scratch) if is_warped else FrameResizer(framing.picture, *size, scratch)
    source = enumerate(camera.file.frames(lake, camera.stream.label))

    def frame_at(row: int) -> VideoFrame | None:
        frame = next((frame for index, frame in source if index == row), None)
        if frame is None and not camera.file.reading.fault:
            raise EgodataError(f"{camera.file.path}: frame {row} decoded once, and now does not. Run it again.")
        return resizer.fit(frame) if frame else None

    return frame_at


def _painted(frame: VideoFrame, rectangles: Integers) -> tuple[VideoFrame, int]:
    """Paint the rectangles grey, and return the frame and the number of pixels hidden.

    Unlike blur or a mosaic, flat grey leaves nothing to recover.
    """
    if not len(rectangles):
        return frame, 0
    planes, size = np.array(frame.to_ndarray(format="yuv420p"), np.uint8), frame.width * frame.height
    luma, chroma = planes[: frame.height], planes.reshape(-1)[size:].reshape(2, frame.height // 2, frame.width // 2)
    covered = np.zeros(luma.shape, bool)
    for left, top, right, bottom in rectangles:
        luma[top:bottom, left:right] = chroma[:, top // 2 : bottom // 2, left // 2 : right // 2] = _GREY
        covered[top:bottom, left:right] = True
    painted = VideoFrame.from_ndarray(planes, format="yuv420p")
    painted.colorspace, painted.color_range = frame.colorspace, frame.color_range
    return painted, int(covered.sum())
