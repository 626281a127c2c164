"""Previews and builds of a version, from a program or from a selection."""

import pytest

from egodata_assets.operations.build_preview import preview_build
from egodata_assets.operations.releases import BuildOptions
from egodata_assets.release import approval, versions
from egodata_assets.release.delivery.card import render_card
from egodata_assets.release.versions import ReleaseName
from egodata_assets_tests import factories as make
from egodata_assets_tests.reports import conftest as sessions
from egodata_assets_tests.web.serving import served

played, approved = sessions.played, sessions.approved


def sizes(preview):
    return [(size["split"], size["episodes"], size["duration_s"]) for size in preview["splits"]]


def test_a_selection_takes_exactly_its_episodes_and_accounts_for_those_that_it_cannot(platform, played, lake, tmp_path):
    platform.ingest(played("a", (0, 0.5), (1, 2)))
    platform.ingest(played("b"))
    platform.ingest(played("c"), allow=False)
    platform.ingest(played("d", gap=range(20, 25)))
    platform.receive(make.video(tmp_path / "e.mp4"), id="e")
    chosen = {"a": frozenset({"a.001", "a.007"}), "c": None, "e": None}
    options, name = BuildOptions().with_only(chosen), ReleaseName("game", "1")

    preview = preview_build(lake, "game", options)
    assert not versions.names(lake) + lake.store.list("decisions/splits")
    plan = options.start(lake, name).export().result.plan

    assert [episode.id for episode in plan.episodes] == ["a.001"]
    assert sizes(preview.model_dump()) == [("train", 1, 1)]
    assert {(item.capture, item.code) for item in plan.excluded} == {
        ("a", "gone"),
        ("c", "rights"),
        ("e", "other_program"),
    }
    assert "A person selected the episodes" in render_card(versions.load(lake, name))
    assert "no episode is selected" in preview_build(lake, "game", BuildOptions().with_only({})).refusal


@pytest.mark.usefixtures("without_runs")
def test_the_suggested_number_is_one_that_approval_accepts(platform, played, approved, proven, egodata, lake):
    def suggested(*options):
        return egodata("release", "build", "game", "next", "--preview", "--json", *options).json["version"]

    platform.ingest(played("a", (0, 1), (1, 2)))
    assert suggested() == "1.0.0"
    approved("1.0.0")
    platform.ingest(played("b"))

    assert (suggested(), suggested("--only", "a.001", "b")) == ("1.1.0", "2.0.0")
    proven("1.1.0", "game")
    approval.reject(lake, ReleaseName("game", "1.1.0"), "Robin", "Too dark")
    assert suggested() == "1.1.1"
    proven("1.1.1", "game")
    assert approval.approve(lake, ReleaseName("game", "1.1.1"), "Robin").by == "Robin"


def test_captures_that_cannot_share_an_export_are_offered_as_groups(platform, played, lake):
    for name, architecture in (("a", "engine_recorder"), ("b", "instrumented_replay"), ("c", "engine_recorder")):
        platform.ingest(played(name, architecture=architecture))

    groups = preview_build(lake, "game", BuildOptions()).groups

    assert [group.captures for group in groups] == [("a", "c"), ("b",)]
    assert sizes(preview_build(lake, "game", BuildOptions(captures=groups[0].captures)).model_dump()) == [
        ("train", 2, 4)
    ]


def test_a_preview_offers_the_waiver_that_a_build_needs(platform, tmp_path):
    platform.program(export={"width": 128, "height": 96}, privacy={"redact": ["faces"]})
    platform.ingest(make.video(tmp_path / "a.mp4", 60), id="a")
    platform.program("small", extends="ego", draws_on="ego")

    with served() as app:
        offered = app.post("/builds/choices", {"selection": {"view": "program=ego"}})["programs"]
        plain = app.post("/builds/preview", {"program": "ego"})
        waived = app.post("/builds/preview", {"program": "ego", "waive": ["faces"]})
        unsigned = app.post("/builds", {"program": "ego", "version": "1", "waive": ["faces"]}, status=400)

    assert [program["name"] for program in offered] == ["ego", "small"]
    assert (plain["splits"], plain["unredacted"]) == ([], {"faces": 1})
    assert sizes(waived) == [("train", 1, 2)]
    assert "waiver" in unsigned["error"]
