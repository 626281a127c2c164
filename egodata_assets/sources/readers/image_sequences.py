"""A folder of numbered pictures: a frame dump, or depth or segmentation, which stay lossless in the originals."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from av import VideoFrame
from numpy.typing import NDArray

from egodata_assets.core.records.streams import OWN_LABEL, FaultKind, Reading
from egodata_assets.core.records.time import NS_PER_S, as_rate
from egodata_assets.sources.readers import depth_maps
from egodata_assets.sources.readers.accounting import unread_file
from egodata_assets.sources.readers.base import Reader, ReadError, files_under
from egodata_assets.sources.readers.steps import Steps
from egodata_assets.sources.readers.stills import still_pictures

SUFFIXES = (".png", ".jpg", ".jpeg", ".bmp", ".tif", ".tiff", ".webp")
LOSSLESS_KINDS = ("depth", "segmentation")
_PICTURES = "the numbered pictures"


def read(folder: Path, into: Path, *, fps: str, kind: str) -> Reading:
    """A file's number is its frame's, so a missing number is a dropped frame and not a shorter take."""
    numbered, rate_hz = _numbered(folder), as_rate(fps)
    first = numbered[0][0]
    if (numbered[-1][0] - first) / rate_hz > 10**7:
        raise ReadError("the numbers in its names are too far apart to be frame numbers. Number the files from 0.")
    steps = Steps(into, np.array([(number - first) * NS_PER_S // rate_hz for number, _ in numbered], np.int64), rate_hz)
    pictures = {path.name for _, path in numbered}
    for name in (name for name in files_under(folder) if name not in pictures):
        steps.unread.append(unread_file(name, "it is not one of the numbered pictures"))
    if kind in LOSSLESS_KINDS:
        facts, are_maps = zip(*(_lossless_facts(path) for _, path in numbered), strict=True)
        if kind == depth_maps.KIND and not all(are_maps):
            steps.leave("the pictures as depth", f"{numbered[are_maps.index(False)][1].name} has colours")
        columns = np.array([(number, *each) for (number, _), each in zip(numbered, facts, strict=True)]).T
        named = dict(zip(("number", "width", "height", "least", "most"), columns, strict=True))
        steps.vectors(OWN_LABEL, kind, named, sources=(_PICTURES,))
    else:
        steps.camera(OWN_LABEL, still_pictures((path, path.name) for _, path in numbered), sources=(_PICTURES,))
    return steps.reading()


def frames(folder: Path, label: str, **settings: str) -> Iterator[VideoFrame]:
    return (frame for frame, _ in still_pictures((path, path.name) for _, path in _numbered(folder)))


def depths(folder: Path, label: str, **settings: str) -> Iterator[NDArray[Any]]:
    return (depth_maps.picture_map(path, path.name) for _, path in _numbered(folder))


def declares(folder: Path, **settings: str) -> Iterator[str]:
    """Name the pictures together, since there may be a million."""
    return (_PICTURES if "/" not in name and name.lower().endswith(SUFFIXES) else name for name in files_under(folder))


def _numbered(folder: Path) -> list[tuple[int, Path]]:
    paths = sorted(path for path in folder.iterdir() if path.suffix.lower() in SUFFIXES)
    if not paths:
        raise ReadError("it holds no pictures.", kind=FaultKind.NOT_A_RECORDING)
    numbers = [[int(digits) for digits in re.findall(r"[0-9]+", path.stem)] for path in paths]
    places = list(zip(*numbers, strict=True)) if len({len(each) for each in numbers}) == 1 else []
    counting = [place for place in places if len(set(place)) > 1] or places[-1:]
    if len(counting) != 1 or len(set(counting[0])) != len(paths):
        raise ReadError(f"names such as {paths[0].name} give no frame number. Name the files 0.png, 1.png and so on.")
    return sorted(zip(counting[0], paths, strict=True))


def _lossless_facts(path: Path) -> tuple[tuple[int, int, float, float], bool]:
    values, is_map = depth_maps.lossless_pixels(path, path.name)
    return (values.shape[1], values.shape[0], float(values.min()), float(values.max())), is_map


READER = Reader("image_sequence", 3, (), read, frames, takes_folder=True, depths=depths, declares=declares)
