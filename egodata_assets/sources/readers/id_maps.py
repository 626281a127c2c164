"""Helpers shared by the readers of segmentation, whose pixels are ids.

Nothing in most formats tells such a map from a picture, so a reader takes for segmentation what the program names.
"""

import json
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from egodata_assets.sources.readers.depth_maps import lossless_pixels

KIND = "segmentation"  # of its streams, and the name of the reader's setting that lists them in JSON


def named_as(segmentation: str, label: str, path: str) -> str | None:
    """Return the name under which the program asks for an array: its usual label, its path, or its path's end."""
    names: list[str] = json.loads(segmentation or "[]")
    return next((name for name in names if name in (label, path) or path.endswith(f"/{name}")), None)


def picture_ids(data: bytes | Path, description: str) -> NDArray[Any]:
    """Decode a lossless image. One with a palette gives its indices, which are the ids."""
    return lossless_pixels(data, description)[0]
