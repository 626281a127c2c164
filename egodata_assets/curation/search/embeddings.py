"""Embeds a frame of each second of a capture's redacted clips, and stores the vectors a minute at a time."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import batched
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from egodata_assets.capture.episodes.cutting import steps_outside
from egodata_assets.core import progress
from egodata_assets.core.lake import Lake, Step
from egodata_assets.core.models.image_text import image_text_model
from egodata_assets.core.programs import Programs
from egodata_assets.core.records.base import Record
from egodata_assets.core.records.state import CaptureState
from egodata_assets.core.records.timeline import Clip, View
from egodata_assets.pipeline.handoff import RefusedError
from egodata_assets.pipeline.redacted_frames import RedactedFrame, redacted_frames
from egodata_assets.pipeline.staleness import Backlog

METHOD, VERSION = "search_embeddings", 1
PERIOD_S = 1
_VECTORS = "vectors.npy"
_FRAMES_PER_CHUNK = 60
# A frame is skipped unless some cell of this grid differs from the last embedded frame by this much, of 255.
_CELLS, _MIN_CHANGE = (32, 32), 12


class Embeddings(Record):
    """For each stored vector, the sampled steps that it stands for. It was made from the first of them."""

    steps: tuple[tuple[int, ...], ...]


@dataclass(frozen=True)
class Chunk:
    """Some sampled steps of one camera, which are embedded and stored together."""

    camera: str
    steps: tuple[int, ...]
    work: Step


@dataclass(frozen=True)
class CaptureEmbeddings:
    """The embeddings of one capture, as its state has its clips and its cuts."""

    lake: Lake
    state: CaptureState
    model: str  # the hash of its weights

    @cached_property
    def view(self) -> View:
        """Return the capture's view, which has its grid."""
        return self.lake.pinned(self.state.records["view"], View).result

    @cached_property
    def period_steps(self) -> int:
        """Return the number of steps from one sampled frame to the next."""
        return max(round(self.view.grid.rate_hz * PERIOD_S), 1)

    @cached_property
    def chunks(self) -> list[Chunk]:
        """Return the chunks that have a frame of some episode."""
        in_episodes = np.zeros(self.view.grid.steps, bool)
        for episode in self.state.episodes:
            in_episodes[episode.first_step : episode.first_step + episode.steps] = True
        return [chunk for chunk in self._all_chunks if in_episodes[list(chunk.steps)].any()]

    def missing(self) -> list[Chunk]:
        """Return the chunks that are not stored yet."""
        stored = set(_records(self.lake, self.state.id))
        return [chunk for chunk in self.chunks if self.lake.location_of(self.state.id, chunk.work) not in stored]

    def embed(self, chunk: Chunk, programs: Programs, backlog: Backlog, advance: progress.Advance) -> None:
        """Compute and store one chunk. Raise RefusedError if no model may see the capture now."""

        def compute(into: Path) -> Embeddings:
            times_ns, clip_key = map(self.view.grid.time_ns, chunk.steps), self._clips[chunk.camera]
            frames = redacted_frames(
                self.lake, programs, backlog, self.state.id, times_ns, camera=chunk.camera, clip_key=clip_key
            )
            groups: list[list[int]] = []
            vectors = image_text_model().embed_pictures(_changed_pictures(frames, groups, self.period_steps, advance))
            if sum(map(len, groups)) < len(chunk.steps):
                raise RefusedError("part of it was cut meanwhile. Run the command again.")
            np.save(into / _VECTORS, vectors.astype(np.float16))
            return Embeddings(steps=tuple(map(tuple, groups)))

        self.lake.derive(self.state.id, chunk.work, Embeddings, compute)

    def read(self, chunk: Chunk) -> Iterator[tuple[tuple[int, ...], NDArray[np.float16]]]:
        """Yield each vector of a stored chunk, after the steps that it stands for."""
        record = self.lake.pinned(self.lake.location_of(self.state.id, chunk.work), Embeddings)
        vectors = np.load(self.lake.payload(record, _VECTORS))
        self.lake.forget(record)
        yield from zip(record.result.steps, vectors, strict=True)

    def delete_outdated(self) -> None:
        """Delete the vectors of earlier clips, and those with a frame that privacy has cut since."""
        current = {self.lake.location_of(self.state.id, chunk.work) for chunk in self._all_chunks}
        for location in set(_records(self.lake, self.state.id)) - current:
            if record := self.lake.derived(location, Embeddings):
                steps = np.array([step for group in record.result.steps for step in group], np.int64)
                if record.inputs["clip"] not in self._clips.values() or not self._is_uncut(steps).all():
                    _delete(self.lake, location.rpartition("/")[0])

    @cached_property
    def _clips(self) -> dict[str, str]:
        cameras = self.state.layout.cameras if self.state.layout else ()
        return {camera: self.lake.pinned(self.state.records[camera], Clip).key for camera in cameras}

    @cached_property
    def _all_chunks(self) -> list[Chunk]:
        """Sample the whole take on a fixed grid, so that no trim, drop or new label changes a chunk."""
        starts = np.arange(0, self.view.grid.steps, self.period_steps)
        middles = (starts + np.minimum(starts + self.period_steps, self.view.grid.steps)) // 2
        batches = [np.array(batch) for batch in batched(middles.tolist(), _FRAMES_PER_CHUNK)]
        for episode in self.state.episodes:  # one that lies between two samples gets a frame of its own
            first, end = np.searchsorted(middles, [episode.first_step, episode.first_step + episode.steps])
            batches += [np.array([episode.first_step + episode.steps // 2])] if first == end else []
        samples = [steps for batch in batches if (steps := tuple(batch[self._is_uncut(batch)].tolist()))]
        return [
            Chunk(camera, steps, Step(METHOD, VERSION, {"clip": clip, "model": self.model}, {"steps": steps}))
            for camera, clip in self._clips.items()
            for steps in samples
        ]

    def _is_uncut(self, steps: NDArray[np.int64]) -> NDArray[np.bool_]:
        return steps_outside(self.state.privacy.cuts, steps, self.view.grid)


def folder_of(capture: str) -> str:
    """Return the key of the folder with all of a capture's vectors."""
    return f"working/{capture}/{METHOD}"


def delete_embeddings(lake: Lake, capture: str) -> None:
    """Delete all of a capture's vectors, by whatever model."""
    _delete(lake, folder_of(capture))


def _records(lake: Lake, capture: str) -> list[str]:
    return [entry.key for entry in lake.store.list(folder_of(capture)) if entry.key.endswith(".json")]


def _delete(lake: Lake, folder: str) -> None:
    """Delete the records before their files, so that an interruption leaves only garbage."""
    for key in sorted((entry.key for entry in lake.store.list(folder)), key=lambda key: not key.endswith(".json")):
        lake.store.delete(key)


def _changed_pictures(
    frames: Iterable[RedactedFrame], groups: list[list[int]], period_steps: int, advance: progress.Advance
) -> Iterator[NDArray[np.uint8]]:
    """Yield the pictures that differ from the last one yielded, and list in `groups` the steps that each stands for."""
    last = None
    for frame in frames:
        cells = np.asarray(Image.fromarray(frame.rgb).resize(_CELLS, Image.Resampling.BOX), np.int16)
        if last is None or frame.step - groups[-1][-1] > period_steps or np.abs(cells - last).max() >= _MIN_CHANGE:
            last = cells
            groups.append([])
            yield frame.rgb
        groups[-1].append(frame.step)
        advance(1)
