"""Plants picture and sensor faults in the real samples, at several strengths, and counts what the gates find."""

import os
import random
import tempfile
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import cv2
import numpy as np
import yaml

from benchmarks.real_clips import FPS, FRAMES, HELD_OUT, LOW, ORDINARY, TUNING, write_take
from egodata_assets.capture.ingest import discover
from egodata_assets.capture.ingest.amend import Overrides
from egodata_assets.capture.ingest.intake import receive
from egodata_assets.core.lake import open_lake
from egodata_assets.core.programs import Programs
from egodata_assets.gates import picture as picture_gates
from egodata_assets.gates import sensors
from egodata_assets.gates.subjects import AlignedTake, MeasuredTake
from egodata_assets.gates.timing import longest_gap
from egodata_assets.pipeline.run import CaptureRun
from egodata_assets.stages import all_gates

TOLERANCE_FRAMES, SENSOR_SEEDS = 3, 6


@dataclass(frozen=True)
class Planting:
    gate: str
    strength: str
    plant: Callable  # edits its pictures or columns in place, between two frames
    frames: int
    first: int | None = None  # seeded if it is not given

    def span(self, seed):
        first = self.first or random.Random(f"{self.strength} {seed}").randrange(15, FRAMES - self.frames - 15)
        return first, first + self.frames


def freeze(pictures, first, end):
    pictures[first:end] = [pictures[first - 1]] * (end - first)


def slow_down(rate_hz, pictures, first, end):
    pictures[:] = [pictures[-(-(frame * rate_hz // FPS) * FPS // rate_hz)] for frame in range(len(pictures))]


def expose(gain, pictures, first, end):
    pictures[first:end] = [cv2.convertScaleAbs(picture, alpha=gain) for picture in pictures[first:end]]


def defocus(sigma_px, pictures, first, end):
    pictures[first:end] = [cv2.GaussianBlur(picture, (0, 0), sigma_px) for picture in pictures[first:end]]


def _rows(columns, first, end):
    return np.flatnonzero((columns["t"] >= (first - 0.01) / FPS) & (columns["t"] < (end - 0.01) / FPS))


def hold(names, columns, first, end):
    rows = _rows(columns, first, end)
    for name in names or columns.keys() - {"t"}:
        columns[name][rows] = columns[name][rows[0] - 1]


def lose_rows(columns, first, end):
    rows = _rows(columns, first, end)
    columns |= {name: np.delete(values, rows) for name, values in columns.items()}


def lose_one_value(columns, first, end):
    columns["gy"][_rows(columns, first, end)[0]] = np.nan


def saturate(columns, first, end):
    columns["gz"][_rows(columns, first, end)] = 1.1 * np.abs(columns["gz"]).max()


IN_MOTION = (  # each through two encodings of each clip, since the encoder decides how well these show
    *(Planting("frozen_picture", f"{frames / FPS:g} s", freeze, frames) for frames in (60, 30, 18)),
    Planting("frozen_picture", "the first 1.5 s", freeze, 45, 1),
    Planting("frozen_picture", "the last 1.5 s", freeze, 45, FRAMES - 45),
    Planting("frozen_picture", "throughout", freeze, FRAMES - 1, 1),
    *(Planting("repeated_pictures", f"{frames} repeated", freeze, frames) for frames in (8, 1)),
    *(Planting("true_rate", f"{hz} of 30 Hz", partial(slow_down, hz), FRAMES - 1, 1) for hz in (15, 24)),
)
IN_LEVELS = (  # each through one
    *(Planting("covered_lens", f"{gain:.0%} of the light", partial(expose, gain), 40) for gain in (0.02, 0.06, 0.12)),
    *(Planting("exposure", f"{gain} times the light", partial(expose, gain), 40) for gain in (32, 8, 3)),
    *(Planting("blur", f"sigma {sigma} px", partial(defocus, sigma), 40) for sigma in (6, 3, 1.5)),
)
IN_A_GYRO = (
    *(Planting("stuck_channels", f"{frames / FPS:.1f} s", partial(hold, ["gx"]), frames) for frames in (63, 45)),
    *(Planting("longest_gap", f"{frames / FPS:g} s", lose_rows, frames) for frames in (18, 12)),
    *(Planting("saturation", f"{frames / FPS:.2f} s", saturate, frames) for frames in (6, 3, 2)),
    Planting("missing_values", "one value", lose_one_value, 1),
)
IN_JOINTS = tuple(Planting("stalled_values", f"{n / FPS:g} s", partial(hold, None), n) for n in (60, 30, 18))


def judge(program, **take):
    """Returns the picture and sensor checks of a take. No clip is encoded."""
    with tempfile.TemporaryDirectory() as scratch, open_lake(f"{scratch}/lake") as lake:
        write_take(Path(scratch, "take"), **take)
        Path(scratch, "bench.yaml").write_text(yaml.safe_dump(program))
        (arrival,) = discover.find(f"{scratch}/take", lake.store.url()).arrivals
        programs = Programs(Path(scratch), [gate.name for gate in all_gates()])
        run = CaptureRun(lake, programs, receive(lake, arrival, Overrides(), "benchmark").id)
        aligned = AlignedTake(MeasuredTake(run.take, run.program, True), run.timeline, run.camera_rig, None)
        return [*picture_gates.GATES.judge(aligned), *sensors.GATES.judge(aligned), *longest_gap.judge(aligned)]


def outcome(planting, span, checks):
    own = [check for check in checks if check.name == planting.gate]
    spans = [[ns * FPS / 1e9 for ns in (s.start_ns, s.end_ns)] for check in own for s in check.stretches]
    if any(check.holds and check.name != planting.gate for check in checks):
        return "another gate"
    if planting.gate == "true_rate" and any(check.holds for check in own):
        return "placed" if abs(own[0].observed - int(planting.strength.split()[0])) <= 1.5 else "misplaced"
    if spans := [(first, end) for first, end in spans if first < span[1] and end > span[0]]:
        is_placed = len(spans) == 1 and np.abs(np.subtract(spans[0], span)).max() <= TOLERANCE_FRAMES + 0.01
        return "placed" if is_placed else "misplaced"
    return "unverified" if any(check.disposition == "unverified" for check in own) else "missed"


def picture_trials(clip, number):
    """Yields a row's name and an outcome for each take. The codecs take turns, from clip to clip and row to row."""
    sensor, sharpness = clip.sensor and clip.table(), {}
    for encoding in (*ORDINARY, *LOW):
        checks = judge({}, pictures=clip.pictures, encoding=encoding, sensor=sensor)
        sharpness[encoding] = next(check.observed for check in checks if check.name == "blur")
        (frozen,) = (check for check in checks if check.name == "frozen_picture")
        yield ("healthy", "", ""), "HELD" if any(check.holds for check in checks) else str(frozen.disposition)
    for turn, planting in enumerate((*IN_MOTION, *IN_LEVELS), start=number):
        if planting.gate == "true_rate" and clip.true_hz != FPS:
            continue
        pictures, span = list(clip.pictures), planting.span(clip.name)
        planting.plant(pictures, *span)
        both = {"ordinary": ORDINARY[turn % 3], "low": LOW[turn % 3]}
        for quality, encoding in both.items() if planting in IN_MOTION else [("either", [*both.values()][turn % 2])]:
            program = {
                "true_rate": {"streams": {"main": {"rate_hz": FPS}}},
                "blur": {"thresholds": {"min_sharpness": sharpness[encoding] / 2}},
            }.get(planting.gate, {})
            checks = judge(program, pictures=pictures, encoding=encoding, sensor=sensor)
            yield (planting.gate, planting.strength, quality), outcome(planting, span, checks)


def sensor_trials(clip, plantings, seeds):
    program = {"streams": {"sensor": {}, "main": {"required": False}}}
    yield ("healthy sensor", "", ""), "HELD" if any(c.holds for c in judge(program, sensor=clip.table())) else "accept"
    for planting in plantings:
        for seed in range(seeds):
            (columns, entry), span = clip.table(), planting.span(f"{clip.name} {seed}")
            planting.plant(columns, *span)
            checks = judge(program, sensor=(columns, entry))
            late_frames = columns["t"][0] * FPS  # the master clock starts at the first sample
            yield (planting.gate, planting.strength, ""), outcome(planting, np.subtract(span, late_frames), checks)


def cpu_s():
    return sum(os.times()[:4])  # with child processes


def report(is_tuning):
    """Prints a row for each fault and strength. Returns whether a healthy take was held."""
    os.environ.setdefault("SVT_LOG", "1")
    clips, rows, started_s = TUNING if is_tuning else HELD_OUT, {}, cpu_s()
    trials = [(clip, picture_trials(clip, number)) for number, clip in enumerate(clips)]
    trials.append((TUNING[0], sensor_trials(TUNING[0], IN_A_GYRO, SENSOR_SEEDS)))  # no gyro gate was tuned on it
    trials += [(clip, sensor_trials(clip, IN_JOINTS, SENSOR_SEEDS // 2)) for clip in clips if "robot/" in clip.video]
    for clip, outcomes in trials:
        for row, result in outcomes:
            rows.setdefault(row, []).append((result, clip.name))
    for row, results in rows.items():
        counts = ", ".join(f"{count} {result}" for result, count in Counter(r for r, _ in results).most_common())
        faults = dict.fromkeys(f"{clip} ({result})" for result, clip in results if result not in ("placed", "accept"))
        print(f"{row[0]:18} {row[1]:20} {row[2]:9} {counts:40} {'; '.join(faults)}")
    print(f"{sum(map(len, rows.values()))} takes of real samples in {cpu_s() - started_s:.0f} CPU-s")
    return any(result == "HELD" for results in rows.values() for result, _ in results)
