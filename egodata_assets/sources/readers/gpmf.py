"""Reads GoPro's GPMF telemetry track: gyro and accelerometer in SI units on the camera's axes, and GPS.

The track has about one payload a second, and its samples have no timestamps. They are timed by a linear fit of
payload times against sample counts, which recovers the sensor's true rate. That is up to 1% off the nominal one.
"""

import re
import struct
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from egodata_assets.core.media.containers import open_video
from egodata_assets.core.records.streams import Stream
from egodata_assets.core.records.time import NS_PER_S

type Numbers = NDArray[np.float64]
type Payload = tuple[float, float, bytes]  # start and end in the file, in seconds, and the data

_DTYPES = {"b": "i1", "B": "u1", "s": ">i2", "S": ">u2", "l": ">i4", "L": ">u4", "f": ">f4", "d": ">f8", "J": ">u8"}
_GPS_UNITS = {"latitude": "deg", "longitude": "deg", "altitude": "m", "speed_2d": "m/s", "speed_3d": "m/s"}
_SENSORS = {  # label, kind, and the unit of each of its three axes
    "GYRO": ("gyro", "gyro", "rad/s"),
    "ACCL": ("accel", "accelerometer", "m/s^2"),
    "GPS5": ("gps", "gps", ""),
    "GPS9": ("gps", "gps", ""),
}
_AXES_BY_FIRMWARE = {"HD5": "ZXY", "HD6": "YxZ"}  # older cameras do not record their axis order
_METADATA_KEYS = ("STMP", "TSMP", "TICK", "TOCK", "STNM", "SIUN", "UNIT", "SCAL", "TYPE", "EMPT", "TIMO", "RMRK")
MIN_TIME_LAPSE_SPEEDUP = Fraction(3, 2)
_MAX_FIT_ERROR_S = 0.1
_SETTINGS_BYTES = 16 * 2**20


@dataclass(frozen=True)
class Item:
    """One GPMF entry: a key, a type, and `repeat` samples of `size` bytes."""

    key: str
    type: str
    size: int
    repeat: int
    data: bytes

    def text(self) -> str:
        """Return the data as text, up to its first zero byte."""
        return self.data.partition(b"\0")[0].decode("latin-1")

    def numbers(self) -> Numbers:
        """Return the data with one row per sample. The array is empty if the item is not numeric or is malformed."""
        kind = np.dtype(_DTYPES.get(self.type, "V255"))
        if self.type not in _DTYPES or not self.size or self.size % kind.itemsize:
            return np.zeros((0, 1))
        with np.errstate(invalid="ignore"):
            return np.frombuffer(self.data, kind).reshape(self.repeat, self.size // kind.itemsize).astype(np.float64)


@dataclass
class _SensorSamples:
    values: list[Numbers] = field(default_factory=list)
    spans_s: list[tuple[float, float]] = field(default_factory=list)  # of each payload
    first_indices: list[int] = field(default_factory=list)  # of each payload's first sample, counting lost payloads
    axes: str | None = None


def parse_items(data: bytes) -> Iterator[Item]:
    """Yield the entries of a GPMF buffer, and stop at a truncated one."""
    position = 0
    while position + 8 <= len(data):
        key, kind, size, repeat = struct.unpack_from(">4scBH", data, position)
        body = data[position + 8 : position + 8 + size * repeat]
        if len(body) < size * repeat:
            return
        yield Item(key.decode("latin-1"), kind.decode("latin-1"), size, repeat, body)
        position += 8 + (len(body) + 3) // 4 * 4


def is_telemetry(track: av.stream.Stream) -> bool:
    """Return whether a track is GoPro's telemetry."""
    return track.type == "data" and "GoPro MET" in track.metadata.get("handler_name", "")


def _camera_setting(path: Path, key: bytes) -> str | None:
    """Return one of the camera's settings, which are stored after the index at the end of the file."""
    with path.open("rb") as file:
        file.seek(max(path.stat().st_size - _SETTINGS_BYTES, 0))
        tail = file.read()
    start = tail.rfind(key + b"c")
    return next((item.text() for item in parse_items(tail[start : start + 64])), None) if start >= 0 else None


def stabilisation(path: Path) -> str:
    """Return whether image stabilisation was "on", "off" or "not stated". Stabilised video does not follow the gyro."""
    return {"Y": "on", "N": "off"}.get(_camera_setting(path, b"EISE") or "", "not stated")


def payloads_of(path: Path, index: int) -> list[Payload]:
    """Read the payloads of the telemetry track with this index."""
    with open_video(path) as container:
        return [
            (
                float(packet.pts * packet.time_base),
                float((packet.pts + (packet.duration or 0)) * packet.time_base),
                bytes(packet),
            )
            for packet in container.demux(container.streams[index])
            if packet.size and packet.pts is not None
        ]


def _streams(payload: bytes) -> Iterator[tuple[int, dict[str, Item]]]:
    """Yield each stream with its device's number. The camera is 0, and a gimbal or a drone may follow it."""
    for number, device in enumerate(item for item in parse_items(payload) if item.key == "DEVC"):
        for stream in parse_items(device.data):
            if stream.key == "STRM":
                yield number, {item.key: item for item in parse_items(stream.data)}


def name_of(key: str, device: int = 0) -> str:
    """Return a telemetry stream's name for reports."""
    printable = "".join(filter(str.isprintable, key))
    return f"telemetry {printable}" + (f" of device {device + 1}" if device else "")


def stream_names(payloads: Iterable[Payload]) -> Iterator[str]:
    """Yield the name of every stream in every payload. A stream is named by its last key, which holds the samples."""
    for _, _, payload in payloads:
        for device, stream in _streams(payload):
            yield from [name_of(key, device) for key in stream if key not in _METADATA_KEYS][-1:]


def time_lapse(
    path: Path, payloads: Sequence[Payload], sensors: Sequence[Stream], frames: int, rate_hz: Fraction
) -> tuple[bool, Fraction | None]:
    """Return whether the video is a time lapse, and its capture rate in frames per real second if that is known.

    Ordinary videos have the `RATE` setting too, so the test is the camera's clock against the file's.
    """
    stamps: dict[str, list[tuple[float, float]]] = {}
    for start_s, _, payload in payloads:
        for device, stream in _streams(payload):
            if not device and "STMP" in stream and (stamp_us := stream["STMP"].numbers()).size:
                stamps.setdefault(next(reversed(stream)), []).append((start_s, stamp_us.flat[0] / 1e6))
    if len(longest := max(stamps.values(), key=len, default=[])) > 2:
        file_s, real_s = np.diff(np.array(longest), axis=0).T
        if np.isfinite(real_s).all() and real_s.sum() > 0 and file_s.sum() > 0:
            # TimeWarp varies its speed, so a tenth of the payloads being sped up is enough.
            is_lapse = np.sum(real_s > float(MIN_TIME_LAPSE_SPEEDUP) * file_s) > max(len(real_s) / 10, 1)
            shot_hz = Fraction(float(rate_hz) * file_s.sum() / real_s.sum()).limit_denominator(1000)
            return (True, shot_hz or None) if is_lapse else (False, None)
    # Older cameras have no stamps. In a time lapse they keep one gyro sample for each frame.
    gyro = next((stream.samples for stream in sensors if stream.kind == "gyro"), 0)
    if not gyro or rate_hz > 100 or abs(gyro - frames) > max(frames / 50, 1):
        return False, None
    stated = re.fullmatch(r"([1-9]\d?)_([1-9]\d{0,2})SEC|([1-9]\d?)X", _camera_setting(path, b"RATE") or "")
    return True, stated and (rate_hz / int(stated[3]) if stated[3] else Fraction(int(stated[1]), int(stated[2])))


def read_payloads(payloads: Iterable[Payload], into: Path, firmware: str = "") -> list[Stream]:
    """Write a table for each of the camera's own sensors, and return their streams. GPS9 is preferred to GPS5."""
    sensors: dict[str, _SensorSamples] = {}
    for start_s, end_s, payload in payloads:
        for device, stream in _streams(payload):
            if not device:
                _add_payload(stream, (start_s, end_s), sensors)
    if "GPS9" in sensors:
        sensors.pop("GPS5", None)
    return [_write_stream(key, sensor, into, _AXES_BY_FIRMWARE.get(firmware[:3])) for key, sensor in sensors.items()]


def _add_payload(stream: dict[str, Item], span_s: tuple[float, float], sensors: dict[str, _SensorSamples]) -> None:
    key = next((key for key in _SENSORS if key in stream), None)
    values = _scaled_values(key, stream) if key else None
    if key is None or values is None or not len(values):
        return
    sensor = sensors.setdefault(key, _SensorSamples())
    samples_read = sensor.first_indices[-1] + len(sensor.values[-1]) if sensor.values else 0
    total = stream["TSMP"].numbers() if "TSMP" in stream else np.zeros(0)
    declared_index = total.flat[0] - len(values) if total.size else 0
    sensor.first_indices.append(int(declared_index) if samples_read < declared_index < 2**32 else samples_read)
    sensor.values.append(values)
    sensor.spans_s.append(span_s)
    sensor.axes = stream["ORIN"].text() if "ORIN" in stream else sensor.axes


def _scaled_values(key: str, stream: dict[str, Item]) -> Numbers | None:
    """Return a payload's samples in their units, with NaN where GPS has no fix, or None if it is malformed."""
    item, width = stream[key], 5 if key.startswith("GPS") else 3
    if key == "GPS9" and item.size == 32:  # seven 32-bit numbers, then the precision and the fix in 16 bits each
        values = np.frombuffer(item.data, ">i4").reshape(-1, 8)[:, :width].astype(np.float64)
        has_fix = np.frombuffer(item.data, ">u2")[15::16] >= 2
    else:
        values = item.numbers()
        fix = stream["GPSF"].numbers() if "GPSF" in stream else np.zeros(0)
        has_fix = np.full(len(values), not fix.size or fix.flat[0] >= 2)
    scale = stream["SCAL"].numbers().ravel()[:width] if "SCAL" in stream else np.ones(1)
    if values.shape[1] != width or len(scale) not in (1, width) or not (np.abs(scale) >= 1e-9).all():
        return None
    with np.errstate(all="ignore"):
        return np.where(has_fix[:, None], values / scale, np.nan)


def _times_ns(sensor: _SensorSamples) -> NDArray[np.int64]:
    """Return each sample's time, from one fitted rate if the payloads are regular enough."""
    counts, first_indices = (
        np.array([len(values) for values in sensor.values]),
        np.array(sensor.first_indices, np.float64),
    )
    starts_s, ends_s = np.array(sensor.spans_s).T
    index_in_payload = np.concatenate([np.arange(count) for count in counts])
    if len(counts) >= 4:
        # A payload starts half a period before its first sample, on average. The first two are irregular at start-up.
        steady = slice(2 if len(counts) >= 6 else 1, None)
        period_s, origin_s = np.polyfit(first_indices[steady] - first_indices[0] - 0.5, starts_s[steady], 1)
        errors_s = origin_s + period_s * (first_indices[steady] - first_indices[0] - 0.5) - starts_s[steady]
        if np.abs(errors_s).max() <= max(_MAX_FIT_ERROR_S, 2 * period_s):
            times_s = origin_s + period_s * (np.repeat(first_indices - first_indices[0], counts) + index_in_payload)
            return np.asarray(np.round(times_s * NS_PER_S), np.int64)
    # Too short or too uneven for one rate, so each payload's samples are spread over it.
    times_s = np.repeat(starts_s, counts) + index_in_payload * np.repeat((ends_s - starts_s) / counts, counts)
    return np.asarray(np.round(times_s * NS_PER_S), np.int64)


def _write_stream(key: str, sensor: _SensorSamples, into: Path, default_axes: str | None) -> Stream:
    label, kind, unit = _SENSORS[key]
    values, axes = np.concatenate(sensor.values), sensor.axes or default_axes or ""
    frame: str | None
    if kind == "gps":
        columns, units, frame = dict(zip(_GPS_UNITS, values.T, strict=True)), _GPS_UNITS, "WGS84"
    else:
        if sorted(axes.lower()) == ["x", "y", "z"]:  # each letter is a channel's axis; lower case is negated
            channels = {axis: axes.lower().index(axis) for axis in "xyz"}
            columns = {
                f"{label}_{axis}": values[:, n] * (1 if axes[n].isupper() else -1) for axis, n in channels.items()
            }
            frame = "GoPro camera"
        else:
            columns, frame = {f"{label}_{n}": values[:, n] for n in range(3)}, None
        units = dict.fromkeys(columns, unit)
    arrays = {name: pa.array(column, mask=np.isnan(column)) for name, column in columns.items()}
    pq.write_table(pa.table({"time_ns": _times_ns(sensor), **arrays}), into / f"{label}.parquet", compression="zstd")
    return Stream(
        label=label,
        kind=kind,
        clock="presentation",
        timed_within_ns=NS_PER_S // 30,  # payload boundaries fall on video frames
        samples=len(values),
        table=f"{label}.parquet",
        units=units,
        frame=frame,
        sources=(name_of(key),),
    )
