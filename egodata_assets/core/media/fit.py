"""Turns any camera's frames into the one form that clips hold.

That form is upright, 8-bit, limited-range BT.601 with square pixels. BT.601 is what decoders assume when
they ignore a file's tags, so every loader gets the same colours.
"""

from fractions import Fraction
from pathlib import Path

import av
import av.filter
import numpy as np
from av import VideoFrame
from numpy.typing import NDArray

from egodata_assets.core import settings
from egodata_assets.core.geometry.framing import letterbox
from egodata_assets.core.media.tone import write_lut
from egodata_assets.core.records.streams import Picture

# FFmpeg's AVColorSpace, by the names that its filters take.
MATRICES = {1: "bt709", 4: "fcc", 5: "bt470bg", 6: "smpte170m", 7: "smpte240m", 9: "bt2020nc"}
_SCALER_NAMES = {"bt470bg": "bt470", "bt2020nc": "bt2020"}
BT601 = 6
LIMITED_RANGE, FULL_RANGE = 1, 2
_TURNS = {90: [("transpose", "clock")], 180: [("hflip", ""), ("vflip", "")], 270: [("transpose", "cclock")]}


def _as_luma(gray: VideoFrame) -> VideoFrame:
    """Convert a grey frame to YUV, since FFmpeg's scaler treats all grey frames as full range."""
    planes = np.full((3, gray.height, gray.width), 128, np.uint8)
    planes[0] = gray.to_ndarray(format="gray")
    return VideoFrame.from_ndarray(planes, format="yuv444p")


def black_planes(width: int, height: int) -> NDArray[np.uint8]:
    """Return a black yuv420p picture, with its planes below one another."""
    planes = np.full((height * 3 // 2, width), 128, np.uint8)
    planes[:height] = 16
    return planes


class FrameResizer:
    """A converter of one camera's frames to a clip's size, orientation and colour space."""

    def __init__(self, picture: Picture, width: int, height: int, scratch: Path) -> None:
        self._picture, self._size = picture, (width, height)
        self._lut = scratch / "tone.cube"
        self._graphs: dict[tuple[int, int, str], av.filter.Graph] = {}
        if picture.hdr:
            write_lut(picture.hdr, self._lut)

    def fit(self, frame: VideoFrame) -> VideoFrame:
        """Return the frame upright, scaled and letterboxed, as yuv420p."""
        is_gray = frame.format.name.startswith("gray")
        if is_gray and not self._picture.full_range:
            frame = _as_luma(frame)
        matrix = next((n for n, name in MATRICES.items() if name == self._picture.matrix), BT601)
        frame.colorspace = BT601 if frame.format.is_rgb or is_gray else matrix
        frame.color_range = FULL_RANGE if frame.format.is_rgb or self._picture.full_range else LIMITED_RANGE
        shape = (frame.width, frame.height, frame.format.name)
        if shape not in self._graphs:
            self._graphs[shape] = self._graph(frame)
        graph = self._graphs[shape]
        graph.push(frame)
        result = graph.pull()
        assert isinstance(result, VideoFrame)
        return result

    def _graph(self, frame: VideoFrame) -> av.filter.Graph:
        picture = self._picture.model_copy(update={"width": frame.width, "height": frame.height})
        left, top, width, height = letterbox(picture.upright_size, *self._size)
        stored = f"{height}:{width}" if picture.turn_cw_deg in (90, 270) else f"{width}:{height}"
        graph = av.filter.Graph()
        nodes = [
            graph.add(
                "buffer",
                video_size=f"{frame.width}x{frame.height}",
                pix_fmt=frame.format.name,
                time_base=str(Fraction(1, 1000)),
                colorspace=str(frame.colorspace),
                range=str(frame.color_range),
            )
        ]
        matrix = MATRICES[frame.colorspace]
        if picture.hdr:
            nodes += [graph.add("scale", f"{stored}:flags=bilinear"), graph.add("format", "gbrp12le")]
            nodes += [graph.add("lut3d", file=str(self._lut))]
            matrix = MATRICES[BT601]
        threads = f"threads={max(settings.cores() // 2, 1)}"  # the other cores decode and encode meanwhile
        colours = f"out_range=tv:out_color_matrix={_SCALER_NAMES.get(matrix, matrix)}"
        steps = [
            ("scale", f"{stored}:flags=bilinear:{colours}:{threads}"),
            ("format", "yuv420p"),
        ]
        if matrix not in ("smpte170m", "bt470bg"):
            # After scaling, and not through RGB as the scaler would: it is both cheaper and more exact.
            spaces = f"iall=bt709:all=bt709:ispace={matrix}:space=smpte170m:irange=tv:range=tv"
            steps += [("colorspace", f"{spaces}:fast=1:{threads}")]
        steps += [("hflip", "")] if picture.mirrored else []
        steps += _TURNS.get(picture.turn_cw_deg, [])
        steps += [("pad", f"{self._size[0]}:{self._size[1]}:{left}:{top}:black"), ("setsar", "1")]
        nodes += [graph.add(name, arguments or None) for name, arguments in steps]
        graph.link_nodes(*nodes, graph.add("buffersink")).configure()
        return graph
