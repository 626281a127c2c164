"""A large lake plans from its stored facts, which must never be behind a decision."""

from datetime import timedelta

import polars as pl
import pytest

from benchmarks.scale_steps import requests
from egodata_assets import catalog
from egodata_assets.capture import attribution, ledger, rights
from egodata_assets.core.errors import StorageError
from egodata_assets.core.lake import parts
from egodata_assets.core.records.base import digest_of, now
from egodata_assets.core.records.release import ReleasedEpisode
from egodata_assets.core.records.rights import RightsDecision
from egodata_assets.core.records.row_tables import json_of
from egodata_assets.core.records.rows import Rows
from egodata_assets.core.records.timeline import View
from egodata_assets.maintenance.erasure import records
from egodata_assets.maintenance.erasure.traces import Traces
from egodata_assets.pipeline.run import CaptureRun, user_programs
from egodata_assets.release import plan_rows, pseudonyms
from egodata_assets.release.facts import table as facts
from egodata_assets.release.plan import make_plan
from egodata_assets_tests import factories as make
from egodata_assets_tests.privacy.lakes import contents_of


@pytest.fixture
def lake(platform, monkeypatch, tmp_path):
    platform.program(privacy={"redact": []}, export={"width": 64, "height": 48})
    for number, name in enumerate(("Ada Quist", "Bo Lindgren", "Cy Moreau")):
        video = make.video(tmp_path / f"{number}.mp4", 6, first=1000 * number)
        platform.ingest(video, id=f"k{number}", contributor=name, task="Hand the cup to Bo Lindgren")
    monkeypatch.setattr(facts, "FEWEST_STORED", 1)
    monkeypatch.setattr(facts, "FEWEST_REFRESHED", 1)
    catalog.update(platform.lake)
    facts.refresh(platform.lake)
    return platform.lake


def plan_of(lake):
    return make_plan(lake, user_programs(), "ego", "1", {}, {}).plan


def left_out(lake):
    return {each.capture: each.code for each in plan_of(lake).excluded}


def test_a_plan_opens_no_capture_and_is_what_the_records_give(lake, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(facts, "row_of_capture", lambda *_: pytest.fail("a capture was opened"))
        from_the_table = plan_of(lake)
        with requests() as asked:
            facts.refresh(lake)
    lake.purge(facts.STORED.folder)

    assert from_the_table.model_dump_json() == plan_of(lake).model_dump_json()
    assert (len(from_the_table.episodes), asked["PUT"]) == (3, 0)


def test_a_decision_whose_marker_was_lost_still_counts(lake):
    def withdraw(log):
        lake.append(log, RightsDecision(action="withdraw", rights="all", by="Robin", at=now()))

    withdraw(ledger.contributor_rights("Ada Quist"))
    assert left_out(lake) == {"k0": "rights"}
    withdraw(ledger.capture_rights("k2"))
    assert left_out(lake) == {"k0": "rights", "k2": "rights"}
    lake.append(ledger.capture_rights("k2"), RightsDecision(action="grant", rights="all", by="Robin", at=now()))
    withdraw(ledger.contributor_rights("bo-lindgren"))
    attribution.index_spelling(lake, "contributor", "bo-lindgren")
    assert left_out(lake) == {"k0": "rights", "k1": "rights"}


def test_a_right_that_ends_after_the_row_was_stored_keeps_the_capture_out(lake, monkeypatch):
    end = now() + timedelta(days=1)
    lake.append(
        ledger.capture_rights("k1"), RightsDecision(action="grant", rights="all", by="R", expires=end, at=now())
    )
    assert left_out(lake) == {}
    for module in (facts, rights):
        monkeypatch.setattr(module, "now", lambda: end)
    assert left_out(lake) == {"k1": "rights"}


def test_a_new_verdict_or_another_key_for_pseudonyms_outdates_the_row(lake, platform):
    before = plan_of(lake).pinned["k0"].pseudonyms
    platform.amend("k1", {"task": "Pour"})
    assert CaptureRun(lake, user_programs(), "k1").state.episodes[0].task == "Pour"
    lake.purge(pseudonyms.KEY)

    plan = plan_of(lake)

    assert plan.episodes.by_id["k1.000"].task == "Pour"
    assert plan.pinned["k0"].pseudonyms["contributor"] != before["contributor"]


@pytest.mark.usefixtures("without_runs")
def test_an_erased_person_is_in_no_stored_row(lake, platform, egodata):
    def places():
        tables = {path: data for path, data in contents_of(platform.home / "lake").items() if "catalog/" in str(path)}
        return [path for path, data in tables.items() if b"lindgren" in data.lower()]

    assert any("facts" in str(path) for path in places())
    egodata("erase", "--contributor", "Bo Lindgren", "--why", "asked", "--yes")

    rows = facts.STORED.read(lake, facts.STORED.revision(lake), facts.SCHEMA.names())
    assert "lindgren" not in rows.write_json().lower()
    assert list(plan_of(lake).pinned) == ["k0", "k2"]


def test_rows_give_the_records_and_the_digest_that_pydantic_and_json_do():
    texts = ['a "quoted" \\ back', "naïve 漢字 🙂", "line\nbreak\x7f\x01", "", "$1 {}"]
    records = [
        ReleasedEpisode(
            id=f"e{n}",
            capture="k",
            split="train",
            index=n,
            task=text,
            later_tasks={9: text, 10: "b"},
            outcome="success",
            first_step=0,
            frames=20,
            start_ns=-(2**62),
            objects=(text,),
            terminal_state=text or None,
            moments=[{"kind": "recovery", "at_ns": n, "reason": text}],
        )
        for n, text in enumerate(texts)
    ]
    rows = Rows.in_table(ReleasedEpisode, Rows.of(ReleasedEpisode, records).table)

    assert [record.model_dump_json() for record in rows] == [record.model_dump_json() for record in records]
    assert plan_rows.digest_of_plan("x", plan_rows.episodes_as_json(rows), None) == digest_of("x", records, None)
    older = rows.table.drop("objects", "review").filter(pl.col("index") == 0)
    assert ReleasedEpisode.model_validate_json(json_of(ReleasedEpisode, older)[0]).objects == ()


@pytest.mark.usefixtures("without_runs")
def test_rows_that_were_made_before_an_erasure_are_not_stored_after_it(lake, platform, egodata, monkeypatch, tmp_path):
    def rows_and_then_an_erasure(*arguments, rows=facts.Facts._rows):
        made = rows(*arguments)
        patch.undo()
        egodata("erase", "--capture", "k2", "--why", "asked", "--yes")
        return made

    lake.purge(facts.STORED.folder)
    with monkeypatch.context() as patch:
        patch.setattr(facts.Facts, "_rows", rows_and_then_an_erasure)
        facts.refresh(lake)

    assert not [path for path, data in contents_of(platform.home / "lake").items() if b"moreau" in data.lower()]
    platform.ingest(make.video(tmp_path / "other.mp4", 9, first=5000), id="k2", contributor="Di Okafor", task="Pour")
    assert plan_of(lake).episodes.by_id["k2.000"].task == "Pour"


def test_an_erasure_that_removes_a_row_from_a_part_uncovers_no_earlier_one(lake, platform, monkeypatch):
    monkeypatch.setattr(parts, "MOST_REWRITTEN_BYTES", 0)
    platform.amend("k0", {"task": "Wave at Eve Tanaka"})
    assert plan_of(lake) and facts.STORED.revision(lake).part

    records.scrub_facts(lake, ["k2"], Traces(people=("Eve Tanaka",)))

    assert facts.STORED.read(lake, facts.STORED.revision(lake), ["id"])["id"].to_list() == ["k1"]


def damage_view(platform, capture):
    path = platform.home / "lake" / platform.judge(capture).records["view"]
    path.chmod(0o644)
    path.write_text("{")


def test_a_damaged_record_stops_only_a_plan_that_would_take_its_capture(lake, platform):
    lake.append(ledger.capture_rights("k0"), RightsDecision(action="withdraw", rights="all", by="Robin", at=now()))
    damage_view(platform, "k0")
    assert left_out(lake) == {"k0": "rights"}

    lake.append(ledger.capture_rights("k0"), RightsDecision(action="grant", rights="all", by="Robin", at=now()))
    with pytest.raises(StorageError, match=r"working/k0/.* is damaged"):
        plan_of(lake)


@pytest.mark.usefixtures("without_runs")
def test_a_step_that_was_made_again_outdates_the_row(lake, platform, egodata):
    stored = facts.STORED.read(lake, last := facts.STORED.revision(lake), facts.SCHEMA.names())
    facts.STORED.update(lake, last, stored.filter(id="k0").with_columns(values=pl.lit("as another machine made them")))
    view = platform.judge("k0").records["view"]
    damage_view(platform, "k0")

    egodata("fsck", "--repair")

    assert plan_of(lake).pinned["k0"].values == digest_of(lake.pinned(view, View).result.content_digest, None)


def test_an_erasure_removes_the_rows_that_rest_on_its_captures_and_no_others(lake, platform, tmp_path):
    replay = {"id": "replay", "provenance": {"kind": "simulation", "counterfactual": {"of": "k1", "tick": 1}}}
    platform.ingest(make.capture_folder(tmp_path / "replay", replay, frames=6, first=7000))
    facts.refresh(lake)

    for captures, left in (((), ["k0", "k1", "k2", "replay"]), (("k1",), ["k0", "k2"])):
        records.scrub_facts(lake, captures, Traces())
        assert facts.STORED.read(lake, facts.STORED.revision(lake), ["id"])["id"].to_list() == left


def test_a_build_that_stays_unable_to_read_says_which_file(lake, platform, egodata):
    damage_view(platform, "k0")

    assert "working/k0/view" in egodata("release", "build", "ego", "1", status=1).err
