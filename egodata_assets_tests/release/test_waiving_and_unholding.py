"""Two things that a build does only on a named person's word."""

import pytest

from egodata_assets.core.errors import EgodataError
from egodata_assets_tests.privacy.lakes import take_of

pytestmark = pytest.mark.usefixtures("without_runs")


def test_a_build_leaves_out_what_no_detector_saw_unless_a_named_person_waived_it(platform, egodata, tmp_path):
    platform.program(export={"width": 128, "height": 96})
    for number in (1, 2):
        platform.ingest(take_of(tmp_path / f"k{number}", number))

    assert "--waive faces --why TEXT" in egodata("release", "build", "ego", "1", status=1).err
    assert (
        "nothing looked for faces"
        in egodata(*["release", "build", "ego", "1", "--waive", "text", "--why", "x"], status=1).err
    )
    assert "who made it and why" in egodata("release", "build", "ego", "1", "--waive", "faces", status=2).err
    assert not list(platform.home.glob("lake/export/**/*.mp4"))

    egodata("privacy", "waive", "k1", "faces", "--by", "Bo", "--why", "an empty room")
    first = egodata("release", "build", "ego", "1", "--json").json
    assert [each["id"] for each in first["captures"]] == ["k1"]
    assert [(each["capture"], each["code"]) for each in first["excluded"]] == [("k2", "privacy")]

    second = egodata(
        *["release", "build", "ego", "2", "--waive", "faces", "--by", "Cy", "--why", "gloves", "--json"]
    ).json
    assert [each["id"] for each in second["captures"]] == ["k1", "k2"]
    assert (second["waivers"]["faces"]["by"], second["waivers"]["faces"]["why"]) == ("Cy", "gloves")
    assert egodata("release", "build", "ego", "2", "--json").json["digest"] == second["digest"]
    assert egodata("release", "approve", "ego", "2", "--by", "Ada", "--json").json["approval"]["waived"] == ["faces"]


@pytest.fixture
def held_out(platform, tmp_path):
    """The number of the contributor whom the first version holds out. Each has two takes."""
    platform.program(privacy={"redact": []}, export={"width": 128, "height": 96})
    for number in (1, 2, 3, 4):
        platform.ingest(take_of(tmp_path / f"k{number}", number, contributor=f"c-{number % 2}", build="1"))
    return int(platform.build().result.plan.by_split()["test"][0].capture[1]) % 2


def test_a_held_out_group_is_trained_on_only_after_a_person_releases_it(platform, egodata, held_out):
    theirs, others = f"contributor=c-{held_out}", f"contributor=c-{1 - held_out}"
    assert "release unhold" in egodata("release", "build", "ego", "2", "--where", theirs, status=1).err
    assert "nothing to release" in egodata("release", "unhold", "ego", "--where", others, "--why", "x", status=1).err
    assert "which group" in egodata("release", "unhold", "ego", "--why", "x", status=2).err

    one_take = f"id=k{2 - held_out}"
    released = egodata("release", "unhold", "ego", "--where", one_take, "--why", "a new test set", "--json").json

    assert released == [{"id": f"k{number - held_out}", "was": "test"} for number in (2, 4)]
    plan = platform.export(version="2", contributor=f"c-{held_out}").result.plan
    assert [episode.split for episode in plan.episodes] == ["train", "train"]
    assert any("had been held out" in note for note in plan.notes)
    assert [episode.split for episode in platform.export(version="3").result.plan.episodes] == ["train"] * 4


def test_a_frozen_group_cannot_be_released(platform, egodata, held_out, proven):
    proven("1")
    egodata("release", "freeze", "ego", "1", "kitchens", "--metric", "success", "--seed", "1")
    unhold = ("release", "unhold", "ego", "--where", f"contributor=c-{held_out}", "--why", "x")
    assert "frozen evaluation set" in egodata(*unhold, status=1).err
    with pytest.raises(EgodataError, match="frozen"):
        platform.export(version="2", contributor=f"c-{held_out}")
