"""Sensor logs: any table whose time column the manifest names, Gyroflow's .gcsv, Aria's MPS files and UMI's."""

import math
import re
from collections.abc import Callable, Collection, Iterator, Mapping
from decimal import Decimal, InvalidOperation
from functools import partial
from itertools import chain
from pathlib import Path, PurePosixPath

import polars as pl
import pyarrow.parquet as pq

from egodata_assets.core.errors import nearest
from egodata_assets.core.records.base import Origin
from egodata_assets.core.records.streams import ARIA_CLOCK, OWN_LABEL, VIDEO_CLOCK, Reading, Stream, Unread
from egodata_assets.core.records.time import NS_PER_S
from egodata_assets.sources.readers.base import Reader, ReadError
from egodata_assets.sources.readers.rows import Rows, column_name, open_rows

TABLE = "samples.parquet"
NS_PER_UNIT = {"s": NS_PER_S, "ms": 10**6, "us": 10**3, "ns": 1}
STANDARD_GRAVITY = 9.80665
_NO_VALUE = ["", "na", "n/a", "null", "none", "nan"]
_GCSV_SENSORS = {  # by the first letter of its columns: the name, the unit, and what `scale` is multiplied by
    "g": ("gyro", "rad/s", 1.0),
    "a": ("accel", "m/s^2", STANDARD_GRAVITY),
    "m": ("field", "T", 1e-4),
}
_UMI_BOOKKEEPING = {
    **dict.fromkeys(("timestamp", "frame_idx"), "the times"),
    **dict.fromkeys(("state", "is_lost", "is_keyframe"), "the tracker's status"),
}
_MPS_FILES = re.compile(
    r"((closed|open)_loop_trajectory|.*gaze|wrist_and_palm_poses|hand_tracking_results)\w*\.csv|online_calibration\.jsonl"
)
_MPS_TIME = "tracking_timestamp_us"
_MPS_UNITS = (
    (r"t[xyz]_.*|depth_m", "m"),
    (r".*_rads_.*", "rad"),
    (r".*linear_velocity.*", "m/s"),
    (r"angular_velocity.*", "rad/s"),
    (r"gravity_.*", "m/s^2"),
    (r"[qn][wxyz]_.*|.*confidence|quality_score", "1"),
)
_MPS_KINDS = (  # a column that marks the layout, its kind, and its coordinate frame
    ("tx_world_device", "pose", "T_world_device"),
    ("tx_odometry_device", "pose", "T_odometry_device"),
    ("pitch_rads_cpf", "gaze", "cpf"),
    ("left_tracking_confidence", "hands", "device"),
)


def read_table(path: Path, into: Path, *, column: str, unit: str) -> Reading:
    """Read a table whose time column and its unit the manifest names."""
    rows = open_rows(path, time_column := column_name(column))
    samples, _ = _write(rows, time_column, Decimal(NS_PER_UNIT[unit]), into)
    stream = Stream(label=OWN_LABEL, kind="table", clock="own", samples=samples, table=TABLE)
    why = "its name is reserved for the times. Rename it"
    return _reading(stream, rows, {*rows.columns} - {"", "time_ns"}, {time_column: "the times"}, why)


def _reading(stream: Stream, rows: Rows, kept: Collection[str], used: Mapping[str, str], why_not: str) -> Reading:
    """Account for a table's columns, of which the stream has `kept`."""
    names = dict(zip(_column_names(rows), rows.columns, strict=True))
    unread = [
        Unread(name=name, reason=why_not if column else "it has no heading")
        if column or place in rows.filled_without_heading
        else Unread(name=name, reason="it is empty", holds="description")
        for place, (name, column) in enumerate(names.items())
        if column not in (*kept, *used)
    ]
    sources = tuple(name for name, column in names.items() if column in kept and column not in used)
    return Reading(
        streams=(stream.model_copy(update={"sources": sources}),),
        used={name: used[column] for name, column in names.items() if column in used},
        unread=tuple(unread),
    )


def _column_names(rows: Rows) -> list[str]:
    return [f"column `{name}`" if name else f"column {place}" for place, name in enumerate(rows.columns, start=1)]


def _declares(path: Path, column: str, **settings: str) -> list[str]:
    return _column_names(open_rows(path, column_name(column)))


def read_gcsv(path: Path, into: Path) -> Reading:
    """Read a Gyroflow log in SI units. Its `orientation` is kept in the frame's name, and is not applied."""
    rows = open_rows(path, "t")
    header = {row[0].strip().lower(): row[1].strip() for row in rows.preamble if len(row) > 1}

    def scale(key: str) -> Decimal:
        try:
            value = Decimal(header.get(key, "").replace(",", "."))
        except InvalidOperation:
            value = Decimal(0)
        if not value.is_finite() or not Decimal("1e-18") < value < 10**6:
            raise ReadError(f"its header has no usable `{key}`, so its units are unknown. Export the log again.")
        return value

    columns, units = [], {}
    for letter, (name, unit, factor) in _GCSV_SENSORS.items():
        for axis in (axis for axis in "xyz" if letter + axis in rows.columns):
            columns.append((pl.col(letter + axis) * float(scale(f"{letter}scale")) * factor).alias(f"{name}_{axis}"))
            units[f"{name}_{axis}"] = unit
    numeric = frozenset(name for name in rows.columns if re.fullmatch("[gam][xyz]", name))
    samples, _ = _write(
        rows, "t", scale("tscale") * NS_PER_S, into, lambda batch: batch.select("time_ns", *columns), numeric
    )
    frame = f"logger (orientation {header['orientation']})" if "orientation" in header else "logger"
    stream = Stream(label=OWN_LABEL, kind="imu", clock="own", samples=samples, table=TABLE, units=units, frame=frame)
    return _reading(stream, rows, numeric, {"t": "the times"}, "it is no gyro, accelerometer or magnetometer axis")


def is_mps(path: str) -> bool:
    """Return whether a file has the name of one of Aria's MPS outputs."""
    return _MPS_FILES.fullmatch(PurePosixPath(path).name) is not None


def read_mps(path: Path, into: Path) -> Reading:
    """Read one of Aria's MPS outputs: a trajectory, gaze, hands or a calibration."""
    rows = open_rows(path, _MPS_TIME)
    kind, frame = next(
        ((layout_kind, layout_frame) for mark, layout_kind, layout_frame in _MPS_KINDS if mark in rows.columns),
        ("calibration", None),
    )

    def without_placeholders(batch: pl.DataFrame) -> pl.DataFrame:
        """MPS writes zeros for a hand that it did not see, and for a place on Earth that it does not know."""
        if "geo_available" in batch.columns:
            ecef = (name for name in batch.columns if name.endswith("_ecef_device"))
            batch = batch.with_columns(pl.when(pl.col("geo_available") == 1).then(name).alias(name) for name in ecef)
        return batch.with_columns(
            pl.when(pl.col(f"{side}_tracking_confidence") >= 0).then(name).alias(name)
            for side in ("left", "right")
            if f"{side}_tracking_confidence" in batch.columns
            for name in batch.columns
            if f"{side}_" in name
        )

    flags = frozenset(name for name in rows.columns if name.endswith(("_confidence", "geo_available")))
    samples, numeric = _write(rows, _MPS_TIME, Decimal(1000), into, without_placeholders, flags)
    units = {name: unit for name in numeric for pattern, unit in _MPS_UNITS if re.fullmatch(pattern, name)}
    stream = Stream(
        label=OWN_LABEL,
        kind=kind,
        origin=Origin.ESTIMATE,
        clock=ARIA_CLOCK,
        samples=samples,
        table=TABLE,
        units=units,
        frame=frame,
        hindsight=frame == "T_world_device",  # the closed loop
    )
    return _reading(stream, rows, {*rows.columns} - {"", "time_ns"}, {_MPS_TIME: "the times"}, "MPS has no such column")


def read_umi(path: Path, into: Path) -> Reading:
    """Read UMI's SLAM trajectory, which is estimated from the video, in seconds on its clock."""
    rows = open_rows(path, "timestamp")
    units = dict.fromkeys("xyz", "m") | {f"q_{axis}": "1" for axis in "xyzw"}
    if absent := [name for name in units if name not in rows.columns]:
        raise ReadError(f"it lacks UMI's column `{absent[0]}`. Give it `time` in the manifest to read it as a table.")

    def without_lost_poses(batch: pl.DataFrame) -> pl.DataFrame:
        lost = (
            pl.col("is_lost").cast(pl.String).str.to_lowercase().is_in(["true", "1.0"])
            if "is_lost" in batch.columns
            else pl.lit(False)
        )
        return batch.select("time_ns", *(pl.when(~lost).then(name).alias(name) for name in units))

    samples, _ = _write(rows, "timestamp", Decimal(NS_PER_S), into, without_lost_poses, frozenset(units))
    stream = Stream(
        label=OWN_LABEL,
        kind="pose",
        origin=Origin.ESTIMATE,
        clock=VIDEO_CLOCK,
        samples=samples,
        table=TABLE,
        resolution_ns=2000,  # UMI writes microseconds, so a frame's own row may be stamped just after it
        units=units,
        frame="T_map_camera",
        hindsight=True,
        exports_as={"observation.trajectory": tuple(units)},
    )
    return _reading(stream, rows, units, _UMI_BOOKKEEPING, "it is no part of UMI's pose")


def _write(
    rows: Rows,
    time_column: str,
    ns_per_unit: Decimal,
    into: Path,
    finish: Callable[[pl.DataFrame], pl.DataFrame] = lambda batch: batch,
    numeric: frozenset[str] = frozenset(),
) -> tuple[int, list[str]]:
    """Write `time_ns`, and every other column as float64 or text. Return the row count and the numeric columns."""
    if time_column not in rows.columns:
        hint = f" The nearest is `{nearest(time_column, rows.columns)}`." if rows.columns else ""
        raise ReadError(f"it has no time column `{time_column}`.{hint}")
    batches = _as_text(rows)
    first = next(batches)
    others = [name for name in rows.columns if name and name not in (time_column, "time_ns")]
    numbers = [name for name in others if name in numeric or _is_numeric(first[1][name])]
    samples, writer = 0, None
    try:
        for lines, text in chain([first], batches):
            times = [
                _time_ns(cell, ns_per_unit, line, rows.decimal_comma)
                for cell, line in zip(text[time_column], lines, strict=True)
            ]
            values = (
                _numbers(text[name], lines, rows.decimal_comma) if name in numbers else text[name] for name in others
            )
            table = finish(pl.DataFrame([pl.Series("time_ns", times, pl.Int64), *values])).to_arrow()
            writer = writer or pq.ParquetWriter(into / TABLE, table.schema, compression="zstd")
            writer.write_table(table)
            samples += len(lines)
    finally:
        if writer:
            writer.close()
    return samples, numbers


def _as_text(rows: Rows) -> Iterator[tuple[list[int], Mapping[str, pl.Series]]]:
    """Yield at least one batch, so that a table with no rows still has its columns."""
    for batch in chain([next(rows.batches, ())], rows.batches):
        cells = zip(*(row for _, row in batch), strict=True) if batch else ([] for _ in rows.columns)
        columns = list(zip(rows.columns, cells, strict=True))
        unnamed = (place for place, (name, text) in enumerate(columns) if not name and "".join(text).strip())
        rows.filled_without_heading.update(unnamed)
        yield (
            [line for line, _ in batch],
            {name: pl.Series(name, text, pl.String).str.strip_chars() for name, text in columns},
        )


def _parsed(text: pl.Series, decimal_comma: bool) -> tuple[pl.Series, pl.Series]:
    """Return the numbers, and a mask of the cells that hold something else."""
    absent = text.str.to_lowercase().is_in(_NO_VALUE)
    text = text.str.to_lowercase().replace({"true": "1", "false": "0"}).alias(text.name)
    numbers = (text.str.replace(",", ".", literal=True) if decimal_comma else text).cast(pl.Float64, strict=False)
    return numbers.fill_nan(None), numbers.is_null() & ~absent


def _is_numeric(text: pl.Series) -> bool:
    """Count commas as decimals even where they cannot be, so that such a column is refused, not kept as text."""
    numbers, wrong = _parsed(text, decimal_comma=True)
    return numbers.count() >= wrong.sum()


def _numbers(text: pl.Series, lines: list[int], decimal_comma: bool) -> pl.Series:
    numbers, wrong = _parsed(text, decimal_comma)
    if wrong.any():
        row = wrong.arg_true()[0]
        raise ReadError(f"`{text.name}` is {text[row][:40]!r}, not a number. Write one, or leave it empty.", lines[row])
    if decimal_comma and text.str.contains(",", literal=True).any() and text.str.contains(".", literal=True).any():
        row = text.str.contains(",", literal=True).arg_true()[0]
        raise ReadError(
            f"`{text.name}` has both commas and points, so {text[row]!r} is ambiguous. Use one.", lines[row]
        )
    return numbers


def _time_ns(cell: str, ns_per_unit: Decimal, line: int, decimal_comma: bool) -> int:
    """Use decimal arithmetic, since a float loses a quarter of a microsecond on seconds since 1970."""
    try:
        time_ns = Decimal(cell.replace(",", ".") if decimal_comma else cell) * ns_per_unit
        if math.isfinite(time_ns) and abs(time_ns) < 2**62:
            return round(time_ns)
    except (ArithmeticError, ValueError):
        pass
    raise ReadError(
        f"the time is {cell[:40]!r}, which is not a number in the unit given. Correct it, or `time.unit`.", line
    )


TABLE_READER = Reader("sensor_table", 3, (), read_table, declares=_declares)
GCSV_READER = Reader("gcsv", 3, (), read_gcsv, declares=partial(_declares, column="t"))
MPS_READER = Reader("aria_mps", 4, (), read_mps, declares=partial(_declares, column=_MPS_TIME))
UMI_READER = Reader("umi", 5, (), read_umi, program="handheld", declares=partial(_declares, column="timestamp"))
