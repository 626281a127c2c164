"""Decodes segmentation images from ROS and Foxglove, with every value as it was published."""

import re
import struct
from typing import Any

import numpy as np
from numpy.typing import NDArray

from egodata_assets.core.records.streams import FaultKind
from egodata_assets.sources.readers import ros_video
from egodata_assets.sources.readers.base import ReadError
from egodata_assets.sources.readers.id_maps import picture_ids
from egodata_assets.sources.readers.ros_depth import DepthDecoder
from egodata_assets.sources.readers.ros_images import bytes_of, decompress_zstd, encoding_of, raw_rows
from egodata_assets.sources.readers.ros_messages import Body, UndecodableError

_OPENCV_TYPES = {"mono8": "8uc1", "mono16": "16uc1", "rgb8": "8uc3", "bgr8": "8uc3", "rgba8": "8uc4", "bgra8": "8uc4"}


def decode(topic: str, body: Body, description: str) -> NDArray[Any]:
    """Return a message's values, with any colours in the order red, green and blue. Raise `ReadError` if it cannot."""
    try:
        body = decompress_zstd(body)
        if ros_video.codec_of(body):
            raise ReadError(f"{topic} is compressed video, which changes values. Record segmentation raw or as PNG.")
        if "encoding" in body:
            return _raw_values(body, description)
        if "compresseddepth" in str(body["format"]).lower():
            return DepthDecoder(topic, body).decode(body)
        return picture_ids(bytes_of(body), description)
    except (UndecodableError, KeyError, TypeError, ValueError, struct.error):
        raise ReadError(f"{description} is not a whole image.", kind=FaultKind.DAMAGED) from None


def _raw_values(body: Body, description: str) -> NDArray[Any]:
    encoding = encoding_of(body)
    if not (parts := re.fullmatch("(8|16|32|64)([usf])c([1-4])", _OPENCV_TYPES.get(encoding, encoding))):
        raise ReadError(f"{description} is {encoding}, which holds no ids. Record it as mono8, 16UC1, 32SC1 or rgb8.")
    kind = np.dtype(f"{'>' if body.get('is_bigendian') else '<'}{parts[2].replace('s', 'i')}{int(parts[1]) // 8}")
    rows = raw_rows(body, bytes_of(body), kind.itemsize * int(parts[3]), description)
    values = rows.copy().view(kind).reshape(len(rows), -1, int(parts[3]))
    return values[..., [2, 1, 0, 3][: values.shape[2]]] if encoding.startswith("bgr") else values
