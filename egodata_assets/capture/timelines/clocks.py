"""Puts streams on the master clock, where their source states how. The others stay unplaced."""

from dataclasses import dataclass, field, replace
from fractions import Fraction
from functools import cached_property

import numpy as np
import polars as pl

from egodata_assets.capture.signals.take import Signal, Take
from egodata_assets.capture.signals.timing import Integers, Timing, ticks_to_ns
from egodata_assets.core.records.time import NS_PER_S, to_s
from egodata_assets.core.records.timeline import ClockMap
from egodata_assets.sources.readers.game_session import ACTIONS


@dataclass(frozen=True)
class Placed:
    """A stream's rows in time order, with their times on the master clock."""

    signal: Signal
    rows: Integers
    times_ns: Integers
    resolution_ns: int
    method: str
    ticks: Integers | None = None
    tick_times_ns: Integers | None = None  # of a game's frames, whose `times_ns` are their slots
    arrivals_ns: Integers | None = None

    @property
    def sampled_ns(self) -> Integers:
        return self.times_ns if self.tick_times_ns is None else self.tick_times_ns

    @cached_property
    def known_ns(self) -> Integers:
        """When a policy could have had each sample: once it, and all before it, had arrived."""
        if self.arrivals_ns is None:
            return self.times_ns
        return np.maximum.accumulate(np.maximum(self.times_ns, self.arrivals_ns))

    @classmethod
    def alone(cls, signal: Signal) -> "Placed":
        """On its own clock, from its first sample."""
        rows, times_ns = _in_order(*signal.stamps)
        return cls(signal, rows, times_ns - times_ns[0], signal.stream.resolution_ns, "own clock")

    @cached_property
    def timing(self) -> Timing:
        return Timing.of(self.times_ns)

    @property
    def end_ns(self) -> int:
        return int(self.times_ns[0]) + self.timing.duration_ns


@dataclass(frozen=True)
class Timeline:
    take: Take
    placed: dict[str, Placed] = field(default_factory=dict)
    first_tick: int | None = None  # an engine's tick at the start of the master clock
    lookup_fault: str | None = None

    @property
    def camera(self) -> Placed | None:
        return self.placed.get(self.take.camera.name) if self.take.camera else None

    @property
    def lead(self) -> Placed | None:
        return self.placed.get(self.take.lead.name) if self.take.lead else None

    def clock_maps(self) -> list[ClockMap]:
        maps = []
        for name, signal in self.take.signals.items():
            if placed := self.placed.get(name):
                offset_s = None if placed.method == ASSUMED else to_s(int(placed.times_ns[0]))
                maps.append(ClockMap(stream=name, clock=signal.clock, offset_s=offset_s, method=placed.method))
            else:
                method = "not measured" if signal.timing.instants else "no timed samples"
                maps.append(ClockMap(stream=name, clock=signal.clock, offset_s=None, method=method))
        return maps + [
            ClockMap(stream=name, clock=source.clock or name, offset_s=None, method="not read")
            for name, source in self.take.manifest.streams.items()
            if source.path in self.take.without_reader
        ]


MASTER, SHARED, LOOKED_UP, ASSUMED = (
    "master clock",
    "shared clock, as stated",
    "look-up table",
    "assumed from the rates",
)


def build_timeline(take: Take) -> Timeline:
    if take.manifest.engine:
        return _on_ticks(take, take.manifest.engine.tick_hz)
    master = take.master
    if master is None or not master.timing.instants:
        return Timeline(take)
    zero_ns = int(master.stamps[1].min())
    placed = {}
    for name, signal in take.signals.items():
        if signal.clock == master.clock and signal.timing.instants:
            rows, times_ns = _in_order(*signal.stamps)
            method = MASTER if signal is master else SHARED
            arrivals_ns = signal.series("arrival_ns").to_numpy()[rows] - zero_ns if signal.stream.has_arrival else None
            placed[name] = Placed(
                signal, rows, times_ns - zero_ns, signal.stream.resolution_ns, method, arrivals_ns=arrivals_ns
            )
    return Timeline(take, placed)


def steady_rate_hz(take: Take, camera: Signal) -> Fraction | None:
    """The rate that the manifest or the file declares, if the frames bear it out, or else the one that they show."""
    if not camera.timing.period_ns:
        return None
    seen = Fraction(NS_PER_S, camera.timing.period_ns)
    stated = take.manifest.engine.fps if take.manifest.engine else None
    for declared in (stated, camera.stream.declared_rate_hz):
        # A control loop often runs a little under its rate. At that rate, each of its actions still has a step.
        slowest = Fraction(49, 50) if camera.stream.picture else Fraction(9, 10)
        if declared and slowest < seen / declared < Fraction(51, 50):
            return declared
    return Fraction(round(seen)) if seen > 5 else max(seen.limit_denominator(100), Fraction(1, 100))


def _in_order(rows: Integers, stamps: Integers) -> tuple[Integers, Integers]:
    order = np.argsort(stamps, kind="stable")
    return rows[order], stamps[order]


def _on_ticks(take: Take, tick_hz: Fraction) -> Timeline:
    logs = {name: signal for name, signal in take.signals.items() if signal.tick_hz and signal.stream.samples}
    ticks = {name: _in_order(*signal.stamps) for name, signal in logs.items()}
    camera, fault = take.camera, None
    if camera and take.lookup:
        frame_ticks, fault = _looked_up(camera, take.lookup)
        if frame_ticks is not None:
            ticks[camera.name] = (camera.stamps[0], frame_ticks)
    starts = [int(ticks[name][1][0]) for name in (ACTIONS, camera.name if camera else "") if name in ticks]
    if not starts:
        return Timeline(take, lookup_fault=fault)
    zero = min(starts)
    placed = {
        name: Placed(logs[name], rows, ticks_to_ns(stamps - zero, tick_hz), 0, MASTER, stamps)
        for name, (rows, stamps) in ticks.items()
        if name in logs
    }
    if camera and camera.name in ticks:
        rows, stamps = ticks[camera.name]
        sampled_ns = ticks_to_ns(stamps - zero, tick_hz)
        slots_ns = _frame_slots(sampled_ns, tick_hz, steady_rate_hz(take, camera) or tick_hz)
        placed[camera.name] = Placed(camera, rows, slots_ns, 0, LOOKED_UP, stamps, sampled_ns)
    elif camera and take.manifest.engine and not take.manifest.engine.pts_to_tick:
        rows, times_ns = _in_order(*camera.stamps)
        placed[camera.name] = Placed(camera, rows, times_ns - times_ns[0], camera.stream.resolution_ns, ASSUMED)
    if camera and camera.name in placed:  # other views, depth and segmentation go frame for frame with the main video
        for name, signal in take.signals.items():
            if signal is camera or not (signal.stream.picture or signal.kind in ("depth", "segmentation")):
                continue
            if signal.stream.samples == camera.stream.samples:
                placed[name] = replace(placed[camera.name], signal=signal)
            else:
                fault = f"{signal.file.path} has {signal.stream.samples:,} frames, unlike {camera.file.path}."
    return Timeline(take, placed, zero, fault)


def _frame_slots(tick_times_ns: Integers, tick_hz: Fraction, rate_hz: Fraction) -> Integers:
    """Each frame's time on the video's own even rate: the slot after the last frame's, unless frames were dropped.

    Ticks cannot say it. 30 frames on 35 ticks are rounded to them, and 60 frames on 30 share them.
    """
    frame_ns, tick_ns = float(NS_PER_S / rate_hz), float(NS_PER_S / tick_hz)
    is_rounded = (tick_hz / rate_hz).denominator > 1
    slack_ns = tick_ns - 10 if is_rounded else frame_ns / 2 + 10
    earliest = np.ceil((tick_times_ns - tick_times_ns[0] - slack_ns) / frame_ns).astype(np.int64).clip(0)
    order = np.arange(len(earliest))
    return int(tick_times_ns[0]) + ticks_to_ns(np.maximum.accumulate(earliest - order) + order, rate_hz)


def _looked_up(camera: Signal, lookup: Signal) -> tuple[Integers | None, str | None]:
    """Each frame's tick, or why the table does not fit the video."""
    key, table = lookup.stream.label, pl.read_parquet(lookup.table, glob=False)
    stamps = camera.series("pts" if "pts" in pl.read_parquet_schema(camera.table) else "time_ns")
    frames = stamps.to_frame("pts").with_row_index("frame_index").cast(pl.Int64)
    ticks = frames.join(table, on=key, how="left", maintain_order="left")["tick"]
    sizes = f"{lookup.file.path} has {len(table):,} rows for the {len(frames):,} frames of {camera.file.path}"
    if ticks.null_count():
        first = ticks.is_null().arg_true()[0]
        return None, f"{sizes}, and none for frame {first} ({key} {frames[key][first]})."
    if len(table) != len(frames):
        return None, f"{sizes}, so it cannot be told which frames were lost."
    if len(back := np.flatnonzero(np.diff(ticks.to_numpy()) < 0)):
        return None, f"{lookup.file.path}: the tick runs back at frame {back[0] + 1}."
    return ticks.to_numpy(), None
