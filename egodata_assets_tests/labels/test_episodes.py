import json
import re

import numpy as np
import polars as pl
import pytest

from egodata_assets.capture import rights
from egodata_assets.capture.privacy.review import Reviewer
from egodata_assets.core.errors import EgodataError
from egodata_assets.core.records.base import now
from egodata_assets.core.records.rights import RightsDecision
from egodata_assets.core.records.time import Interval
from egodata_assets.release import approval
from egodata_assets.release.versions import ReleaseName
from egodata_assets_tests import factories as make
from egodata_assets_tests.privacy.lakes import contents_of
from egodata_assets_tests.privacy.test_redaction import spoken_between_two_tones

pytestmark = pytest.mark.usefixtures("without_runs")


def frames(state):
    return [(e.id, e.first_step, e.first_step + e.steps, e.outcome) for e in state.episodes]


def attempt(start_s, end_s, text="attempt", **more):
    return {"layer": "episode", "start_s": start_s, "end_s": end_s, "text": text} | more


def check(state, name):
    return next(each for each in state.checks if each.name == name)


def test_an_episode_keeps_its_retry_its_end_and_its_moments_to_the_export(egodata, platform, take):
    first = {"id": "a", "start_s": 0, "end_s": 2, "outcome": "failure", "terminal_state": "cup on floor"}
    second = {"start_s": 2, "end_s": 4, "outcome": "success", "retries": "a", "objects": ["cup"], "takeover": 3}
    take(episodes=json.dumps([first | {"failure_onset": {"at_s": 1.5, "reason": "slip"}}, second]), environment="lab")
    platform.label("k1", [{"layer": "event", "start_s": 3.5, "text": "Recovery", "reason": "regrasped"}])
    failed, retry = egodata("show", "k1", "--json").json["episodes"]
    assert (failed["terminal_state"], failed["moments"]) == (
        "cup on floor",
        [{"kind": "failure_onset", "at_s": 1.5, "reason": "slip"}],
    )
    assert (retry["retries"], retry["objects"], retry["environment"], retry["embodiment"]) == (
        "k1.a",
        ["cup"],
        "lab",
        "human",
    )
    rows = pl.read_parquet(platform.folder(platform.build()) / "lerobot/train/meta/episode_ids.parquet")
    assert rows["retries"].to_list() == [None, "k1.a"]
    assert [(m["kind"], m["reason"]) for m in rows["moments"][1]] == [("takeover", None), ("recovery", "regrasped")]
    assert "not another episode" in platform.amend("k1", {"episodes.1.retries": "b"}).reason


def test_labels_move_bounds_and_ids_stay(platform, take, forbid_decoding):
    take(episodes="[{start_s: 0, end_s: 1, outcome: failure}, {start_s: 1, end_s: 2, outcome: success}]")
    forbid_decoding()
    platform.label("k1", [attempt(3, 4, "interrupted"), attempt(0.9, 2.2)])
    assert frames(platform.judge("k1")) == [
        ("k1.000", 0, 30, "failure"),
        ("k1.001", 27, 66, "success"),
        ("k1.new000", 90, 120, "interrupted"),
    ]
    platform.desk("k1").accept(platform.labels("k1")[1].id, start_ns=2_500_000_000)
    assert frames(platform.judge("k1"))[2] == ("k1.new000", 75, 120, "interrupted")
    platform.desk("k1").retract([each.id for each in platform.labels("k1")])
    assert frames(platform.judge("k1")) == [("k1.000", 0, 30, "failure"), ("k1.001", 30, 60, "success")]


def test_a_take_with_a_local_fault_can_be_viewed_and_cut_and_is_judged_again(
    egodata, platform, take, tmp_path, forbid_decoding
):
    take.program(labels={"assist": ["bounds"]})
    state = take(pts=[*range(45), *range(75, 120)])
    assert (state.disposition, state.episodes) == ("repeat", ())
    assert len(egodata("labels", "export", tmp_path / "out", "--json").json["videos"]) == 1
    forbid_decoding()
    before, after = platform.standings("k1")
    assert (before.status, before.label.origin, before.label.end_ns <= 1.5e9 < 2.5e9 <= after.label.start_ns) == (
        "proposed",
        "estimate",
        True,
    )
    (shown,) = egodata("labels", "accept", "k1", before.label.id, after.label.id, "--json").json
    assert (shown["disposition"], [each["bounds_from"] for each in shown["episodes"]]) == ("repair", ["labels"] * 2)
    assert {(each["origin"], each["status"]) for each in shown["labels"]} == {("human_label", "accepted")}


def test_idle_stretches_propose_bounds_and_cut_nothing_until_accepted(platform, take, tmp_path):
    take.program(labels={"assist": ["bounds"], "idle_s": 1}, thresholds={"frozen_s": 99})
    scene = np.kron(np.random.default_rng(0).integers(30, 220, (12, 64, 3), np.uint8), np.ones((8, 8, 1), np.uint8))
    lefts = np.cumsum([2 * (45 <= n < 90 or 105 <= n < 120 or 180 <= n < 225) for n in range(270)])
    state = platform.ingest(
        make.video(tmp_path / "a.mp4", 270, draw=lambda n: scene[:, lefts[n] : lefts[n] + 128].copy()), id="k1"
    )
    proposed = platform.labels("k1")
    assert [edge / 1e9 for each in proposed for edge in (each.start_ns, each.end_ns)] == pytest.approx(
        [1.5, 4, 6, 7.5], abs=0.15
    )
    assert (frames(state), check(state, "episode_bounds").disposition) == (
        [("k1.000", 0, 270, "unknown")],
        "unverified",
    )
    assert check(state, "assisted_labels").disposition == "accept"
    platform.desk("k1").accept(proposed[1].id, outcome="success")
    assert [(e.bounds.start_ns, e.outcome) for e in platform.judge("k1").episodes] == [
        (proposed[1].start_ns, "success")
    ]


def test_engine_events_give_bounds(platform, tmp_path):
    platform.program("game", game={"episode_ends": {"death": "failure", "episode_end": "unknown"}})
    folder = make.game_session(tmp_path / "s", 90, events="events.jsonl")
    events = [
        (105, "episode_start", {"payload": {"task": "Reach the dock"}}),
        (119, "death", {}),
        (130, "episode_start", {}),
    ]
    events += [(150, "episode_start", {}), (150, "episode_end", {"outcome": "Success"})]
    make.write_rows(folder / "events.jsonl", [{"tick": tick, "event_type": name} | more for tick, name, more in events])
    state = platform.ingest(folder, id="s")
    assert frames(state) == [
        ("s.000", 5, 20, "failure"),
        ("s.001", 30, 50, "success"),
        ("s.002", 50, 90, "interrupted"),
    ]
    assert (state.episodes[0].task, state.episodes[0].terminal_state) == ("Reach the dock", "death")


def test_failures_are_routed_and_never_cloned_unasked(platform, tmp_path, proven):
    outcomes = [{"outcome": "success"}, {"outcome": "failure"}, {"outcome": "success", "recovery": 2.5}, {}]
    episodes = [{"start_s": n, "end_s": n + 1} | each for n, each in enumerate(outcomes)]
    platform.ingest(make.game_session(tmp_path / "s", 120, episodes=episodes), id="s")
    Reviewer(platform.lake, "s", "Rae", "chat").mark(
        "cut", Interval(start_ns=1_400_000_000, end_ns=1_500_000_000), None, None
    )
    platform.judge("s")

    def built(version, purpose="main"):
        return [each.id[2:] for each in proven(version, program="game", purpose=purpose).result.plan.episodes]

    failure = ["001.cut1", "001.cut2"]
    assert built("1") == ["000", "003"]
    assert (built("r", "recovery"), built("d", "diagnostic")) == (["002"], failure)
    assert built("e", "evaluator") == ["000", *failure, "002"]
    platform.label("s", [{"layer": "episode", "episode": "003", "text": "failure", "start_s": None}])
    with pytest.raises(EgodataError, match=r"excludes s\.003 from the main set"):
        approval.approve(platform.lake, ReleaseName("game", "1"), "Max")
    platform.program("game", routes={"failure": "main"})
    platform.judge("s")
    assert built("2") == ["000", *failure, "003"]


def test_labels_stay_out_of_a_release_once_annotate_is_withdrawn(platform, take):
    take()
    platform.label("k1", [attempt(0, 3, "secret task", outcome="failure", objects="secret", terminal_state="secret")])
    rights.decide_for_capture(
        platform.lake, "k1", RightsDecision(action="withdraw", rights=["annotate"], by="Rae", at=now())
    )
    platform.judge("k1")
    release = platform.build()
    assert not [name for name in release.files if name.startswith("labels/")]
    assert [(each.frames, each.outcome) for each in release.result.plan.episodes] == [(90, "failure")]
    assert not [name for name, data in contents_of(platform.folder(release)).items() if b"secret" in data]
    assert "the right `annotate` is missing" in release.result.plan.notes[-1]


def test_labels_of_an_earlier_upload_go_to_review(platform, take):
    take()
    platform.label("k1", [{"start_s": 0, "end_s": 1, "text": "reach"}])
    assert check(platform.judge("k1"), "labels_current").disposition == "accept"
    state = take()
    assert (state.annotation_approval, check(state, "labels_current").disposition, state.disposition) == (
        "needs_review",
        "quarantine",
        "accept",
    )


def with_table(folder, kind, columns, **stream):
    table = {"path": "t.csv", "clock": "head", "kind": kind, "time": {"column": "t", "unit": "s"}} | stream
    make.capture_folder(folder, {"id": "k1", "streams": {"head": "take.mp4", "table": table}}, frames=120)
    pl.DataFrame({"t": np.arange(200) / 50} | columns).write_csv(folder / "t.csv")
    return folder


def test_gripper_events_come_from_the_measured_state(platform, take, tmp_path):
    take.program(labels={"assist": ["gripper"]})
    noise = np.random.default_rng(0).normal(0, 0.0003, (2, 200))
    width = np.interp(np.arange(200) / 50, [1, 1.4, 3, 3.2], [0.08, 0.01, 0.01, 0.08]) + noise[0]
    platform.ingest(
        with_table(tmp_path / "c", "state", {"left_gripper_width": width, "right_gripper_width": 0.08 + noise[1]})
    )
    closes, opens = platform.labels("k1")
    assert [(e.text, e.hand, e.origin) for e in (closes, opens)] == [
        ("gripper closes", "left", "estimate"),
        ("gripper opens", "left", "estimate"),
    ]
    assert 1e9 <= closes.start_ns < closes.end_ns <= 1.4e9 and 3e9 <= opens.start_ns < opens.end_ns <= 3.2e9


@pytest.mark.parametrize(("column", "events"), [("gripper_travel", 1), ("gripper_qvel", 0)])
def test_a_grippers_speed_gives_no_events_and_its_travel_does(platform, take, tmp_path, column, events):
    take.program(labels={"assist": ["gripper"]})
    platform.ingest(with_table(tmp_path / "c", "state", {column: np.interp(np.arange(200) / 50, [1, 1.4], [80, 10])}))
    assert len(platform.labels("k1")) == events


def test_a_hand_that_tracking_lost_is_never_called_occluded(platform, take, tmp_path):
    take.program(labels={"assist": ["hands", "gripper"]})
    left = np.where((np.arange(200) >= 50) & (np.arange(200) < 75), -1, 0.9)
    state = platform.ingest(
        with_table(tmp_path / "c", "hands", {"left_confidence": left, "right_confidence": np.full(200, 0.5)})
    )
    assert [(e.hand, e.visibility, e.start_ns / 1e9, e.confidence) for e in platform.labels("k1")] == [
        ("left", "visible", 0, 0.9), ("right", "visible", 0, 0.5), ("left", "tracking_lost", 1, None),
        ("left", "visible", 1.5, 0.9),
    ]  # fmt: skip
    assert [c.disposition for c in state.checks if c.name == "assisted_labels"] == ["accept", "unverified"]


def test_arias_tracked_hands_are_out_of_view_of_a_crop_that_leaves_them_out(platform, take, samples):
    take.program(labels={"assist": ["hands"]})
    state = platform.ingest(samples / "aria/gen2_hands.vrs", id="k1")
    assert {(e.hand, e.visibility, e.method.settings["seen_by"]) for e in platform.labels("k1")} == {
        (side, "visible", "the main camera") for side in ("left", "right")
    }
    camera = next(each.name for each in state.streams if "rgb" in each.name)
    take.program(labels={"assist": ["hands"]}, export={"framing": {camera: {"crop": [0, 0, 64, 48]}}})
    assert {each.visibility for each in platform.labels("k1")} == {"out_of_view"}


def test_narration_is_written_down_only_where_somebody_speaks(
    platform, take, samples, tmp_path, monkeypatch, with_models
):
    folder, _ = spoken_between_two_tones(samples, tmp_path / "c")
    take.program(labels={"assist": ["narration"], "language": "en"})
    with monkeypatch.context() as without:
        without.delenv("EGODATA_SPEECH_MODEL")
        assert "could not be downloaded" in check(platform.ingest(folder), "assisted_labels").message
    (said,) = platform.labels("k1")
    assert (said.origin, said.kind, said.method.model) == ("estimate", "narration", "whisper-tiny")
    assert 1.5e9 < said.start_ns < 2.5e9 < 4.5e9 < said.end_ns < 5.5e9
    assert re.search("(4|four).*(5|five)", said.text.lower())  # the wearer counts aloud

    Reviewer(platform.lake, "k1", "Rae", "a name").mark(
        "mute", Interval(start_ns=3 * 10**9, end_ns=4 * 10**9), None, None
    )
    assert not platform.labels("k1")


FAILS_THEN_SUCCEEDS = [
    {"start_s": 0, "end_s": 1.5, "outcome": "failure"},
    {"start_s": 1.5, "end_s": 4, "outcome": "success"},
]


@pytest.mark.parametrize(
    ("stated", "rows", "courses"),
    [
        ([], [attempt(0, 4, "failure"), attempt(1, 2)], ["failure", "failure"]),
        ([], [attempt(0, 4, "success", annotator="a"), attempt(0, 4, "failure", annotator="b")], ["failure"]),
        ([], [attempt(0, 2, "Failed."), attempt(2, 4, "task succeeded")], ["failure", "success"]),
        (
            [],
            [attempt(0, 2), attempt(2, 4, "success"), {"start_s": 2, "text": "failure onset"}],
            ["failure", "success"],
        ),
        (FAILS_THEN_SUCCEEDS, [attempt(0, 4)], ["failure"]),
        (FAILS_THEN_SUCCEEDS, [attempt(0, 1.5, "success")], ["success", "success"]),
        (FAILS_THEN_SUCCEEDS, [attempt(1.5, 3), attempt(3, 4)], ["failure", "unknown", "unknown"]),
        ([{"start_s": 0, "end_s": 4, "failure_onset": 3.9}], [attempt(0, 3.8)], ["failure"]),
    ],
)
def test_no_new_bounds_or_wording_hide_a_failure(platform, take, stated, rows, courses):
    take(episodes=json.dumps(stated))
    assert not platform.label("k1", rows).faults
    assert [(each.course, each.task) for each in platform.judge("k1").episodes] == [(each, None) for each in courses]


def test_ids_outlast_a_corrected_file_and_go_to_the_likest_part(platform, take):
    take(), take("k2", episodes="[{start_s: 0, end_s: 4}]")
    for middle in (2, 2.1):
        platform.label("k1", [attempt(0, middle), attempt(middle, 4)], replace=True)
    platform.label("k1", [{"layer": "episode", "episode": 1, "text": "failure", "start_s": None}], name="more.json")
    platform.label("k2", [attempt(0, 0.5), attempt(0.5, 4)])
    assert frames(platform.judge("k1")) == [("k1.000", 0, 63, "unknown"), ("k1.001", 63, 120, "failure")]
    assert [each.id for each in platform.judge("k2").episodes] == ["k2.new000", "k2.000"]
