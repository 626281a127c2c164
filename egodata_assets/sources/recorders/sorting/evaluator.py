"""Judges a take by its recorded poses and contacts. It sees neither the commands nor what the script meant to do."""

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
    at_ms: int
    reason: str


@dataclass(frozen=True)
class Evaluation:
    outcome: Outcome
    terminal_state: str
    failure_onsets: tuple[Moment, ...]
    recoveries: tuple[Moment, ...]


class _Track:
    """What became of one part."""

    def __init__(self, name: str, poses: pl.DataFrame, contacts: pl.DataFrame) -> None:
        def vectors(prefix: str) -> NDArray[np.float64]:
            return poses.select(prefix + axis for axis in "xyz").to_numpy()

        place, fingers = vectors(f"{name}."), contacts.select(f"{name}.{each}" for each in FINGERS).to_numpy() > 0
        offsets = {each: place - vectors(f"{each}.") for each in BINS}
        speed, spin = (np.linalg.norm(vectors(f"{name}.{kind}"), axis=1) for kind in "vw")
        self.height_m = place[:, 2]
        self.grasped: Flags = np.asarray(fingers.all(axis=1))
        self.touched: Flags = np.asarray(fingers.any(axis=1))
        self.still: Flags = (speed < REST_M_S) & (spin < REST_RAD_S)
        self.inside: dict[str, Flags] = {
            each: (np.abs(offset) < (BIN_HALF_WIDTH_M, BIN_HALF_WIDTH_M, BIN_HEIGHT_M)).all(axis=1)
            for each, offset in offsets.items()
        }

    @property
    def last_bin(self) -> str | None:
        return next((name for name, inside in self.inside.items() if inside[-1]), None)


def evaluate(poses: pl.DataFrame, contacts: pl.DataFrame, part: str, bin_name: str) -> Evaluation:
    """A success has the part in the bin, untouched and at rest for the last `REST_MS`, and no other part in a bin."""
    times_ms = poses[TIME].to_numpy()
    tracks: dict[str, _Track] = {name: _Track(name, poses, contacts) for name in PARTS}
    fault = next(_faults_at_the_end(tracks, times_ms, part, bin_name), None)
    mistakes = sorted(_mistakes(tracks, part, bin_name), key=lambda mistake: mistake[0])
    onsets = tuple(Moment(int(times_ms[row]), reason) for row, reason, _ in mistakes)
    if fault:
        return Evaluation(Outcome.FAILURE, fault, onsets, ())
    recoveries = [
        Moment(int(times_ms[row + later[0]]), f"after the {reason}")
        for row, reason, is_mending in mistakes
        if len(later := np.flatnonzero(is_mending[row:]))
    ]
    return Evaluation(Outcome.SUCCESS, f"The {part} block is at rest in the {bin_name} bin", onsets, tuple(recoveries))


def _faults_at_the_end(
    tracks: dict[str, _Track], times_ms: NDArray[np.int64], part: str, bin_name: str
) -> Iterator[str]:
    for name, other in tracks.items():
        if name != part and other.last_bin:
            yield f"The {name} block, which is the wrong part, is in the {other.last_bin} bin"
    track, ending = tracks[part], times_ms >= times_ms[-1] - REST_MS
    if track.touched[-1]:
        yield f"The {part} block is still held"
    if track.last_bin != bin_name:
        where = f"in the {track.last_bin} bin, which is the wrong one" if track.last_bin else "in no bin"
        yield f"The {part} block is {where}"
    if not track.still[-1]:
        yield f"The {part} block is still moving"
    if times_ms[-1] - times_ms[0] < REST_MS or not (track.still & ~track.touched)[ending].all():
        yield f"The {part} block has not been at rest for {REST_MS / 1000} s since its release"


def _mistakes(tracks: dict[str, _Track], part: str, bin_name: str) -> Iterator[tuple[int, str, Flags]]:
    """Each one's row and reason, and the rows on which it is being put right."""
    track = tracks[part]
    for name, other in tracks.items():
        if name != part and other.grasped.any():
            yield int(other.grasped.argmax()), "wrong pick", track.grasped
    for row in _ends(track.touched):
        free = np.logical_and.accumulate(~track.touched[row:])
        fall_m = track.height_m[row - 1] - track.height_m[row:][free].min()
        if fall_m > _FALL_M and not track.inside[bin_name][row:][free][-1]:
            yield row, "drop", track.grasped
        elif any(inside[row] for name, inside in track.inside.items() if name != bin_name):
            yield row, "wrong bin", track.grasped
    for row in _ends(track.inside[bin_name]):
        if track.touched[row]:
            yield row, "incomplete release", track.inside[bin_name]


def _ends(flags: Flags) -> list[int]:
    """The first row after each stretch in which they hold."""
    return [int(row) + 1 for row in np.flatnonzero(flags[:-1] & ~flags[1:])]
