"""Readers turn one file into streams. A new format is one module and one line in `_BUILT_IN`, or a plug-in."""

from functools import cache
from pathlib import PurePosixPath

from egodata_assets.core.errors import EgodataError
from egodata_assets.core.plugins import load_plugins
from egodata_assets.sources.readers import (
    aria,
    audio,
    droid,
    hdf5,
    image_sequences,
    lerobot,
    mps_folder,
    rlds,
    ros,
    sensor_tables,
    tick_logs,
    umi,
    video,
)
from egodata_assets.sources.readers.base import Reader

_BUILT_IN = (
    video.READER,
    aria.READER,
    tick_logs.LOG_READER,
    tick_logs.LOOKUP_READER,
    sensor_tables.TABLE_READER,
    sensor_tables.GCSV_READER,
    sensor_tables.MPS_READER,
    mps_folder.READER,
    sensor_tables.UMI_READER,
    audio.READER,
    image_sequences.READER,
    ros.READER,
    ros.FOLDER_READER,
    lerobot.READER,
    hdf5.READER,
    droid.READER,
    rlds.READER,
    umi.READER,
    umi.FOLDER_READER,
    umi.ROBOT_READER,
    umi.ROBOT_FOLDER_READER,
)


@cache
def readers() -> tuple[Reader, ...]:
    return (*_BUILT_IN, *load_plugins("egodata.readers", Reader))


def reader_for(path: str) -> Reader | None:
    """The reader of a recording that can stand alone, by the file's ending."""
    return next((reader for reader in readers() if path.lower().endswith(reader.suffixes)), None)


def reader_named(name: str) -> Reader:
    for reader in readers():
        if reader.name == name:
            return reader
    raise EgodataError(f"The reader `{name}` is not installed. Install the package that has it.")


def sidecar_reader(path: str) -> Reader | None:
    """The reader of a file that goes with a recording, by its name."""
    if PurePosixPath(path).suffix.lower() in audio.SUFFIXES:
        return audio.READER
    known = (
        (is_gcsv, sensor_tables.GCSV_READER),
        (sensor_tables.is_mps, sensor_tables.MPS_READER),
        (is_umi, sensor_tables.UMI_READER),
    )
    return next((reader for fits, reader in known if fits(path)), None)


def is_umi(path: str) -> bool:
    return PurePosixPath(path).name == "camera_trajectory.csv"


def is_gcsv(path: str) -> bool:
    return path.lower().endswith(".gcsv")
