"""To Label Studio and back, and on into a release. What an annotator sees is read from the exported video's pixels."""

import json
from fractions import Fraction
from xml.etree import ElementTree

import av
import polars as pl
import pytest

from egodata_assets.capture.privacy.review import Reviewer
from egodata_assets.core.records.time import Interval
from egodata_assets_tests import factories as make

pytestmark = pytest.mark.usefixtures("without_runs")

NTSC = Fraction(30000, 1001)


def stamps_in(path):
    with av.open(str(path)) as container:
        frames = [
            (frame.time, make.read_stamp(frame.to_ndarray(format="rgb24"))) for frame in container.decode(video=0)
        ]
    return [time for time, _ in frames], [stamp for _, stamp in frames]


def exported(egodata, folder, *options):
    egodata("labels", "export", folder, *options)
    return json.loads((folder / "tasks.json").read_text())


def timeline(name, first, last, text):
    value = {"ranges": [{"start": first, "end": last}], "timelinelabels": [text]}
    return {"id": name, "type": "timelinelabels", "from_name": "timeline", "to_name": "video", "value": value}


def submitted(task, results, annotation=1, by=1):
    return [task | {"id": 7, "annotations": [{"id": annotation, "completed_by": by, "result": results}]}]


@pytest.mark.parametrize("export_fps", [30, "native"])
def test_a_round_trip_returns_the_same_frames_of_a_29_97_fps_source(egodata, platform, take, tmp_path, export_fps):
    from lerobot.datasets.language_render import active_at

    take.program(export={"fps": export_fps})
    take(seconds=40, fps=NTSC)
    (task,) = exported(egodata, tmp_path / "out")
    times_s, seen = stamps_in(tmp_path / "out/videos" / task["data"]["video"].rpartition("/")[2])
    assert times_s == pytest.approx([n / task["data"]["fps"] for n in range(len(seen))], abs=1e-6)
    drawn = {"first": (1, 1), "early": (2, 17), "late": (998, 1003), "last": (1150, len(seen))}

    platform.label(None, submitted(task, [timeline(text, *frames, text) for text, frames in drawn.items()]))

    dataset = platform.load(platform.build())
    for first, last in drawn.values():
        for frame in {max(first - 1, 1), first, last, min(last + 1, len(seen))}:
            item = dataset[frame - 1]
            active = active_at(float(item["timestamp"]), persistent=item["language_persistent"], style="subtask")
            assert active["content"] == next((text for text, (a, b) in drawn.items() if a <= frame <= b), None)
            assert make.read_stamp(item["observation.images.head"]) == seen[frame - 1]
    (again,) = exported(egodata, tmp_path / "again")
    values = [each["value"] for each in again["predictions"][0]["result"]]
    assert {v["timelinelabels"][0]: (v["ranges"][0]["start"], v["ranges"][0]["end"]) for v in values} == drawn


def test_labels_that_come_back_unchanged_add_nothing_and_edits_supersede(egodata, platform, take, tmp_path):
    take(fps=NTSC, size=(64, 96))
    rows = [
        {"start_s": 0.51, "end_s": 1.23, "text": "reach", "objects": "cup"},
        {"start_s": 2.01, "text": "slip", "layer": "event"},
        {"start_s": 0.1, "end_s": 3.5, "text": "Make tea", "layer": "episode"},
        {"start_s": 1, "end_s": 2, "text": "cup", "kind": "box", "points": [16, 24, 32, 48]},
    ]
    platform.label("k1", rows)
    (task,) = exported(egodata, tmp_path / "out")
    attempt, reach, box, _ = results = task["predictions"][0]["result"]
    assert [box["value"]["sequence"][0][key] for key in ("x", "y", "width")] == [37.5, 25, 12.5]  # between black bars
    assert box["value"].keys() == {"framesCount", "duration", "sequence", "labels"}  # or Label Studio drops them all
    for unchanged in ([task], submitted(task, results)):
        assert not platform.label(None, unchanged).captures["k1"].added

    take.program(export={"width": 192})
    attempt["value"]["timelinelabels"], reach["value"]["ranges"][0]["end"] = ["failure"], 60
    for each in box["value"]["sequence"]:
        each["x"] = 50
    edited = submitted(task, [*results, timeline("new", 100, 110, "lift")])
    tally = platform.label(None, edited).captures["k1"]
    episode, step, cup, *_ = platform.labels("k1")
    assert (tally.added, tally.superseded, platform.label(None, edited).captures["k1"].added) == (4, 3, 0)
    assert (episode.text, episode.outcome, episode.annotator) == ("Make tea", "failure", "user 1")
    assert (step.start_ns, step.end_ns, step.objects) == (510_000_000, 2 * 10**9, ("cup",))
    assert cup.shapes[0].points == (0.5, 0.25, 0.75, 0.5)

    assert platform.label(None, submitted(task, results)).captures["k1"].retracted == 1
    assert not platform.label(None, edited).captures["k1"].added  # an old file does not bring it back
    assert [each.text for each in platform.labels("k1")] == ["Make tea", "reach", "cup", "slip"]


def test_what_privacy_cut_is_in_no_video_and_later_frames_keep_their_place(egodata, platform, take, tmp_path):
    take()
    Reviewer(platform.lake, "k1", "Rae", "a door code").mark(
        "cut", Interval(start_ns=10**9, end_ns=2 * 10**9), None, None
    )
    platform.judge("k1")
    platform.guideline(
        1, ontology={"subtask": {'<b>"a" & b</b>': "", "lift": "It leaves the table."}, "geometry": ["cup"]}
    )
    _, after = exported(egodata, tmp_path / "out")
    stamps = sorted(stamp for path in (tmp_path / "out/videos").iterdir() for stamp in stamps_in(path)[1])
    assert stamps == [*range(30), *range(60, 120)]
    config = ElementTree.parse(tmp_path / "out/config.xml")
    (terms,) = config.findall("TimelineLabels")  # Label Studio draws with the first alone
    assert [each.get("value") for each in terms][:2] == ['<b>"a" & b</b>', "lift"]
    assert (config.find("Video").get("frameRate"), len(config.findall("VideoRectangle"))) == ("$fps", 1)

    platform.guideline(
        2, ontology={"subtask": ['<b>"a" & b</b>', "raise"]}, changes=[{"rename": "lift", "to": "raise"}]
    )
    after["data"]["video"] = "/data/upload/3/0a1b2c3d-" + after["data"]["video"].rpartition("/")[2]
    assert not platform.label(None, submitted(after, [timeline("a", 1, 15, "lift")])).faults
    assert [(e.text, e.start_ns, e.end_ns) for e in platform.labels("k1")] == [("raise", 2 * 10**9, 2_500_000_000)]


def test_subtitles_of_a_handed_off_episode_count_from_its_start(egodata, platform, take, tmp_path):
    take(episodes="[{start_s: 2, end_s: 4}]")
    egodata("handoff", tmp_path / "out", "--capture", "k1")
    (path := tmp_path / "k1.000.head.srt").write_text("1\n00:00:00,500 --> 00:00:01,000\nnow\n")
    assert [each["start_s"] for each in egodata("labels", "import", path, "--json").json[0]["labels"]] == [2.5]


def test_an_export_needs_vendor_access_and_redaction(egodata, platform, take, tmp_path):
    take(allow=False, rights="record,retain,annotate")
    assert "vendor_access" in egodata("labels", "export", tmp_path / "a", status=1).err
    egodata("labels", "export", tmp_path / "a", "--in-house")
    take.program(privacy={"redact": ["faces"]})
    platform.judge("k1")
    assert "unverified" in egodata("labels", "export", tmp_path / "b", "--in-house", status=1).err


def test_every_layer_reaches_the_release_and_hindsight_is_no_input(platform, take, tmp_path):
    from lerobot.datasets.language_render import emitted_at

    folder, force = (
        tmp_path / "c",
        {"path": "f.csv", "clock": "head", "kind": "force", "time": {"column": "t", "unit": "s"}},
    )
    make.capture_folder(
        folder, {"id": "k1", "task": "Tidy", "streams": {"head": "take.mp4", "wrist": force}}, frames=120, size=(64, 96)
    )
    pl.DataFrame({"t": [n / 50 for n in range(200)], "fz": [n % 7 for n in range(200)]}).write_csv(folder / "f.csv")
    platform.ingest(folder), take("k2")
    rows = [
        {"layer": "episode", "start_s": 1, "end_s": 4, "text": "success", "terminal_state": "cup on shelf"},
        {"layer": "task", "start_s": 2, "end_s": 3, "text": "Shelve the cup"},
        {"layer": "task", "start_s": 3, "end_s": 4, "text": "Shelve it, and succeed", "hindsight": True},
        {"start_s": 0.5, "end_s": 3, "text": "reach", "role": "input", "annotator": "ana@example.com"},
        {"start_s": 1.5, "end_s": 2, "text": "regrasp, as it slipped", "hindsight": True},
        {"start_s": 3.5, "end_s": 4, "text": "sloppy", "role": "filter"},
        {"kind": "narration", "start_s": 2.5, "text": "there we go"},
        {"kind": "hand_visibility", "start_s": 1, "end_s": 2, "hand": "Left", "visibility": "out of view"},
        {"kind": "box", "start_s": 1, "end_s": 1.1, "text": "cup", "points": [16, 24, 32, 48], "objects": ["cup-1"]},
        {"kind": "force", "start_s": 2, "end_s": 3, "stream": "wrist", "origin": "measured"},
    ]
    assert not platform.label("k1", rows).faults
    take.program(split={"shares": {"train": 1, "validation": 0, "test": 0}})
    platform.judge_all(["k1", "k2"])
    release = platform.build()
    dataset, tables = platform.load(release), platform.folder(release) / "labels/train"

    assert [dataset[n]["task"] for n in (29, 30, 59, 60)] == ["Tidy", "Shelve the cup", "Shelve the cup", "Tidy"]
    assert [(r["role"], r["content"], round(r["timestamp"] * 30)) for r in dataset[0]["language_persistent"]] == [
        ("user", "reach", 0), ("assistant", "regrasp, as it slipped", 15), ("user", "reach", 30),
        ("assistant", None, 60),
    ]  # fmt: skip
    assert emitted_at(1.5, persistent=[], events=dataset[45]["language_events"])["content"] == "there we go"
    assert dataset[44]["language_events"] == dataset[100]["language_persistent"] == []
    layers = {path.stem: pl.read_parquet(path) for path in tables.iterdir()}
    assert layers.keys() == {"task", "episode", "subtask", "event", "geometry", "control", "shapes"}
    assert {(*table["episode"].unique(), *table["episode_index"].unique()) for table in layers.values()} == {
        ("k1.000", 0)
    }
    assert layers["task"].select("role", "hindsight", "first_frame").rows() == [
        ("input", None, 30),
        ("target", True, 60),
    ]
    assert layers["event"].select("hand", "visibility").row(0) == ("left", "out_of_view")
    assert layers["shapes"].select("points", "first_frame", "end_frame").rows() == [([48, 24, 64, 48], 0, 3)]
    assert "ana@" not in str(layers["subtask"].rows())
    assert platform.failed_checks(release, "format-lerobot") == set()

    take.program(labels={"without": ["sloppy"]})
    platform.judge_all(["k1", "k2"])
    assert [(e.episode, e.code) for e in platform.build(version="2").result.plan.excluded] == [("k1.000", "filtered")]


def test_a_long_takes_steps_hold_the_subtasks_near_them(platform, take):
    from lerobot.datasets.language_render import active_at

    take(seconds=5)
    platform.label("k1", [{"start_s": n / 30, "end_s": (n + 1) / 30, "text": f"step {n}"} for n in range(150)])
    for n, row in enumerate(platform.load(platform.build()).hf_dataset):
        assert len(row["language_persistent"]) <= 65
        assert (
            active_at(float(row["timestamp"]), persistent=row["language_persistent"], style="subtask")["content"]
            == f"step {n}"
        )


def test_a_term_of_any_layer_comes_back_in_its_layer(egodata, platform, take, tmp_path):
    take()
    platform.guideline(1, ontology={"subtask": ["drop", "success"], "event": ["drop", "slip"]})
    (task,) = exported(egodata, tmp_path / "out")
    terms = [each.get("value") for each in ElementTree.parse(tmp_path / "out/config.xml").find("TimelineLabels")]
    task["data"]["video"] = "/tasks/7/resolve/?fileuri=czM6Ly9i"
    platform.label(
        None, submitted(task, [timeline(f"r{n}", 10 * n + 1, 10 * n + 9, term) for n, term in enumerate(terms)])
    )
    assert [(each.layer, each.title) for each in platform.labels("k1")][:8] == [
        *(("event", "drop"), ("event", "slip"), ("subtask", "drop"), ("subtask", "success")),
        *(("episode", "success"), ("episode", "failure"), ("episode", "interrupted"), ("event", "failure_onset")),
    ]


def test_later_exports_of_an_annotation_change_only_what_its_annotator_changed(egodata, platform, take, tmp_path):
    def export_of(day, *results):
        (saved,) = submitted(task, list(results))
        saved["annotations"][0]["updated_at"] = f"2026-01-{day:02d}T09:00:00Z"
        assert not platform.label(None, [saved]).faults
        return spans()

    def spans():
        return [(each.text, round(each.end_ns * 30 / 10**9)) for each in platform.labels("k1")]

    take()
    platform.label("k1", [{"start_s": 0, "end_s": 1, "text": "reach"}])
    (task,) = exported(egodata, tmp_path / "out")
    (reach,) = task["predictions"][0]["result"]
    wrong, typo = timeline("a", 61, 70, "wrong"), timeline("b", 91, 99, "typo")
    assert export_of(1, timeline(reach["id"], 1, 45, "reach"), wrong, typo) == [
        ("reach", 45),
        ("wrong", 70),
        ("typo", 99),
    ]
    _, first, second = platform.labels("k1")
    platform.desk("k1").retract([first.id])
    platform.label("k1", [{"id": second.id, "start_s": 3, "end_s": 3.3, "text": "fixed"}])
    assert export_of(3, reach, wrong, typo) == [("reach", 30), ("fixed", 99)]
    assert export_of(2, wrong) == [("reach", 30), ("fixed", 99)]
    assert export_of(4, reach, wrong, timeline("b", 91, 105, "fixed")) == [("reach", 30), ("fixed", 105)]
    assert export_of(5) == []


def test_to_leave_a_label_that_another_annotator_changed_is_a_disagreement(egodata, platform, take, tmp_path):
    take()
    platform.label("k1", [{"start_s": 0, "end_s": 1, "text": "reach"}])
    (task,) = exported(egodata, tmp_path / "out")
    (reach,) = task["predictions"][0]["result"]
    platform.label(None, submitted(task, [reach]) + submitted(task, [timeline(reach["id"], 1, 30, "grasp")], 2, 2))
    assert {(each.annotator, each.text) for each in platform.labels("k1")} == {("user 1", "reach"), ("user 2", "grasp")}
    assert platform.judge("k1").labelled.disputes == 1
