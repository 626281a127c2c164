"""Pictures that are stored one by one, as JPEG, PNG or plain arrays."""

import io
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
from av import VideoFrame
from PIL import ExifTags, Image, UnidentifiedImageError

from egodata_assets.core.records.streams import FaultKind, Picture
from egodata_assets.sources.readers.base import MAX_PIXELS, ReadError

# By EXIF orientation: whether to mirror a picture, and then how far to turn it clockwise, to make it upright.
_UPRIGHT = {
    2: (True, 0),
    3: (False, 180),
    4: (True, 180),
    5: (True, 270),
    6: (False, 90),
    7: (True, 90),
    8: (False, 270),
}
_AS_STORED = (False, 0)
_ORIENTATION = "applied orientation"  # Pillow turns a TIFF as it loads it, and no other kind


def open_image(data: bytes | Path, about: str) -> Image.Image:
    try:
        # Given a path, Pillow maps a plain TIFF into memory, and scrambles one that is stored on its side.
        with io.BytesIO(data) if isinstance(data, bytes) else data.open("rb") as file:
            image = Image.open(file, formats=("JPEG", "PNG", "BMP", "TIFF", "WEBP"))
            if image.width * image.height > MAX_PIXELS:
                raise ValueError(f"it has more than {MAX_PIXELS // 10**6} megapixels")
            image.info[_ORIENTATION] = orientation_of(image) if image.format == "TIFF" else _AS_STORED
            image.load()
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        cause = "it is no picture" if isinstance(error, UnidentifiedImageError) else error
        raise ReadError(f"{about} does not decode: {cause}.", kind=FaultKind.DAMAGED) from None
    return image


def orientation_of(image: Image.Image) -> tuple[bool, int]:
    """Return whether EXIF asks for a mirror, and for how many degrees clockwise after it."""
    return _UPRIGHT.get(image.getexif().get(ExifTags.Base.Orientation, 1), _AS_STORED)


class StillDecoder:
    """Decodes one camera's picture files. All come out stored like the first, which `picture` describes."""

    def __init__(self, codec: str = "image", **known: Any) -> None:
        self._codec, self._known = codec, known
        self._orientation: tuple[bool, int] | None = None
        self.picture: Picture | None = None

    def decode(self, data: bytes | Path, about: str) -> VideoFrame:
        image = open_image(data, about)
        applied = image.info[_ORIENTATION]
        own = orientation_of(image) if applied == _AS_STORED else _AS_STORED
        first = self._orientation = self._orientation or (own if applied == _AS_STORED else applied)
        if image.mode.startswith("I;16"):  # Pillow would clip it to 8 bits, not scale it
            pixels, pixel_format = np.asarray(image, np.uint16), "gray16le"
        else:
            pixels, pixel_format = np.asarray(image.convert("RGB")), "rgb24"
        if own != first:
            pixels = np.rot90(pixels[:, ::-1] if own[0] else pixels, (first[1] - own[1]) // 90)
            pixels = np.ascontiguousarray(pixels[:, ::-1] if first[0] else pixels)
        frame = VideoFrame.from_ndarray(pixels, format=pixel_format)
        stated = {"mirrored": first[0], "turn_cw_deg": first[1]} | self._known
        self.picture = self.picture or plain_picture(frame, self._codec).model_copy(update=stated)
        return frame


def still_pictures(
    files: Iterable[tuple[bytes | Path, str]], codec: str = "image", **known: Any
) -> Iterator[tuple[VideoFrame, Picture]]:
    """Decode a camera's picture files, each given with what to call it."""
    decoder = StillDecoder(codec, **known)
    for data, about in files:
        frame = decoder.decode(data, about)
        assert decoder.picture
        yield frame, decoder.picture


def image_frame(data: bytes | Path, about: str) -> VideoFrame:
    return StillDecoder().decode(data, about)


def plain_picture(frame: VideoFrame, codec: str) -> Picture:
    return Picture(
        width=frame.width,
        height=frame.height,
        codec=codec,
        pixel_format=frame.format.name,
        matrix="rgb",
        full_range=True,
    )


def plain_pictures(frames: Iterable[VideoFrame], codec: str, **known: Any) -> Iterator[tuple[VideoFrame, Picture]]:
    """Pair each frame with a description of the first, for frames that nothing else describes."""
    picture = None
    for frame in frames:
        picture = picture or plain_picture(frame, codec).model_copy(update=known)
        yield frame, picture
