"""Videos for annotators. Each is recorded, so that labels made on it land on the frames that it showed."""

import shutil
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from pathlib import Path

import numpy as np

from egodata_assets.capture import clips, ledger
from egodata_assets.capture.annotations.history import guidelines_of
from egodata_assets.capture.episodes.cutting import steps_outside
from egodata_assets.core import settings
from egodata_assets.core.arrays import runs_of
from egodata_assets.core.geometry.framing import Framing
from egodata_assets.core.lake import Lake
from egodata_assets.core.media.splice import pieces_of, reencode, write_splice
from egodata_assets.core.records.base import Record, digest_of, now
from egodata_assets.core.records.state import CaptureState
from egodata_assets.core.records.time import Grid, to_s
from egodata_assets.core.records.timeline import Clip, View
from egodata_assets.pipeline.run import CaptureRun


class Video(Record):
    """The record of a video that was exported for annotators."""

    name: str
    camera: str  # its key in an export
    stream: str
    footage: str | None
    grid: Grid
    first_step: int
    frames: int
    framing: Framing
    guideline: int | None
    shown: dict[str, str] = {}  # a fingerprint of each label that went with it
    by: str
    at: datetime

    @property
    def placing(self) -> str:
        """Return a digest of what maps its frames and pixels to the capture's."""
        return digest_of(self.stream, self.grid.rate_hz, self.grid.time_ns(self.first_step), self.framing)


def videos_of(lake: Lake, capture: str) -> list[Video]:
    """Return the videos that were exported of a capture, oldest first."""
    return sorted(
        (lake.require(entry.key, Video) for entry in lake.store.list(ledger.handed_off(capture))),
        key=lambda video: video.at,
    )


@dataclass(frozen=True)
class HandOff:
    """The exporter of a capture that is cleared for labelling. Videos come from its redacted clips, without sound."""

    run: CaptureRun
    state: CaptureState
    is_only_episodes: bool = False  # the rest of the take was not chosen

    @cached_property
    def grid(self) -> Grid:
        """Return the capture's export grid."""
        return self.run.lake.pinned(self.state.records["view"], View).result.grid

    @property
    def cameras(self) -> list[str]:
        """Return the export keys of the capture's cameras."""
        return list(self.state.layout.cameras) if self.state.layout else []

    def uncut(self) -> list[range]:
        """Return the ranges of steps that privacy does not cut, including those with faults."""
        if self.is_only_episodes:
            return [episode.step_range for episode in self.state.episodes]
        kept = steps_outside(self.state.privacy.cuts, np.arange(self.grid.steps), self.grid)
        return [range(first, end) for first, end in runs_of(kept).tolist() if end - first > 1]

    def describe(self, name: str, camera: str, frames: range) -> Video:
        """Return the record for a video of these steps, without writing anything."""
        signal = self.run.take.exported_cameras[camera]
        return Video(
            name=name,
            camera=camera,
            stream=signal.name,
            footage=self.state.footage,
            grid=self.grid,
            first_step=frames.start,
            frames=len(frames),
            framing=self.run.camera_rig.framing(signal),
            guideline=len(guidelines_of(self.run.lake, self.state.program)) or None,
            by=settings.user_name(),
            at=now(),
        )

    def write(self, video: Video, into: Path) -> None:
        """Store a video's record, and copy its frames from the clip into a file under `into`."""
        lake, frames = self.run.lake, range(video.first_step, video.first_step + video.frames)
        clip = lake.pinned(self.state.records[video.camera], Clip)
        lake.create(f"{ledger.handed_off(self.state.id)}/{digest_of_video(video)}.json", video)
        into.mkdir(parents=True, exist_ok=True)
        with lake.new_folder() as scratch:
            source = (lake.payload(clip, clips.VIDEO), clip.result, frames)
            if clip.result.copied:  # annotation tools count frames reliably only in plain H.264, with no B-frames
                shutil.move(reencode(*source, scratch / "video.mp4")[0], into / video.name)
            else:
                write_splice(into / video.name, clip.result.rate_hz, pieces_of(*source, scratch))

    def episodes(self, into: Path) -> Iterator[Mapping[str, object]]:
        """Write a video of each episode and camera, and yield a row about each."""
        for key in self.cameras:
            for episode in self.state.episodes:
                frames = range(episode.first_step, episode.first_step + episode.steps)
                video = self.describe(f"{episode.id}.{key.rpartition('.')[2]}.mp4", key, frames)
                self.write(video, into)
                about = {"episode": episode.id, "camera": key, "video": video.name, "task": episode.task}
                yield about | {"fps": float(video.grid.rate_hz), "start_s": to_s(episode.bounds.start_ns)}


def digest_of_video(video: Video) -> str:
    """Return a digest of a video's record that ignores who exported it, and when."""
    return digest_of(video.model_dump(mode="json", exclude={"by", "at"}))[:12]
