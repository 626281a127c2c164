"""Loads demonstrations from the lake. It reads only the fields and columns that scoring needs, as there are many."""

import hashlib
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING

from pydantic import ConfigDict

from egodata_assets.core import progress
from egodata_assets.core.errors import StorageError, counted
from egodata_assets.core.lake import Lake
from egodata_assets.core.programs.library import BUILT_IN
from egodata_assets.core.records.base import Checksum, Record
from egodata_assets.core.records.rights import Rights
from egodata_assets.core.records.state import CaptureState, Episode
from egodata_assets.core.records.time import Grid
from egodata_assets.core.records.timeline import RETARGETING, STEPS_TABLE, Feature
from egodata_assets.curation.demonstrations import Demonstration, demonstrations_of, scored_keys

if TYPE_CHECKING:
    import pyarrow as pa

_READ_THREADS = 10  # the connections that an S3 client keeps
_BUILT_IN_PROGRAMS = {path.stem for path in BUILT_IN.glob("*.yaml")}


class PartialRecord(Record):
    """Some fields of a stored record. The others are skipped."""

    model_config = ConfigDict(extra="ignore")


class PartialState(PartialRecord):
    """The fields of a capture's state that its demonstrations are made from."""

    id: str
    program: str
    device: dict[str, str]
    embodiment: str | None = None
    episodes: tuple[Episode, ...]
    records: dict[str, str]


class _Rights(PartialRecord):
    lapsed: Rights = ()
    withdrawn: Rights = ()


class StateWithRights(PartialState):
    """Those fields, and the rights that the capture has lost."""

    eligibility: _Rights


type JudgedCapture = CaptureState | PartialState


class _Table(PartialRecord):
    """What a view or a retargeting says of its table."""

    grid: Grid | None = None
    features: dict[str, Feature] = {}
    fault: str | None = None


class _TableStep(PartialRecord):
    folder: str
    files: dict[str, Checksum]
    result: _Table


def load_demonstrations(lake: Lake, capture: JudgedCapture, episodes: Sequence[Episode]) -> list[Demonstration]:
    """Return these episodes of a capture as its exports would have them, with any retargeted actions."""
    import pyarrow as pa

    if not episodes:
        return []
    view = lake.require(capture.records["view"], _TableStep)
    features, replaced, columns = view.result.features, dict[str, Feature](), dict[str, pa.ChunkedArray]()
    if (key := capture.records.get(RETARGETING)) and not (step := lake.require(key, _TableStep)).result.fault:
        replaced = step.result.features
        columns = _read_columns(lake, step, STEPS_TABLE, replaced)
    if own := {key: feature for key, feature in features.items() if key not in replaced}:
        columns |= _read_columns(lake, view, STEPS_TABLE, own)
    assert view.result.grid
    steps = pa.table(columns or {"none": pa.nulls(view.result.grid.steps)})
    return demonstrations_of(view.result.grid, features | replaced, steps, episodes, capture.id, _robot_of(capture))


def read_each[T, R](lake: Lake, read: Callable[[T], R], captures: Sequence[T]) -> list[R]:
    """Call `read` on each capture, showing progress. On S3 several requests are open at a time."""
    results = []
    with (
        progress.task(f"Reading {counted(len(captures), 'capture')}", len(captures)) as advance,
        ThreadPoolExecutor(_READ_THREADS) as threads,
    ):
        for result in (map if lake.is_local else threads.map)(read, captures):
            results.append(result)
            advance(1)
    return results


def _robot_of(capture: JudgedCapture) -> str | None:
    """A built-in program takes any robot. One of the user's says that its captures belong together."""
    is_of_any_robot = capture.program in _BUILT_IN_PROGRAMS and capture.embodiment == "robot"
    return capture.device.get("model", capture.embodiment) if is_of_any_robot else capture.embodiment


def _read_columns(
    lake: Lake, step: _TableStep, name: str, features: Mapping[str, Feature]
) -> dict[str, "pa.ChunkedArray"]:
    import pyarrow as pa
    import pyarrow.parquet as pq

    if not (wanted := [f"{prefix}{key}" for key in scored_keys(features) for prefix in ("", "valid.")]):
        return {}
    data = lake.store.read(key := f"{step.folder}/{name}")  # not `Lake.payload`, which would keep a copy of each
    if data is None or hashlib.sha256(data).hexdigest() != step.files[name].sha256:
        raise StorageError(f"{lake.store.url(key)} is missing or damaged. Run `egodata fsck --repair`.")
    table = pq.ParquetFile(pa.BufferReader(data)).read(wanted, use_threads=False)
    return {column: table[column] for column in wanted}
