import codecs
import csv
import io
import json
import os
import zipfile
from fractions import Fraction

import openpyxl
import pytest
from hypothesis import given
from hypothesis import settings as hypothesis_settings
from hypothesis import strategies as st

from egodata_assets.capture.ingest import inbox
from egodata_assets.core.errors import BadDataError
from egodata_assets.core.tables import as_csv, tables_in, without_apostrophe
from egodata_assets.sources.labels import read_labels
from egodata_assets_tests import factories as make

pytestmark = pytest.mark.usefixtures("without_runs")

NTSC = Fraction(30000, 1001)


def spans(labels, digits=6):
    return [(each.text, round(each.start_ns / 1e9, digits), round(each.end_ns / 1e9, digits)) for each in labels]


def test_the_sample_subtitles_import_at_their_times(platform, take, samples):
    take.program(export={"fps": 1}, thresholds={"gap_s": 5})
    take("srt", 30, fps=1), take("vtt", 310, fps=1)
    assert not platform.label("srt", samples / "labels/narration.srt").faults
    assert not platform.label("vtt", samples / "labels/narration.vtt").faults
    edges = [0.5, 7, 11.89, 16.32, 21.58, 23.88]
    assert spans(platform.labels("srt")) == [(f"Caption text #{n + 1}", edges[n], edges[n + 1]) for n in range(5)]
    assert spans(platform.labels("vtt")) == [
        ("yeah", 286.07, 286.47),
        ("yeah what", 286.47, 304.08),
        ("this will happen is I'm telling", 304.08, 305.069),
        ("this will happen is I'm telling", 305.069, 305.4),
    ]
    assert {each.kind for each in platform.labels("vtt")} == {"narration"}


def test_label_studio_ranges_count_from_one_at_the_projects_rate(platform, take, samples):
    take(fps=NTSC)
    platform.label("k1", samples / "labels/label_studio_timeline.json")
    assert spans(platform.labels("k1")) == [("Car", 0, 10 / 25), ("croquet_ball", 4 / 25, 15 / 25)]


def test_label_studio_ranges_with_no_rate_are_refused_until_it_is_given(platform, take, samples):
    take()
    export = json.loads((samples / "labels/label_studio_timeline.json").read_text())
    del export["project"]
    assert "--fps" in platform.label("k1", export).faults[0]
    platform.label("k1", export, fps=Fraction(50))
    assert spans(platform.labels("k1"))[0] == ("Car", 0, 0.2)


def test_the_sample_boxes_are_estimates_that_end_where_they_are_not_enabled(platform, take, samples):
    take(fps=NTSC)
    platform.label("k1", samples / "labels/label_studio_boxes.json")
    labels = platform.labels("k1")
    regions = json.loads((samples / "labels/label_studio_boxes.json").read_text())[0]["result"]
    written = [box for region in regions for box in region["value"]["sequence"]]
    shapes = [shape for label in labels for shape in label.shapes]
    assert sorted((round(s.start_ns * NTSC / 10**9) + 1, round(s.points[0] * 100, 1)) for s in shapes) == sorted(
        (box["frame"], round(box["x"], 1)) for box in written
    )
    assert (len(labels), len({label.objects for label in labels})) == (12, 7)
    assert max(label.end_ns for label in labels) == int(35 / NTSC * 10**9)
    assert {(each.origin, each.method.model) for each in labels} == {("estimate", "yolo")}


@pytest.mark.parametrize("zipped", [False, True])
def test_cvat_frames_are_the_videos_own_and_occluded_is_not_out_of_view(platform, take, samples, zipped):
    times_ms = [n * 30 + (n > 11) * 20 for n in range(40)]
    take(pts=times_ms, time_base=Fraction(1, 1000), size=(100, 80))
    data, archive = (samples / "labels/cvat_video.xml").read_bytes(), io.BytesIO()
    with zipfile.ZipFile(archive, "w") as file:
        file.writestr("annotations.xml", data)
    result = platform.label("k1", archive.getvalue() if zipped else data)
    box, points, line = platform.labels("k1")
    assert (result.faults, result.file.remarks) == ([], [])
    assert spans([box, points, line]) == [("II", 0.3, 0.41), ("klhg", 0.3, 0.41), ("II", 0.41, 0.5)]
    assert [shape.visibility for shape in box.shapes] == ["occluded", "out_of_view", "out_of_view"]
    assert box.shapes[0].points == (3 / 25, 4 / 20, 10 / 25, 5 / 20)
    assert (points.shapes[0].attributes, len(points.shapes + line.shapes)) == ({"hgl": "hgkf"}, 4)


def test_cvat_masks_and_skeletons_keep_their_runs_and_each_points_visibility(platform, take):
    take()
    platform.label(
        "k1",
        """<annotations><meta><job/><original_size><width>128</width><height>96</height></original_size></meta>
        <track id="0" label="cup"><mask frame="3" left="32" top="24" width="2" height="2" rle="1, 3"/></track>
        <track id="1" label="hand"><skeleton frame="6"><points label="wrist" points="64,48" occluded="1"/>
        <points label="thumb" points="0,0" outside="1"/></skeleton></track></annotations>""",
    )
    mask, hand = platform.labels("k1")
    assert (mask.kind, mask.shapes[0].runs, mask.shapes[0].points[:2]) == ("mask", (2, 2, 1, 3), (0.25, 0.25))
    assert hand.shapes[0].each_point == ("occluded", "out_of_view")


def test_epic_kitchens_goes_by_timestamps_and_finds_each_video_by_its_file(platform, take, tmp_path):
    first = platform.ingest(make.video(tmp_path / "P01_01.MP4", 120))
    result = platform.label(
        None,
        "narration_id,participant_id,video_id,narration_timestamp,start_timestamp,stop_timestamp,start_frame,"
        "stop_frame,narration,verb,verb_class,noun,noun_class,all_nouns,all_noun_classes\n"
        "P01_01_0,P01,P01_01,,00:00:00.14,00:00:03.37,8,202,pour tea,pour,9,tea,3,\"['tea', 'cup:red']\",\"[3, 4]\"\n"
        "P02_09_0,P02,P02_09,,00:00:01.00,00:00:02.00,60,120,wash pan,wash,2,pan,5,['pan'],[5]\n",
    )
    (label,) = platform.labels(first.id)
    assert (spans([label]), label.objects, label.hindsight) == ([("pour tea", 0.14, 3.37)], ("tea", "cup:red"), True)
    assert not result.faults
    assert "no capture 'P02_09'" in result.file.remarks[-1]


def test_ego4d_narrations_are_moments_and_a_shared_uid_loses_none(platform, take):
    take("77cc4654-4eec")
    said = [{"timestamp_sec": s, "narration_text": f"#C C step {s}", "annotation_uid": "same"} for s in (0.5, 2.25)]
    summaries = [{"start_sec": 0, "end_sec": 4, "summary_text": "#Summary C made tea"}]
    passes = {
        "narration_pass_1": {"narrations": said, "summaries": summaries},
        "narration_pass_2": {"narrations": said[:1]},
    }
    platform.label(None, {"77cc4654-4eec": passes | {"status": "complete"}})
    assert spans(platform.labels("77cc4654-4eec")) == [
        ("#Summary C made tea", 0, 4), *[("#C C step 0.5", 0.5, 0.5)] * 2, ("#C C step 2.25", 2.25, 2.25),
    ]  # fmt: skip
    assert platform.judge("77cc4654-4eec").episodes[0].task is None


def workbook():
    book, data = openpyxl.Workbook(), io.BytesIO()
    for row in (["Labels"], ["start_s", "end_s", "text"], [0.5, 1.25, "café, noir"]):
        book.active.append(row)
    book.save(data)
    return data.getvalue()


@pytest.mark.parametrize(
    "data",
    [
        codecs.BOM_UTF8 + 'start_s,end_s,text\r\n0.5,1.25,"café, noir"\r\n,,\r\n'.encode(),
        "sep=;\r\nStart_S;End_S;Text;\r\n0,5;1,25;café, noir;\r\n".encode("cp1252"),
        "text\tstart s\tend s\r\ncafé, noir\t00:00:00.5\t0:01.25\r\n".encode("utf-16"),
        '\n{"start_s": "0.5", "end_s": 1.25, "text": "café, noir"}\n\n'.encode(),
        "1\r00:00:00,500 --> 00:00:01,250\r<i>café,</i>\rnoir\r".encode("cp1252"),
        workbook(),
    ],
    ids=["bom", "semicolons", "utf-16", "jsonl", "srt", "xlsx"],
)
def test_a_file_reads_the_same_however_it_was_saved(data):
    (draft,) = read_labels("labels", data).drafts
    assert (draft.start, draft.end, draft.fields["text"]) == (0.5, 1.25, "café, noir")


@pytest.mark.parametrize(
    ("row", "says"),
    [
        ({"start_s": "soon"}, "`start_s` is 'soon', not a time"),
        ({"start_s": "-1"}, "not a time"),
        ({"end_s": "1,250"}, "not a time"),
        ({"start_s": 3}, "ends before it starts"),
        ({"end_s": 2000}, "k1 ends at 4.000 s"),
        ({"text": ""}, "it has no text"),
        ({"layer": "step"}, "must be one of: task, episode"),
        ({"hand": "third"}, "'left', 'right' or 'both'"),
        ({"visibility": "hidden"}, "'tracking_lost'"),
        ({"spatial_frame": "mine"}, "operator, image, robot_base"),
        ({"role": "input", "hindsight": "yes"}, "cannot be a model's input"),
        ({"kind": "failure_onset", "role": "input"}, "cannot be a model's input"),
        ({"kind": "contact", "origin": "measured"}, "cannot be stored as measured"),
        ({"kind": "force", "origin": "measured"}, "links to a recorded stream"),
        ({"kind": "force", "stream": "head"}, "head measures no force"),
        ({"kind": "box", "points": "1 2 3"}, "a box takes them 4 at a time"),
        ({"capture": "k1.5"}, "no capture 'k1.5'"),
        ({"kind": "summary", "role": "input", "hindsight": "no"}, "cannot be a model's input"),
        ({"layer": "episode", "episode": "7", "start_s": "", "end_s": ""}, "no such `episode`"),
        ({"layer": "episode", "retries": "first"}, "not another `episode`"),
        ({"layer": "episode", "end_s": 0.51}, "needs 2 frames"),
    ],
)
def test_a_bad_row_is_named_by_its_line_and_the_others_go_in(platform, take, row, says):
    take.program(export={"fps": 5})
    take(fps=5)
    good, text = {"capture": "k1", "start_s": 0.5, "end_s": 2, "text": "open zip"}, io.StringIO()
    writer = csv.DictWriter(text, good | row)
    writer.writeheader(), writer.writerows([good | {"text": "two\nlines"}, good | row])
    (fault,) = platform.label(None, text.getvalue()).faults
    assert fault.startswith("labels.csv, line 4: ")
    assert says in fault
    assert spans(platform.labels("k1")) == [("two\nlines", 0.5, 2)]


@pytest.mark.parametrize(
    ("data", "says"),
    [
        (b"", "it is empty"),
        (b"from,to,what\n1,2,x\n", "its columns are from, to, what"),
        (b'[{"data": {}', "not valid JSON"),
        (b"<annotations>\n<track>", "line 2: not valid XML"),
        (b'<!DOCTYPE a [<!ENTITY b "c">]><annotations/>', "DOCTYPE"),
        (b"1\n00:00:00,000 --> 00:00:00,033\n[iso : 100] [latitude : 48.1]\n", "telemetry"),
        (b'[{"video": "a.mp4", "videoLabels": []}]', "not JSON-MIN"),
        (b"PK\x03\x04cut short", "not a whole"),
    ],
)
def test_a_file_that_holds_no_labels_is_refused_with_its_cause(data, says):
    with pytest.raises(BadDataError, match=says):
        read_labels("labels.txt", data)


@hypothesis_settings(max_examples=200)
@given(st.integers(0, 4), st.integers(0, 10**6), st.integers(0, 40), st.binary(max_size=6))
def test_a_damaged_file_gives_labels_or_a_message(samples, which, at, length, junk):
    data = sorted((samples / "labels").iterdir())[which].read_bytes()
    try:
        found = read_labels("labels", data[: at % len(data)] + junk + data[at % len(data) + length :])
    except BadDataError as error:
        assert str(error).startswith("labels")
    else:
        assert found.drafts or found.faults


@given(st.text(st.sampled_from("=+-@'\"a1,;( "), min_size=1).filter(lambda text: text == text.strip()))
def test_a_cell_of_our_csv_is_no_formula_and_reads_back_as_it_was(text):
    data = as_csv(["text"], [[text]])
    assert list(csv.reader(io.StringIO(data.decode("utf-8-sig"))))[1][0][0] not in "=+-@"
    assert without_apostrophe(tables_in("a.csv", data)[0][0].rows[1][1][0]) == text


def test_importing_twice_adds_nothing_and_a_corrected_file_supersedes(egodata, platform, take, tmp_path):
    take()
    path = tmp_path / "k1.csv"
    path.write_text("start_s,end_s,text\n0,1,reach left\n1,2,grsap\n")
    first = egodata("labels", "import", path, "--json")
    stored = platform.lake.store.list("decisions")
    (again,) = egodata("labels", "import", path, "--capture", "k1", "--json").json
    assert (again["imported"]["added"], platform.lake.store.list("decisions")) == (0, stored)
    assert "--spatial-frame" in first.err
    assert {c["name"]: c["disposition"] for c in again["checks"]}["spatial_frames"] == "unverified"

    path.write_text("start_s,end_s,text\n0,1,reach left\n1,2,grasp\n")
    (shown,) = egodata("labels", "import", path, "--replace", "--spatial-frame", "operator", "--json").json
    assert [(e["layer"], e["text"], e["start_s"], e["spatial_frame"]) for e in shown["labels"]] == [
        ("subtask", "reach left", 0, "operator"),
        ("subtask", "grasp", 1, None),
    ]
    assert {c["name"]: c["disposition"] for c in shown["checks"]}["spatial_frames"] == "accept"
    assert [(each["text"], each["status"]) for each in egodata("labels", "list", "--history", "--json").json[2:]] == [
        ("reach left", "superseded"),
        ("grsap", "retracted"),
    ]


def test_a_listing_edited_in_a_spreadsheet_comes_back_as_corrections(egodata, platform, take, tmp_path):
    take()
    box = {"kind": "box", "points": [8, 8, 40, 40], "start_s": 1, "end_s": 2, "text": "cup", "colour": "red"}
    platform.label(
        "k1", [{"start_s": 0, "end_s": 1 / 3, "text": "=1+1"}, {"start_s": 2, "end_s": 3, "text": "lfit"}, box]
    )
    egodata("labels", "list", "--csv", path := tmp_path / "all.csv")
    assert not platform.label(None, path).captures["k1"].added
    tally = platform.label(
        None, path.read_bytes().replace(b"lfit", b"lift").replace(b"0.333333333", b"0.3333")
    ).captures["k1"]
    assert (tally.added, tally.superseded, [each.text for each in platform.labels("k1")]) == (
        1,
        1,
        ["=1+1", "cup", "lift"],
    )


def test_labels_need_the_right_to_annotate(platform, take):
    take(allow=False, rights="record,retain,deliver")
    assert "annotate was not granted" in platform.label("k1", "start_s,end_s,text\n0,1,reach\n").faults[0]
    assert not platform.labels("k1")


def test_a_name_that_two_captures_have_is_never_guessed(platform, take, tmp_path):
    one, other = (platform.ingest(make.video(tmp_path / f"{n}/GX01.mp4", first=100 * n)) for n in (1, 2))
    result = platform.label(None, f"capture,start_s,end_s,text\nGX01,0,1,whose\n{other.id},0,1,theirs\n")
    assert "line 2: 'GX01' could be" in result.faults[0]
    assert (platform.labels(one.id), spans(platform.labels(other.id))) == ([], [("theirs", 0, 1)])


def test_label_files_in_the_inbox_wait_for_their_capture_and_go_with_its_erasure(egodata, take, home, monkeypatch):
    monkeypatch.setattr(inbox, "SETTLE_S", 0)
    folder = home / "lake/inbox"
    (folder / "labels/k1").mkdir(parents=True)
    (folder / "k1.en.srt").write_text("1\n00:00:00,500 --> 00:00:01,000\nsecret words\n")
    (folder / "labels/k1/steps.csv").write_text("start_s,end_s,text\n0,1,reach\nsecret,2,lift\n")
    assert "nothing says which capture" in egodata("run", status=1).err
    assert egodata("status", "--json").json == []

    make.video(folder / "k1.mp4")
    os.utime(folder / "k1.mp4", (0, 0))
    capture = egodata("run", "--json", status=1).json[0]["id"]
    egodata("rights", "grant", "--capture", capture, "all")
    (shown,) = egodata("run", "--json", status=1).json
    assert [each["text"] for each in shown["labels"]] == ["reach", "secret words"]
    assert egodata("run", "--json").json == []
    assert "steps.csv, line 3" in egodata("status").out

    egodata("erase", "--capture", capture, "--why", "asked", "--yes")
    assert not [path for path in (home / "lake").rglob("*") if path.is_file() and b"secret" in path.read_bytes()]


def test_row_numbers_do_not_tie_two_annotators_files_together(platform, take):
    take()
    for name in ("ana", "bo"):
        platform.label("k1", f"id,start_s,end_s,text,annotator,result\n1,0,1,as {name} saw it,{name},ok\n")
    platform.label(
        "k1",
        [{"id": 1, "start_s": 0, "end_s": 2, "text": "mended", "annotator": "bo", "result": "ok"}],
        name="other.json",
    )
    platform.label("k1", "id,start_s,end_s,text,annotator\n1,0,1.5,mended,ana\n")
    assert [(each.annotator, each.text) for each in platform.labels("k1")] == [
        ("bo", "as bo saw it"),
        ("ana", "mended"),
        ("bo", "mended"),
    ]


def test_a_file_that_says_less_does_not_make_hindsight_an_input(platform, take):
    take()
    for options in ({"hindsight": True}, {}, {"annotator": "ana"}):
        platform.label("k1", "layer,start_s,end_s,text\ntask,0,4,Drop it\n", **options)
        assert [(each.role, each.hindsight) for each in platform.labels("k1")] == [("target", True)]


def test_a_listing_can_clear_a_cell_and_settle_a_split_but_not_copy_an_id(egodata, platform, take, tmp_path):
    take()
    platform.guideline(1, ontology={"event": ["move"]})
    platform.label("k1", file := "start_s,end_s,text,hand,model\n0,1,move,left,net\n")
    platform.guideline(2, ontology={"event": ["lift", "carry"]}, changes=[{"split": "move", "to": ["lift", "carry"]}])
    assert not platform.label("k1", file + "\n").captures["k1"].added
    egodata("labels", "list", "--csv", path := tmp_path / "all.csv")
    head, row = path.read_text().replace('"move"', '"lift"').replace('"left"', "").splitlines()
    assert "is on 2 rows" in platform.label(None, f"{head}\n{row}\n{row}").faults[0]
    assert not platform.label(None, f"{head}\n{row}").faults
    (each,) = platform.standings("k1")
    assert (each.status, each.label.text, each.label.hand, each.label.origin) == (
        "unreviewed",
        "lift",
        None,
        "human_label",
    )


def test_a_later_export_of_a_cvat_task_takes_the_place_of_the_earlier(platform, take, samples):
    take()
    text = (samples / "labels/cvat_video.xml").read_text()
    platform.label("k1", text, name="monday.xml")
    tally = platform.label("k1", text.replace('xtl="3.00"', 'xtl="5.00"'), name="tuesday.xml").captures["k1"]
    assert (tally.added, tally.retracted, len(platform.labels("k1"))) == (1, 1, 3)


def test_a_damaged_cue_or_character_is_named_and_spoils_no_other(platform, take):
    take()
    cues = "1\n00:00:00,000 --> 00:00:01,000\none\n\n2\n00:00:01,000 - 00:00:02,000\ntwo\n"
    assert "line 6" in platform.label("k1", cues).faults[0]
    assert "line 1" in platform.label("k1", '{"start_s": 1, "text": "a\\ud83d"}').faults[0]
    assert [each.text for each in platform.labels("k1")] == ["one"]
