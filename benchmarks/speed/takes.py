"""First-person takes from raw files to a proven release, and new versions of it."""

import sys

from benchmarks.speed import inputs, outputs
from benchmarks.speed.homes import CHECKOUT, Home
from benchmarks.speed.measuring import run
from benchmarks.speed.results import Row
from benchmarks.speed.stock import LONG_EPISODES, SHORT_S

_WRITER = "LeRobot's default writer"
_BUSY_CORES = 1.7


def _is_synchronized(capture):
    """An offset that was found must be the planted one."""
    (imu,) = (clock for clock in capture["clocks"] if clock["stream"] == "imu")
    assert imu["offset_s"] is None or abs(imu["offset_s"] - inputs.PLANTED_OFFSET_S) < 0.02, imu
    return imu["offset_s"] is not None


def _release(home, program, take, must_find_offset=False):
    """Return the costs of the ingest and of the whole way to a proven release, and the release's dataset."""
    ingested, (capture,) = home.ingest(take, "--program", program, captures=1)
    assert _is_synchronized(capture) or not must_find_offset
    assert capture["privacy"] == "redacted", capture["privacy_reason"]
    built, (dataset,) = home.build(program, "1.0.0")
    return ingested, ingested.then(built), dataset


def long(stock, scratch):
    take, seconds, written = stock.long(), stock.sizes.long_s, scratch / "lerobot"
    ego = Home(scratch / "ego")
    ingested, whole, dataset = _release(ego, "ego", take, must_find_offset=seconds > 30)
    outputs.check_face_is_hidden(dataset)
    yield Row("The long take's ingest", "Cores busy", ingested.cpu_s / ingested.wall_s, least=_BUSY_CORES)
    yield Row("Its whole way to a proven release", "Cores busy", whole.cpu_s / whole.wall_s)

    command = [sys.executable, "-m", "benchmarks.speed.lerobot_writer", "take", take, written]
    writer = run(command, scratch, PYTHONPATH=CHECKOUT)
    theirs, work = writer.whole, "Raw 720p to a proven `ego` release"
    yield Row(work, "CPU-s", whole.cpu_s, _WRITER, theirs.cpu_s, least=3.5)
    yield Row(work, "Seconds", whole.wall_s, _WRITER, theirs.wall_s)
    yield Row(work, "MB of memory", whole.peak_mb, _WRITER, theirs.peak_mb)
    qualities = outputs.compare(dataset, written, take, LONG_EPISODES)
    for unit, (our_value, their_value) in qualities.items():
        yield Row("Its dataset", unit, our_value, _WRITER, their_value)

    yield from _versions("one long take", ego, seconds * inputs.FPS, ("labels", "bounds", "splits"))

    ingested, whole, dataset = _release(Home(scratch / "hands"), "hands", stock.hands())
    outputs.check_face_is_hidden(dataset)
    assert outputs.frames_in(dataset) == seconds * inputs.FPS
    work = "Raw 720p to a proven `hands` release"
    yield Row(work, "CPU-s", whole.cpu_s, _WRITER, theirs.cpu_s, least=1.7)
    yield Row(work, "Seconds", whole.wall_s, _WRITER, theirs.wall_s)
    yield Row(work, "Share of steps with a hand", outputs.share_with_a_hand(dataset))
    yield Row("Its ingest for `hands`", "Cores busy", ingested.cpu_s / ingested.wall_s, least=_BUSY_CORES)


def short(stock, scratch):
    takes = stock.short()
    home = Home(scratch / "ours").with_program("ego", "split: {shares: {train: 1, validation: 0, test: 0}}")
    ingested, captures = home.ingest(*takes, captures=len(takes))
    for capture in captures:
        _is_synchronized(capture)
    yield Row("The ingest of a 720p take of 2 s, in a batch", "CPU-s", ingested.cpu_s / len(takes))
    # They are copies of one recording, and so can only be in one split.
    yield from _versions("short takes", home, len(takes) * SHORT_S * inputs.FPS, ("labels", "bounds"))


def _versions(takes, home, frames, changes):
    """Imports and proofs are left out on both sides, but for the last row."""
    export, folder = home.stage("clips_and_export")
    assert outputs.frames_in(folder) == frames
    for change in changes:
        if change == "splits":
            assert 0 < outputs.frames_in(home.stage("hold_out_half")[1] / "test") < frames - 3
        version, folder = home.stage("new_version", change)
        # The new bounds leave out three frames, for this version and those after it.
        assert outputs.frames_in(folder / "train") == frames - 3 * (change != "labels"), change
        assert "reach" in outputs.subtasks_in(folder), change
        yield Row(f"A version with new {change}, {takes}", "CPU-s", version.cpu_s, "An export", export.cpu_s, least=50)
    built, datasets = home.build("ego", "2.0.0")
    assert sum(map(outputs.frames_in, datasets)) == frames - 3
    yield Row(f"`release build` of a later version, with imports and proofs, {takes}", "CPU-s", built.cpu_s)


def hour(stock, scratch):
    seconds, work = stock.sizes.hour_s, "An hour of 1080p to a proven release"
    _, whole, dataset = _release(Home(scratch / "ours"), "ego", stock.hour(), must_find_offset=seconds > 30)
    assert outputs.frames_in(dataset) == seconds * inputs.FPS
    yield Row(work, "CPU-s", whole.cpu_s)
    yield Row(work, "MB of memory", whole.peak_mb)
