"""Makes a clip from a source's own packets, where its frames are already what the export must show."""

from dataclasses import dataclass
from fractions import Fraction
from itertools import takewhile
from pathlib import Path

import numpy as np
import pyarrow as pa

from egodata_assets.analyzers.base import Camera
from egodata_assets.analyzers.histograms import ClipHistograms
from egodata_assets.capture.analysis.results import TakeAnalysis
from egodata_assets.capture.streams.files import reader_input
from egodata_assets.capture.streams.take import Signal
from egodata_assets.core.arrays import Integers
from egodata_assets.core.geometry.rotations import Numbers
from egodata_assets.core.lake import Lake
from egodata_assets.core.media.bitstreams import BitstreamError
from egodata_assets.core.media.containers import changes_header, open_video
from egodata_assets.core.media.h264 import MOST_REORDERED, packets_from
from egodata_assets.core.media.splice import Splice, find_run, with_ends, write_splice
from egodata_assets.core.records.timeline import Clip, Copied

_MACROBLOCK_PAIR = 32  # pixels
_MOST_OFF_GRID = 0.4  # of a period, so that rounding a time gives one answer


@dataclass(frozen=True)
class SourcePackets:
    """The packets of a camera in a video file."""

    lake: Lake
    signal: Signal
    camera: Camera
    analysis: TakeAnalysis

    @property
    def longest_gop(self) -> int:
        """Return how far apart the program lets their keyframes be."""
        return self.analysis.program.export.longest_copied_gop

    def copy(self, clip: Clip, rows: Integers, target: Path) -> tuple[Clip, pa.ChunkedArray] | None:
        """Write the frames of these rows as a clip, and return it with their histograms, or None if they cannot be."""
        file = self.signal.file
        if not ClipHistograms.applies_to(self.camera) or not self._is_as_read:
            return None
        if not len(rows) or rows[0] < 0 or (np.diff(rows) != 1).any():
            return None
        assert file.reader.video_times
        with reader_input(self.lake, file.reader, file.originals) as folder, self.lake.new_folder() as scratch:
            if not (located := file.reader.video_times(folder, self.signal.stream.label, **file.settings)):
                return None
            path, times_s = located
            frames = _frames_on_grid(path, clip.rate_hz, times_s[rows])
            if not frames or not (planned := self._plan(path, clip, frames, scratch)):
                return None
            counts = self.analysis.histograms(self.signal, self.camera).slice(rows[0], len(rows))
            if counts.null_count or len(counts) < len(rows):
                return None
            write_splice(target, clip.rate_hz, planned[1], drop_metadata=True)
        return planned[0], counts

    @property
    def _is_as_read(self) -> bool:
        """Return whether the file decoded whole, and the manifest overrides nothing that it says of its pictures."""
        reading, own = self.signal.file.reading, self.signal.stream
        return not reading.fault and any((s.label, s.picture) == (own.label, own.picture) for s in reading.streams)

    def _plan(self, path: Path, clip: Clip, frames: range, scratch: Path) -> tuple[Clip, Splice] | None:
        if changes_header(path):  # packets do not say which header is theirs
            return None
        try:
            run = find_run(path, clip.rate_hz, frames) if _shows_all_that_it_holds(path, clip) else None
        except BitstreamError:  # decoders accept more than can be copied safely
            return None
        if not run or not run.header.is_plain:
            return None
        if max(run.gop, run.frames.start - frames.start, frames.stop - run.frames.stop) > self.longest_gop:
            return None
        clip = clip.model_copy(update={"copied": Copied(codec=run.header.codec, gop=run.gop, frames=len(run.frames))})
        splice = with_ends(path, clip, frames, run.frames, run.header, scratch)
        return (clip, splice) if splice else None


def _frames_on_grid(path: Path, rate_hz: Fraction, times_s: Numbers) -> range | None:
    """Return the numbers of the frames at these times, if they are a period apart and the file has none between."""
    periods = times_s * float(rate_hz)
    frames = range(first := round(periods[0]), first + len(periods))
    if first < 0 or np.abs(periods - frames).max() > _MOST_OFF_GRID:
        return None
    with open_video(path) as container:
        numbers = (number for number, _ in packets_from(container, rate_hz, first))
        nearby = takewhile(lambda number: number < frames.stop + MOST_REORDERED, numbers)
        return frames if sorted(number for number in nearby if number in frames) == list(frames) else None


def _shows_all_that_it_holds(path: Path, clip: Clip) -> bool:
    """Return whether a file has one video, of the clip's size. H.264 can hold a margin that decoders crop away."""
    with open_video(path) as container:
        stream, *others = container.streams.video
        codec = stream.codec_context
        if others or (codec.width, codec.height) != (clip.width, clip.height):
            return False
        if codec.name != "h264":
            return True
        stream.thread_count = 1
        stream.decode(next(container.demux(stream)))
        return max(codec.coded_width - clip.width, codec.coded_height - clip.height) < _MACROBLOCK_PAIR
