"""Decodes cameras that store each frame separately, as an image file or an array."""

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
_ORIENTATION = "applied orientation"  # Pillow applies a TIFF's orientation on loading, but no other format's


def open_image(data: bytes | Path, description: str) -> Image.Image:
    """Load a JPEG, PNG, BMP, TIFF or WebP image, or raise `ReadError`. `description` names it in the error."""
    try:
        # Given a path, Pillow memory-maps an uncompressed TIFF and scrambles a rotated one, so pass a file object.
        with io.BytesIO(data) if isinstance(data, bytes) else data.open("rb") as file:
            image = Image.open(file, formats=("JPEG", "PNG", "BMP", "TIFF", "WEBP"))
            if image.width * image.height > MAX_PIXELS:
                raise ValueError(f"it has more than {MAX_PIXELS // 10**6} megapixels")
            image.info[_ORIENTATION] = orientation_of(image) if image.format == "TIFF" else _AS_STORED
            image.load()
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        cause = "it is not an image" if isinstance(error, UnidentifiedImageError) else error
        raise ReadError(f"{description} does not decode: {cause}.", kind=FaultKind.DAMAGED) from None
    return image


def orientation_of(image: Image.Image) -> tuple[bool, int]:
    """Return whether EXIF asks for a mirror, and the clockwise rotation in degrees that follows it."""
    return _UPRIGHT.get(image.getexif().get(ExifTags.Base.Orientation, 1), _AS_STORED)


class StillDecoder:
    """A decoder for one camera's image files. Every frame is oriented like the first, which `picture` describes."""

    def __init__(self, codec: str = "image", **picture_fields: Any) -> None:
        self._codec, self._picture_fields = codec, picture_fields
        self._orientation: tuple[bool, int] | None = None
        self.picture: Picture | None = None

    def decode(self, data: bytes | Path, description: str) -> VideoFrame:
        """Decode the next image as RGB, or as 16-bit grey if that is how it is stored."""
        image = open_image(data, description)
        applied = image.info[_ORIENTATION]
        current = orientation_of(image) if applied == _AS_STORED else _AS_STORED
        first = self._orientation = self._orientation or (current if applied == _AS_STORED else applied)
        if image.mode.startswith("I;16"):  # Pillow would clip it to 8 bits, not scale it
            pixels, pixel_format = np.asarray(image, np.uint16), "gray16le"
        else:
            pixels, pixel_format = np.asarray(image.convert("RGB")), "rgb24"
        if current != first:
            pixels = np.rot90(pixels[:, ::-1] if current[0] else pixels, (first[1] - current[1]) // 90)
            pixels = np.ascontiguousarray(pixels[:, ::-1] if first[0] else pixels)
        frame = VideoFrame.from_ndarray(pixels, format=pixel_format)
        overrides = {"mirrored": first[0], "turn_cw_deg": first[1]} | self._picture_fields
        self.picture = self.picture or plain_picture(frame, self._codec).model_copy(update=overrides)
        return frame


def still_pictures(
    files: Iterable[tuple[bytes | Path, str]], codec: str = "image", **picture_fields: Any
) -> Iterator[tuple[VideoFrame, Picture]]:
    """Decode a camera's image files, each given with its name for errors. Yield each frame with its format."""
    decoder = StillDecoder(codec, **picture_fields)
    for data, description in files:
        frame = decoder.decode(data, description)
        assert decoder.picture
        yield frame, decoder.picture


def image_frame(data: bytes | Path, description: str) -> VideoFrame:
    """Decode a single image file as a frame."""
    return StillDecoder().decode(data, description)


def plain_picture(frame: VideoFrame, codec: str) -> Picture:
    """Describe a frame that has no colour metadata, as full-range RGB."""
    return Picture(
        width=frame.width,
        height=frame.height,
        codec=codec,
        pixel_format=frame.format.name,
        matrix="rgb",
        full_range=True,
    )


def plain_pictures(
    frames: Iterable[VideoFrame], codec: str, **picture_fields: Any
) -> Iterator[tuple[VideoFrame, Picture]]:
    """Pair each frame with the format of the first, for frames that come with no metadata."""
    picture = None
    for frame in frames:
        picture = picture or plain_picture(frame, codec).model_copy(update=picture_fields)
        yield frame, picture
