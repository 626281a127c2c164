"""Counts a frame's colours, from which a release's statistics of pictures are added up."""

import math

import numpy as np
from av import VideoFrame
from av.video.reformatter import VideoReformatter

_SAMPLED_PIXELS = 20_000


def histogram(frame: VideoFrame, to_rgb: VideoReformatter) -> bytes:
    """Return 256 counts of red, then green, then blue, as uint16. A large frame is sampled on an even grid."""
    import cv2

    stride = math.ceil(math.sqrt(frame.width * frame.height / _SAMPLED_PIXELS))
    pixels = np.asarray(to_rgb.reformat(frame, format="rgb24").to_ndarray(), np.uint8)
    samples = np.ascontiguousarray(pixels[stride // 2 :: stride, stride // 2 :: stride].transpose(2, 0, 1))
    return np.array([cv2.calcHist([plane], [0], None, [256], [0, 256]).ravel() for plane in samples], "<u2").tobytes()
