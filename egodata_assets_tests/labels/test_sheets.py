"""Sheets of moments, and the columns that a sheet has besides."""

import json

import pytest

from egodata_assets.core.errors import BadDataError
from egodata_assets.sources.labels import read_labels
from egodata_assets_tests.core.test_workbooks import workbook


@pytest.mark.parametrize(
    "data",
    [
        b"start_s,text,end_effector\n1.5,slip,left\n",
        b"Day 2\nText;Start (s)\nslip;1,5\n",
        workbook([["start_s", "text"], [1.5, "slip"]]),
    ],
    ids=["commas", "semicolons", "workbook"],
)
def test_a_sheet_of_moments_needs_no_end(data):
    found = read_labels("a", data)
    assert ([(each.start, each.end, each.fields["text"]) for each in found.drafts], found.faults) == (
        [(1.5, 1.5, "slip")],
        [],
    )


@pytest.mark.parametrize("heading", ["End", "stop_s", "End time (s)", "duration_s", "endTime"])
def test_ends_under_another_heading_are_not_taken_for_moments(heading):
    for text in (f"start_s,{heading},text\n1,2,opens\n", json.dumps({"start_s": 1, heading: 2, "text": "opens"})):
        with pytest.raises(BadDataError, match="no `end_s`, so each label would be a moment"):
            read_labels("a", text.encode())


def test_a_correction_with_no_column_of_ends_keeps_the_labels_end(platform, take):
    take(seconds=1)
    platform.label("k1", "start_s,end_s,text\n0.25,0.75,opens\n")
    (label,) = platform.labels("k1")

    platform.label("k1", f"id,start_s,text\n{label.id},0.25,closes\n,0.5,slip\n", "more.csv")

    spans = sorted((each.text, each.layer, each.end_ns - each.start_ns) for each in platform.labels("k1"))
    assert spans == [("closes", "subtask", 500_000_000), ("slip", "event", 0)]


def test_an_end_that_is_a_formula_with_no_value_makes_no_moment():
    found = read_labels("a", workbook([["start_s", "end_s", "text"], [1, "=A2+1", "opens"], [3, 4, "stirs"]]))
    assert [each.fields["text"] for each in found.drafts] == ["stirs"]
    assert found.faults[0].startswith("a, line 2: `end_s` is a formula with no stored value")


EGO4D = {"narration_pass_1": {"narrations": [{"timestamp_sec": 1, "narration_text": "a", "annotation_uid": "x"}]}}
REGION = {"type": "timelinelabels", "value": {"ranges": [{"start": 1, "end": 2}]}, "meta": {"text": ["unsure"]}}


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("start_s,,text\n1,unsure,slip\n", "the columns with no heading: `2`"),
        ("start_s,text,status\n1,slip,draft\n", "only egodata sets: `status`"),
        ("start_timestamp,stop_timestamp,narration,participant_id\n0:01,0:02,a,P1\n", "`participant_id`"),
        (json.dumps(EGO4D), "`annotation_uid`"),
        (json.dumps({"data": {"fps": 30}, "annotations": [{"result": [REGION]}]}), "the `meta` of regions"),
        ("WEBVTT\n\n00:01.000 --> 00:02.000\n<v Ana>Hello\n", "speaker's name"),
    ],
)
def test_what_is_not_kept_is_named(text, said):
    found = read_labels("a", text.encode())
    assert (len(found.drafts), [said in remark for remark in found.remarks]) == (1, [True])
