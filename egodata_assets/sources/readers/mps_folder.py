"""A folder of Aria MPS output whose VRS is elsewhere: one take with no camera, and a stream for each file."""

from collections import Counter
from collections.abc import Callable, Collection
from pathlib import Path, PurePosixPath

import polars as pl

from egodata_assets.core.records.streams import Fault, Reading, Stream, Unread
from egodata_assets.sources.readers import sensor_tables
from egodata_assets.sources.readers.accounting import read_and_account
from egodata_assets.sources.readers.base import Dataset, Part, Reader, ReadError, declared_files, files_under


def list_take(names: Collection[str], fetch: Callable[[str], Path]) -> Dataset:
    files = tuple(sorted(filter(sensor_tables.is_mps, names)))
    return Dataset([Part("", files)], [])


def read(folder: Path, into: Path, *, part: str = "") -> Reading:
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
    # The first leads the take. The closed loop is the better trajectory.
    streams.sort(key=lambda stream: (stream.frame != "T_world_device" or not stream.samples, -stream.samples))
    lead, *others = streams
    pose = tuple(name for name in lead.units if name.endswith(("_world_device", "_odometry_device")))
    features = {"observation.trajectory": pose} if pose else {}
    return Reading(
        streams=(lead.model_copy(update={"exports_as": features}), *(_beside(lead, each, into) for each in others)),
        unread=tuple(unread),
        device={"format": "Aria MPS"},
    )


def _beside(lead: Stream, stream: Stream, tables: Path) -> Stream:
    """A file that never overlaps the lead is from another recording, whose DEVICE_TIME counts from another boot."""
    ours, theirs = (
        pl.read_parquet(tables / each.table, columns=["time_ns"], glob=False)["time_ns"].to_numpy()
        for each in (lead, stream)
    )
    if not len(theirs) or (theirs.min() <= ours.max() and ours.min() <= theirs.max()):
        return stream
    return stream.model_copy(update={"clock": f"{stream.clock} of {stream.label}"})


# It gives what the reader of one file gives, so it is stale whenever that is.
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
