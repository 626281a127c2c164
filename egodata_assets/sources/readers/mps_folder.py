"""Reads a folder of Aria MPS output without its VRS file, as one take with no camera and a stream for each file."""

from collections import Counter
from collections.abc import Callable, Collection
from pathlib import Path, PurePosixPath

import polars as pl

from egodata_assets.core.records.streams import Fault, Reading, Stream, Unread
from egodata_assets.sources.readers import sensor_tables
from egodata_assets.sources.readers.accounting import read_and_account
from egodata_assets.sources.readers.base import Dataset, Part, Reader, ReadError, declared_files, files_under


def list_take(names: Collection[str], fetch: Callable[[str], Path]) -> Dataset:
    """List the folder's MPS files as a single take."""
    files = tuple(sorted(filter(sensor_tables.is_mps, names)))
    return Dataset([Part("", files)], [])


def read(folder: Path, into: Path, *, part: str = "") -> Reading:
    """Read each MPS file as a stream. The closed-loop trajectory, or else the longest stream, comes first."""
    names = files_under(folder)
    stems = Counter(PurePosixPath(name).stem for name in names)
    streams, unread = [], list[Unread]()
    for number, name in enumerate(names):
        try:
            reading = read_and_account(sensor_tables.MPS_READER, folder / name, into, {})
        except ReadError as error:
            return Reading(fault=Fault(kind=error.fault.kind, cause=error.fault.about(name)))
        (stream,) = reading.streams
        unread += [item.model_copy(update={"name": f"{item.name} of {name}"}) for item in reading.unread]
        (into / stream.table).rename(into / f"{number}.parquet")
        label = PurePosixPath(name).stem if stems[PurePosixPath(name).stem] == 1 else name.rpartition(".")[0]
        streams.append(stream.model_copy(update={"label": label, "table": f"{number}.parquet", "sources": (name,)}))
    # The first stream becomes the take's master, and the closed-loop trajectory is the most accurate.
    streams.sort(key=lambda stream: (stream.frame != "T_world_device" or not stream.samples, -stream.samples))
    master, *others = streams
    pose = tuple(name for name in master.units if name.endswith(("_world_device", "_odometry_device")))
    features = {"observation.trajectory": pose} if pose else {}
    return Reading(
        streams=(
            master.model_copy(update={"exports_as": features}),
            *(_with_own_clock_if_disjoint(master, other, into) for other in others),
        ),
        unread=tuple(unread),
        device={"format": "Aria MPS"},
    )


def _with_own_clock_if_disjoint(master: Stream, stream: Stream, tables: Path) -> Stream:
    """Put a stream on a clock of its own if its times never overlap the master's.

    Such a file is from another recording, whose DEVICE_TIME counts from another boot.
    """
    master_ns, stream_ns = (
        pl.read_parquet(tables / source.table, columns=["time_ns"], glob=False)["time_ns"].to_numpy()
        for source in (master, stream)
    )
    if not len(stream_ns) or (stream_ns.min() <= master_ns.max() and master_ns.min() <= stream_ns.max()):
        return stream
    return stream.model_copy(update={"clock": f"{stream.clock} of {stream.label}"})


# This wraps the single-file MPS reader, so it shares that reader's version.
READER = Reader(
    "aria_mps_folder",
    sensor_tables.MPS_READER.version,
    (),
    read,
    program="tracking",
    takes_folder=True,
    list_parts=list_take,
    declares=declared_files,
)
