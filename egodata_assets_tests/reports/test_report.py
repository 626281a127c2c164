"""The re-capture list, a release's six questions, and the page that holds them."""

import csv
import json
import re
from datetime import timedelta
from pathlib import Path

import pytest

from egodata_assets.core.records.checks import Disposition, Family
from egodata_assets.maintenance.erasure import removal
from egodata_assets.maintenance.erasure.scope import scope_of
from egodata_assets.pipeline.run import user_programs
from egodata_assets.reports import capture_evidence, pages, recapture, stored
from egodata_assets.reports.funnel import Funnel
from egodata_assets.reports.report import make_report
from egodata_assets.stages import all_gates
from egodata_assets_tests import factories as make
from egodata_assets_tests.capture.test_sync import two_gyros

pytestmark = pytest.mark.usefixtures("without_runs")

HOSTILE = '=1+1<img src=x onerror="document.title=1">'


def test_every_gate_that_asks_for_a_repeat_has_plain_words():
    gates = [each for each in all_gates() if each.family not in (Family.PRIVACY, Family.ANNOTATION)]
    assert {each.name for each in gates if each.otherwise is Disposition.REPEAT} <= recapture.GATE_ADVICE.keys()
    assert recapture.GATE_ADVICE.keys() <= {each.name for each in gates}


def test_the_recapture_list_says_what_to_record_again_until_it_was_or_its_contributor_withdrew(
    platform, played, grade, report, egodata
):
    def listed():
        return {each["episode"] or each["capture"]: each for each in report()["recapture"]}

    platform.ingest(played("a", contributor="Ana"))
    platform.ingest(make.truncate(played("b", contributor="Ana") / "obs.mp4").parent)
    platform.ingest(played("c", (0, 1), (1, 2), gap=range(40, 45), contributor="Bo"))
    grade("c.000", critical_action_visible="bad")

    first = listed()
    platform.ingest(played("d", contributor="Ana"), retake_of="b")
    after_a_retake = listed()
    egodata("rights", "withdraw", "--contributor", "Bo", "all")

    assert {name: (each["contributor"], each["what_happened"]) for name, each in first.items()} == {
        "b": ("Ana", "The file is cut short or damaged."),
        "c.000": ("Bo", "The key moment is out of the picture. See 0:00 to 0:01."),
        "c.001": ("Bo", "Some of the controls were not saved. See 0:01 to 0:02."),
    }
    assert (after_a_retake.keys(), listed()) == ({"c.000", "c.001"}, {})


def test_each_acceptance_question_is_unverified_until_there_is_evidence_either_way(
    platform, played, proven, grade, report, feedback, lake, tmp_path
):
    def answers(version="1"):
        return [each["answer"] for each in report("game", version, "--no-pictures")["releases"][0]["answers"]]

    def trials(wins, losses, stated="closed_loop: true\nindependent: true\nepisodes: train"):
        rows = ["{outcome: success}"] * wins + ["{outcome: failure, failure: slip, task: Dock}"] * losses
        feedback(f"release: game@1\n{stated}\ntrials: [{', '.join(rows)}]")
        return answers()[4:]

    platform.ingest(played("a"))
    platform.program("game", acceptance={"success_rate": 0.7})
    platform.judge("a")
    platform.export("game", "0")
    proven("1", "game")

    assert answers("0") == ["unverified"] * 6
    assert answers()[3] == "yes"
    grade("a.000")
    assert answers()[0] == "yes"
    grade("a.000", occlusion="bad")
    assert answers()[0] == "no"
    assert trials(38, 2) == ["yes", "yes"]
    assert trials(8, 2) == ["unverified", "yes"]
    assert trials(15, 25) == ["no", "yes"]
    assert trials(38, 2, "closed_loop: true") == ["unverified", "unverified"]
    assert trials(38, 2, "closed_loop: true\nindependent: true") == ["unverified", "unverified"]
    feedback("release: game@1\nepisodes: train\ntrials: [{outcome: interrupted}]")
    assert answers()[5] == "unverified"
    assert "The trials state no conditions" in (tmp_path / "report/report.html").read_text()
    lake.store.delete(lake.store.list("raw/objects")[0].key)
    assert answers()[5] == "no"


def test_disagreements_count_only_where_two_people_labelled(platform, played, proven, report):
    def answer(version):
        proven(version, "game")
        return report("game", version, "--no-pictures")["releases"][0]["answers"][2]["answer"]

    platform.ingest(played("a"))
    platform.label("a", "start_s,end_s,text,layer\n0,1,reach,subtask\n", "one.csv", annotator="Ana")
    alone = answer("1")
    platform.label("a", "start_s,end_s,text,layer\n0,1,reach,subtask\n", "two.csv", annotator="Bo")
    agreed = answer("2")
    platform.label("a", "start_s,end_s,text,layer\n0,1,pour,subtask\n", "three.csv", annotator="Cy")
    assert (alone, agreed, answer("3")) == ("unverified", "yes", "no")


def test_time_is_within_tolerance_only_where_it_was_measured(platform, played, proven, report, tmp_path):
    features = {"observation.state": {"stream": "imu"}}
    platform.program("teleop", predicts=[], export={"fps": 10, "features": features})
    platform.ingest(two_gyros(tmp_path / "gyros", 20))
    platform.ingest(played("a"))
    proven("1", "game"), proven("1", "teleop")

    found = {each["release"]: each["answers"][1]["evidence"] for each in report("--no-pictures")["releases"]}

    assert {name: [each["answer"] for each in own] for name, own in found.items()} == {
        "game@1": ["unverified", "unverified"],
        "teleop@1": ["yes", "unverified"],
    }


def test_chromium_opens_the_report_which_fetches_nothing_and_keeps_text_as_text(
    platform, played, approved, report, page, tmp_path
):
    keys = dict.fromkeys(("contributor", "device", "task", "lighting"), HOSTILE)
    platform.ingest(played("a", **keys))
    platform.ingest(played("b", gap=range(20, 25), **keys))
    make.edit_lines(played("c") / "actions.jsonl", lambda rows: [*rows, rows[3].replace("[", "[1")])
    platform.ingest(tmp_path / "c")
    approved("1")
    found, fetched = report(), []
    page.on("request", lambda request: fetched.append(request.url))

    page.goto(f"file://{found['path']}")

    assert [url for url in fetched if not url.startswith("data:")] == [f"file://{found['path']}"]
    assert page.locator(".figure b").first.inner_text() == "1 of 3"
    assert page.locator(".stages tr td:nth-child(3)").all_inner_texts() == [*"331111", "unknown"]
    assert page.locator("#recapture h3").inner_text() == HOSTILE
    assert (page.title(), page.locator(".answers tr").count()) == ("egodata report", 7)
    for kind, name in (("accepted", "a.000"), ("rejected", "b"), ("ambiguous", "c")):
        assert page.locator(f".examples.{kind} b").all_inner_texts() == [name]
    assert page.locator(".examples.accepted img").evaluate("picture => picture.naturalWidth") > 100
    assert json.loads((tmp_path / "report/report.json").read_text())["funnel"] == found["funnel"]
    for path in (tmp_path / "report").glob("*.csv"):
        with path.open(encoding="utf-8-sig") as file:
            assert not [cell for row in csv.reader(file) for cell in row if cell.startswith("=")], path


def test_an_example_has_no_picture_once_its_rights_are_gone(platform, played, approved, report, egodata, tmp_path):
    def pictures():
        report()
        return len(re.findall('<img src="data:', (tmp_path / "report/report.html").read_text()))

    platform.ingest(played("a"))
    approved("1")
    before = pictures()
    egodata("rights", "withdraw", "--capture", "a", "all")
    assert (before, pictures()) == (1, 0)


def test_the_lake_keeps_one_report_and_erasure_takes_it(platform, played, lake):
    def keep():
        stored.store_report(lake, make_report(Funnel(lake, user_programs())))
        return [each for each in lake.store.list(stored.FOLDER) if b"Ana Ruiz" in lake.store.read(each.key)]

    platform.ingest(played("a", contributor="Ana Ruiz"))
    assert len(keep()) == len(keep()) > 0

    removal.erase(lake, scope_of(lake, ["a"], "Ana Ruiz", "ask", "Lee", "asked"))

    assert (lake.store.list(stored.FOLDER), keep()) == ([], [])


def test_a_large_versions_captures_are_read_again_only_after_a_change_or_a_week(
    platform, played, grade, report, lake, egodata, monkeypatch
):
    def answers():
        read.clear()
        found = report("--no-pictures")["releases"][0]["answers"]
        return found[0]["evidence"][1]["finding"].partition("” ")[2], found[5]["evidence"][0]["answer"], read[:]

    read, row_of = [], capture_evidence._row
    monkeypatch.setattr(capture_evidence, "MOST_READ_AFRESH", 1)
    monkeypatch.setattr(capture_evidence, "_row", lambda *given: read.append(given[2][0]) or row_of(*given))
    platform.ingest(played("a"))
    platform.ingest(played("b"))
    platform.export("game", "1")

    assert answers() == ("Reviewed in 0 of 2 episodes.", "yes", ["a", "b"])
    assert answers()[2] == []
    grade("b.000", occlusion="minor")
    assert answers() == ("Reviewed in 1 of 2 episodes, 1 minor.", "yes", ["b"])
    assert len(lake.store.list(capture_evidence.FOLDER)) == 1
    assert egodata("fsck", "--json").json["unchecked"] == []
    lake.store.delete(lake.store.list("raw/objects")[0].key)
    monkeypatch.setattr(capture_evidence, "MAX_AGE", timedelta(0))
    assert answers()[1:] == ("no", ["a", "b"])


def test_the_page_lists_the_largest_groups_and_the_csv_has_all(platform, played, report, monkeypatch, tmp_path):
    monkeypatch.setattr(pages, "MOST_LISTED", 1)
    platform.ingest(played("a", device="small-rig"))
    platform.ingest(played("b", (0, 1), (1, 2), device="large-rig"))
    report()
    page, sheet = ((tmp_path / "report" / name).read_text() for name in ("report.html", "funnel.csv"))
    assert ("large-rig" in page, "small-rig" in page, "small-rig" in sheet) == (True, False, True)
    assert "the 1 of 2 that recorded the most" in page


def test_the_page_shows_how_often_the_trials_of_a_suspect_failed(platform, played, approved, feedback, report):
    platform.ingest(played("a", light="dim"))
    approved("1")
    rows = ["{outcome: failure, light: dark}"] * 20 + ["{outcome: success, light: dim}"] * 20
    feedback(f"release: game@1\ntrials: [{', '.join(rows)}]")
    assert "100% (84% to 100%)" in Path(report("--no-pictures")["path"]).read_text()
