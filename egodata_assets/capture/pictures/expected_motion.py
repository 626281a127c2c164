"""Uses joints, poses and gyros to tell whether a camera should have seen motion while its image stood still."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from egodata_assets.capture.pictures.frame_changes import Frames, root_mean_square
from egodata_assets.capture.timeline.clocks import AlignedStream, Timeline
from egodata_assets.capture.timeline.sampling import HOUSEKEEPING
from egodata_assets.capture.timeline.sync.signals import gyro_in_radians
from egodata_assets.core.arrays import Flags, Levels
from egodata_assets.core.records.time import NS_PER_S

_SPAN_FRAMES = 4  # over which speeds are taken, so that a slow camera's repeats do not show
_VISIBLE = 5  # levels of 255 in one cell, over that span
_MIN_FRAMES, _MIN_CORRELATION, _MIN_MOTION_S = 12, 0.3, 0.25
_MIN_TRAVEL, _TIMES_NOISE = 0.1, 20  # in radians or metres, and in multiples of a channel's own noise
_MIN_TURN_RATE = 0.1  # rad/s, which is above a resting gyro's bias
_MIN_UNSEEN_S = 2  # for a camera that never shows motion
_NO_CHANGE, _KEYFRAME_SHARE = 0.005, 0.12


@dataclass(frozen=True)
class Channel:
    """One joint, one coordinate of a pose, or the angle that a gyro has turned through."""

    stream: str
    times_s: Levels
    positions: Levels
    is_gyro: bool = False
    is_aligned: bool = True  # on the camera's clock

    def speeds(self, times_s: Levels, span_s: float) -> Levels:
        """Return the absolute speed at each time, averaged over `span_s`."""
        later, earlier = (np.interp(times_s + side * span_s / 2, self.times_s, self.positions) for side in (1, -1))
        return np.asarray(np.abs(later - earlier) / span_s)

    def travels(self, start_s: float, end_s: float) -> bool:
        """Return whether it moves clearly more than its own noise between these times."""
        inside = (self.times_s >= start_s) & (self.times_s <= end_s) | (not self.is_aligned)
        times_s, positions = self.times_s[inside], self.positions[inside]
        if len(positions) < _MIN_FRAMES:
            return False
        if self.is_gyro:
            steps_s = np.diff(times_s)
            return bool(steps_s[np.diff(positions) > _MIN_TURN_RATE * steps_s].sum() > 2 * _MIN_MOTION_S)
        bends = np.abs(np.diff(positions, 2))
        noise = np.median(bends[bends > 0]) if bends.any() else 0
        return bool(np.ptp(positions) > max(_MIN_TRAVEL, _TIMES_NOISE * noise))


def channels_in(timeline: Timeline) -> Iterator[Channel]:
    """Yield a channel for each gyro, and for each position column of a state, pose or hand stream."""
    for signal in timeline.take.signals.values():
        if signal.stream.picture or signal.tick_hz or signal.timing.instants < 2:
            continue
        stream, is_aligned = (
            timeline.streams.get(signal.name) or AlignedStream.alone(signal),
            signal.name in timeline.streams,
        )
        times_s = stream.times_ns / NS_PER_S
        if gyro := gyro_in_radians(signal):
            rates = np.sqrt(sum((stream.column(name) * unit) ** 2 for name, unit in gyro.items()))
            turned = np.cumsum(np.nan_to_num(rates, posinf=0) * np.diff(times_s, prepend=times_s[0]))
            yield Channel(signal.name, times_s, turned, is_gyro=True, is_aligned=is_aligned)
        elif signal.kind in ("state", "pose", "hands"):
            for name in (name for name in signal.numeric_columns if not HOUSEKEEPING.search(name)):
                positions = stream.column(name) * (np.pi / 180 if signal.stream.units.get(name) == "deg" else 1)
                if (known := np.abs(positions) < 1e12).any():
                    yield Channel(signal.name, times_s[known], positions[known], is_aligned=is_aligned)


class SensedMotion:
    """The sensor channels that a camera's image correlates with. A camera need not see every joint."""

    def __init__(self, channels: Sequence[Channel], frames: Frames, times_s: Levels, trusted: Flags) -> None:
        """Find the correlated channels. `trusted` flags the frames that are known not to be frozen."""
        self._channels, self._times_s, self._change = channels, times_s, frames.change
        self._period_s = max(float(np.median(np.diff(times_s))), 1e-4)
        self._span_s = _SPAN_FRAMES * self._period_s
        differences = frames.differences(_SPAN_FRAMES)
        usable = np.convolve(trusted & frames.follows, np.ones(_SPAN_FRAMES + 1))[: len(frames)] > _SPAN_FRAMES
        shown, is_visible = root_mean_square(differences)[usable], differences.max(axis=1)[usable] >= _VISIBLE
        self._has_seen_motion = is_visible.sum() >= _MIN_FRAMES
        followed: list[tuple[float, Channel, float]] = []
        for channel in (channel for channel in channels if channel.is_aligned and self._has_seen_motion):
            speeds = channel.speeds(times_s[usable] - self._span_s / 2, self._span_s)
            if np.ptp(speeds) > 0 and np.ptp(shown) > 0 and channel.travels(times_s.min(), times_s.max()):
                visible_speed = float(np.median(speeds[is_visible & (speeds > 0)] if speeds[is_visible].any() else 0))
                followed.append((float(np.corrcoef(speeds, shown)[0, 1]), channel, visible_speed))
        min_correlation = max(_MIN_CORRELATION, 0.7 * max((correlation for correlation, _, _ in followed), default=0))
        self._followed = [
            (channel, speed) for correlation, channel, speed in followed if correlation >= min_correlation and speed
        ]

    def travelling_during(self, rows: slice) -> list[str]:
        """Return the streams that clearly move during these frames, correlated with the image or not."""
        times_s = self._times_s[rows]
        is_whole = len(times_s) > 0.9 * len(self._times_s)  # then a stream's own clock need not be known
        channels = (channel for channel in self._channels if channel.is_aligned or is_whole)
        travelling = [channel for channel in channels if channel.travels(times_s[0], times_s[-1])]
        # One column alone may be a counter or a clock.
        return _streams(travelling) if len(travelling) > 1 or any(channel.is_gyro for channel in travelling) else []

    def moving_during(self, rows: slice) -> list[str] | None:
        """Return the streams whose motion the camera should have shown: empty at rest, and None if unknown."""
        times_s = self._times_s[rows]
        if not self._has_seen_motion:
            is_long = len(times_s) * self._period_s >= _MIN_UNSEEN_S - self._span_s
            # A live camera's noise shows in some frames, whereas a repeated image stops changing.
            is_settled = (self._change[rows][len(times_s) // 2 :] > _NO_CHANGE).mean() <= _KEYFRAME_SHARE
            return (self.travelling_during(rows) or None) if is_long and is_settled else None
        inside_s = times_s[_SPAN_FRAMES // 2 : -_SPAN_FRAMES // 2]
        running = [(c, speed) for c, speed in self._followed if c.times_s[-1] >= times_s[-1] - self._span_s]
        if not running or not len(inside_s):
            return None
        shares = [(channel, channel.speeds(inside_s, self._span_s) / speed) for channel, speed in running]
        moving = [channel for channel, share in shares if (share >= 0.7).sum() * self._period_s >= _MIN_MOTION_S]
        if 2 * len(moving) >= len(running):
            return _streams(moving)
        return [] if not moving and np.median([share.mean() for _, share in shares]) < 0.3 else None


def _streams(channels: Sequence[Channel]) -> list[str]:
    return sorted({channel.stream for channel in channels})
