"""Reads Project Aria VRS files, Gen 1 and Gen 2. Streams are named by label, since ids differ between generations."""

import ctypes
import os
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from av import AudioFrame, VideoFrame

from egodata_assets.core import progress
from egodata_assets.core.records.streams import ARIA_CLOCK, TIMECODE, Fault, FaultKind, Picture, Reading, Stream, Unread
from egodata_assets.sources.readers import aria_sound, vrs_index
from egodata_assets.sources.readers.aria_calibration import rig_of
from egodata_assets.sources.readers.aria_sensors import TEXT, sensor_for
from egodata_assets.sources.readers.base import Reader, table_writer
from egodata_assets.sources.readers.frames import DecodedFrame, hand_out
from egodata_assets.sources.readers.stills import plain_picture
from egodata_assets.sources.readers.tracks import as_descriptions, tag_name

CALIBRATION = "factory_calibration.json"
# The library skips what a truncated file lacks, and reports that only in its log.
_SIGNS_OF_TRUNCATION = (b"beyond the end of the file", b"Index incomplete")
_DOMAINS = {TIMECODE: "TIME_CODE", "ticsync": "TIC_SYNC", "subghz": "SUBGHZ", "utc": "UTC"}
_EARLIEST_NS = {"utc": 15 * 10**17}  # 2017
_TIME_SYNC = vrs_index.stream_name("285-")
_USED_TAGS = {"calib_json": "the calibration"} | dict.fromkeys(
    ("device_type", "firmware_version", "metadata"), "the device"
)
_SAMPLES_BETWEEN_PAIRS = 2000
_ROTATED_ON_GEN1 = ("camera-rgb", "camera-slam-left", "camera-slam-right")


def read(path: Path, into: Path) -> Reading:
    """Read every stream of a VRS file, with its calibration and the device's other clocks."""
    with path.open("rb") as file:
        head = file.read(8)
    if head != b"VisionRe":
        cause = "it is not a VRS file." if head else "the file is empty."
        return Reading(fault=Fault(kind=FaultKind.NOT_A_RECORDING, cause=cause))
    with tempfile.TemporaryFile() as log:
        with _redirect_native_output(log):
            provider = _open(path)
        log.seek(0)
        log_text = log.read()
        truncated = any(sign in log_text for sign in _SIGNS_OF_TRUNCATION)
        fault = Fault(kind=FaultKind.DAMAGED, cause="it is truncated: records are missing from its end.")
        if provider is None:
            not_aria = Fault(kind=FaultKind.NOT_A_RECORDING, cause="it is a VRS file, but not from Project Aria.")
            return Reading(fault=fault if truncated else not_aria)
        declared = sum(provider.get_num_data(stream_id) for stream_id in provider.get_all_streams())
        with progress.task("Decoding", declared) as advance:
            streams = [
                _read_stream(provider, stream_id, into, log, advance) for stream_id in provider.get_all_streams()
            ]
        with _redirect_native_output(log):
            other_clocks, rig = _other_clocks(provider, streams), rig_of(provider)
    for stream, stream_id in zip(streams, provider.get_all_streams(), strict=True):
        if not truncated and stream.samples < provider.get_num_data(stream_id):
            fault = Fault(kind=FaultKind.DAMAGED, cause=f"record {stream.samples:,} of {stream.label} does not decode.")
            break
    tags = provider.get_file_tags()
    if "calib_json" in tags:
        (into / CALIBRATION).write_text(tags["calib_json"])
    metadata = provider.get_metadata()
    device = {
        "model": f"Aria {provider.get_device_version().name}",
        "profile": metadata.recording_profile if metadata else "",
        "firmware": tags.get("firmware_version", ""),
    }
    used = {tag_name(tag): use for tag, use in _USED_TAGS.items() if tag in tags}
    if not truncated:
        used |= {name: "the other clocks" for name in vrs_index.declares(path) if name.startswith(_TIME_SYNC)}
    return Reading(
        used=used,
        unread=(*_unread_values(streams), *as_descriptions(name for name in map(tag_name, tags) if name not in used)),
        streams=tuple(streams),
        fault=fault if truncated or sum(stream.samples for stream in streams) < declared else None,
        declared_samples=declared,
        decoded_samples=sum(stream.samples for stream in streams),
        device={key: value for key, value in device.items() if value},
        rig=rig,
        other_clocks=other_clocks,
        calibration=CALIBRATION if "calib_json" in tags else None,
    )


def _unread_values(streams: list[Stream]) -> Iterator[Unread]:
    for stream in (stream for stream in streams if stream.samples):
        if not stream.units:
            yield Unread(name=f"the values of {stream.label}", reason="only the times are read for this kind of sensor")


def frames(path: Path, label: str) -> Iterator[VideoFrame]:
    """Yield the frames of the camera with this label."""
    with tempfile.TemporaryFile() as log:
        with _redirect_native_output(log):
            provider = _open(path)
        stream_id = provider.get_stream_id_from_label(label)
        for index in range(provider.get_num_data(stream_id)):
            with _redirect_native_output(log):
                pixels = provider.get_image_data_by_index(stream_id, index)[0].to_numpy_array()
            yield _as_frame(pixels)


def sounds(path: Path, label: str) -> Iterator[AudioFrame]:
    """Yield the blocks of the microphones with this label, up to the first that does not decode."""
    with tempfile.TemporaryFile() as log:
        with _redirect_native_output(log):
            provider = _open(path)
        stream_id = provider.get_stream_id_from_label(label)
        configuration = provider.get_audio_configuration(stream_id)
        for index in range(provider.get_num_data(stream_id)):
            try:
                with _redirect_native_output(log):
                    data, record = provider.get_audio_data_by_index(stream_id, index)
                block = aria_sound.mono_block(data, record, configuration)
            except (RuntimeError, ValueError):
                return  # `read` has reported it, and the table ends here too
            yield block


def _open(path: Path) -> Any:
    from projectaria_tools.core import data_provider

    try:
        return data_provider.create_vrs_data_provider(str(path))
    except (RuntimeError, ValueError):
        return None


def _read_stream(provider: Any, stream_id: Any, into: Path, log: IO[bytes], advance: Callable[[int], None]) -> Stream:
    from projectaria_tools.core.sensor_data import TimeDomain

    label = provider.get_label_from_stream_id(stream_id) or str(stream_id)
    type_name = provider.get_sensor_data_type(stream_id).name
    is_sound = type_name == "AUDIO"
    sensor = (
        aria_sound.microphone(provider.get_audio_configuration(stream_id)) if is_sound else sensor_for(type_name, label)
    )
    table, count = f"{stream_id}.parquet", provider.get_num_data(stream_id)
    samples, picture = 0, None
    batch = 8 if sensor.kind == "video" else 4096  # the progress bar can draw only between batches
    with table_writer(into / table, sensor.schema) as append:
        for start in range(0, count, batch):
            with _redirect_native_output(log):
                try:
                    for index in range(start, min(start + batch, count)):
                        sample = provider.get_sensor_data_by_index(stream_id, index)
                        if sample.sensor_data_type().name == "NOT_VALID":
                            break
                        values = sensor.values(sample)
                        stamps = (
                            sample.get_time_ns(domain) for domain in (TimeDomain.DEVICE_TIME, TimeDomain.HOST_TIME)
                        )
                        time_ns, host_time_ns = (None if stamp < 0 else stamp for stamp in stamps)
                        if sensor.kind == "video":
                            frame = _as_frame(sample.image_data_and_record()[0].to_numpy_array())
                            picture = picture or _picture(provider, label, frame)
                            hand_out(DecodedFrame(label, time_ns, frame, picture))
                        append((time_ns, host_time_ns, *values))
                        samples += 1
                except (RuntimeError, ValueError):
                    break
            if samples < min(start + batch, count):
                break
            advance(samples - start)
    declared_hz = provider.get_nominal_rate_hz(stream_id)
    return Stream(
        label=label,
        kind=sensor.kind,
        origin=sensor.origin,
        clock=ARIA_CLOCK,
        samples=samples,
        table=table,
        declared_rate_hz=declared_hz if declared_hz >= 0.01 else None,
        units={column: unit for column, unit in sensor.units.items() if unit != TEXT},
        frame=sensor.frame or label,
        picture=picture,
        sources=(vrs_index.stream_name(stream_id),),
    )


def _other_clocks(provider: Any, streams: list[Stream]) -> dict[str, tuple[tuple[int, int], ...]]:
    """Return pairs of device time and each synchronised time domain, sampled along the longest stream."""
    from projectaria_tools.core.sensor_data import TimeDomain

    pairs = zip(streams, provider.get_all_streams(), strict=True)
    stream, stream_id = max(pairs, key=lambda pair: pair[0].samples, default=(None, None))
    if not stream or not stream.samples:
        return {}
    indices = sorted({*range(0, stream.samples, _SAMPLES_BETWEEN_PAIRS), stream.samples - 1})
    samples = [provider.get_sensor_data_by_index(stream_id, index) for index in indices]
    by_domain = {}
    for name, domain in _DOMAINS.items():
        times = (
            [sample.get_time_ns(getattr(TimeDomain, key)) for key in ("DEVICE_TIME", domain)] for sample in samples
        )
        # The library also gives a UTC for a device that never had one.
        by_domain[name] = tuple(
            (device_ns, other_ns)
            for device_ns, other_ns in times
            if device_ns >= 0 and other_ns >= _EARLIEST_NS.get(name, 0)
        )
    return {name: pairs for name, pairs in by_domain.items() if pairs}


def _picture(provider: Any, label: str, frame: VideoFrame) -> Picture:
    is_rotated = provider.get_device_version().name == "Gen1" and label in _ROTATED_ON_GEN1
    return plain_picture(frame, "vrs").model_copy(update={"turn_cw_deg": 90 if is_rotated else 0})


def _as_frame(pixels: Any) -> VideoFrame:
    pixel_format = "rgb24" if pixels.ndim == 3 else "gray" if pixels.itemsize == 1 else "gray16le"
    return VideoFrame.from_ndarray(pixels, format=pixel_format)


@contextmanager
def _redirect_native_output(log: IO[bytes]) -> Iterator[None]:
    """Send the process's stdout and stderr to `log`, since the native library writes pages of logging to both."""
    sys.stdout.flush()
    sys.stderr.flush()
    saved = {descriptor: os.dup(descriptor) for descriptor in (1, 2)}
    for descriptor in saved:
        os.dup2(log.fileno(), descriptor)
    try:
        yield
    finally:
        _LIBC.fflush(None)
        for descriptor, copy in saved.items():
            os.dup2(copy, descriptor)
            os.close(copy)


_LIBC = ctypes.CDLL(None)

READER = Reader("aria", 6, (".vrs",), read, frames, declares=vrs_index.declares, frames_version=4, sounds=sounds)
