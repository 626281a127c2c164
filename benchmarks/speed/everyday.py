"""A batch of tiny captures, the commands that only read, and the edits of one capture, beside the baseline."""

import shutil
import statistics
import time

import av

from benchmarks.speed.homes import BASELINE, Home
from benchmarks.speed.results import Row

# The targets in seconds were set on a machine where the baseline's `status` took 2.2 s, and its tiny capture 1.78.
_COMMAND_SHARE, _CAPTURE_SHARE = 0.7 / 2.2, 0.4 / 1.78
_TINY = "export: {width: 128, height: 96}"


def batch(stock, scratch):
    """The captures are so small that their pictures cost next to nothing."""
    folder, count = stock.tiny(), stock.sizes.tiny_captures
    ours, baseline = (
        home.with_program("ego", _TINY, "privacy: {redact: []}")
        for home in (Home(scratch / "ours"), Home(scratch / "baseline", stock.baseline()))
    )
    redacting = Home(scratch / "redacting").with_program("ego", _TINY)
    for home in (ours, baseline):
        home.command("status")  # the first command after an installation reads its files from the disk
    ours_s, baseline_s, redacting_s = (
        home.ingest(folder, captures=count)[0].cpu_s / count for home in (ours, baseline, redacting)
    )
    video_s = _transcoding_cpu_s(sorted(folder.glob("*.mp4")), scratch / "bare.mp4") / count
    work = "A short capture in a batch, over its decoding and encoding"
    yield Row(work, "CPU-s", ours_s - video_s, f"{BASELINE} in all", baseline_s, most=_CAPTURE_SHARE)
    yield Row("The same, with the search for faces", "CPU-s", redacting_s - video_s)
    yield from edits("tiny captures", ours, baseline)
    yield from commands("tiny captures", ours, baseline, stock.sizes.repeats, "There is no release")


def _transcoding_cpu_s(paths, into):
    """What PyAV alone needs to decode each video once, and to encode it as a clip."""
    started_s = time.process_time()
    for path in paths:
        with av.open(str(path)) as source, av.open(str(into), "w") as clip:
            stream = clip.add_stream("libx264", 30, {"preset": "superfast", "crf": "21", "g": "2", "bf": "0"})
            stream.width, stream.height = 128, 96
            for frame in source.decode(video=0):
                clip.mux(stream.encode(frame))
            clip.mux(stream.encode())
    return time.process_time() - started_s


def _captures(home):
    return sorted(report["id"] for report in home.json("status")[1])


def commands(lake, ours, baseline, repeats, releases):
    """Each command's median wall time. The commands take turns, so that a busy moment slows them all."""
    captures, seconds = _captures(ours), {}
    runs = {  # each with what it must print
        "baseline": (baseline, ["status"], _captures(baseline)[0]),
        "status": (ours, ["status"], captures[0]),
        "show": (ours, ["show", captures[0]], "checks passed"),
        "query": (ours, ["query", "SELECT count(*) * 1001 AS n FROM captures"], f"{len(captures) * 1001}"),
        "release list": (ours, ["release", "list"], releases),
    }
    for _ in range(repeats):
        for name, (home, arguments, expected) in runs.items():
            ran = home.command(*arguments)
            assert expected in ran.printed.replace(",", ""), ran.printed
            seconds.setdefault(name, []).append(ran.whole.wall_s)
    baseline_s = statistics.median(seconds.pop("baseline"))
    for name, times_s in seconds.items():
        median_s = statistics.median(times_s)
        yield Row(f"`{name}`, {lake}", "Seconds", median_s, f"`status` at {BASELINE}", baseline_s, most=_COMMAND_SHARE)


def edits(lake, ours, baseline):
    """Each edit is the first after the ingest, in its own copy of the lake."""
    labels = ours.folder.with_name("labels.csv")
    labels.write_text("start_s,end_s,text,layer\n0.2,0.8,reach,subtask\n")
    signed = ("--why", "a benchmark", "--by", "bench")
    changes = {  # each with its arguments, and what `show` must say afterwards
        "amend": (
            lambda capture: ("amend", capture, "--set", "task=Wave", *signed),
            lambda report: report["episodes"][0]["task"] == "Wave",
        ),
        "labels import": (
            lambda capture: ("labels", "import", labels, "--capture", capture, "--by", "bench"),
            lambda report: "reach" in [label["text"] for label in report["labels"]],
        ),
        "rights grant": (
            lambda capture: ("rights", "grant", "--capture", capture, "deliver", "--reference", "form 7", *signed),
            lambda report: report["grants"]["deliver"]["reference"] == "form 7",
        ),
        "rights withdraw": (
            lambda capture: ("rights", "withdraw", "--capture", capture, "deliver", *signed),
            lambda report: not report["eligible"],
        ),
        "drop": (lambda capture: ("drop", capture, *signed), lambda report: report["dropped"]),
    }
    edited = {home: _captures(home)[0] for home in (ours, baseline)}

    def cpu_s(home, name):
        (arguments, is_done), copy = changes[name], home.copy("edited")
        cost = copy.command(*arguments(edited[home])).whole
        report = copy.json("show", edited[home])[1]
        assert is_done(report), name
        assert not report["stale"], name
        shutil.rmtree(copy.folder)
        return cost.cpu_s

    baseline_s = {name: cpu_s(baseline, name) for name in changes if name != "drop"}
    for name in changes:
        like = name if name in baseline_s else "amend"
        yield Row(f"`{name}`, {lake}", "CPU-s", cpu_s(ours, name), f"`{like}` at {BASELINE}", baseline_s[like], 1 / 3)
