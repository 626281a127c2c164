"""The one way in which a model that names or searches footage gets its frames: from the redacted clips."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from egodata_assets.capture import clips
from egodata_assets.capture.episodes.cutting import steps_outside
from egodata_assets.core.errors import some_of
from egodata_assets.core.lake import Lake
from egodata_assets.core.media.h264 import read_frames
from egodata_assets.core.programs import Programs
from egodata_assets.core.records.rights import Right
from egodata_assets.core.records.time import NS_PER_S
from egodata_assets.core.records.timeline import Clip, View
from egodata_assets.pipeline.handoff import RefusedError, cleared_for_models
from egodata_assets.pipeline.staleness import Backlog


@dataclass(frozen=True)
class RedactedFrame:
    """One frame of a redacted clip, without the bars around the picture."""

    step: int
    time_ns: int  # on the master clock
    rgb: NDArray[np.uint8]


def redacted_frames(
    lake: Lake,
    programs: Programs,
    backlog: Backlog,
    capture: str,
    times_ns: Iterable[int],
    *,
    camera: str | None = None,
    needed: Sequence[Right] = (),
    clip_key: str | None = None,
    with_bars: bool = False,
) -> Iterator[RedactedFrame]:
    """Yield the frames nearest to these times, in order and once each. A time that privacy cuts gives none.

    The call itself raises RefusedError unless `cleared_for_models` allows it now, and so it does for a camera that is
    not exported. `camera` is a key of the export, by default the first. `Clip` records are in `state.records` under
    those keys, and their lake keys change whenever the redaction does, so key what is stored on them. With
    `clip_key`, any other clip is refused. `with_bars` gives whole frames, as they are exported.
    """
    state = cleared_for_models(lake, programs, backlog, capture, needed)
    if lake.markers("pending", capture):  # since `backlog` was read
        raise RefusedError("it has changed meanwhile, and waits for a run. Run the command again.")
    cameras = list(state.layout.cameras) if state.layout else []
    if (key := camera or next(iter(cameras), None)) not in cameras:
        raise RefusedError(f"it has no camera {key}, only {some_of(cameras)}." if cameras else "it has no camera.")
    clip, grid = lake.pinned(state.records[key], Clip), lake.pinned(state.records["view"], View).result.grid
    if clip_key not in (None, clip.key):
        raise RefusedError("its clip has changed meanwhile. Run the command again.")
    nearest = [round((int(time_ns) - grid.start_ns) * grid.rate_hz / NS_PER_S) for time_ns in times_ns]
    steps = np.unique(np.array([min(step, grid.steps - 1) for step in nearest if 0 <= step <= grid.steps], np.int64))
    left, top, width, height = (0, 0, clip.result.width, clip.result.height) if with_bars else clip.result.content_box

    def frames() -> Iterator[RedactedFrame]:
        video = lake.payload(clip, clips.VIDEO)
        shown = steps[steps_outside(state.privacy.cuts, steps, grid)]
        # Steps that lie close together are decoded in one pass, which costs less than a seek for each.
        for run in np.split(shown, np.flatnonzero(np.diff(shown) > clip.result.gop) + 1) if len(shown) else ():
            span, wanted = range(run[0], run[-1] + 1), set(run.tolist())
            for step, frame in zip(span, read_frames(video, grid.rate_hz, span), strict=True):
                if step in wanted:
                    rgb = np.asarray(frame.to_ndarray(format="rgb24"), np.uint8)
                    yield RedactedFrame(step, grid.time_ns(step), rgb[top : top + height, left : left + width])

    return frames()
