"""Looks at a few episodes of a camera, to tell whether it moves with the arm and what it sees."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Literal

import av
import numpy as np

from egodata_assets.capture.streams.take import STATE
from egodata_assets.core.arrays import Levels
from egodata_assets.core.subprocesses import ProcessDiedError
from egodata_assets.curation.merging.joints import correlations, spread_over
from egodata_assets.curation.merging.survey import Survey
from egodata_assets.sources.readers import reader_named
from egodata_assets.sources.readers.base import ReadError
from egodata_assets.sources.readers.isolation import call_in_subprocess

type Mount = Literal["moving", "fixed"]

_EPISODES, _MAX_FRAMES, _PICTURES = 3, 450, 20
_WIDTH, _HEIGHT, _BLOCK = 96, 72, 12
# Two arms before a humanoid's head change up to half of its picture, and a wrist camera's own fingers never change.
_FIXED_UP_TO, _MOVING_FROM = 0.45, 0.62
_MAX_SHIFT = 3  # of the background's 32 by 24 pixels, for a camera that was nudged
_MIN_CONTRAST = 4  # grey levels; a flatter block shows nothing of the camera's motion


@dataclass(frozen=True)
class CameraView:
    """What one camera of one dataset sees."""

    dataset: str
    name: str
    changed_share: float | None = None  # of the picture's detail, once the arm has moved. None if it shows no detail
    background: Levels | None = None

    @property
    def mount(self) -> Mount | None:
        """Return whether it moves or is fixed, or None if the pictures do not settle that."""
        if self.changed_share is None or _FIXED_UP_TO < self.changed_share < _MOVING_FROM:
            return None
        return "moving" if self.changed_share >= _MOVING_FROM else "fixed"

    def likeness(self, other: "CameraView") -> float:
        """Return how alike the two backgrounds are, from -1 to 1. Edges count, so that lighting does not."""
        if self.background is None or other.background is None:
            return 0
        ours, theirs = (np.array(np.gradient(background)) for background in (self.background, other.background))
        middle = ours[:, _MAX_SHIFT:-_MAX_SHIFT, _MAX_SHIFT:-_MAX_SHIFT]
        shifted = np.lib.stride_tricks.sliding_window_view(theirs, middle.shape).reshape(-1, middle.size)
        return float(correlations(middle.reshape(-1, 1), shifted.T).max())


def view_of(survey: Survey, camera: str) -> CameraView:
    """Decode the start of a few episodes of one camera, and measure it."""
    episodes = []
    for files, skimmed in spread_over(survey.sample, _EPISODES):
        steps = next((stream.samples for stream in skimmed.reading.streams if stream.label == camera), 0)
        with suppress(ProcessDiedError), files.opened() as path:
            work = partial(_small_pictures, files.reader.name, path, camera, files.settings, min(steps, _MAX_FRAMES))
            episodes.append(call_in_subprocess(work, min(files.size_bytes, 10**8)))
    view = measured_view(survey.name, camera, [pictures for pictures in episodes if len(pictures) > 1])
    is_parked = (state := survey.joints(STATE)) and not state.is_moving.any()  # every camera then looks fixed
    return replace(view, changed_share=None) if is_parked else view


def measured_view(dataset: str, camera: str, episodes: list[Levels]) -> CameraView:
    """Return a camera's view, given small grey pictures of some episodes."""
    if not episodes:
        return CameraView(dataset, camera)
    shares = [share for pictures in episodes if (share := _changed_share(pictures)) is not None]
    background = np.median(np.concatenate(episodes), axis=0).reshape(_HEIGHT // 3, 3, _WIDTH // 3, 3).mean(axis=(1, 3))
    return CameraView(dataset, camera, float(np.median(shares)) if shares else None, background)


def _small_pictures(reader: str, path: Path, camera: str, settings: Mapping[str, str], steps: int) -> Levels:
    pictures, decode = [], reader_named(reader).frames
    with suppress(ReadError, av.FFmpegError):  # ingest reports a damaged video
        frames = decode(path, camera, **settings) if decode and steps else iter(())
        for frame in islice(frames, 0, steps, max(steps // _PICTURES, 1)):
            pictures.append(frame.reformat(_WIDTH, _HEIGHT, "gray", interpolation="AREA").to_ndarray())
    return np.array(pictures, np.float64)


def _changed_share(pictures: Levels) -> float | None:
    """Return the share of detailed blocks that no longer look as they did at first, in the most changed pictures."""
    blocks = pictures.reshape(len(pictures), _HEIGHT // _BLOCK, _BLOCK, _WIDTH // _BLOCK, _BLOCK)
    blocks = blocks.transpose(0, 2, 4, 1, 3).reshape(len(pictures), _BLOCK**2, -1)
    if (has_detail := blocks[0].std(axis=0) > _MIN_CONTRAST).sum() < 4:
        return None
    shares = [(correlations(blocks[0], later)[has_detail] < 0.5).mean() for later in blocks[1:]]
    return float(np.quantile(shares, 0.8))
