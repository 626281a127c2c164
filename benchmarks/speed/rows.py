"""One round of each comparison. Every output is checked, and a wrong one stops the benchmark."""

import json
import shutil
import sys
from pathlib import Path

import av

from benchmarks.speed import inputs, outputs
from benchmarks.speed.measuring import run
from egodata_assets_tests.factories import video

PEERS = Path(__file__).parents[2] / ".tools/peers/bin"
MCAP_FRAMES, TINY_CAPTURES = 900, 30
CHANGES = ("labels", "bounds", "thresholds", "splits")
# One dataset, as the others write it.
_PROGRAM = "extends: ego\nprivacy: {redact: []}\nsplit: {shares: {train: 1, validation: 0, test: 0}}\n"
_FIT = "scale=640:360:flags=bilinear,colorspace=iall=bt709:all=bt709:space=smpte170m:fast=1,pad=640:480:0:60"


class Home:
    """A lake of its own."""

    def __init__(self, folder):
        self.folder, self.program = folder, folder / "programs/ego.yaml"
        self.program.parent.mkdir(parents=True)
        self.program.write_text(_PROGRAM)

    def command(self, *arguments):
        return run(
            [Path(sys.executable).with_name("egodata"), *arguments], self.folder / "log", EGODATA_HOME=self.folder
        )

    def stage(self, *arguments):
        command = [sys.executable, "-m", "benchmarks.speed.ours", *arguments]
        ran = run(command, self.folder / "log", EGODATA_HOME=self.folder)
        return ran, Path(ran.printed.splitlines()[0])

    def ingest(self, *arguments):
        ran = self.command("ingest", *arguments, "--json")
        captures = json.loads(ran.printed)
        assert all(each["episodes"] for each in captures), [each["reason"] for each in captures]
        return ran.whole, captures


def check_sync(capture):
    (imu,) = (each for each in capture["clocks"] if each["stream"] == "imu")
    assert imu["offset_s"] is None or abs(imu["offset_s"] - inputs.PLANTED_OFFSET_S) < 0.02, imu
    return imu["offset_s"] is not None


def exports(scratch, takes, episodes):
    """Costs, and the qualities of what they wrote, by contender."""
    home, costs, written = Home(scratch / "ours"), {}, {}
    ingested, captures = home.ingest(*takes)
    assert all([check_sync(each) for each in captures]) or len(takes) > 1  # noqa: C419
    ran, written["ours, raw to release"] = home.stage("export", "ego")
    costs["ours, raw to release"] = ingested.then(ran.whole)
    for settings in ("default", "fastest"):
        name, into = f"LeRobot, {settings}", scratch / settings / "train"
        ran = run([sys.executable, "-m", "benchmarks.speed.lerobot_writer", settings, into, *takes], scratch / "log")
        costs[name], costs[f"{name}, with start-up"], written[name] = ran.work, ran.whole, into.parent
        ran, written[f"ours, {settings}"] = home.stage("clips_and_export", settings)
        costs[f"ours, {settings}"] = ran.work
        if settings == "default":
            costs["ffmpeg"] = _ffmpeg(scratch / "ffmpeg", takes, outputs.frames_in(into))
    for change in CHANGES:
        ran, root = home.stage("new_version", change)
        costs[f"ours, new {change}"] = ran.work
        # The new bounds leave out three frames, for this version and those after it.
        assert outputs.frames_in(root) == outputs.frames_in(into) - 3 * (change != "labels"), change
    return costs, {name: outputs.examine(root / "train", takes, episodes) for name, root in written.items()}


def _ffmpeg(into, takes, frames):
    into.mkdir()
    encode = f"-vf {_FIT} -c:v libx264 -preset superfast -crf 21 -g 2 -bf 0 -sc_threshold 0".split()
    first, *rest = (
        run(["ffmpeg", "-nostdin", "-i", each / "take.mp4", *encode, into / f"{each.name}.mp4"], into / "log").whole
        for each in takes
    )
    assert outputs.frames_in(into) == frames
    for each in rest:
        first = first.then(each)
    return first


def mcap(scratch, take):
    tools, path, home = Path(__file__).with_name("mcap_tools.py"), scratch / "take.mcap", Home(scratch / "ours")
    run([PEERS / "python", "-P", tools, "write", take / "take.mp4", path, MCAP_FRAMES], scratch / "log")
    ingested, (capture,) = home.ingest(path, "--allow", "all")
    whole = Home(scratch / "whole")
    program = "extends: teleop\npredicts: []\nexport: {max_side: 1280}\n"  # unscaled, as forge does; it has no actions
    whole.program.with_name("teleop.yaml").write_text(program)
    unscaled, _ = whole.ingest(path, "--allow", "all")
    exported, root = whole.stage("export", "teleop")
    ffmpeg = shutil.which("ffmpeg")  # or hflow would download one
    checked = run(
        [PEERS / "python", "-P", tools, "hflow", path, scratch / "hflow"], scratch / "log", HFLOW_FFMPEG=ffmpeg
    )
    converted = run([PEERS / "forge", "convert", path, scratch / "forge", "--format", "lerobot-v3"], scratch / "log")
    assert f"decoded_frame_count = {MCAP_FRAMES}" in checked.printed
    assert "[error]" not in checked.printed
    assert [each["samples"] for each in capture["streams"]] == [MCAP_FRAMES] * 2
    assert outputs.frames_in(root) == outputs.frames_in(scratch / "forge") == MCAP_FRAMES
    assert _size_of(root) == _size_of(scratch / "forge")
    return {
        "ours, ingest": ingested,
        "ours, convert": unscaled.then(exported.whole),
        "hflow": checked.whole,
        "forge": converted.whole,
    }


def _size_of(root):
    with av.open(str(next(root.rglob("*.mp4")))) as container:
        return container.streams.video[0].width, container.streams.video[0].height


def overhead(scratch):
    """The captures are so small that their pictures cost next to nothing."""
    home = Home(scratch / "ours")
    home.program.write_text(_PROGRAM + "export: {width: 128, height: 96}\n")
    for number in range(TINY_CAPTURES):
        video(scratch / f"tiny/{number}.mp4", first=100 * number)
    batch, captures = home.ingest(scratch / "tiny", "--allow", "all")
    assert len(captures) == TINY_CAPTURES
    first = captures[0]["id"]
    commands = {  # each with what it must print
        ("--help",): "ingest",
        ("status",): first,
        ("show", first): first,
        ("query", "SELECT count(*) FROM captures"): str(TINY_CAPTURES),
        ("release", "list"): "There is no release",
        ("amend", first, "--set", "task=Wave", "--why", "a benchmark"): first,
    }
    home.command("status")  # the first one after an installation fills a cache
    costs = {"batch": batch}
    for arguments, expected in commands.items():
        ran = home.command(*arguments)
        assert expected in ran.printed, ran.printed
        costs[arguments[0]] = ran.whole
    return costs


def hour(scratch, take):
    home = Home(scratch / "ours")
    ingested, (capture,) = home.ingest(take)
    exported, root = home.stage("export", "ego")
    assert check_sync(capture)
    assert outputs.frames_in(root) == 3600 * inputs.FPS
    return {"ingest": ingested, "export": exported.whole}
