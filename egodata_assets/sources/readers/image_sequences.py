"""Reads a folder of numbered images: video frames, or depth or segmentation maps, which are never re-encoded."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from av import VideoFrame
from numpy.typing import NDArray

from egodata_assets.core.records.streams import OWN_LABEL, FaultKind, Reading
from egodata_assets.core.records.time import NS_PER_S, as_rate
from egodata_assets.sources.readers import depth_maps, id_maps
from egodata_assets.sources.readers.accounting import unread_file
from egodata_assets.sources.readers.base import Reader, ReadError, files_under
from egodata_assets.sources.readers.steps import Steps
from egodata_assets.sources.readers.stills import still_pictures

SUFFIXES = (".png", ".jpg", ".jpeg", ".bmp", ".tif", ".tiff", ".webp")
LOSSLESS_KINDS = ("depth", "segmentation")
_PICTURES = "the numbered pictures"


def read(folder: Path, into: Path, *, fps: str, kind: str) -> Reading:
    """Read the images as one stream. A file's number is its frame's, so a missing number is a dropped frame."""
    numbered, rate_hz = _numbered_files(folder), as_rate(fps)
    first = numbered[0][0]
    if (numbered[-1][0] - first) / rate_hz > 10**7:
        raise ReadError("the numbers in its names are too far apart to be frame numbers. Number the files from 0.")
    steps = Steps(into, np.array([(number - first) * NS_PER_S // rate_hz for number, _ in numbered], np.int64), rate_hz)
    pictures = {path.name for _, path in numbered}
    for name in (name for name in files_under(folder) if name not in pictures):
        steps.unread.append(unread_file(name, "it is not one of the numbered pictures"))
    if kind in LOSSLESS_KINDS:
        statistics, are_single_channel = zip(*(_map_statistics(path) for _, path in numbered), strict=True)
        if kind == depth_maps.KIND and not all(are_single_channel):
            steps.mark_unread(
                "the pictures as depth", f"{numbered[are_single_channel.index(False)][1].name} has colours"
            )
        columns = np.array([(number, *row) for (number, _), row in zip(numbered, statistics, strict=True)]).T
        by_name = dict(zip(("number", "width", "height", "least", "most"), columns, strict=True))
        steps.add_vectors(OWN_LABEL, kind, by_name, sources=(_PICTURES,))
    else:
        steps.add_camera(OWN_LABEL, still_pictures((path, path.name) for _, path in numbered), sources=(_PICTURES,))
    return steps.reading()


def frames(folder: Path, label: str, **settings: str) -> Iterator[VideoFrame]:
    """Yield the images as frames, in the order of their numbers."""
    return (frame for frame, _ in still_pictures((path, path.name) for _, path in _numbered_files(folder)))


def depths(folder: Path, label: str, **settings: str) -> Iterator[NDArray[Any]]:
    """Yield the images as depth maps, in the order of their numbers."""
    return (depth_maps.picture_map(path, path.name) for _, path in _numbered_files(folder))


def segmentations(folder: Path, label: str, **settings: str) -> Iterator[NDArray[Any]]:
    """Yield the images as maps of ids, in the order of their numbers."""
    return (id_maps.picture_ids(path, path.name) for _, path in _numbered_files(folder))


def declares(folder: Path, **settings: str) -> Iterator[str]:
    """Yield the folder's files. All the images share one name, since there may be a million."""
    return (_PICTURES if "/" not in name and name.lower().endswith(SUFFIXES) else name for name in files_under(folder))


def _numbered_files(folder: Path) -> list[tuple[int, Path]]:
    """Return each image with its frame number, in order. That is the one number that varies between names."""
    paths = sorted(path for path in folder.iterdir() if path.suffix.lower() in SUFFIXES)
    if not paths:
        raise ReadError("it holds no pictures.", kind=FaultKind.NOT_A_RECORDING)
    numbers = [[int(digits) for digits in re.findall(r"[0-9]+", path.stem)] for path in paths]
    number_columns = list(zip(*numbers, strict=True)) if len({len(in_name) for in_name in numbers}) == 1 else []
    varying = [column for column in number_columns if len(set(column)) > 1] or number_columns[-1:]
    if len(varying) != 1 or len(set(varying[0])) != len(paths):
        raise ReadError(f"names such as {paths[0].name} give no frame number. Name the files 0.png, 1.png and so on.")
    return sorted(zip(varying[0], paths, strict=True))


def _map_statistics(path: Path) -> tuple[tuple[int, int, float, float], bool]:
    """Return a map's width, height, minimum and maximum, and whether it has a single channel."""
    values, is_single_channel = depth_maps.lossless_pixels(path, path.name)
    return (values.shape[1], values.shape[0], float(values.min()), float(values.max())), is_single_channel


READER = Reader(
    "image_sequence",
    3,
    (),
    read,
    frames,
    takes_folder=True,
    depths=depths,
    declares=declares,
    segmentations=segmentations,
)
