"""Feeds one camera's decoded frames to several analyzers, and writes their tables."""

import math
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from tempfile import mkdtemp
from typing import Any

import pyarrow as pa
from av import VideoFrame

from egodata_assets.analyzers.base import FRAME, Analyzer, Camera, Frame, Row
from egodata_assets.analyzers.frames import FrameConverter, FrameViews, Size
from egodata_assets.core import settings
from egodata_assets.core.errors import EgodataError
from egodata_assets.core.lake import Step
from egodata_assets.core.machine import machine_fault
from egodata_assets.core.media.fit import FrameResizer
from egodata_assets.core.media.scaled_frames import ScaledFrameWriter
from egodata_assets.core.models.registry import LocalModel, NoModelError
from egodata_assets.core.records.base import Record, digest_of
from egodata_assets.sources.readers.base import BATCH_ROWS, table_writer

_ROUNDING_S = 0.001  # of a file's timestamps
_BATCH_VALUES = 500_000  # that wait in memory to be written
_QUEUED_FRAMES, _QUEUED_PIXELS = 12, 12_000_000  # by which the decoder may run ahead of the slowest analyzer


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
type _Consumer = Callable[[int, float, bool, bool, FrameViews], None]  # given the first fields of a `Frame`


class CameraRunner:
    """Runs jobs on the frames that it is given. A job that fails is dropped, and the others go on.

    Each job sees the frames in order, so its rows are the same on any number of cores.
    """

    def __init__(
        self, camera: Camera, jobs: Sequence[Job], scratch: Path, scaled: ScaledFrameWriter | None = None
    ) -> None:
        """`scaled` gets every frame too, for the camera's clip."""
        self._camera, self._scratch, self._scaled = camera, scratch, scaled
        self._converters: dict[Size, FrameConverter] = {}
        self._jobs = [_RunningJob(job, Path(mkdtemp(dir=scratch))) for job in jobs]
        self._waiting: tuple[VideoFrame, float, bool] | None = None  # one frame late, to know which is the last
        self._count = 0
        self._queued: deque[list[Future[None]]] = deque()  # for each frame, its work in other threads
        self._max_queued = min(_QUEUED_PIXELS // (camera.picture.width * camera.picture.height) + 2, _QUEUED_FRAMES)
        self._consumers: defaultdict[Executor | None, list[_Consumer]] = defaultdict(list)
        has_threads = settings.cores() > 1
        for running in self._jobs:
            running.attempt(partial(running.start, camera), 0)
            analyzer = running.job.analyzer
            models = tuple(spec.name for spec in analyzer.models)
            thread = _thread_for(models) if has_threads and analyzer.runs_in_thread else None
            self._consumers[thread].append(running.process)
        if scaled:
            self._consumers[_thread_for(()) if has_threads else None].append(partial(_keep, scaled))

    @property
    def is_idle(self) -> bool:
        """Return whether no job is left to run."""
        return all(running.outcome for running in self._jobs)

    def add(self, video: VideoFrame, time_s: float, starts_file: bool) -> None:
        """Take the camera's next frame."""
        self._process_waiting(is_last=False)
        self._waiting = video, time_s, starts_file

    def finish(self) -> Outcomes:
        """Return each job's output, or its error."""
        self._process_waiting(is_last=True)
        for running in self._jobs:
            running.attempt(partial(running.finish, self._count), self._count)
        return {running.job.step.key: running.outcome for running in self._jobs if running.outcome}

    def _process_waiting(self, is_last: bool) -> None:
        if not self._waiting:
            return
        video, time_s, starts_file = self._waiting
        views = FrameViews(video, self._camera.picture.full_range, self._converter_for)
        if any(running.job.analyzer.pixel_format == "luma" for running in self._jobs):
            with suppress(Exception):  # the job that asks for it meets the error again
                _ = views.luma  # before any scaling, which changes the frame's colour tags
        frame = (self._count, time_s, starts_file, is_last, views)
        _feed(self._consumers[None], *frame)
        self._queued.append(
            [thread.submit(_feed, group, *frame) for thread, group in self._consumers.items() if thread]
        )
        while len(self._queued) > (0 if is_last else self._max_queued):
            for work in self._queued.popleft():
                work.result()
        self._count += 1

    def _converter_for(self, size: Size) -> FrameConverter:
        if size not in self._converters:
            resizer = FrameResizer(self._camera.picture, *size, Path(mkdtemp(dir=self._scratch)))
            self._converters.setdefault(size, FrameConverter(resizer))  # another thread may have been quicker
        return self._converters[size]


@cache
def _thread_for(models: tuple[str, ...]) -> Executor:
    """Return the one thread that runs these models, for every camera, since cameras share a loaded model."""
    return ThreadPoolExecutor(1, thread_name_prefix="analyzers")


def _feed(consumers: Sequence[_Consumer], *frame: Any) -> None:
    for consume in consumers:
        consume(*frame)


def _keep(
    scaled: ScaledFrameWriter, index: int, time_s: float, starts_file: bool, is_last: bool, views: FrameViews
) -> None:
    try:
        if scaled.accepts(views.video):
            scaled.append(views.resized(scaled.size))
    except Exception:  # the reader would blame the file. The clip's own decode meets the error, and reports it.
        scaled.abandon()


class _RunningJob:
    def __init__(self, job: Job, folder: Path) -> None:
        self.job, self._folder, self._cleanup = job, folder, ExitStack()
        self.outcome: Output | NoModelError | EgodataError | None = None
        self._rows, self._last_row_frame = 0, -1
        self._slot: int | None = None

    def attempt(self, action: Callable[[], None], index: int) -> None:
        if self.outcome:
            return
        try:
            action()
        except Exception as error:  # an analyzer may be anybody's code
            self.outcome = self._failure(error, index)
            with suppress(Exception):  # its last rows may be what is wrong
                self._cleanup.close()

    def _failure(self, error: Exception, index: int) -> NoModelError | EgodataError:
        if isinstance(error, NoModelError):
            return error
        return machine_fault(error) or EgodataError(
            f"The analyzer `{self.job.analyzer.name}` failed at frame {index:,} ({type(error).__name__}: {error}). "
            "Fix it, or take it out of the program."
        )

    def start(self, camera: Camera) -> None:
        kind = self.job.analyzer
        self._analyzer = kind(camera, self.job.settings, self.job.models)
        schema = pa.schema([(FRAME, pa.int64()), *kind.columns.items()])
        batch_rows = min(BATCH_ROWS, _BATCH_VALUES // len(schema) + 1)
        self._append = self._cleanup.enter_context(table_writer(self._folder / kind.table, schema, batch_rows))

    def process(self, index: int, time_s: float, starts_file: bool, is_last: bool, views: FrameViews) -> None:
        self.attempt(lambda: self._process(Frame(index, time_s, starts_file, is_last, views, self._analyzer)), index)

    def _process(self, frame: Frame) -> None:
        if rate_hz := self._analyzer.rate_hz:  # the first frame of each period
            last, self._slot = self._slot, math.floor((frame.time_s + _ROUNDING_S) * rate_hz)
            if last == self._slot:
                return
        self._write(self._analyzer.process(frame), frame.index)

    def finish(self, frames: int) -> None:
        self._write(self._analyzer.finish(), None)
        if self._last_row_frame >= frames:
            raise ValueError(f"a row is for frame {self._last_row_frame:,}, and there are {frames:,} frames")
        self._cleanup.close()
        self.outcome = Output(self._folder, self._analyzer.summarize(self._folder, self._rows), frames)

    def _write(self, rows: Iterable[Row], index: int | None) -> None:
        columns = self._analyzer.columns
        for row in rows:
            if unknown := row.keys() - columns.keys() - {FRAME}:
                raise ValueError(f"`{min(unknown)}` is not among its columns")
            if (frame := row.get(FRAME, index)) is None or frame < 0:
                raise ValueError("a row has no `frame`, or a negative one")
            self._append((frame, *map(row.get, columns)))
            self._rows, self._last_row_frame = self._rows + 1, max(self._last_row_frame, frame)
