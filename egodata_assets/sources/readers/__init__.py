"""The registry of readers, which turn a file or folder into streams.

A new format is one module and one line in `_BUILT_IN`, or a plug-in under `egodata.readers`.
"""

from functools import cache
from pathlib import PurePosixPath

from egodata_assets.core.errors import EgodataError
from egodata_assets.core.plugins import load_plugins
from egodata_assets.sources.readers import (
    aria,
    audio,
    droid,
    hand_tables,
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
    hand_tables.READER,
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
    """Return every reader: the built-in ones, then the plug-ins."""
    return (*_BUILT_IN, *load_plugins("egodata.readers", Reader))


def is_plugin(reader: Reader) -> bool:
    """Return whether a reader comes from another package."""
    return all(reader.name != built_in.name for built_in in _BUILT_IN)


def reader_for(path: str) -> Reader | None:
    """Return the reader for a file that is a recording by itself, chosen by its suffix, or None."""
    return next((reader for reader in readers() if path.lower().endswith(reader.suffixes)), None)


def reader_named(name: str) -> Reader:
    """Return the reader with this name, or raise if it is not installed."""
    for reader in readers():
        if reader.name == name:
            return reader
    raise EgodataError(f"The reader `{name}` is not installed. Install the package that has it.")


def sidecar_reader(path: str) -> Reader | None:
    """Return the reader for a file that accompanies a recording, chosen by its name, or None."""
    if PurePosixPath(path).suffix.lower() in audio.SUFFIXES:
        return audio.READER
    candidates = (
        (is_gcsv, sensor_tables.GCSV_READER),
        (sensor_tables.is_mps, sensor_tables.MPS_READER),
        (is_umi, sensor_tables.UMI_READER),
        (hand_tables.is_hand_table, hand_tables.READER),
    )
    return next((reader for matches, reader in candidates if matches(path)), None)


def is_umi(path: str) -> bool:
    """Return whether a file is UMI's SLAM trajectory, by its name."""
    return PurePosixPath(path).name == "camera_trajectory.csv"


def is_gcsv(path: str) -> bool:
    """Return whether a file is a Gyroflow IMU log, by its suffix."""
    return path.lower().endswith(".gcsv")
