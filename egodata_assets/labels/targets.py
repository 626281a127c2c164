"""Which capture a label file means, and where its times and points fall in that capture."""

import math
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property
from urllib.parse import unquote

import numpy as np
import polars as pl

from egodata_assets.capture.annotations.shapes import from_export
from egodata_assets.capture.timeline.clocks import AlignedStream
from egodata_assets.catalog import normalised_video_name
from egodata_assets.core.arrays import Integers
from egodata_assets.core.errors import some_of
from egodata_assets.core.records.labels import IN_SPACE, Shape
from egodata_assets.core.records.time import HALF_MS_NS, NS_PER_S, Grid, to_s
from egodata_assets.labels.videos import Video, videos_of
from egodata_assets.pipeline.run import CaptureRun
from egodata_assets.sources.labels.base import Frame, Outline, RowError, When

_UPLOAD_PREFIX = re.compile(r"^[0-9a-f]{8}-")  # Label Studio's
_EXPORTED = re.compile(r".+\.\w+\.[0-9a-f]{8}\.mp4")


def _spellings(written: str) -> list[str]:
    """Return the names that a file may have had, from its path or URL."""
    text = unquote(written.partition("?d=")[2] or written.partition("?")[0]) if "/" in written else written
    name = re.split(r"[/\\]", text)[-1]
    return [name, _UPLOAD_PREFIX.sub("", name)]


class Directory:
    """Captures by their id, the id of an export or an episode, or the name of a video."""

    def __init__(self, catalog: pl.DataFrame, waiting: Collection[str]) -> None:
        self._ids = {*catalog["id"], *waiting}
        self._public = dict(catalog.select("public_id", "id").iter_rows())
        self._named: dict[str, set[str]] = {}
        for capture, files in catalog.filter(pl.col("disposition") != "reject").select("id", "files").iter_rows():
            for name in (*files, normalised_video_name(re.sub(r"-[0-9a-f]{8}$", "", capture) + ".mp4")):
                self._named.setdefault(name, set()).add(capture)

    def captures(self, written: str) -> set[str]:
        """Return the captures that an id, a file's name or a URL could mean."""
        for name in _spellings(written):
            is_a_file = name.rpartition(".")[2][:1].isalpha()  # or `k1.5` would be taken for `k1`
            stems = [name, *(name[: dot.start()] for dot in reversed([*re.finditer(r"\.", name)]) if is_a_file)]
            if capture := next(
                (stem if stem in self._ids else self._public[stem] for stem in stems if self._is_an_id(stem)), None
            ):
                return {capture}
        return next(
            (self._named[video] for video in map(normalised_video_name, _spellings(written)) if video in self._named),
            set(),
        )

    def _is_an_id(self, name: str) -> bool:
        return name in self._ids or name in self._public


@dataclass(frozen=True)
class Target:
    """What was labelled: a video that egodata handed out, a camera's original, or the master clock itself."""

    run: CaptureRun
    grid: Grid
    video: Video | None
    camera: AlignedStream | None
    on_master_clock: bool

    @classmethod
    def of(cls, run: CaptureRun, written: str | None, hints: Sequence[str], on_master_clock: bool) -> "Target":
        """Find what was labelled from the video's name as written, or else from `hints`, the label file's own names."""
        assert run.view
        names = _spellings(written or "")
        stems = set(map(normalised_video_name, names if written else hints))
        exported = [video for video in videos_of(run.lake, run.id) if normalised_video_name(video.name) in stems]
        if len({video.placing for video in exported}) > 1:
            raise RowError(
                f"{exported[0].name} was handed off twice with other bounds or framing, so its frames cannot be "
                "placed. Label the videos of `egodata labels export`, whose names are never used again"
            )
        if not exported and _EXPORTED.fullmatch(names[-1]):
            raise RowError(f"{names[-1]} is not a video that this lake exported for {run.id}. Check --capture")
        named = [
            signal.name for signal in run.take.cameras.values() if normalised_video_name(signal.file.path) in stems
        ]
        is_main = run.take.camera and run.take.camera.name in named
        camera = run.timeline.camera if is_main or not named else run.timeline.streams.get(named[0])
        if named and not camera:
            raise RowError(f"{named[0]} is not on the master clock of {run.id}, so its frames cannot be placed")
        return cls(run, run.view.result.grid, exported[-1] if exported else None, camera, on_master_clock)

    @property
    def span_ns(self) -> tuple[int, int]:
        """Return the start and end of what was labelled, on the master clock."""
        if video := self.video:
            return video.grid.time_ns(video.first_step), video.grid.time_ns(video.first_step + video.frames)
        return self.grid.start_ns, self.grid.time_ns(self.grid.steps)

    @property
    def stream(self) -> str | None:
        """Return the name of the camera that was labelled, if any."""
        return self.video.stream if self.video else self.camera.signal.name if self.camera else None

    @property
    def size(self) -> tuple[int, int]:
        """Return the width and height of the picture that was labelled."""
        if self.video:
            return self.video.framing.width, self.video.framing.height
        if not (picture := self.camera and self.camera.signal.stream.picture):
            raise RowError(f"it is about a picture, and {self.run.id} has no camera. Check its capture")
        return picture.upright_size

    @cached_property
    def _own_times_ns(self) -> Integers:
        """Return the times of the placed frames, counted from the file's first frame."""
        assert self.camera
        rows, stamps = self.camera.signal.stamps
        return np.asarray(stamps[np.searchsorted(rows, self.camera.rows)] - stamps.min())

    def time_ns(self, when: When, *, is_end: bool = False) -> int:
        """Return the master-clock time of a second or a frame in a label file. None is the start, or the end."""
        if when is None:
            return self.span_ns[is_end]
        if video := self.video:
            frames = when.number if isinstance(when, Frame) else when * video.grid.rate_hz
            return video.grid.start_ns + math.floor((video.first_step + frames) * NS_PER_S / video.grid.rate_hz)
        if isinstance(when, Frame):
            return self._of_frame(when.number)
        own_ns = math.floor(when * NS_PER_S)
        if self.on_master_clock or not self.camera:
            return own_ns
        index = max(int(np.searchsorted(self._own_times_ns, own_ns + HALF_MS_NS, "right")) - 1, 0)
        return int(self.camera.times_ns[index]) + own_ns - int(self._own_times_ns[index])

    def _of_frame(self, number: int) -> int:
        if not self.camera:
            raise RowError(f"it counts frames, and {self.run.id} has no camera. Check its capture")
        index = int(np.searchsorted(self.camera.rows, number))
        if index < len(self.camera.rows):
            return int(self.camera.times_ns[index])
        return self.camera.end_ns + (number - int(self.camera.rows[-1]) - 1) * self.camera.timing.period_ns

    def interval(self, start: When, end: When) -> tuple[int, int]:
        """Return a label's bounds on the master clock. It may run a second past the end, as tools allow."""
        start_ns, end_ns, last_ns = self.time_ns(start), self.time_ns(end, is_end=True), self.span_ns[1]
        if (start_ns >= last_ns and end_ns >= start_ns) or end_ns > last_ns + NS_PER_S:
            raise RowError(
                f"it runs from {to_s(start_ns):g} s to {to_s(end_ns):g} s, and {self.run.id} ends at "
                f"{to_s(last_ns):.3f} s. Check its capture, and that its times are in seconds"
            )
        return start_ns, end_ns

    def shape(self, outline: Outline, kind: str, out_of: tuple[float, float] | None) -> Shape:
        """Return an outline as a shape on the upright original. `out_of` is the size that its points refer to."""
        points = list(outline.points)
        if kind not in IN_SPACE and points and not len(points) % 2:
            pixels = np.reshape(points, (-1, 2)) / (out_of or self.size) * self.size
            if kind == "box" and len(pixels) == 2:
                if (pixels[1] < pixels[0]).any():
                    raise RowError("its box ends before it starts. Give left, top, right and bottom")
                if outline.turns_about_its_corner and (angle := math.radians(outline.fields.get("rotation_deg", 0))):
                    half = complex(*(pixels[1] - pixels[0]) / 2)
                    shift = half * complex(math.cos(angle), math.sin(angle)) - half
                    pixels += (shift.real, shift.imag)
            if self.video and (kind != "box" or len(pixels) == 2):
                points = from_export(self.video.framing, kind, pixels.ravel().tolist())
            else:
                points = (pixels / self.size).round(7).ravel().tolist()
        span = {"start_ns": self.time_ns(outline.start), "end_ns": self.time_ns(outline.end, is_end=True)}
        return Shape.model_validate(span | {"points": points} | outline.fields)


def ambiguous(written: str, captures: Collection[str]) -> str:
    """Return the message for a name that several captures have."""
    return f"{written!r} could be {some_of(sorted(captures))}. Give the capture's whole id"
