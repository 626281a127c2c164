"""Decodes depth images from ROS and Foxglove: raw, as PNG, or through the compressedDepth transport."""

import struct
from typing import Any

import numpy as np
from numpy.typing import NDArray

from egodata_assets.core.records.streams import FaultKind
from egodata_assets.sources.readers.base import ReadError
from egodata_assets.sources.readers.depth_maps import picture_map, to_native_byte_order
from egodata_assets.sources.readers.ros_images import DEPTH_TYPES, bytes_of, decompress_zstd, encoding_of, raw_rows
from egodata_assets.sources.readers.ros_messages import UndecodableError

_METRES_PER_UNIT = {"16uc1": 0.001, "32fc1": 1.0}  # ROS fixes no unit for the others
_PNG = b"\x89PNG"
_TRANSPORT_HEADER = struct.Struct("<iff")  # a kind of compression, then the scale and offset of inverse depth


class DepthDecoder:
    """A decoder for one depth topic."""

    def __init__(self, topic: str, first: dict[str, Any]) -> None:
        self._topic, self._encoding, self._count = topic, encoding_of(decompress_zstd(first)), 0
        self.metres_per_unit = _METRES_PER_UNIT.get(self._encoding)
        self.fault: str | None = None

    def check(self, message: dict[str, Any]) -> None:
        """Try to decode a message, and keep the first failure in `fault`, since the rest of the bag is still usable."""
        try:
            if not self.fault:
                self.decode(message)
        except ReadError as error:
            self.fault = error.fault.cause

    def decode(self, message: dict[str, Any]) -> NDArray[Any]:
        """Return the next message's depth map, or raise `ReadError`."""
        self._count += 1
        description = f"message {self._count:,} of {self._topic}"
        try:
            message = decompress_zstd(message)
        except UndecodableError:
            raise ReadError(f"{description} does not decompress.", kind=FaultKind.DAMAGED) from None
        if (encoding := encoding_of(message)) != self._encoding:
            raise ReadError(
                f"{description} is {encoding}, and the first was {self._encoding}. Give each a topic of its own."
            )
        if encoding not in DEPTH_TYPES:
            raise ReadError(f"{description} is {encoding}, which is not read. Record depth as 16UC1 or 32FC1.")
        try:
            if "encoding" not in message:
                return _decode_compressed(message, encoding, description)
            kind = np.dtype(DEPTH_TYPES[encoding]).newbyteorder(">" if message.get("is_bigendian") else "<")
            return to_native_byte_order(
                raw_rows(message, bytes_of(message), kind.itemsize, description).copy().view(kind)
            )
        except (KeyError, TypeError, ValueError, struct.error):
            raise ReadError(f"{description} is not a whole image.", kind=FaultKind.DAMAGED) from None


def _decode_compressed(message: dict[str, Any], encoding: str, description: str) -> NDArray[Any]:
    data, transport = bytes_of(message), str(message["format"]).lower()
    if "rvl" in transport:
        raise ReadError(f"{description} is in RVL, which is not read. Record compressedDepth as PNG.")
    has_header = "compresseddepth" in transport and not data.startswith(_PNG)
    values = picture_map(data[_TRANSPORT_HEADER.size :] if has_header else data, description)
    if values.dtype != np.uint16 or (encoding == "32fc1" and not has_header):
        raise ReadError(
            f"{description} does not hold the {encoding} values that it names. Record it as compressedDepth."
        )
    if encoding != "32fc1":
        return values
    _, scale, offset = _TRANSPORT_HEADER.unpack_from(data)
    if not (0 < scale < np.inf and -np.inf < offset < 1):
        raise ReadError(f"{description} has no scale for its inverse depth.", kind=FaultKind.DAMAGED)
    inverse = np.where(values, values, np.nan).astype(np.float32)  # zero means no reading
    return np.float32(scale) / (inverse - np.float32(offset))
