"""Judges a take from its recorded poses and contacts alone, without the commands or the script's plan."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import polars as pl
from numpy.typing import NDArray

from egodata_assets.core.records.manifest import Outcome
from egodata_assets.sources.recorders.sorting.arm import FINGERS
from egodata_assets.sources.recorders.sorting.scene import BIN_HALF_WIDTH_M, BIN_HEIGHT_M, BINS, PARTS
from egodata_assets.sources.recorders.sorting.simulation import TIME

REST_MS, REST_M_S, REST_RAD_S = 500, 0.005, 0.1
_FALL_M = 0.02

type Flags = NDArray[np.bool_]  # one for each row


@dataclass(frozen=True)
class Moment:
    """A failure onset or a recovery, with its time and reason."""

    at_ms: int
    reason: str


@dataclass(frozen=True)
class Evaluation:
    """A take's outcome, final state, mistakes and recoveries."""

    outcome: Outcome
    terminal_state: str
    failure_onsets: tuple[Moment, ...]
    recoveries: tuple[Moment, ...]


class _PartHistory:
    """One part's height, contacts, motion and bin on every row."""

    def __init__(self, name: str, poses: pl.DataFrame, contacts: pl.DataFrame) -> None:
        def vectors(prefix: str) -> NDArray[np.float64]:
            return poses.select(prefix + axis for axis in "xyz").to_numpy()

        position, fingers = (
            vectors(f"{name}."),
            contacts.select(f"{name}.{finger}" for finger in FINGERS).to_numpy() > 0,
        )
        offsets = {bin_name: position - vectors(f"{bin_name}.") for bin_name in BINS}
        speed, spin = (np.linalg.norm(vectors(f"{name}.{kind}"), axis=1) for kind in "vw")
        self.height_m = position[:, 2]
        self.grasped: Flags = np.asarray(fingers.all(axis=1))
        self.touched: Flags = np.asarray(fingers.any(axis=1))
        self.still: Flags = (speed < REST_M_S) & (spin < REST_RAD_S)
        self.inside: dict[str, Flags] = {
            bin_name: (np.abs(offset) < (BIN_HALF_WIDTH_M, BIN_HALF_WIDTH_M, BIN_HEIGHT_M)).all(axis=1)
            for bin_name, offset in offsets.items()
        }

    @property
    def last_bin(self) -> str | None:
        """Return the bin that the part ends in, if any."""
        return next((name for name, inside in self.inside.items() if inside[-1]), None)


def evaluate(poses: pl.DataFrame, contacts: pl.DataFrame, part: str, bin_name: str) -> Evaluation:
    """Judge a take.

    It succeeds if the part is in the bin, untouched and at rest for the last `REST_MS`, and no other part is in a bin.
    """
    times_ms = poses[TIME].to_numpy()
    histories: dict[str, _PartHistory] = {name: _PartHistory(name, poses, contacts) for name in PARTS}
    fault = next(_faults_at_the_end(histories, times_ms, part, bin_name), None)
    mistakes = sorted(_mistakes(histories, part, bin_name), key=lambda mistake: mistake[0])
    onsets = tuple(Moment(int(times_ms[row]), reason) for row, reason, _ in mistakes)
    if fault:
        return Evaluation(Outcome.FAILURE, fault, onsets, ())
    recoveries = [
        Moment(int(times_ms[row + later[0]]), f"after the {reason}")
        for row, reason, is_recovering in mistakes
        if len(later := np.flatnonzero(is_recovering[row:]))
    ]
    return Evaluation(Outcome.SUCCESS, f"The {part} block is at rest in the {bin_name} bin", onsets, tuple(recoveries))


def _faults_at_the_end(
    histories: dict[str, _PartHistory], times_ms: NDArray[np.int64], part: str, bin_name: str
) -> Iterator[str]:
    for name, other in histories.items():
        if name != part and other.last_bin:
            yield f"The {name} block, which is the wrong part, is in the {other.last_bin} bin"
    history, ending = histories[part], times_ms >= times_ms[-1] - REST_MS
    if history.touched[-1]:
        yield f"The {part} block is still held"
    if history.last_bin != bin_name:
        where = f"in the {history.last_bin} bin, which is the wrong one" if history.last_bin else "in no bin"
        yield f"The {part} block is {where}"
    if not history.still[-1]:
        yield f"The {part} block is still moving"
    if times_ms[-1] - times_ms[0] < REST_MS or not (history.still & ~history.touched)[ending].all():
        yield f"The {part} block has not been at rest for {REST_MS / 1000} s since its release"


def _mistakes(histories: dict[str, _PartHistory], part: str, bin_name: str) -> Iterator[tuple[int, str, Flags]]:
    """Yield each mistake's row and reason, and the rows that would count as recovering from it."""
    history = histories[part]
    for name, other in histories.items():
        if name != part and other.grasped.any():
            yield int(other.grasped.argmax()), "wrong pick", history.grasped
    for row in _falling_edges(history.touched):
        free = np.logical_and.accumulate(~history.touched[row:])
        fall_m = history.height_m[row - 1] - history.height_m[row:][free].min()
        if fall_m > _FALL_M and not history.inside[bin_name][row:][free][-1]:
            yield row, "drop", history.grasped
        elif any(inside[row] for name, inside in history.inside.items() if name != bin_name):
            yield row, "wrong bin", history.grasped
    for row in _falling_edges(history.inside[bin_name]):
        if history.touched[row]:
            yield row, "incomplete release", history.inside[bin_name]


def _falling_edges(flags: Flags) -> list[int]:
    """Return the first row after each run of true values."""
    return [int(row) + 1 for row in np.flatnonzero(flags[:-1] & ~flags[1:])]
