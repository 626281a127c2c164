"""Cameras and depth in HDF5, as arrays of pixels or as a JPEG or PNG for each step."""

from collections.abc import Iterator
from typing import Any

import h5py
import numpy as np
from av import VideoFrame
from numpy.typing import NDArray

from egodata_assets.core.records.streams import ChannelOrder, FaultKind, Picture
from egodata_assets.sources.readers import depth_maps, pixel_arrays
from egodata_assets.sources.readers.base import MAX_PIXELS, ReadError
from egodata_assets.sources.readers.channels import in_true_colours, stated_order
from egodata_assets.sources.readers.hdf5_files import arrays_in, attribute, inside, why_no_filter
from egodata_assets.sources.readers.steps import MAX_STEPS
from egodata_assets.sources.readers.stills import image_frame, plain_pictures, still_pictures

_SIGNATURES = (b"\xff\xd8\xff", b"\x89PNG")
_CLEAR_WARMTH = 30  # of 255. Wood, skin and lamps make many scenes this warm, and few are this cold.


def camera_label(name: str) -> str:
    return name.removeprefix("images/").replace("/", "_")


def is_camera(name: str, array: h5py.Dataset) -> bool:
    if _has_files(name, array):
        return depth_maps.KIND not in name.lower()
    return pixel_arrays.is_camera(name, (array.shape or ())[1:], array.dtype)


def is_depth(name: str, array: h5py.Dataset) -> bool:
    if _has_files(name, array):
        return depth_maps.KIND in name.lower()
    return bool(array.ndim > 2 and array.dtype.kind in "fiu" and depth_maps.map_shape(name, array.shape[1:]))


def _has_files(name: str, array: h5py.Dataset) -> bool:
    """Tell whether each row is a picture file, as bytes that are padded to one length or of their own."""
    is_bytes = (array.ndim == 2 and array.dtype == np.uint8) or (array.ndim == 1 and array.dtype.kind in "SOV")
    if not is_bytes or not array.size or array.dtype.names:
        return False
    if name.startswith("images/"):
        return True
    first = b"" if why_no_filter(array) else inside(array)[0]
    return isinstance(first, bytes | np.ndarray | np.void) and bytes(first).startswith(_SIGNATURES)


def is_bottom_up(episode: h5py.Group) -> bool:
    """LIBERO stores OpenGL's rows, bottom first. robomimic has turned its own over already."""
    return str(attribute(episode.parent, "macros_image_convention")) == "opengl"


def channels_of(label: str, array: h5py.Dataset, channel_order: str) -> ChannelOrder | None:
    """Tell the order from the traces of the program that wrote the file, unless the manifest states it."""
    if stated := stated_order(label, channel_order):
        return stated
    if array.ndim == 4:
        is_from_a_driver = "data" not in array.file and not attribute(array.file, "sim")
        return ChannelOrder(order="rgb", assumed_because="ALOHA's cameras give RGB") if is_from_a_driver else None
    # Both hand RGB to OpenCV's encoder, which takes it for BGR. Their loaders undo that by decoding with OpenCV.
    if "compress_len" in array.file:
        return ChannelOrder(order="bgr", assumed_because="`compress_len` marks ALOHA's recorder, which stores BGR")
    if array.dtype.kind == "S":
        return ChannelOrder(order="bgr", assumed_because="RoboTwin stores BGR in such strings of one length")
    if "data" in array.file:
        return ChannelOrder(order="rgb", assumed_because="robomimic's layout has no custom of storing BGR")
    if _warmth(array.parent) > _CLEAR_WARMTH:
        return ChannelOrder(order="rgb", assumed_because="as BGR its scene would be mostly blue, which is rare")
    return ChannelOrder(order="bgr", assumed_because="ALOHA's loader expects BGR")


def _warmth(group: h5py.Group) -> float:
    """Measure red's lead over blue in the first pictures of all a group's cameras, so that they get one answer."""
    cameras = (array for name, array in arrays_in(group).items() if _has_files(name, array) and is_camera(name, array))
    pictures = [
        image_frame(bytes(array[0]), f"frame 0 of {array.name}").to_ndarray(format="rgb24") for array in cameras
    ]
    return sum(float(each[..., 0].mean() - each[..., 2].mean()) for each in pictures) / max(len(pictures), 1)


def pictures_of(
    array: h5py.Dataset, channels: ChannelOrder | None, is_bottom_up: bool = False
) -> Iterator[tuple[VideoFrame, Picture]]:
    upright: dict[str, Any] = {"mirrored": True, "turn_cw_deg": 180} if is_bottom_up else {}
    if inside(array).ndim == 4:
        pictures = plain_pictures(pixel_arrays.frames_of(array.name, array.shape[1:], lambda: array), "hdf5", **upright)
    else:
        files = ((bytes(row), f"frame {step} of {array.name}") for step, row in enumerate(array))
        pictures = still_pictures(files, "hdf5", **upright)
    return ((in_true_colours(frame, channels), picture) for frame, picture in pictures)


def maps_of(name: str, array: h5py.Dataset, is_bottom_up: bool) -> Iterator[NDArray[Any]]:
    """Yield them upright, since a stream of depth has no picture to say how it is stored."""
    if np.prod(inside(array).shape[1:], dtype=float) > MAX_PIXELS or len(array) > MAX_STEPS:
        raise ReadError(f"`{array.name}` has the shape {array.shape}, which is too large.")
    for step in range(len(array)):
        about = f"map {step} of `{array.name}`"
        try:
            row = array[step]
        except OSError as error:
            raise ReadError(f"{about} is damaged: {error}.", kind=FaultKind.DAMAGED) from None
        shape = depth_maps.map_shape(name, array.shape[1:])
        values = row.reshape(shape) if shape else depth_maps.picture_map(bytes(row), about)
        yield depth_maps.in_native_order(values[::-1] if is_bottom_up else values)
