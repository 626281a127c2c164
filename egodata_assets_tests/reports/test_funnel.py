"""The funnel, coverage and cost of a lake whose every episode has a planted fate."""

import csv
import shutil

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from egodata_assets.reports import query
from egodata_assets.reports.columns import entries_of
from egodata_assets.reports.funnel_rows import GROUP_KEYS, SCHEMA
from egodata_assets.reports.funnel_stages import Stage
from egodata_assets.reports.tally import summarize_funnel
from egodata_assets_tests import factories as make

pytestmark = pytest.mark.usefixtures("without_runs")

ONE = {"device": "rig-1", "site": "Porto", "protocol_version": 1}
TWO = {"device": "rig-2", "environment": "Lyon", "protocol_version": 2, "contributor": "Bo"}


def seconds(each):
    return None if each["hours"] is None else round(each["hours"] * 3600, 6)


def stages(tally):
    return [(each["episodes"], seconds(each)) for each in tally["stages"]]


def test_the_funnel_equals_the_planted_counts_and_the_export(
    platform, played, approved, grade, report, feedback, egodata, home, tmp_path
):
    platform.ingest(played("a", (0, 0.5), (1, 2), contributor="Ana", **ONE))
    platform.ingest(played("b", (0, 1), (1, 2), contributor="ANA", **ONE))
    grade("b.001", occlusion="bad")
    platform.ingest(played("c", **TWO), allow=False)
    platform.ingest(played("d", gap=range(20, 25), **TWO))
    platform.ingest(played("e", (0, 1), (1, 2), gap=range(40, 45), **TWO))
    release = approved("1")
    platform.ingest(played("f", **TWO))
    platform.receive(played("g", **TWO))
    (shutil.copytree(played("h", **TWO), home / "lake/inbox/h") / "obs.mp4").unlink()
    assert stages(report()["funnel"])[-1] == (None, None)
    feedback("release: game@1\nepisodes: [a.001]\n")

    funnel = report()["funnel"]

    assert stages(funnel) == [
        (11, 12),
        (10, 12),
        (7, 8.5),
        (6, 7.5),
        (5, 5.5),
        (4, 3.5),
        (1, 1),
    ]
    assert {(each["stage"], each["reason"]): (each["episodes"], seconds(each)) for each in funnel["losses"]} == {
        ("uploaded", "upload not finished"): (1, 0),
        ("passed_automated_checks", "action_on_every_tick"): (2, 3),
        ("passed_automated_checks", "awaits a run"): (1, 0),
        ("passed_automated_checks", "between episodes"): (0, 0.5),
        ("not_held_in_review", "rejected in review"): (1, 1),
        ("eligible", "rights"): (1, 2),
        ("released", "in no version yet"): (1, 2),
        ("used_in_training", "no run used it"): (3, 2.5),
    }
    assert [each["of_unknown_length"] for each in funnel["stages"][:3]] == [2, 1, 0]
    by = {key: [(e["value"], stages(e)[0][0], stages(e)[4][0]) for e in funnel["by"][key]] for key in GROUP_KEYS}
    assert by == {
        "device": [("rig-1", 4, 3), ("rig-2", 7, 2)],
        "contributor": [("Ana", 4, 3), ("Bo", 7, 2)],
        "site": [("Lyon", 7, 2), ("Porto", 4, 3)],
        "protocol_version": [("1", 4, 3), ("2", 7, 2)],
    }
    steps = pl.read_parquet(platform.folder(release) / "lerobot/train/data/chunk-000/file-000.parquet")
    assert (steps["episode_index"].n_unique(), len(steps) / 30) == stages(funnel)[5]
    with (tmp_path / "report/funnel.csv").open(encoding="utf-8-sig") as file:
        assert [int(row["episodes"]) for row in csv.DictReader(file) if row["by"] == "all"] == [11, 10, 7, 6, 5, 4, 1]

    counts = egodata("query", "SELECT stage, count(*) AS n FROM episodes GROUP BY stage ORDER BY n, stage", "--json")
    assert counts.json[-1] == {"stage": "released", "n": 3}
    assert query.table("captures").filter(device="rig-2", eligible=False)["id"].to_list() == ["c"]
    assert query.sql("SELECT count(*) FROM captures WHERE duration_s = 2").item() == 6
    assert query.sql("SELECT sum(frames) FROM released").item() == len(steps)

    egodata("rights", "withdraw", "--contributor", "ana", "deliver")
    after = report()["funnel"]
    assert stages(after)[4:6] == [(2, 3), (0, 0)]
    assert "Training runs used 1 episode that" in report()["warnings"][-1]
    assert ("version recalled", 1) in [(each["reason"], each["episodes"]) for each in after["losses"]]


def losses(funnel):
    return {each["reason"]: (each["episodes"], seconds(each)) for each in funnel["losses"]}


def test_the_recordings_and_the_time_that_a_version_holds_count_as_released_and_no_others(
    platform, played, approved, report, feedback, monkeypatch, tmp_path
):
    monkeypatch.setattr("egodata_assets.release.facts.episodes.LONGEST_PART_S", 1)
    for session in (played("a", (0, 1)), played("b"), played("e", id="c"), played("c")):
        platform.ingest(session)
    approved("1")
    feedback("release: game@1\nepisodes: [b.000, c.000.part2]\n")
    platform.amend("a", {"episodes": "[{start_s: 0.5, end_s: 2, outcome: success}]"})
    platform.ingest(played("d", id="b"))

    found = report("--no-pictures")
    pictured = {each["capture"]: each["is_as_built"] for each in found["releases"][0]["examples"]}

    assert stages(found["funnel"])[4:] == [(3, 5.5), (3, 5), (2, 3)]
    assert [each["no_longer_accepted"] for each in found["funnel"]["stages"][4:]] == [0, 1, 1]
    assert losses(found["funnel"]) == {
        "between episodes": (0, 0.5),
        "changed since it was built": (1, 2),
        "outside the bounds that were built": (0, 1),
        "no run used it": (1, 1.5),
    }
    assert (pictured.pop("b"), set(pictured.values())) == (False, {True})
    assert not found["warnings"]
    assert query.table("episodes")["stage"].to_list() == ["released", "eligible", "used_in_training"]


def test_released_does_not_fall_while_a_version_still_holds_the_episodes(
    platform, played, approved, report, grade, egodata
):
    platform.ingest(played("a", (0, 1), (1, 2)))
    platform.ingest(played("b"))
    approved("1")
    egodata("drop", "a.000", "--why", "Wrong task")
    grade("a.001", occlusion="bad")
    platform.amend("b", {"episodes": "[{start_s: 0, end_s: 0.5, outcome: success}]"})

    assert stages(report("--no-pictures")["funnel"])[4:] == [(1, 0.5), (3, 4), (None, None)]
    assert query.table("episodes")["is_released"].to_list() == [True, True]
    assert query.table("dropped")["is_released"].to_list() == [True]

    approved("2")
    assert stages(report("--no-pictures")["funnel"])[5] == (3, 4)


def test_a_run_that_names_no_episodes_leaves_their_use_unknown(platform, played, approved, report, feedback):
    for name, version in (("a", "1"), ("b", "2")):
        platform.ingest(played(name))
        approved(version)
    feedback("name: old\nrelease: game@1\n")
    feedback("name: new\nrelease: game@2\nepisodes: [b.000]\n")
    assert losses(report("--no-pictures")["funnel"]) == {"use not reported": (1, 2)}


def test_a_duplicate_is_not_paid_for_and_a_buyers_program_is_covered_by_what_it_draws_on(
    platform, played, report, tmp_path
):
    prices = {"resets": {"per_attempt": 2}, "operators": {"per_hour": 3600}}
    platform.program("game", costs=prices)
    platform.program("acme", extends="game", draws_on="game", coverage={"light": {"dim": 3}, "rig": {"different": 2}})
    platform.ingest(played("a", light="dim"))
    platform.ingest(shutil.copytree(tmp_path / "a", tmp_path / "again"), id="again")

    own, drawing = report("game"), report("acme")

    assert losses(own["funnel"])["duplicate"][0] == 1
    assert [(each["amount"], each["is_complete"]) for each in own["programs"][0]["costs"]["parts"][1:3]] == [
        (2, True),
        (pytest.approx(2), True),
    ]
    steps = drawing["programs"][0]["plan"]["steps"]
    assert [each["action"] for each in steps] == [
        "Record 2 more episodes with light dim.",
        "Record with 2 new values of rig.",
    ]
    assert "rig is not stated for 1 episode" in steps[1]["why"]
    assert "draws on game" in drawing["warnings"][0]


def test_episodes_keep_their_captures_in_a_catalog_that_was_put_together_from_parts():
    stored = pl.Series([[{"n": 1}], [{"n": 2}, {"n": 3}], [], [{"n": 4}]])
    spliced = pl.concat([stored[:1], stored.clear(), pl.Series([[{"n": 9}]]), stored[2:]], rechunk=False)
    assert entries_of(spliced).rows() == [(1, 0), (9, 1), (4, 3)]


PART = st.fixed_dictionaries(
    {
        "episodes": st.integers(0, 3),
        "duration_ns": st.none() | st.integers(0, 10**13),
        "reached": st.integers(0, Stage.USED.number),
        "reviewed": st.booleans(),
        **dict.fromkeys(GROUP_KEYS, st.sampled_from(["a", "A", "b", None])),
    }
).map(lambda part: part | {"reason": None if part["reached"] == Stage.USED.number else "lost"})


@given(st.lists(PART, max_size=8))
@settings(max_examples=40)
def test_each_stage_is_the_one_before_less_its_losses_and_the_sum_of_its_groups(parts):
    sums = summarize_funnel(pl.DataFrame(parts, SCHEMA))
    assert sums.stages[0].episodes == sum(each["episodes"] for each in parts)
    for before, stage in zip(sums.stages, sums.stages[1:], strict=False):
        lost = [each for each in sums.losses if each.stage is stage.stage]
        assert before.episodes - sum(each.episodes for each in lost) == stage.episodes
        assert before.hours - sum(each.hours for each in lost) == pytest.approx(stage.hours)
        assert {sum(each.at(stage.stage).episodes for each in own) for own in sums.by.values()} == {stage.episodes}


def test_coverage_counts_a_near_duplicate_once_and_no_episode_that_was_not_accepted(platform, report, tmp_path):
    targets = {"lighting": {"dim": 3, "bright": 1}, "contributor": 4, "objects+lighting": {"mug + dim": 1}}
    platform.program(export={"width": 128, "height": 96}, privacy={"redact": []}, coverage=targets)

    def take(name, step, size=(128, 96), **keys):
        path = make.video(tmp_path / f"{name}.mp4", 60, size=size, draw=lambda n: make.stamp(n * step % 65521, *size))
        platform.ingest(path, id=name, **keys)

    take("a", 2731, lighting="dim", contributor="Ana", objects="mug, bag")
    take("copy", 2731, (256, 192), lighting="dim", contributor="Ana")
    take("b", 7919, lighting="DIM", contributor="Bo")
    take("unstated", 104729)
    platform.ingest(make.video(tmp_path / "c.mp4"), allow=False, lighting="bright", contributor="Cy")

    (found,) = report()["programs"]

    coverage = found["coverage"]
    assert (coverage["episodes"], coverage["copies"], coverage["unstated"]["lighting"]) == (3, 1, 1)
    assert {(e["key"], e["value"], e["count"], e["missing"]) for e in coverage["conditions"] if e["target"]} == {
        ("lighting", "dim", 2, 1),
        ("lighting", "bright", 0, 1),
        ("contributor", None, 2, 2),
        ("objects+lighting", "mug + dim", 1, 0),
    }
    assert found["plan"]["steps"][0]["action"] == "Record with 2 new values of contributor."


def test_a_price_that_was_not_given_is_unknown_and_prices_make_nothing_stale(platform, played, grade, report, egodata):
    def costs(**prices):
        platform.program(
            "game",
            split={"shares": {"train": 1, "validation": 0, "test": 0}},
            costs={"currency": "EUR"} | prices,
            coverage={"lighting": {"dim": 5, "bright": 5}},
        )
        found = report()
        assert not found["warnings"]
        return found["programs"][0]["costs"]

    platform.ingest(played("a", (0, 1), (1, 2), lighting="dim"))
    platform.ingest(played("b", gap=range(20, 25), lighting="bright"))
    grade("a.000")
    platform.ingest(played("b", gap=range(30, 35), lighting="bright"))  # a second upload, and no better
    prices = {
        "hardware": {"fixed": 100},
        "resets": {"per_attempt": 2},
        "operators": {"per_hour": 3600},
        "review": {"per_review": 7},
        "conversion": 0,
    }

    nothing, some, whole = costs(), costs(**prices), costs(**prices, rework={"per_rework": 3})

    assert (nothing["total"], nothing["at_least"]["total"], some["total"]) == (None, None, None)
    assert [each["amount"] for each in some["parts"]] == [100, 6, pytest.approx(4), 7, 0, None]
    assert (some["per_accepted_episode"], some["at_least"]["per_accepted_episode"]) == (None, pytest.approx(58.5))
    assert [whole[key] for key in ("total", "per_accepted_episode", "per_useful_condition")] == pytest.approx(
        [120, 60, 120]
    )
    costs(**prices)
    assert "at least 58.50 EUR" in egodata("report", "--out", platform.home / "r").out


@pytest.mark.parametrize(
    ("statement", "says"),
    [
        ("SELECT dispositon FROM captures", "The nearest is `disposition`"),
        ("SELECT * FROM capture", "The nearest is `captures`"),
        ("DROP TABLE captures", "are read-only"),
        ("SELECT (", "cannot run"),
        ("SELECT * FROM read_csv('a.csv')", "not files or URLs"),
        ("SELECT * FROM captures JOIN \"READ_Parquet\" /* */ ('a') AS a USING (id)", "not files or URLs"),
    ],
)
def test_a_query_that_cannot_run_says_why(egodata, statement, says):
    assert says in egodata("query", statement, status=2).err


def test_a_query_may_begin_with_a_comment_and_give_bytes(egodata):
    assert egodata("query", "-- drop it\n/* or not */ SELECT X'ff' AS x", "--json").json == [{"x": "ff"}]


def test_an_empty_lake_has_a_report_and_every_table(egodata, report):
    assert stages(report()["funnel"])[0] == (0, 0)
    for name in egodata("query", "--json").json:
        assert egodata("query", f"SELECT * FROM {name}", "--json").json == []
