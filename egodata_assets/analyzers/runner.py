"""Feeds one camera's decoded frames to several analyzers, and writes their tables."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from tempfile import mkdtemp
from typing import Any

import pyarrow as pa
from av import VideoFrame

from egodata_assets.analyzers.base import FRAME, Analyzer, Camera, Frame, Row
from egodata_assets.analyzers.frames import FrameViews
from egodata_assets.core.errors import EgodataError
from egodata_assets.core.lake import Step
from egodata_assets.core.machine import machine_fault
from egodata_assets.core.media.fit import FrameResizer
from egodata_assets.core.models.registry import LocalModel, NoModelError
from egodata_assets.core.records.base import Record, digest_of
from egodata_assets.sources.readers.base import BATCH_ROWS, table_writer

_ROUNDING_S = 0.001  # of a file's timestamps
_BATCH_VALUES = 500_000  # that wait in memory to be written


@dataclass(frozen=True)
class Job:
    """One analyzer on one camera's frames."""

    analyzer: type[Analyzer]
    frames: str  # a digest of which frames they are
    settings: Any
    models: Mapping[str, LocalModel]

    @property
    def step(self) -> Step:
        """Return the step under whose key the result is stored."""
        analyzer, hashes = self.analyzer, " ".join(model.model.sha256 for model in self.models.values())
        inputs = {"frames": self.frames, "declared": digest_of(analyzer.declaration())}
        inputs |= {"model": hashes} if hashes else {}
        return Step(analyzer.method(), analyzer.version, inputs, self.settings)


@dataclass(frozen=True)
class Output:
    """What a job wrote, before it is stored."""

    folder: Path
    record: Record
    frames: int  # that the camera gave, whether or not the analyzer looked at them all


type Outcomes = dict[str, Output | NoModelError | EgodataError]  # by the key of each job's step


class CameraRunner:
    """Runs jobs on the frames that it is given. A job that fails is dropped, and the others go on."""

    def __init__(self, camera: Camera, jobs: Sequence[Job], scratch: Path) -> None:
        self._camera = camera
        self._outcomes: Outcomes = {}
        self._resizer_for = cache(
            lambda size: FrameResizer(camera.picture, size[0], size[1], Path(mkdtemp(dir=scratch)))
        )
        self._running = [_RunningJob(job, Path(mkdtemp(dir=scratch))) for job in jobs]
        self._waiting: tuple[VideoFrame, float, bool] | None = None  # one frame late, to know which is the last
        self._count = 0
        self._each(lambda running: running.start(camera))

    @property
    def is_idle(self) -> bool:
        """Return whether no job is left to run."""
        return not self._running

    def add(self, video: VideoFrame, time_s: float, starts_file: bool) -> None:
        """Take the camera's next frame."""
        self._process_waiting(is_last=False)
        self._waiting = video, time_s, starts_file

    def finish(self) -> Outcomes:
        """Return each job's output, or its error."""
        self._process_waiting(is_last=True)
        self._each(lambda running: self._outcomes.update({running.job.step.key: running.finish(self._count)}))
        return self._outcomes

    def _process_waiting(self, is_last: bool) -> None:
        if self._waiting:
            video, time_s, starts_file = self._waiting
            views = FrameViews(video, self._camera.picture.full_range, self._resizer_for)
            self._each(lambda running: running.process(self._count, time_s, starts_file, is_last, views))
            self._count += 1

    def _each(self, action: Callable[["_RunningJob"], None]) -> None:
        for running in list(self._running):
            try:
                action(running)
            except Exception as error:  # an analyzer may be anybody's code
                self._running.remove(running)
                self._outcomes[running.job.step.key] = self._failure(running.job, error)
                running.abandon()

    def _failure(self, job: Job, error: Exception) -> NoModelError | EgodataError:
        if isinstance(error, NoModelError):
            return error
        return machine_fault(error) or EgodataError(
            f"The analyzer `{job.analyzer.name}` failed at frame {self._count:,} ({type(error).__name__}: {error}). "
            "Fix it, or take it out of the program."
        )


class _RunningJob:
    def __init__(self, job: Job, folder: Path) -> None:
        self.job, self._folder, self._cleanup = job, folder, ExitStack()
        self._rows, self._last_row_frame = 0, -1
        self._slot: int | None = None

    def start(self, camera: Camera) -> None:
        kind = self.job.analyzer
        self._analyzer = kind(camera, self.job.settings, self.job.models)
        schema = pa.schema([(FRAME, pa.int64()), *kind.columns.items()])
        batch_rows = min(BATCH_ROWS, _BATCH_VALUES // len(schema) + 1)
        self._append = self._cleanup.enter_context(table_writer(self._folder / kind.table, schema, batch_rows))

    def process(self, index: int, time_s: float, starts_file: bool, is_last: bool, views: FrameViews) -> None:
        if rate_hz := self._analyzer.rate_hz:  # the first frame of each period
            last, self._slot = self._slot, math.floor((time_s + _ROUNDING_S) * rate_hz)
            if last == self._slot:
                return
        self._write(self._analyzer.process(Frame(index, time_s, starts_file, is_last, views, self._analyzer)), index)

    def finish(self, frames: int) -> Output:
        self._write(self._analyzer.finish(), None)
        if self._last_row_frame >= frames:
            raise ValueError(f"a row is for frame {self._last_row_frame:,}, and there are {frames:,} frames")
        self._cleanup.close()
        return Output(self._folder, self._analyzer.summarize(self._folder, self._rows), frames)

    def abandon(self) -> None:
        with suppress(Exception):  # its last rows may be what is wrong
            self._cleanup.close()

    def _write(self, rows: Iterable[Row], index: int | None) -> None:
        columns = self._analyzer.columns
        for row in rows:
            if unknown := row.keys() - columns.keys() - {FRAME}:
                raise ValueError(f"`{min(unknown)}` is not among its columns")
            if (frame := row.get(FRAME, index)) is None or frame < 0:
                raise ValueError("a row has no `frame`, or a negative one")
            self._append((frame, *map(row.get, columns)))
            self._rows, self._last_row_frame = self._rows + 1, max(self._last_row_frame, frame)
