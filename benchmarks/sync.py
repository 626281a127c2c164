"""How well offsets, drifts, steps and lags are found, and that none is invented. `make sync` runs it."""

import json
import os
import shutil
import sys
import tempfile
from collections import Counter
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import yaml

from benchmarks import motion
from benchmarks.motion import GYRO_HZ
from egodata_assets.capture.ingest import discover
from egodata_assets.capture.ingest.amend import Overrides
from egodata_assets.capture.ingest.intake import receive
from egodata_assets.core.lake import open_lake
from egodata_assets.core.programs import Programs
from egodata_assets.pipeline.run import CaptureRun
from egodata_assets.sources.recorders import doom
from egodata_assets.stages import all_gates
from egodata_assets_tests import factories as make
from egodata_assets_tests.judging import run_gates

SEEDS = 20
SAMPLES = Path(os.environ.get("EGODATA_SAMPLES") or Path(__file__).parents[2] / "shared/samples")
NEON_OFFSET_S, PHONE_OFFSET_S = 0.0568, 0.3267  # from the device's clock, and from the recording's authors
SHIFTS = (-5, -4, -3, -2, -1, 1, 2, 3, 4, 5)


@contextmanager
def received(folder):
    """Each call is a revision of one capture in a lake beside the folder, so that a video is decoded only once."""
    with open_lake(str(folder.parent / f"{folder.name}-lake")) as lake:
        (arrival,) = discover.find(str(folder), lake.store.url()).arrivals
        capture = receive(lake, arrival, Overrides({"id": "take"}), "benchmark").id
        yield CaptureRun(lake, Programs(folder.parent, [gate.name for gate in all_gates()]), capture)


def judge(folder):
    with received(folder) as run:
        return run.state


def gate_results(folder):
    with received(folder) as run:
        return run_gates(run)


def clock_of(state, stream):
    return next(clock for clock in state.clocks if clock.stream == stream)


def checks_of(state, name):
    return [check for check in state.checks if check.name == name]


def write_manifest(folder, streams, **keys):
    (folder / "capture.yaml").write_text(yaml.safe_dump({"streams": streams, **keys}, sort_keys=False))
    return folder


def write_log(folder, path, chance, seconds, offset_s, drift_ppm=0, step=None):
    """`step` is when and how far the logger's clock jumps, and whether it only lost samples and counted on."""
    stamps_s = np.arange(round(seconds * GYRO_HZ)) / GYRO_HZ
    true_s = offset_s + stamps_s / (1 + drift_ppm / 1e6)
    if step:
        at_s, size_s, loses_samples = step
        after = true_s >= at_s
        true_s, stamps_s = (true_s - size_s * after, stamps_s) if loses_samples else (true_s, stamps_s + size_s * after)
    motion.write_gcsv(folder / "imu.gcsv", stamps_s, motion.gyro(path, chance, true_s))


def rendered(seed, folder, seconds=120, size=(320, 240)):
    """The errors in the offset and the drift, and then in the time and the size of a step of 300 ms."""
    chance = np.random.default_rng(seed)
    path, offset_s, drift_ppm = motion.Path.wandering(chance, seconds), chance.uniform(-5, 5), chance.uniform(-500, 500)
    motion.film(path, chance, seconds, folder / "take.mp4", size)
    write_log(folder, path, chance, seconds, offset_s, drift_ppm)
    even = gate_results(folder)
    assert even.disposition == "repair", even.reason
    step = (seconds * chance.uniform(0.4, 0.6), *((0.3, False), (-0.3, False), (-0.3, True))[seed % 3])
    write_log(folder, path, chance, seconds, offset_s, drift_ppm, step)
    (found,) = clock_of(gate_results(folder), "imu").steps
    # Samples that were lost leave a stretch, and any moment in it is where the step is.
    middle_s, reach_s = (step[0] + 0.15, 0.15) if step[2] else (step[0], 0)
    return {
        "offset, ms": (clock_of(even, "imu").offset_s - offset_s) * 1000,
        "drift, ppm": clock_of(even, "imu").drift_ppm - drift_ppm,
        "step's time, ms": max(abs(found.at_ns / 1e9 - middle_s) - reach_s, 0) * 1000,
        "step's size, ms": (found.size_s - step[1]) * 1000,
    }


def neon(folder, shift_s=0.0, cut_s=0.0):
    """The error in milliseconds, with the log's stamps shifted and its start cut."""
    source = SAMPLES / "headworn/neon"
    folder.mkdir(exist_ok=True)
    shutil.copyfile(source / "scene.mp4", folder / "scene.mp4")
    header, _, rows = (source / "imu.gcsv").read_text().partition("ax,ay,az\n")
    kept = [(float(time) / 1000, rest) for time, rest in (row.split(",", 1) for row in rows.splitlines())]
    kept = [(time_s, rest) for time_s, rest in kept if time_s >= cut_s]
    lines = (f"{(time_s + shift_s) * 1000:.3f},{rest}\n" for time_s, rest in kept)
    (folder / "imu.gcsv").write_text(f"{header}ax,ay,az\n{''.join(lines)}")
    return (clock_of(gate_results(folder), "imu").offset_s - NEON_OFFSET_S - kept[0][0]) * 1000


def two_gyros(folder):
    shutil.copytree(SAMPLES / "two_gyros", folder, copy_function=shutil.copyfile)
    folder.chmod(0o755)
    streams = {
        name: {"path": f"{file}_gyro_data.csv", "kind": "gyro", "time": {"column": f"{prefix}_time", "unit": "s"}}
        for name, file, prefix in (("mcu", "mcu", "mcu"), ("phone", "smartphone", "sm"))
    }
    state = gate_results(write_manifest(folder, streams, master="mcu", program="teleop"))
    return (clock_of(state, "phone").offset_s - PHONE_OFFSET_S) * 1000


def sound(seed, folder, seconds=60):
    chance = np.random.default_rng(seed)
    room, offset_s, drift_ppm = motion.room_sound(chance, seconds), chance.uniform(-5, 5), chance.uniform(-500, 500)
    folder.mkdir()
    motion.write_wav(folder / "near.wav", motion.heard(room, chance, 0, seconds))
    motion.write_wav(folder / "far.wav", motion.heard(room, chance, offset_s, seconds, drift_ppm))
    state = gate_results(
        write_manifest(folder, {"near": "near.wav", "far": "far.wav"}, master="near", program="teleop")
    )
    found = clock_of(state, "far")
    return {"offset, ms": (found.offset_s - offset_s) * 1000, "drift, ppm": found.drift_ppm - drift_ppm}


HOPELESS = ("still", "periodic", "unrelated", "stabilised")


def hopeless(kind, seed, folder):
    """A pair that shows no offset. By turns it is a picture and a gyro, two gyros, and two microphones."""
    chance = np.random.default_rng([HOPELESS.index(kind), seed])
    seconds, offset_s = chance.uniform(4, 20), chance.uniform(-2, 2)
    sensors = "picture" if kind == "stabilised" else ("picture", "gyros", "picture", "sound")[seed % 4]
    folder.mkdir()
    if sensors == "sound":
        first, second = (motion.room_sound(chance, seconds) for _ in range(2))
        loop = np.resize(first[: round(16_000 * chance.uniform(0.3, 1.9))], len(first))
        first, second = {"still": (0 * first, 0 * first), "periodic": (loop, loop), "unrelated": (first, second)}[kind]
        motion.write_wav(folder / "near.wav", motion.heard(first, chance, 0, seconds))
        motion.write_wav(folder / "imu.wav", motion.heard(second, chance, offset_s, seconds))
        return gate_results(
            write_manifest(folder, {"near": "near.wav", "imu": "imu.wav"}, master="near", program="teleop")
        )
    seen = felt = motion.Path.swinging(chance, seconds)
    if kind != "periodic":
        seen = felt = motion.Path.wandering(chance, seconds, 0 if kind == "still" else 1)
    if kind == "unrelated":
        seen = motion.Path.wandering(chance, seconds)
    if kind == "stabilised":
        seen = felt.smoothed(chance.uniform(0.15, 0.6), causal=seed % 2)
    write_log(folder, felt, chance, seconds, offset_s)
    if sensors == "picture":
        motion.film(seen, chance, seconds, folder / "take.mp4", (160, 120))
        return gate_results(folder)
    times_s = np.arange(round(seconds * GYRO_HZ)) / GYRO_HZ
    motion.write_gcsv(folder / "base.gcsv", times_s, motion.gyro(seen, chance, times_s))
    return gate_results(
        write_manifest(folder, {"base": "base.gcsv", "imu": "imu.gcsv"}, master="base", program="teleop")
    )


def doom_lags(seed, folder, shifts=SHIFTS, layers=("camera", "state")):
    """By each shift of the actions, and by 0 for none: the disposition, and the lag that `action_lag` names."""
    doom.record_session(folder, list(doom.TASKS)[seed % 2], seed, 10 * doom.TICK_HZ, {})
    manifest = json.loads((folder / "session.json").read_text())
    for layer in {"camera", "state"} - set(layers):
        (folder / manifest.pop(layer)).unlink()
    (folder / "session.json").write_text(json.dumps(manifest))
    rows, found = [json.loads(line) for line in (folder / "actions.jsonl").read_text().splitlines()], {}
    for shift in (0, *shifts):
        late = (rows[min(max(n - shift, 0), len(rows) - 1)] | {"tick": row["tick"]} for n, row in enumerate(rows))
        make.write_rows(folder / "actions.jsonl", late)
        state = gate_results(folder)
        found[shift] = (str(state.disposition), checks_of(state, "action_lag")[0].observed)
    return found


def _report(title, errors):
    figures = (
        f"{name} {np.median(sizes):.2f} and {sizes.max():.2f}"
        for name in errors[0]
        for sizes in [np.abs([each[name] for each in errors])]
    )
    print(f"{title}, {len(errors)} runs, median and worst error: {'; '.join(figures)}", flush=True)


def run_rendered(scratch):
    _report("Picture against gyro", [rendered(seed, scratch / f"rendered{seed}") for seed in range(SEEDS)])


def run_sound(scratch):
    _report("Audio against audio", [sound(seed, scratch / f"sound{seed}") for seed in range(SEEDS)])


def run_samples(scratch):
    trials = ((0, 0), (3.7, 0), (-2.2, 0), (1000, 0), (0, 0.5), (0, 1), (0, 2))
    _report("Neon", [{"offset, ms": neon(scratch / "neon", *trial)} for trial in trials])
    print(f"Two gyros: {two_gyros(scratch / 'gyros'):+.2f} ms")
    shutil.copyfile(SAMPLES / "gopro/hero7.mp4", scratch / "hero7.mp4")
    print("HERO7:", checks_of(gate_results(scratch / "hero7.mp4"), "one_clock")[0].message)


def run_hopeless(scratch):
    for kind in HOPELESS:
        clocks = [clock_of(hopeless(kind, seed, scratch / f"{kind}{seed}"), "imu") for seed in range(2 * SEEDS)]
        print(f"{kind}: {sum(clock.offset_s is not None for clock in clocks)} offsets in {len(clocks)} pairs")


def run_doom(scratch):
    for layers in (("camera", "state"), ()):
        tally = Counter()
        for seed in range(SEEDS):
            for shift, found in doom_lags(seed, scratch / f"doom{seed}-{len(layers)}", layers=layers).items():
                is_right = found == (("quarantine", shift) if shift else ("accept", 0))
                tally["shifted" if shift else "clean", "right" if is_right else found] += 1
        print("ViZDoom,", "with its camera log:" if layers else "video and actions alone:", dict(tally))


if __name__ == "__main__":
    for part in sys.argv[1:] or ("samples", "rendered", "sound", "hopeless", "doom"):
        with tempfile.TemporaryDirectory() as scratch:
            globals()[f"run_{part}"](Path(scratch))
