"""Reads cameras and depth from HDF5, stored as pixel arrays or as one JPEG or PNG for each step."""

from collections.abc import Iterator
from typing import Any

import h5py
import numpy as np
from av import VideoFrame
from numpy.typing import NDArray

from egodata_assets.core.records.streams import ChannelOrder, FaultKind, Picture
from egodata_assets.sources.readers import depth_maps, id_maps, pixel_arrays
from egodata_assets.sources.readers.base import MAX_PIXELS, ReadError
from egodata_assets.sources.readers.channels import apply_channel_order, stated_order
from egodata_assets.sources.readers.hdf5_files import arrays_in, attribute, missing_filters, require_readable
from egodata_assets.sources.readers.steps import MAX_STEPS
from egodata_assets.sources.readers.stills import image_frame, plain_pictures, still_pictures

_SIGNATURES = (b"\xff\xd8\xff", b"\x89PNG")
_MIN_RED_EXCESS = 30  # out of 255. Wood, skin and lamps make many scenes this red, and few are this blue.


def camera_label(name: str) -> str:
    """Return the stream label for a camera's or depth array's path."""
    return name.removeprefix("images/").replace("/", "_")


def is_camera(name: str, array: h5py.Dataset) -> bool:
    """Return whether an array holds a colour camera's frames."""
    if _holds_encoded_images(name, array):
        return depth_maps.KIND not in name.lower()
    return pixel_arrays.is_camera(name, (array.shape or ())[1:], array.dtype)


def is_depth(name: str, array: h5py.Dataset) -> bool:
    """Return whether an array holds depth maps. Its name must contain `depth`."""
    if _holds_encoded_images(name, array):
        return depth_maps.KIND in name.lower()
    return bool(array.ndim > 2 and array.dtype.kind in "fiu" and depth_maps.map_shape(name, array.shape[1:]))


def _holds_encoded_images(name: str, array: h5py.Dataset) -> bool:
    """Return whether each row is a JPEG or PNG file, either padded to one length or of variable length."""
    is_bytes = (array.ndim == 2 and array.dtype == np.uint8) or (array.ndim == 1 and array.dtype.kind in "SOV")
    if not is_bytes or not array.size or array.dtype.names:
        return False
    if name.startswith("images/"):
        return True
    first = b"" if missing_filters(array) else require_readable(array)[0]
    return isinstance(first, bytes | np.ndarray | np.void) and bytes(first).startswith(_SIGNATURES)


def is_bottom_up(episode: h5py.Group) -> bool:
    """Return whether images are stored bottom row first, as LIBERO keeps them from OpenGL. robomimic flips its own."""
    return str(attribute(episode.parent, "macros_image_convention")) == "opengl"


def channels_of(label: str, array: h5py.Dataset, channel_order: str) -> ChannelOrder | None:
    """Return the manifest's channel order, or else infer it from the program that seems to have written the file."""
    if stated := stated_order(label, channel_order):
        return stated
    if array.ndim == 4:
        is_real_camera = "data" not in array.file and not attribute(array.file, "sim")
        return ChannelOrder(order="rgb", assumed_because="ALOHA's cameras give RGB") if is_real_camera else None
    # ALOHA and RoboTwin pass RGB to OpenCV's encoder, which assumes BGR. Their loaders undo that with OpenCV's decoder.
    if "compress_len" in array.file:
        return ChannelOrder(order="bgr", assumed_because="`compress_len` marks ALOHA's recorder, which stores BGR")
    if array.dtype.kind == "S":
        return ChannelOrder(order="bgr", assumed_because="RoboTwin stores BGR in such strings of one length")
    if "data" in array.file:
        return ChannelOrder(order="rgb", assumed_because="robomimic's layout has no custom of storing BGR")
    if _red_minus_blue(array.parent) > _MIN_RED_EXCESS:
        return ChannelOrder(order="rgb", assumed_because="as BGR its scene would be mostly blue, which is rare")
    return ChannelOrder(order="bgr", assumed_because="ALOHA's loader expects BGR")


def _red_minus_blue(group: h5py.Group) -> float:
    """Return the mean of red minus blue over the first frames of a group's cameras, so that all get one answer."""
    cameras = (
        array
        for name, array in arrays_in(group).items()
        if _holds_encoded_images(name, array) and is_camera(name, array)
    )
    pictures = [
        image_frame(bytes(array[0]), f"frame 0 of {array.name}").to_ndarray(format="rgb24") for array in cameras
    ]
    return sum(float(pixels[..., 0].mean() - pixels[..., 2].mean()) for pixels in pictures) / max(len(pictures), 1)


def pictures_of(
    array: h5py.Dataset, channels: ChannelOrder | None, is_bottom_up: bool = False
) -> Iterator[tuple[VideoFrame, Picture]]:
    """Yield a camera's frames in true colours, each with its format."""
    upright: dict[str, Any] = {"mirrored": True, "turn_cw_deg": 180} if is_bottom_up else {}
    if require_readable(array).ndim == 4:
        pictures = plain_pictures(pixel_arrays.frames_of(array.name, array.shape[1:], lambda: array), "hdf5", **upright)
    else:
        files = ((bytes(row), f"frame {step} of {array.name}") for step, row in enumerate(array))
        pictures = still_pictures(files, "hdf5", **upright)
    return ((apply_channel_order(frame, channels), picture) for frame, picture in pictures)


def maps_of(name: str, array: h5py.Dataset, is_bottom_up: bool) -> Iterator[NDArray[Any]]:
    """Yield an array's depth maps, flipped upright here because a depth stream has no orientation metadata."""
    for row, description in _rows_of(array):
        shape = depth_maps.map_shape(name, array.shape[1:])
        values = row.reshape(shape) if shape else depth_maps.picture_map(bytes(row), description)
        yield depth_maps.to_native_byte_order(values[::-1] if is_bottom_up else values)


def id_maps_of(array: h5py.Dataset, steps: int) -> Iterator[NDArray[Any]]:
    """Yield an array's segmentation maps as they are stored."""
    if (array.shape or (0,))[0] != steps:
        raise ReadError(f"`{array.name}` has the shape {array.shape}, and so not one map for each of {steps:,} steps.")
    for row, description in _rows_of(array):
        yield row if array.ndim > 2 else id_maps.picture_ids(bytes(row), description)


def _rows_of(array: h5py.Dataset) -> Iterator[tuple[Any, str]]:
    """Yield each step's map as it is stored, with its name for errors."""
    if np.prod(require_readable(array).shape[1:], dtype=float) > MAX_PIXELS or len(array) > MAX_STEPS:
        raise ReadError(f"`{array.name}` has the shape {array.shape}, which is too large.")
    for step in range(len(array)):
        description = f"map {step} of `{array.name}`"
        try:
            row = array[step]
        except OSError as error:
            raise ReadError(f"{description} is damaged: {error}.", kind=FaultKind.DAMAGED) from None
        yield row, description
