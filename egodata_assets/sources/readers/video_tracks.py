"""Reads what a video file holds besides its main video track: audio, telemetry, a timecode and tags."""

import math
import re
from collections.abc import Iterator
from fractions import Fraction
from pathlib import Path

import av
from av import VideoStream
from av.container import InputContainer
from av.stream import Disposition as TrackFlags

from egodata_assets.core.machine import raise_if_system_error
from egodata_assets.core.media.containers import open_video
from egodata_assets.core.records.streams import TIMECODE, Reading, Stream, Unread
from egodata_assets.core.records.time import NS_PER_S, as_rate
from egodata_assets.sources.readers import audio, gpmf
from egodata_assets.sources.readers.base import ReadError
from egodata_assets.sources.readers.tracks import declared_by, tag_name, track_name, unread_tags

_SHOT_RATE_TAG = "com.android.capture.fps"
_DEVICE_TAGS = {
    "com.apple.quicktime.make": "make",
    "com.apple.quicktime.model": "model",
    "com.apple.quicktime.software": "firmware",
    "com.android.version": "android_version",
    "firmware": "firmware",
}
_UNREAD_REASONS = {
    "video": "only the largest video track is read. Save this one as a file of its own to use it",
    "audio": "only the first sound track that decodes is read",
    "subtitle": "save it as SRT, and import that as labels",
}


def declares(path: Path) -> Iterator[str]:
    """Yield the name of every track, tag and telemetry stream in the file."""
    with open_video(path) as container:
        yield from declared_by(container)
        telemetry = [track.index for track in container.streams if gpmf.is_telemetry(track)]
    for index in telemetry:
        yield from gpmf.stream_names(gpmf.payloads_of(path, index))


def add_other_tracks(
    reading: Reading, path: Path, into: Path, container: InputContainer, main: VideoStream, first_ns: int | None
) -> Reading:
    """Add the file's other tracks and tags to the reading of its main track. Any that is not read is listed."""
    tags = container.metadata
    device = {name: tags[tag] for tag, name in _DEVICE_TAGS.items() if tag in tags}
    used = {tag_name(tag): "the device" for tag in _DEVICE_TAGS if tag in tags}
    clocks = {}
    if first_ns is not None and (timecode_ns := _timecode_ns(container, main)) is not None:
        clocks[TIMECODE] = ((first_ns, timecode_ns),)
        timecode_tracks = [track_name(track) for track in container.streams.data if "timecode" in track.metadata]
        used |= dict.fromkeys(
            [*timecode_tracks, *(tag_name(tag) for tag in tags if tag.lower() == "timecode")], "the timecode"
        )
    reading = reading.model_copy(update={"device": device, "other_clocks": clocks})
    if reading.fault or not reading.streams:
        return reading
    (camera,), others, unread = reading.streams, list[Stream](), list[Unread]()
    if shot_hz := rate_or_none(tags.get(_SHOT_RATE_TAG)):
        is_lapse = bool(camera.declared_rate_hz and shot_hz * gpmf.MIN_TIME_LAPSE_SPEEDUP <= camera.declared_rate_hz)
        camera = camera.model_copy(update={"shot_rate_hz": shot_hz, "is_time_lapse": is_lapse})
        used[tag_name(_SHOT_RATE_TAG)] = "the rate at which it was shot"
    if telemetry := next(filter(gpmf.is_telemetry, container.streams), None):
        payloads = gpmf.payloads_of(path, telemetry.index)
        others += gpmf.read_payloads(payloads, into, device.get("firmware", ""))
        device["stabilisation"] = gpmf.stabilisation(path)
        if names := dict.fromkeys(gpmf.stream_names(payloads)):
            used[track_name(telemetry)] = "its telemetry"
        read_names = {name for sensor in others for name in sensor.sources}
        reason = "only the camera's gyro, accelerometer and best GPS are read"
        unread += [Unread(name=name, reason=reason) for name in names if name not in read_names]
        rate_hz = camera.declared_rate_hz or Fraction(30)
        is_lapse, shot_hz = gpmf.time_lapse(path, payloads, others, camera.samples, rate_hz)
        camera = camera.model_copy(update={"shot_rate_hz": shot_hz, "is_time_lapse": True} if is_lapse else {})
    for track in container.streams.audio:
        try:
            others.append(audio.read_track(path, into, "audio", track.index))
            break
        except ReadError as error:  # the video is still usable without its audio
            raise_if_system_error(error)
            (into / audio.TABLE).unlink(missing_ok=True)
            unread.append(Unread(name=track_name(track), reason=error.fault.cause.rstrip(".")))
    mentioned = {
        *used,
        *(item.name for item in unread),
        *(name for stream in (camera, *others) for name in stream.sources),
    }
    unread += [_unread_track(track) for track in container.streams if track_name(track) not in mentioned]
    unread += unread_tags(container, used)
    return reading.model_copy(
        update={"streams": (camera, *others), "unread": tuple(unread), "used": used, "device": device}
    )


def _unread_track(track: av.stream.Stream) -> Unread:
    if track.disposition & TrackFlags.attached_pic:
        return Unread(name=track_name(track), reason="a cover picture", holds="description")
    return Unread(name=track_name(track), reason=_UNREAD_REASONS.get(track.type, "its format has no reader"))


def _timecode_ns(container: InputContainer, track: VideoStream) -> int | None:
    """Return the first frame's timecode as real time since midnight. Drop-frame timecode skips labels, not frames."""
    tags = (*track.metadata.items(), *container.metadata.items())
    text = next((value for name, value in tags if name.lower() == "timecode"), "")
    rate_hz = rate_or_none(track.guessed_rate)
    if not rate_hz or not (match := re.fullmatch(r"(\d\d):(\d\d):(\d\d)([:;.])(\d{2,3})", text)):
        return None
    minutes, labels_a_second = int(match[1]) * 60 + int(match[2]), round(rate_hz)
    skipped = labels_a_second // 15 * (minutes - minutes // 10) if match[4] != ":" else 0
    frame = (minutes * 60 + int(match[3])) * labels_a_second + int(match[5]) - skipped
    return math.floor(frame * NS_PER_S / rate_hz)


def rate_or_none(value: object) -> Fraction | None:
    """Return a value as a frame rate, or None if it is not a valid one."""
    try:
        return as_rate(value)
    except ValueError:
        return None
