"""Robot data: the G1 episodes, LeRobot to LeRobot beside its own editor, and an MCAP beside hflow."""

import json
import shutil
import sys
from pathlib import Path

from benchmarks.speed import everyday, inputs, outputs
from benchmarks.speed.homes import BASELINE, Home
from benchmarks.speed.measuring import run
from benchmarks.speed.results import Row
from benchmarks.speed.stock import MCAP_TOOLS, PEERS

_EDITOR = "`lerobot-edit-dataset`"


def g1(stock, scratch):
    source, count = stock.g1(), stock.sizes.g1_episodes
    homes, costs, ingested = (Home(scratch / "ours"), Home(scratch / "baseline", stock.baseline())), [], []
    loaded = []
    for home in homes:
        cost, _ = home.ingest(source, captures=count)
        ingested.append(home.copy("ingested"))
        built, datasets = home.build("teleop", "1.0.0")
        outputs.check_episodes(datasets, source, range(count))
        costs.append(cost.then(built))
        loaded.append(outputs.samples_a_cpu_s(datasets[0]))
    (ours, baseline), work = costs, "The G1 episodes from folder to proven release"
    yield Row(work, "CPU-s", ours.cpu_s, BASELINE, baseline.cpu_s, most=1 / 4)
    yield Row(work, "Seconds", ours.wall_s, BASELINE, baseline.wall_s)
    yield Row(work, "Samples loaded in a CPU-s", loaded[0], BASELINE, loaded[1])
    yield from everyday.commands("G1 episodes", *homes, stock.sizes.repeats, "teleop@1.0.0")
    yield from everyday.edits("G1 episodes", *ingested)


def teleop(stock, scratch):
    sources, count = stock.lerobot(), stock.sizes.g1_episodes
    whole, halves = sources / "whole", [sources / "first", sources / "second"]
    deleted = list(range(1, count, 10))
    kept = [number for number in range(count) if number not in deleted]

    def edit(operation, episodes, *arguments):
        command = [Path(sys.executable).with_name("lerobot-edit-dataset"), "--operation.type", operation, *arguments]
        command += ["--new_repo_id", "local/edited", "--new_root", scratch / operation]
        cost = run(command, scratch, HF_HOME=scratch / "hub").whole
        outputs.check_episodes([scratch / operation], stock.g1(), episodes)
        return cost, outputs.frames_encoded([scratch / operation], whole)

    home = Home(scratch / "deleting")
    ingested, captures = home.ingest(whole, captures=count)
    names = sorted(capture["id"] for capture in captures)
    dropped = home.command("drop", *(names[number] for number in deleted), "--why", "a benchmark").whole
    built, datasets = home.build("teleop", "1.0.0")
    outputs.check_episodes(datasets, stock.g1(), kept)
    options = ("--repo_id", "local/whole", "--root", whole, "--operation.episode_indices", deleted)
    theirs, their_frames = edit("delete_episodes", kept, *options)
    work, edited = "Deleting episodes, from folder to proven release", dropped.then(built)
    yield Row(work, "CPU-s", ingested.then(edited).cpu_s, _EDITOR, theirs.cpu_s, most=1)
    yield Row("The same, of a dataset that is in the lake", "CPU-s", edited.cpu_s, _EDITOR, theirs.cpu_s)
    yield Row(work, "Frames encoded", outputs.frames_encoded(datasets, whole), most=0)
    yield Row(f"Deleting episodes with {_EDITOR}", "Frames encoded", their_frames)

    home = Home(scratch / "merging")
    merged = home.command("merge", *halves, "--program", "both", "--allow", "all", "--yes").whole
    built, datasets = home.build("both", "1.0.0")
    outputs.check_episodes(datasets, stock.g1(), range(count))
    names, roots = (json.dumps(list(map(str, values))) for values in (["local/first", "local/second"], halves))
    theirs, their_frames = edit("merge", range(count), "--operation.repo_ids", names, "--operation.roots", roots)
    work = "Merging two datasets, from folders to proven release"
    yield Row(work, "CPU-s", merged.then(built).cpu_s, _EDITOR, theirs.cpu_s, most=1)
    yield Row("The same, of datasets that are in the lake", "CPU-s", built.cpu_s, _EDITOR, theirs.cpu_s)
    yield Row(work, "Frames encoded", outputs.frames_encoded(datasets, whole), most=0)
    yield Row(f"Merging with {_EDITOR}", "Frames encoded", their_frames)


def mcap(stock, scratch):
    """Each tool runs twice, and the second run counts, so that neither reads its code from the disk."""
    path, frames, ffmpeg = stock.mcap(), stock.sizes.mcap_s * inputs.FPS, shutil.which("ffmpeg")
    assert ffmpeg, "hflow needs ffmpeg on the path, and would download one"
    for turn in range(2):
        ours, (capture,) = Home(scratch / f"ours-{turn}").ingest(path, captures=1)
        assert [stream["samples"] for stream in capture["streams"]] == [frames] * 2
        checked = run(
            [PEERS / "python", "-P", MCAP_TOOLS, "hflow", path, f"hflow-{turn}"], scratch, HFLOW_FFMPEG=ffmpeg
        )
        assert f"decoded_frame_count = {frames}" in checked.printed, checked.printed
        assert "[error]" not in checked.printed, checked.printed
    theirs, work = checked.whole, "MCAP ingest with checks"
    yield Row(work, "Seconds", ours.wall_s, "hflow", theirs.wall_s, least=1.5)
    yield Row(work, "MB of memory", ours.peak_mb, "hflow", theirs.peak_mb, most=1)
    yield Row(work, "CPU-s", ours.cpu_s, "hflow", theirs.cpu_s)
