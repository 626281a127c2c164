import os

import dagster as dg
import pytest

from egodata_assets.core.lake import open_lake
from egodata_assets.curation.scoring import measures, scores
from egodata_assets.operations import rights
from egodata_assets.operations.scores import rank
from egodata_assets.pipeline.run import user_programs
from egodata_assets_tests import factories as make
from egodata_assets_tests.defs.running import execute
from egodata_assets_tests.integrity.conftest import flip
from egodata_assets_tests.ranking.conftest import BAD, EPISODES

pytestmark = pytest.mark.usefixtures("captures", "without_runs")


def tables(home):
    return sorted((home / "lake/catalog/scores").glob("*/*.parquet"))


def by_capture(entries):
    return {entry["capture"]: entry for entry in entries}


def test_the_bad_episode_comes_first_with_a_reason_and_a_moment(captures, egodata):
    entries = egodata("score", "--json").json

    assert (len(entries), entries[0]["capture"]) == (EPISODES, captures[BAD])
    assert list(entries[0])[:4] == ["episode", "capture", "score", "reasons"]
    assert list(entries[0]["reasons"][0]) == ["measure", "value", "at_s", "message"]
    listed = [entry["score"] for entry in entries]
    assert listed == sorted(listed) and listed[0] >= 0 and listed[-1] <= 1
    printed = egodata("score").out
    assert max(map(len, printed.splitlines())) <= 100
    assert f"egodata view {entries[0]['episode']}" in printed


def test_where_changes_no_score(captures, egodata):
    (alone,) = egodata("score", "--where", f"id={captures[BAD]}", "--where", "task=Reach", "--json").json
    assert (alone, alone["peers"]) == (egodata("score", "--json").json[0], EPISODES - 1)


def test_a_rerun_reads_the_stored_table_until_the_method_changes(egodata, monkeypatch, home):
    first = egodata("score", "--json").json
    with monkeypatch.context() as patch:
        patch.setattr(scores, "score_demonstrations", lambda *_: pytest.fail("it was scored again"))
        assert egodata("score", "--json").json == first
    monkeypatch.setattr(measures, "VERSION", measures.VERSION + 1)
    egodata("score")
    assert len(tables(home)) == 2


def test_a_withdrawal_counts_before_any_run(captures, lake):
    rank(lake, {})
    decision = rights.make_decision("withdraw", "all", by="Ana", why="she asked")
    rights.decide(lake, "capture", captures[0], decision, process=lambda _: None)

    *others, last = rank(lake, {}).table.to_dicts()

    assert (last["id"], last["score"], last["unscored"]) == (captures[0], None, "withdrawn")
    assert {row["peers"] for row in others} == {EPISODES - 2}


def test_an_episode_that_a_reviewer_rejected_shapes_no_score(captures, platform):
    episode, policy = platform.judge(captures[0]).episodes[0].id, user_programs().get("teleop").review
    platform.desk(captures[0]).grade(episode, {"task_fidelity": "bad"}, policy, "all")
    platform.judge(captures[0])

    *others, last = rank(platform.lake, {}).table.to_dicts()

    assert (last["episode"], last["unscored"], others[0]["peers"]) == (episode, "rejected", EPISODES - 2)


def test_a_dropped_episode_is_listed_last_and_shapes_no_score_until_it_is_restored(egodata):
    before = egodata("score", "--json").json
    egodata("drop", before[0]["episode"], "--why", "it went the wrong way")

    *others, last = egodata("score", "--json").json

    assert (last["episode"], last["score"], last["unscored"]) == (before[0]["episode"], None, "dropped")
    assert {entry["peers"] for entry in others} == {EPISODES - 2}
    egodata("restore", last["episode"], "--why", "a rare way to do it")
    assert egodata("score", "--json").json == before


def test_a_trimmed_episode_is_scored_within_its_new_bounds(captures, platform):
    before = rank(platform.lake, {"id": captures[BAD]}).table.row(0, named=True)
    platform.amend(captures[BAD], {"episodes.0.start_s": "4.9"})
    after = rank(platform.lake, {"id": captures[BAD]}).table.row(0, named=True)
    assert after["measures"] != before["measures"]
    assert all(reason["at_s"] >= 4.9 for reason in after["reasons"])


def test_two_programs_are_not_compared(captures, platform):
    platform.program("lab", extends="teleop")
    platform.amend(captures[0], {"program": "lab"})
    peers = dict(rank(platform.lake, {}).table.select("id", "peers").iter_rows())
    assert (peers[captures[0]], peers[captures[1]]) == (0, EPISODES - 2)


def test_video_alone_is_listed_last_with_no_score(platform, egodata, tmp_path):
    video = platform.ingest(make.capture_folder(tmp_path / "take", {"task": "Walk"}))
    last = egodata("score", "--json").json[-1]
    assert (last["capture"], last["score"], last["reasons"]) == (video.id, None, [])
    assert last["measures"] == dict.fromkeys(measures.MEASURES)


def test_sql_show_and_the_report_have_scores_though_score_never_ran(captures, egodata, tmp_path, home):
    (worst,) = egodata("query", "SELECT * FROM scores ORDER BY score LIMIT 1", "--json").json
    assert not tables(home)
    (shown,) = egodata("show", captures[BAD], "--json").json["scores"]
    assert len(tables(home)) == 1  # so that the next `show` need not score again
    summary = egodata("report", "--out", tmp_path / "report", "--json").json["programs"][0]["scores"]

    assert worst["capture"] == summary["worst"][0]["capture"] == captures[BAD]
    assert {name: worst[name] for name in measures.MEASURES} == shown["measures"]
    assert sum(summary["histogram"]) == EPISODES
    assert shown["episode"] in (tmp_path / "report/report.html").read_text()


def test_the_asset_stores_the_scores(captures, home):
    result = execute(dg.DagsterInstance.ephemeral(), "refresh_reports", asset_selection=[dg.AssetKey("scores")])
    (event,) = result.asset_materializations_for_node("scores")
    assert (event.metadata["dagster/row_count"].value, len(tables(home))) == (EPISODES, 1)
    assert event.metadata["worst"].records[0].data["capture"] == captures[BAD]


def test_erasure_removes_the_scores_that_the_capture_shaped(captures, egodata, home):
    egodata("score")
    egodata("erase", "--capture", captures[0], "--why", "asked", "--yes", "--shared", "keep")
    assert not tables(home)
    assert captures[0] not in by_capture(egodata("score", "--json").json)


def test_a_damaged_table_is_never_shown_and_fsck_discards_it(egodata, home):
    first = egodata("score", "--json").json
    flip(tables(home)[0])
    assert egodata("score", "--json").json == first
    assert tables(home)[0].name in egodata("fsck", "--json", status=1).out
    egodata("fsck", "--repair")
    assert not tables(home)


def test_gc_removes_only_a_superseded_table(captures, egodata, platform, home):
    egodata("score")
    (old,) = tables(home)
    platform.amend(captures[0], {"contributor": "Ana"})
    egodata("score")
    (new,) = set(tables(home)) - {old}
    os.utime(old, (1, 1)), os.utime(new, (2, 2))
    egodata("gc", "--remove")
    assert tables(home) == [new]


def test_a_damaged_view_is_named(captures, egodata, home):
    flip(next((home / "lake/working" / captures[0]).rglob("steps.parquet")))
    assert "steps.parquet is missing or damaged. Run `egodata fsck" in egodata("score", status=1).err


@pytest.mark.slow
def test_a_bucket_gives_the_scores_that_a_folder_does(lake, bucket, home):
    bucket.upload(home / "lake", "lake")
    with open_lake(bucket.url("lake")) as remote:
        assert rank(remote, {}).table.equals(rank(lake, {}).table)
