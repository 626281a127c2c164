"""Pairs a LeRobot episode's rows with video frames. A row's frame is at `from_timestamp` plus its `timestamp`."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import av
import numpy as np
from av import VideoFrame
from numpy.typing import NDArray

from egodata_assets.core.errors import counted
from egodata_assets.core.media.containers import missing_bytes
from egodata_assets.core.records.streams import FaultKind, Picture
from egodata_assets.sources.readers import shared_video
from egodata_assets.sources.readers.base import ReadError
from egodata_assets.sources.readers.lerobot_meta import Episode, VideoSpan
from egodata_assets.sources.readers.lerobot_rows import EpisodeRows
from egodata_assets.sources.readers.steps import open_dataset_video
from egodata_assets.sources.readers.video import main_track

_ROUNDING_S = 0.001  # LeRobot allows 0.1 ms, which float32 stamps and millisecond time bases exceed
_MARGIN_S = 1.0  # more than any codec reorders its frames by
_FEW_FRAMES = 5

type Times = NDArray[np.float64]


@dataclass(frozen=True)
class Pairing:
    """The time of each row's frame in the video file, and the repairs that pairing them needed."""

    times_s: Times
    repairs: list[str]
    is_followed: bool  # by another episode in the same file


def pair(episode: EpisodeRows, key: str) -> Pairing:
    """Find each row's frame by time, as LeRobot's loader does. If that fails, pair them by index, as GR00T's does."""
    span, stamps_s, period_s = episode.episode.videos[key], episode.stamps_s, float(1 / episode.meta.rate_hz)
    neighbours = episode.meta.sharing_video(episode.episode, key)
    end_s = max(span.to_s, span.from_s + stamps_s[-1]) if span.to_s is not None else np.inf
    start_s, times_s = _frame_times(episode, span, end_s)
    repairs = []
    shift_s = 0.0
    if start_s > min(other.videos[key].from_s for other in neighbours) + max(stamps_s[0], 0) + _ROUNDING_S:
        shift_s = start_s
        repairs.append(f"{span.file} starts at {start_s:.3f} s, so its times are counted from its first frame")
    times_s = times_s - shift_s
    in_span = times_s[times_s >= span.from_s - _ROUNDING_S]
    if span.to_s is not None:
        before = int((in_span < span.to_s - _ROUNDING_S).sum())
        # Some writers' `to_timestamp` is the next episode's start, and others' is the last frame's own time.
        has_last = before == len(stamps_s) - 1 and (in_span <= span.to_s + _ROUNDING_S).sum() > before
        in_span = in_span[: before + has_last]
    # Some writers count `timestamp` from the start of the file, or of the day.
    for wanted_s in (span.from_s + stamps_s, span.from_s + stamps_s - stamps_s[0]):
        if (paired_s := _nearest(times_s, wanted_s)) is not None:
            break
    if paired_s is None or (len(in_span) == len(stamps_s) and paired_s[0] > in_span[-1]):
        if len(in_span) != len(stamps_s):
            if missing_bytes(episode.folder / span.file):
                raise ReadError(f"{span.file} is truncated.", kind=FaultKind.DAMAGED)
            raise ReadError(
                f"{span.file} has {len(in_span):,} frames for {len(stamps_s):,} steps, and none at some steps' times, "
                "so they cannot be paired."
            )
        paired_s = in_span
        repairs.append(f"the frames of {key} are not at the rows' `timestamp`, so frame i is taken for row i")
    if span.to_s is None and len(neighbours) == 1:
        _reject_swapped_file(episode, key, paired_s, len(in_span))
    _reject_overlapping_frames(episode, key, neighbours, paired_s)
    if span.to_s is not None and paired_s[-1] > span.to_s - _ROUNDING_S:
        what = "its last frame's own time" if paired_s[-1] < span.to_s + period_s / 2 else "before its last frame"
        repairs.append(f"the `to_timestamp` of {key} is {what}, and every row has its frame all the same")
    if unused := len(np.setdiff1d(in_span, paired_s)):
        repairs.append(f"{key} has {counted(unused, 'frame')} that no row's `timestamp` names, left in the original")
    return Pairing(paired_s + shift_s, repairs, any(other.videos[key].from_s > span.from_s for other in neighbours))


def paired_pictures(episode: EpisodeRows, key: str, pairing: Pairing) -> Iterator[tuple[VideoFrame, Picture]]:
    """Yield each row's frame with its format, or raise `ReadError` if one does not decode."""
    name, wanted_s, row = episode.episode.videos[key].file, pairing.times_s, 0
    decoder = shared_video.decoder_at(episode.folder, name, float(wanted_s[0]))
    for frame, picture in decoder:
        while abs(frame.time - wanted_s[row]) < _ROUNDING_S / 10:
            if (row := row + 1) == len(wanted_s) and pairing.is_followed:  # first, since the caller may not resume
                shared_video.keep(episode.folder, name, decoder, frame.time)
            yield frame, picture
            if row == len(wanted_s):
                return
        if frame.time > wanted_s[row]:
            break
    raise ReadError(f"{name} has a frame at {wanted_s[row]:.3f} s that does not decode.", kind=FaultKind.DAMAGED)


def _frame_times(episode: EpisodeRows, span: VideoSpan, end_s: float) -> tuple[float, Times]:
    """Return the time of the file's first frame, and the frame times around an episode, without decoding."""
    with open_dataset_video(episode.folder, span.file) as container:
        track = main_track(container)
        if track is None or track.codec_context is None or not track.time_base:
            raise ReadError(f"{span.file} has no video in a codec that can be decoded here. Encode it as H.264.")
        start_s, times_s = float((track.start_time or 0) * track.time_base), []
        numerator, denominator = track.time_base.as_integer_ratio()
        try:
            if span.from_s > _MARGIN_S:
                container.seek(int((span.from_s - _MARGIN_S) / track.time_base), stream=track)
            for packet in container.demux(track):
                if packet.pts is not None and packet.size and not packet.is_discard:
                    times_s.append(packet.pts * numerator / denominator)
                    if times_s[-1] > start_s + end_s + _MARGIN_S:
                        break
        except av.FFmpegError as error:
            raise ReadError(f"{span.file} breaks off: {error.strerror}.", kind=FaultKind.DAMAGED) from None
    return start_s, np.sort(times_s)


def _nearest(times_s: Times, wanted_s: Times) -> Times | None:
    """Return the frame time at each wanted time, or None if any has no frame or the times go backwards."""
    if not len(times_s) or (np.diff(wanted_s) < 0).any():
        return None
    nearest_s = times_s[np.searchsorted((times_s[1:] + times_s[:-1]) / 2, wanted_s)]
    return nearest_s if (np.abs(nearest_s - wanted_s) <= _ROUNDING_S).all() else None


def _reject_swapped_file(episode: EpisodeRows, key: str, paired_s: Times, frames: int) -> None:
    """Raise if a v2 video is far too long for its episode and has exactly another episode's length."""
    name, steps = episode.episode.videos[key].file, len(paired_s)
    is_from_the_start = round(paired_s[-1] * episode.meta.rate_hz) == steps - 1  # neither trimmed nor subsampled
    if not is_from_the_start or frames <= steps + _FEW_FRAMES or frames == episode.episode.length:
        return
    if others := [other.index for other in episode.meta.episodes(length=frames)]:
        raise ReadError(
            f"{name} has {frames:,} frames for {steps:,} steps, which is the length of episode {others[0]}. "
            "It seems to be that episode's video. Check the files' names."
        )


def _reject_overlapping_frames(episode: EpisodeRows, key: str, neighbours: Sequence[Episode], paired_s: Times) -> None:
    """Raise if another episode claims the same frames of a shared file. LeRobot's loader would not notice.

    Of two episodes that overlap, one that starts where its predecessor ends is trusted, unless it overruns its end.
    """
    current = episode.episode
    span, period_s = current.videos[key], float(1 / episode.meta.rate_hz)

    def coincide(a_s: float | None, b_s: float | None) -> bool:
        return a_s is not None and b_s is not None and abs(a_s - b_s) < period_s / 2

    def last_s(other: Episode) -> float:
        other_span = other.videos[key]
        by_length_s = other_span.from_s + ((other.length or 1) - 1) * period_s
        if other_span.to_s is None:
            return by_length_s
        # Unless the end is the last frame's own time, it is one period after that frame, whatever `length` says.
        is_inclusive = coincide(by_length_s, other_span.to_s) and coincide(paired_s[-1], span.to_s)
        return by_length_s if is_inclusive else min(by_length_s, other_span.to_s - period_s)

    earlier = [other for other in neighbours if other.index < current.index]
    starts_s = [earlier[-1].videos[key].to_s, last_s(earlier[-1]) + period_s] if earlier else [0.0]
    follows_predecessor = any(coincide(span.from_s, start_s) for start_s in starts_s)
    overruns = span.to_s is not None and paired_s[-1] > span.to_s - period_s / 2
    is_placed_by_stamps = paired_s[0] > span.from_s + _FEW_FRAMES * period_s
    for other in neighbours:
        other_span = other.videos[key]
        if is_placed_by_stamps and coincide(other_span.from_s, span.from_s):
            continue  # both count from the start of the file, so `from_timestamp` does not locate its frames
        overlaps = other_span.from_s < paired_s[-1] + period_s / 2 and paired_s[0] < last_s(other) + period_s / 2
        touches = coincide(other_span.from_s, span.to_s) or coincide(other_span.to_s, span.from_s)
        if other.index != current.index and overlaps and (not follows_predecessor or (overruns and touches)):
            raise ReadError(
                f"its frames at {paired_s[0]:.3f} to {paired_s[-1]:.3f} s of {span.file} are also episode "
                f"{other.index}'s, in whole or in part. Correct the episode table's pointers for {key}."
            )
