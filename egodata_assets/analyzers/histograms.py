"""Counts the colours of frames whose packets a clip may copy, so that such a clip needs no second decode."""

from collections.abc import Iterator
from pathlib import Path

import pyarrow as pa
from av.video.reformatter import VideoReformatter

from egodata_assets.analyzers.base import Analysis, Analyzer, Camera, Frame, Row
from egodata_assets.core.geometry.framing import Framing
from egodata_assets.core.media.fit import FULL_RANGE, MATRICES
from egodata_assets.core.media.histograms import histogram

_BT601 = (None, "smpte170m", "bt470bg")  # which decoders assume where a file does not say


def _is_exported_as_stored(framing: Framing) -> bool:
    """Return whether a camera's stored pictures are already what its clip must show, in a codec that exports use."""
    picture = framing.picture
    return (
        picture.codec in ("h264", "av1")
        and (picture.pixel_format, picture.full_range, picture.hdr) == ("yuv420p", False, None)
        and picture.matrix in _BT601
        and picture.pixel_aspect == 1
        and not (picture.mirrored or picture.turn_cw_deg)
        and framing.shown == (0, 0, framing.width, framing.height) == (0, 0, picture.width, picture.height)
        and framing.rectify_fov_deg is None
    )


class CountedFrames(Analysis):
    """The summary of a table of histograms, which goes into a clip and is not stored by itself."""


class ClipHistograms(Analyzer):
    """Each frame's counts of red, green and blue. They are null for a frame in another format than the camera's."""

    name, version, pixel_format = "clip_histograms", 1, "luma"
    columns = {"counts": pa.binary()}
    record = CountedFrames
    runs_in_thread = True

    @classmethod
    def applies_to(cls, camera: Camera) -> bool:
        """Return whether the camera's clip may be a copy."""
        return camera.has_packets and camera.framing is not None and _is_exported_as_stored(camera.framing)

    def start(self) -> None:
        """Prepare the conversion to RGB."""
        self._to_rgb = VideoReformatter()

    def process(self, frame: Frame) -> Iterator[Row]:
        """Yield one row."""
        video, picture = frame.views.video, self.camera.picture
        is_alike = (video.width, video.height, video.format.name) == (picture.width, picture.height, "yuv420p")
        is_alike &= video.color_range != FULL_RANGE and MATRICES.get(video.colorspace) in _BT601
        yield {"counts": histogram(video, self._to_rgb) if is_alike else None}

    def summarize(self, folder: Path, rows: int) -> CountedFrames:
        """Return the record by which its table is told from those that are stored."""
        return CountedFrames(rows=rows)
