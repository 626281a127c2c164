"""Uploads, amendments, rights and programs over time."""

import hashlib
import shutil

import pytest

from egodata_assets import catalog
from egodata_assets.capture import ledger, rights
from egodata_assets.core.errors import BadDataError
from egodata_assets.core.records.base import now
from egodata_assets.core.records.rights import RightsDecision
from egodata_assets.core.records.state import CaptureState
from egodata_assets.pipeline.run import CaptureRun, user_programs
from egodata_assets.stages.clips import clips
from egodata_assets_tests import factories as make
from egodata_assets_tests.harness import stale


def verdicts(lake, capture):
    return [state.disposition for state in lake.history(ledger.states(capture), CaptureState)]


def decision(action, names):
    return RightsDecision(action=action, rights=names, by="tester", at=now())


def test_the_default_id_is_the_names_slug_and_eight_digits_of_its_identity(platform, tmp_path):
    path = make.video(tmp_path / "Café Take 1.MP4")
    before = path.read_bytes()
    assert platform.ingest(path).id == f"cafe-take-1-{hashlib.sha256(before).hexdigest()[:8]}"
    assert path.read_bytes() == before


def test_ingesting_the_same_thing_again_writes_nothing_and_undoes_no_amendment(platform, lake, tmp_path):
    capture = platform.ingest(make.video(tmp_path / "a.mp4"), task="first").id
    platform.amend(capture, {"task": "corrected"})
    before = lake.store.list()

    platform.receive(tmp_path / "a.mp4", task="first")

    assert lake.store.list() == before
    assert platform.judge(capture).manifest.task == "corrected"


def test_a_better_upload_lets_a_held_capture_go_on_and_the_old_one_cannot_displace_it(platform, lake, tmp_path):
    make.truncate(make.video(tmp_path / "bad.mp4"))
    for name in ("bad", "good", "bad"):
        platform.ingest(tmp_path / "bad.mp4" if name == "bad" else make.video(tmp_path / "good.mp4"), id="take")
    assert verdicts(lake, "take") == ["repeat", "accept"]
    assert len(lake.store.list("raw/objects")) == 2


@pytest.mark.parametrize("broken", ["id: take\ntask: [oops\n", "task: [oops\n", "id: ../x\n"])
def test_a_mended_manifest_is_not_a_duplicate_of_its_broken_self(platform, tmp_path, broken):
    assert platform.ingest(make.capture_folder(tmp_path / "c", broken)).disposition == "quarantine"
    (tmp_path / "c/capture.yaml").write_text("id: take\ntask: Pack\n")
    assert platform.ingest(tmp_path / "c").disposition == "accept"


def test_amendments_let_a_held_capture_go_on_and_decode_nothing(platform, lake, tmp_path, forbid_decoding):
    platform.program(required_metadata=["contributor"])
    manifest = {"streams": {"head": {"path": "take.mp4", "sha256": "0" * 64}}, "attempt": "second"}
    capture = platform.ingest(make.capture_folder(tmp_path / "c", manifest, pts=[*range(30), *range(60, 90)])).id
    forbid_decoding()

    platform.amend(capture, {"episodes": "[{start_s: 0, end_s: 1}, {start_s: 2, end_s: 3}]"})
    platform.amend(capture, {"contributor": "c-1", "attempt": "2"})
    state = platform.amend(
        capture, {"streams.head.sha256": hashlib.sha256((tmp_path / "c/take.mp4").read_bytes()).hexdigest()}
    )

    assert verdicts(lake, capture) == ["repeat", "quarantine", "quarantine", "repair"]
    assert [(episode.first_step, episode.steps) for episode in state.episodes] == [(0, 30), (60, 30)]


def test_an_episode_keeps_its_id_when_its_bounds_move(platform, tmp_path):
    before = platform.ingest(make.capture_folder(tmp_path / "c", {"episodes": [{"start_s": 0, "end_s": 0.5}]}))
    after = platform.amend(before.id, {"episodes.0.start_s": "0.1"})
    assert (after.episodes[0].id, after.episodes[0].first_step) == (before.episodes[0].id, 3)


@pytest.mark.parametrize(
    "values", [{"attempt": "soon"}, {"contributer": "x"}, {"streams.head.sha256": "xyz"}, {"episodes.4.end_s": "2"}]
)
def test_an_amendment_that_is_invalid_is_not_recorded(platform, lake, tmp_path, values):
    capture = platform.ingest(
        make.capture_folder(tmp_path / "c", {"episodes": [{"start_s": 0, "end_s": 1}]}), allow=False
    ).id
    with pytest.raises(BadDataError):
        platform.amend(capture, values)
    assert lake.store.list("decisions") == []


def test_a_threshold_that_goes_from_a_to_b_and_back_is_judged_each_time_without_decoding(
    platform, lake, tmp_path, forbid_decoding
):
    capture = platform.ingest(make.video(tmp_path / "a.mp4", pts=[*range(10), *range(18, 30)])).id
    forbid_decoding()
    assert stale(lake) == []
    for gap_s in (0.2, 0.5):
        platform.program(thresholds={"gap_s": gap_s})
        assert stale(lake) == [capture]
        platform.judge(capture)
    assert (verdicts(lake, capture), stale(lake)) == (["repair", "repeat", "repair"], [])


def test_a_new_version_of_a_stage_makes_captures_stale(platform, lake, tmp_path, monkeypatch):
    capture = platform.ingest(make.video(tmp_path / "a.mp4")).id
    monkeypatch.setitem(clips.outputs, "clip", 99)
    assert stale(lake) == [capture]


def test_a_slow_run_does_not_bury_a_decision_that_came_after_it_began(platform, lake, tmp_path):
    capture = platform.receive(make.video(tmp_path / "a.mp4"), task="old")
    slow = CaptureRun(lake, user_programs(), capture)
    platform.amend(capture, {"task": "new"})
    assert slow.state.manifest.task == ledger.current_state(lake, capture)[1].manifest.task == "new"


def test_a_decision_during_a_run_stays_pending(platform, lake, tmp_path):
    capture = platform.receive(make.video(tmp_path / "a.mp4"))
    run = CaptureRun(lake, user_programs(), capture)
    platform.receive(tmp_path / "a.mp4", task="later")
    assert run.state.manifest.task is None
    assert stale(lake) == [capture]


def test_the_catalog_is_the_same_from_snapshots_from_markers_and_from_nothing(platform, lake, home, tmp_path):
    platform.ingest(make.video(tmp_path / "a.mp4"), id="a")
    assert catalog.snapshot(lake)[0] == 1
    platform.ingest(make.truncate(make.video(tmp_path / "b.mp4")), id="b")
    from_markers = catalog.read(lake)
    assert from_markers.select("id", "disposition").rows() == [("a", "accept"), ("b", "repeat")]
    assert [catalog.snapshot(lake)[0] for _ in range(2)] == [2, 2]
    assert lake.markers("changed") == {}
    assert catalog.read(lake).equals(from_markers)
    shutil.rmtree(home / "lake/catalog")
    assert catalog.read(lake).equals(from_markers)


def test_a_right_that_was_not_granted_is_absent_and_the_blocker_says_how_to_grant_it(platform, lake, tmp_path):
    state = platform.ingest(
        make.capture_folder(tmp_path / "c", {"id": "c", "rights": ["record", "retain"]}), allow=False
    )
    assert state.disposition == "accept"
    assert state.eligibility.blockers == (
        "the right to deliver was not granted. With consent, run: egodata rights grant --capture c deliver",
    )
    rights.decide_for_capture(lake, "c", decision("grant", "deliver"))
    assert platform.judge("c").eligibility.eligible


def test_no_upload_restores_a_withdrawn_right_and_only_a_grant_does(platform, lake, tmp_path):
    platform.ingest(make.video(tmp_path / "a.mp4"), id="a")
    rights.decide_for_capture(lake, "a", decision("withdraw", "deliver"))
    assert not platform.ingest(tmp_path / "a.mp4", id="a").eligibility.eligible
    assert not platform.ingest(
        make.capture_folder(tmp_path / "c", {"id": "a", "rights": "all"}, first=50)
    ).eligibility.eligible
    rights.decide_for_capture(lake, "a", decision("grant", "deliver"))
    assert platform.judge("a").eligibility.eligible


def test_a_contributors_withdrawal_holds_for_later_captures_and_over_a_captures_grant(platform, lake, tmp_path):
    rights.decide_for_many(lake, ledger.contributor_rights("RENE\u0301"), [], decision("withdraw", "all"))
    platform.ingest(make.video(tmp_path / "a.mp4"), id="a", contributor="rené")
    rights.decide_for_capture(lake, "a", decision("grant", "all"))
    assert platform.judge("a").eligibility.held == ()
    assert platform.ingest(make.video(tmp_path / "b.mp4", first=50), contributor="c-015").eligibility.eligible


def test_a_better_copy_of_the_video_keeps_the_manifests_word_and_its_contributors_withdrawal(platform, lake, tmp_path):
    manifest = {"id": "k", "contributor": "c1", "episodes": [{"start_s": 0, "end_s": 0.5, "outcome": "failure"}]}
    make.truncate(make.capture_folder(tmp_path / "c", manifest) / "take.mp4")
    platform.ingest(tmp_path / "c")
    platform.amend("k", {"streams.head.sha256": "0" * 64})
    rights.decide_for_many(lake, ledger.contributor_rights("c1"), ["k"], decision("withdraw", "all"))

    state = platform.ingest(make.video(tmp_path / "better.mp4"), id="k")

    assert (state.disposition, state.episodes[0].steps, state.episodes[0].outcome) == ("accept", 15, "failure")
    assert not state.eligibility.eligible
    assert not platform.amend("k", {"contributor": ""}).eligibility.eligible


def test_a_studios_own_keys_and_an_index_above_its_sessions_do_no_harm(platform, lake, tmp_path):
    make.game_session(tmp_path / "all/s", camera="first_person", episodes=3, events="none", build={"id": 7})
    (tmp_path / "all/index.json").write_text('{"sessions": [{"master_clock": "engine_tick"}]}')
    state = platform.ingest(tmp_path / "all")
    assert (state.id[:2], state.disposition, state.manifest.plain()["camera"]) == ("s-", "accept", "first_person")


def test_a_better_copy_of_a_sessions_video_keeps_its_logs(platform, tmp_path):
    whole = shutil.copyfile(make.game_session(tmp_path / "s") / "obs.mp4", tmp_path / "whole.mp4")
    make.truncate(tmp_path / "s/obs.mp4")
    assert platform.ingest(tmp_path / "s", id="s").disposition == "repeat"
    state = platform.ingest(whole, id="s")
    assert (state.disposition, state.program, list(state.layout.features)) == ("accept", "game", ["action"])


def test_a_file_that_went_under_the_wrong_id_can_have_its_own_and_a_good_upload_can_come_back(platform, tmp_path):
    platform.ingest(make.video(tmp_path / "b.mp4", first=50), id="a")
    platform.ingest(make.video(tmp_path / "a.mp4"), id="a")
    assert platform.ingest(tmp_path / "b.mp4", id="b").disposition == "accept"
    assert platform.ingest(make.truncate(make.video(tmp_path / "cut.mp4")), id="a").disposition == "repeat"
    assert platform.ingest(tmp_path / "a.mp4", id="a").disposition == "accept"


def test_an_amendment_to_the_second_episode_does_not_pass_to_another(platform, tmp_path):
    bounds = [{"start_s": n / 4, "end_s": (n + 1) / 4} for n in range(3)]
    platform.ingest(make.capture_folder(tmp_path / "c", {"id": "c", "episodes": bounds[1:]}))
    assert platform.amend("c", {"episodes.1.task": "B"}).episodes[1].task == "B"
    state = platform.ingest(make.capture_folder(tmp_path / "c", {"id": "c", "episodes": bounds}))
    assert state.episodes[1].task is None


def test_master_names_a_clock_and_not_the_camera_to_export(platform, tmp_path):
    make.video(tmp_path / "c/wrist.mp4", first=500)
    streams = {"head": "take.mp4", "wrist": {"path": "wrist.mp4", "clock": "head"}}
    platform.ingest(make.capture_folder(tmp_path / "c", {"streams": streams, "master": "wrist"}))
    assert make.read_stamp(platform.load(platform.build())[3]["observation.images.head"]) == 3
