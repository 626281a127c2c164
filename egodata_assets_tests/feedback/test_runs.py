"""Importing, scoring and comparing runs."""

import json

import openpyxl
import pytest

from egodata_assets.core.errors import BadDataError
from egodata_assets.reports.feedback.sheets import rows_in, trials_of
from egodata_assets_tests.factories import write_rows
from egodata_assets_tests.feedback.conftest import THERE_AND_BACK, trials


def read(name, data):
    return [trial for trial, _ in trials_of(rows_in(name, data)).values()]


def test_trials_read_the_same_from_every_kind_of_sheet(tmp_path):
    headings = ["Trial ID", "Outcome", "Failure category", "Interventions", "Firmware"]
    rows = [["007", "Success", "", "0", "1.10"], ["008", "success", "", "2", "1.10"], ["009", "FAILED", "slip", "", ""]]
    book = openpyxl.Workbook()
    for row in (["Week 3"], headings, *rows):
        book.active.append(row)
    book.save(tmp_path / "a.xlsx")
    sheets = {
        "a.csv": "\r\n".join(";".join(row) for row in (["Week 3"], headings, *rows)).encode("utf-16"),
        "a.jsonl": "\n".join(json.dumps(dict(zip(headings, row, strict=True))) for row in rows).encode(),
        "a.xlsx": (tmp_path / "a.xlsx").read_bytes(),
    }
    for name, data in sheets.items():
        assert [(t.id, t.is_success, t.failure, t.interventions, t.conditions) for t in read(name, data)] == [
            ("007", True, None, 0, {"firmware": "1.10"}),
            ("008", False, None, 2, {"firmware": "1.10"}),
            ("009", False, "slip", None, {}),
        ]


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("b,maybe,0", "`outcome` is 'maybe'"),
        ("b,1,0", "`outcome` is '1'"),
        ("b,,0", "`outcome` is missing"),
        ("b,failure,1.5", "`interventions` is '1.5'"),
        ("a,failure,0", "the trial 'a' is also at t.csv, line 2"),
        ("b,failure,0,dim", "'dim' is under no heading"),
    ],
)
def test_a_bad_row_is_refused_with_its_line(row, message):
    with pytest.raises(BadDataError, match=f"t.csv, line 3: {message}"):
        read("t.csv", f"id,outcome,interventions\na,success,0\n{row}\n".encode())


def test_a_trials_success_is_not_taken_for_a_heading():
    assert [each.is_success for each in read("t.csv", b"success,task\nyes,a\n0,a\n")] == [True, False]
    with pytest.raises(BadDataError, match="Add a column headed `outcome`"):
        read("t.csv", b"state,task\nsuccess,a\nfailure,a\n")


def test_a_run_is_stored_whole_or_not_at_all_and_only_once(frozen, report, egodata, lake, tmp_path):
    (train,), (test,) = (own for own in frozen.by_split().values())
    (tmp_path / "t.csv").write_text("outcome\nsuccess\nperhaps\n")
    assert "run.yaml, line 1: no release has the digest" in report(release="0" * 12, status=1)
    assert "`latest` changes over time" in report(release="game@latest", status=1)
    assert "12 or more digits" in report(release=frozen.digest[:11], status=1)
    assert "line 4: game@1 has no episode or split 'x'" in report(episodes=[train.id, "x"], status=1)
    assert "The nearest is `caves`" in report(evaluation="cave", status=1)
    assert "t.csv, line 3" in report(trials="t.csv", status=1)
    assert "caves has no episode" in report(evaluation="caves", trials=trials(1, 0, episode=train.id), status=1)
    assert not lake.store.list("decisions/feedback")

    keys = {"release": frozen.digest[:12], "episodes": "train", "trials": trials(2, 1)}
    first, again = report(**keys), report("run", "--by", "Someone else", **keys)
    leaky = report(**keys | {"episodes": ["train", test.id]})

    assert (first["episodes"], first["successes"], first["closed_loop"], first["leaked"]) == ([train.id], 2, None, [])
    assert (again["changed"], leaky["report"], leaky["leaked"]) == (False, 2, [test.id])
    assert "trained on 1 test episode" in egodata("feedback", "list").out


def test_game_metrics_score_predicted_traces_and_count_what_is_missing(frozen, report, tmp_path):
    test = frozen.by_split()["test"][0].id

    def predict(places, **options):
        rows = [{"episode": test, "frame": n, "state": {"x": x}} for n, x in enumerate(places) if x is not None]
        write_rows(tmp_path / "p.jsonl", rows)
        return report(evaluation="caves", predictions={"path": "p.jsonl", "fields": "x", "within": 0.5}, **options)

    def scores(places):
        return [(each["value"], each["population"], each["missing"]) for each in predict(places)["metrics"]]

    # Of its ten moves, the one at the turn ends where the one before began. It comes back to 3, 2, 1 and 0.
    assert scores(THERE_AND_BACK) == [(1, 9, 0), (0, 11, 0), (1, 4, 0)]
    assert scores([0] * 12) == [(0, 9, 0), (pytest.approx(25 / 11), 11, 0), (0, 4, 0)]
    assert scores(range(12)) == [(5 / 9, 9, 0), (pytest.approx(41 / 11), 11, 0), (0, 4, 0)]
    assert scores([*THERE_AND_BACK[:9], None, None, None]) == [(7 / 9, 9, 2), (0, 11, 3), (0.5, 4, 2)]
    assert predict(THERE_AND_BACK)["metrics"][1]["baseline"] == pytest.approx(25 / 11)
    assert all("missing" in each["unverified"] for each in predict([])["metrics"])
    assert "p.jsonl, line 13: give a `frame` from 0 to 11" in predict([0] * 13, status=1)
    write_rows(tmp_path / "p.jsonl", [{"episode": test, "frame": 1.0, "state": {"zone": "near"}}])
    zone = report(evaluation="caves", predictions={"path": "p.jsonl", "fields": "zone"})["metrics"][1]
    assert (zone["value"], zone["missing"]) == (10 / 11, 10)
    assert [each["unverified"] for each in report()["metrics"]] == ["The run gave no `predictions`."] * 3


def test_runs_are_compared_only_under_one_frozen_protocol(frozen, report, egodata, session, proven):
    session("made", contributor="Cy", task="Walk", provenance="simulation")
    proven("2", "game")
    protocol = {"evaluation": "caves", "closed_loop": True, "episodes": "train"}
    report("real", **protocol, trials=trials(48, 32))
    report("mixed", **protocol, trials=trials(56, 14), release="game@2")

    found = egodata("feedback", "compare", "real", "mixed", "--json").json

    # Newcombe's own example, 56 of 70 against 48 of 80.
    assert [round(found["success"][key], 4) for key in ("difference", "low", "high")] == [0.2, 0.0524, 0.3339]
    assert " 0% synthetic" in found["training"][0]
    assert "50% synthetic" in found["training"][1]
    assert "They differ" in egodata("feedback", "compare", "real", "mixed").out

    report("easy", **protocol, trials=[*trials(72, 8, task="a"), *trials(2, 18, task="b")])
    report("hard", **protocol, trials=[*trials(18, 2, task="a"), *trials(8, 72, task="b")])
    assert egodata("feedback", "compare", "easy", "hard", "--json").json["success"]["difference"] == pytest.approx(0)

    refusals = {
        "names no frozen set": {"evaluation": None},
        "the same `closed_loop`": {"closed_loop": False},
        "trained on 1 test episode": {"episodes": "train, test"},
        "share their task": {"trials": trials(5, 5, task="c")},
    }
    for reason, keys in refusals.items():
        report("other", **protocol | {"trials": trials(5, 5, task="a")} | keys)
        assert reason in egodata("feedback", "compare", "easy", "other", status=1).err
