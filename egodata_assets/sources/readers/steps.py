"""Helpers for the readers of robot datasets, in which every stream has one sample per step."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from contextvars import ContextVar
from fractions import Fraction
from itertools import islice
from pathlib import Path
from typing import Any

import av
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from av import VideoFrame
from av.container import InputContainer
from numpy.typing import NDArray

from egodata_assets.core import progress
from egodata_assets.core.media.containers import missing_bytes, open_video
from egodata_assets.core.records.base import Origin
from egodata_assets.core.records.streams import ChannelOrder, FaultKind, Picture, Reading, Stream, TaskChange, Unread
from egodata_assets.core.records.time import NS_PER_S
from egodata_assets.sources.readers import id_maps, video
from egodata_assets.sources.readers.base import ReadError, table_writer
from egodata_assets.sources.readers.frames import DecodedFrame, hand_out

CLOCK = "steps"
MAX_STEPS = 10**7
MAX_VALUES_PER_STEP = 4096
_LFS_POINTER = b"version https://git-lfs"
_CAMERA_SCHEMA = pa.schema([("time_ns", pa.int64())])
_skimmed_frames: ContextVar[int | None] = ContextVar("skimmed_frames", default=None)


@contextmanager
def skimming(frames: int) -> Iterator[None]:
    """Have readers decode only this many frames of each camera, and take the rest on trust. Never store the result."""
    token = _skimmed_frames.set(frames)
    try:
        yield
    finally:
        _skimmed_frames.reset(token)


def even_times_ns(steps: int, rate_hz: Fraction) -> NDArray[np.int64]:
    """Return evenly spaced times for `steps` steps at a rate, starting at 0."""
    ns_per_cycle, steps_per_cycle = NS_PER_S * rate_hz.denominator, rate_hz.numerator
    return np.array([step * ns_per_cycle // steps_per_cycle for step in range(steps)], np.int64)


def open_dataset_video(folder: Path, name: str) -> closing[InputContainer]:
    """Open one of a dataset's videos, or raise `ReadError` with the reason that it does not open."""
    try:
        return open_video(folder / name)
    except av.FFmpegError:
        refuse_lfs_pointer(folder / name, name)
        cause = "is truncated" if missing_bytes(folder / name) else "is not a video that can be read"
        raise ReadError(f"{name} {cause}.", kind=FaultKind.DAMAGED) from None


def refuse_lfs_pointer(path: Path, name: str) -> None:
    """Raise `ReadError` if a file is a Git LFS pointer rather than the data. `name` is used in the message."""
    with path.open("rb") as file:
        if file.read(len(_LFS_POINTER)) == _LFS_POINTER:
            raise ReadError(f"{name} is a Git LFS pointer, and not the file. Run `git lfs pull` in the dataset.")


def video_pictures(folder: Path, name: str, from_s: float | None = None) -> Iterator[tuple[VideoFrame, Picture]]:
    """Yield a video's frames from `from_s` on, each with its format."""
    with open_dataset_video(folder, name) as container:
        yield from video.frames_from(container, name, from_s)


def columns_of(name: str, values: NDArray[Any]) -> dict[str, NDArray[Any]]:
    """Split an array with one row per step into columns, called `name` or else `name.0`, `name.1` and so on."""
    flat = values.reshape(len(values), math.prod(values.shape[1:]))
    return {name: flat[:, 0]} if values.ndim == 1 else {f"{name}.{n}": flat[:, n] for n in range(flat.shape[1])}


class Steps:
    """A builder of one episode's reading, which writes a table for each stream as it is added."""

    def __init__(
        self, into: Path, times_ns: NDArray[np.int64], rate_hz: Fraction | None, *, is_assumed: bool = False
    ) -> None:
        if not len(times_ns):
            raise ReadError("the episode has no steps.", kind=FaultKind.DAMAGED)
        self._into, self._times_ns = into, times_ns
        self._common_fields: dict[str, Any] = {
            "clock": CLOCK,
            "declared_rate_hz": rate_hz,
            "rate_is_assumed": is_assumed,
        }
        self.streams: list[Stream] = []
        self.unread: list[Unread] = []
        self.used: dict[str, str] = {}
        self.repairs: list[str] = []
        self.decoded = 0

    def mark_unread(self, name: str, reason: str, **fields: Any) -> None:
        """List something in the source as unread. `fields` are further fields of `Unread`."""
        self.unread.append(Unread(name=name, reason=reason, **fields))

    def add_vectors(
        self,
        label: str,
        kind: str,
        columns: Mapping[str, NDArray[Any]],
        exports_as: Mapping[str, Sequence[str]] | None = None,
        **fields: Any,
    ) -> None:
        """Add a stream of numeric columns, each with one value per step. `fields` are further fields of `Stream`."""
        for name, values in columns.items():
            if len(values) != len(self._times_ns):
                raise ReadError(
                    f"`{name}` of {label} has {len(values):,} rows for {len(self._times_ns):,} steps. Export it again."
                )
        table = f"{len(self.streams)}.parquet"
        # Timestamps stay integers. Everything else is a float, with null for NaN.
        arrays = {
            name: pa.array(values if kind == "timestamps" else values.astype(np.float64), from_pandas=True)
            for name, values in columns.items()
        }
        pq.write_table(pa.table({"time_ns": self._times_ns, **arrays}), self._into / table, compression="zstd")
        features = {key: tuple(names) for key, names in (exports_as or {}).items() if names}
        self.streams.append(
            Stream(
                label=label,
                kind=kind,
                samples=len(self._times_ns),
                table=table,
                exports_as=features,
                **self._common_fields,
                **fields,
            )
        )

    def add_camera(
        self,
        label: str,
        frames: Iterable[tuple[VideoFrame, Picture]],
        origin: Origin = Origin.MEASURED,
        may_lack_last: bool = False,
        sources: Sequence[str] = (),
        channels: ChannelOrder | None = None,
    ) -> None:
        """Add a camera whose frame i belongs to step i. Raise `ReadError` if the counts differ.

        With `may_lack_last`, a video that is exactly one frame short is accepted.
        """
        table, steps = f"{len(self.streams)}.parquet", len(self._times_ns)
        picture, count = None, 0
        frames = islice(frames, skimmed) if (skimmed := _skimmed_frames.get()) is not None else frames
        with table_writer(self._into / table, _CAMERA_SCHEMA) as append, progress.task("Decoding", steps) as advance:
            try:
                for count, (frame, described) in enumerate(frames, start=1):
                    picture = picture or described
                    if count <= steps:
                        append((time_ns := int(self._times_ns[count - 1]),))
                        hand_out(DecodedFrame(label, time_ns, frame, picture))
                    advance(1)
            except av.FFmpegError as error:
                raise ReadError(
                    f"{label} does not decode past frame {count:,}: {error.strerror}.", kind=FaultKind.DAMAGED
                ) from None
            if skimmed is not None:
                for time_ns in self._times_ns[count:].tolist():
                    append((time_ns,))
                count = steps
        if may_lack_last and count and count == steps - 1:
            self.mark_unread(f"the last step of {label}", "its video is one frame short, and is paired from the first")
        elif count != steps:
            raise ReadError(
                f"{label} has {count:,} frames for {steps:,} steps, so they cannot be paired. Export the episode again."
            )
        self.decoded += count
        self.streams.append(
            Stream(
                label=label,
                kind="video",
                origin=origin,
                samples=count,
                table=table,
                picture=picture,
                channels=channels,
                sources=tuple(sources),
                **self._common_fields,
            )
        )

    def add_depth(self, label: str, source: str, maps: Iterable[NDArray[Any]], **fields: Any) -> None:
        """Add a depth stream, or list it as unread if its maps do not decode or match the steps.

        Add depth last, so that it never becomes the take's master stream.
        """
        try:
            if _skimmed_frames.get() is None and (count := sum(1 for _ in maps)) != len(self._times_ns):
                raise ReadError(f"it has {count:,} maps for {len(self._times_ns):,} steps.")
        except ReadError as error:
            self.mark_unread(source, error.fault.cause.rstrip("."))
        else:
            self.add_vectors(label, "depth", {}, sources=(source,), **fields)

    def add_segmentation(self, label: str, source: str, **fields: Any) -> None:
        """Add a segmentation stream, last like depth. Its maps are decoded and checked only when it is exported."""
        self.add_vectors(label, id_maps.KIND, {}, sources=(source,), **fields)

    def reading(self, tasks: Iterable[str | None] = (), **fields: Any) -> Reading:
        """Return the finished reading. `tasks` has one instruction per step, or a single one for the whole episode."""
        decoded = self.decoded or len(self._times_ns)
        return Reading(
            streams=tuple(self.streams),
            unread=tuple(self.unread),
            used=self.used,
            repairs=tuple(dict.fromkeys(self.repairs)),
            declared_samples=decoded,
            decoded_samples=decoded,
            tasks=tuple(self._task_changes(tasks)),
            **fields,
        )

    def _task_changes(self, tasks: Iterable[str | None]) -> Iterator[TaskChange]:
        last = None
        for time_ns, task in zip(self._times_ns - self._times_ns[0], tasks, strict=False):
            if task and task.strip() and task != last:
                yield TaskChange(time_ns=int(time_ns), task=task)
                last = task
