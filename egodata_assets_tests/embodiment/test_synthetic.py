"""Robot, human and synthetic episodes in one release, each known for what it is."""

import json

import numpy as np
import polars as pl
import pytest

from egodata_assets.capture.ingest.amend import Overrides, amend
from egodata_assets.capture.ingest.manifests import read_manifests
from egodata_assets.core.programs.spec import SplitClaim
from egodata_assets.core.records.provenance import ProvenanceKind
from egodata_assets.core.records.release import Split
from egodata_assets.core.records.rights import Right
from egodata_assets.maintenance.erasure.scope import scope_of
from egodata_assets.pipeline import staleness
from egodata_assets.pipeline.run import user_programs
from egodata_assets.release.splits import leakage
from egodata_assets_tests import factories as make
from egodata_assets_tests.embodiment import planted
from egodata_assets_tests.embodiment.test_retargeting import flagged, steps_of
from egodata_assets_tests.release.members import Member, leakage_context
from egodata_assets_tests.test_docs import example

pytestmark = pytest.mark.usefixtures("without_runs")

JOINTS = [*planted.ARMS["panda"].joints[:-1], "gripper"]
UNITS = dict.fromkeys(JOINTS, "deg") | {"gripper": "mm"}
MEANING = {"kind": "joint_position", "reference": "absolute", "gripper": "open_high"}
FEATURES = {"action": {"stream": "commands", "meaning": MEANING}, "observation.state": {"stream": "joints"}}
HOME = np.array([0, -17, 0, -137, 0, 120, 45, 30.0])


def robot_take(folder, first=0, jump_at=None, **keys):
    """A Panda that turns at its base, logged in degrees and millimetres."""
    rows = HOME + np.arange(20)[:, None] * [0.5 + first / 5000, 0.1, 0.1, 0.1, 0.1, 0.1, 0.1, 0.1]
    rows[jump_at or 20 :, 0] += 40
    table = {"time": {"column": "t", "unit": "s"}, "clock": "head", "units": UNITS}
    streams = {"head": "take.mp4"} | {
        name: table | {"path": f"{name}.csv", "kind": kind}
        for name, kind in (("commands", "action"), ("joints", "state"))
    }
    make.capture_folder(
        folder, {"streams": streams, "program": "teleop", "task": "Turn"} | keys, frames=20, size=(64, 48), first=first
    )
    for name, lag in (("commands", 0), ("joints", 0.2)):
        pl.DataFrame({"t": np.arange(20) / 30} | dict(zip(JOINTS, (rows - lag).T, strict=True))).write_csv(
            folder / f"{name}.csv"
        )
    return folder


def test_a_joint_release_keeps_each_episodes_embodiment_and_states_the_mixture(platform, tmp_path):
    size = {"width": 64, "height": 48, "fps": 30}
    platform.program(export=size, privacy={"redact": []})
    jumps_pass = {"max_jump_ratio": 1000}
    platform.program("teleop", export={"features": FEATURES}, thresholds=jumps_pass)
    path, widths_m = planted.pick_and_place("panda")
    platform.ingest(planted.take(tmp_path / "human", path[:60], widths_m[:60]), id="a", session="s")
    platform.ingest(robot_take(tmp_path / "robot", jump_at=10, provenance="teleoperation"), id="b", session="s")
    transfer = {"route": "joint_training", "embodiment": "panda", "points": planted.POINTS}
    export = size | {"features": FEATURES, "optional": list(FEATURES)}
    platform.program("both", draws_on=["ego", "teleop"], transfer=transfer, export=export, thresholds=jumps_pass)

    release = platform.build("both")

    dataset = platform.load(release)
    episodes = pl.read_parquet(dataset.root / "meta/episode_ids.parquet")
    assert episodes.select("embodiment", "retargeted_to", "origin.action").rows() == [
        ("human", "panda", "estimate"),
        ("panda", None, "measured"),
    ]
    mixture = json.loads((platform.folder(release) / "manifest.json").read_text())["mixture"]
    assert [(each["embodiment"], each["action_origin"], each["share"]) for each in mixture] == [
        ("human", "estimate", 0.75),
        ("panda", "measured", 0.25),
    ]
    assert dataset.meta.features["action"]["info"]["origin"] == "estimate"
    assert dataset[60]["action"].tolist() == pytest.approx([*np.radians(HOME[:-1]), 0.03])
    assert (dataset[70]["retargeting.flags"][3], dataset[70]["valid.action"]) == (1, True)  # a real command stands
    assert not platform.failed_checks(release, "format-lerobot")


def test_actions_from_generated_video_are_estimates_and_must_be_feasible(platform, tmp_path):
    dreamt = robot_take(tmp_path / "dream", jump_at=10, provenance={"kind": "generation", "generator": "a world model"})
    platform.program("teleop", export={"features": FEATURES})
    state = platform.ingest(dreamt, id="d")
    assert {each.name: each.origin for each in state.streams} == {
        "head": "generated",
        "commands": "estimate",
        "joints": "estimate",
    }
    assert state.disposition == "reject"
    platform.program("teleop", export={"features": FEATURES}, must_be_measured=[])
    assert "no `transfer.embodiment`" in platform.judge("d").reason
    platform.program("teleop", export={"features": FEATURES}, must_be_measured=[], transfer={"embodiment": "panda"})
    steps = steps_of(platform, state := platform.judge("d"))
    assert (state.disposition, flagged(steps)) == ("repair", {"velocity": [10]})
    assert np.flatnonzero(~steps["valid.action"].to_numpy()).tolist() == [10]
    assert "residual" not in state.layout.features["action"].uncertainty  # nothing was solved


def test_the_examples_of_provenance_are_valid(tmp_path):
    stated = read_manifests({"capture.yaml": example("simulation.md", "yaml").encode()})
    assert (stated.faults, stated.manifest.provenance.sources) == ((), ("demo-007.000",))
    (tmp_path / "dreams.yaml").write_text(example("simulation.md", "yaml", 1))
    assert user_programs().add(tmp_path / "dreams.yaml").must_be_measured == ()


@pytest.fixture
def family(platform, tmp_path):
    """Two people's demonstrations, one augmented copy of each by its exported id, one of a copy, and a simulation."""
    platform.program("teleop", export={"features": FEATURES})
    for number, name in enumerate("ab"):
        source = platform.ingest(
            robot_take(tmp_path / f"{name}-take", 1000 * number), id=f"{name}-take", contributor=f"Person {name}"
        )
        made = {"kind": "augmentation", "sources": [source.episodes[0].id], "seed": 7, "assets": {"cup": "2"}}
        platform.ingest(
            robot_take(tmp_path / f"{name}1", 1000 * number + 100, provenance=made), id=f"{name}1", allow=False
        )
        made = {"kind": "augmentation", "sources": f"{name}1"}
        platform.ingest(
            robot_take(tmp_path / f"{name}2", 1000 * number + 200, provenance=made), id=f"{name}2", allow=False
        )
    platform.ingest(robot_take(tmp_path / "sim", 5000, provenance="simulation"), id="sim", contributor="A script")


def test_derivatives_follow_their_sources_split_and_nothing_synthetic_is_tested_on(platform, family):
    release = platform.build("teleop")
    plan = release.result.plan
    splits = {each.capture: each.split for each in plan.episodes}
    tested, trained = "ab" if splits["a-take"] == "test" else "ba"
    assert splits == {f"{tested}-take": "test"} | dict.fromkeys(
        [f"{trained}-take", f"{trained}1", f"{trained}2", "sim"], "train"
    )
    assert [(each.capture, each.code) for each in plan.excluded] == [
        (f"{tested}1", "synthetic"),
        (f"{tested}2", "synthetic"),
    ]
    assert {
        check.name: check.disposition for check in release.result.leakage if check.name != "kept_together"
    } == dict.fromkeys(("held_out", "synthetic_apart"), "accept")
    captures = {
        each["id"]: each for each in json.loads((platform.folder(release) / "manifest.json").read_text())["captures"]
    }
    made = captures[f"{trained}1"]["provenance"]
    assert (made["kind"], made["seed"], made["assets"], made["sources"][0][:-4] in captures) == (
        "augmentation",
        7,
        {"cup": "2"},
        True,
    )
    assert {(each.made_by, each.action_origin) for each in plan.mixture} == {
        (None, "measured"),
        ("augmentation", "sim_truth"),
        ("simulation", "sim_truth"),
    }


@pytest.mark.parametrize(
    ("making", "has_real", "verdict"),
    [("generation", False, "quarantine"), ("simulation", True, "quarantine"), ("simulation", False, "accept")],
)
def test_the_leakage_check_finds_what_is_synthetic_in_a_test(making, has_real, verdict):
    members = [
        Member("a", {}, 1, is_real=has_real),
        Member("b", {}, 1, provenance_kind=ProvenanceKind(making), is_real=False),
    ]
    (check,) = leakage.synthetic_apart.judge(
        leakage_context(members, {"a": Split.TRAIN, "b": Split.TEST}, SplitClaim())
    )
    assert check.disposition == verdict


def test_a_withdrawal_and_an_erasure_reach_all_that_was_made_from_a_capture(platform, lake, family, egodata):
    assert scope_of(lake, ["a-take"], None, "ask", "Rae", "asked").captures == ("a-take", "a1", "a2")
    changed = egodata("rights", "withdraw", "--capture", "a-take", "deliver", "--json").json
    assert [(each["id"], each["eligible"]) for each in changed] == [("a-take", False), ("a1", False), ("a2", False)]
    assert changed[2]["blockers"][0].startswith("in its source a1, in its source")
    assert staleness.backlog(lake, user_programs()).stale == {}
    assert {each.capture for each in platform.build("teleop").result.plan.episodes} == {"b-take", "b1", "b2", "sim"}


@pytest.mark.parametrize("most_without_dagster", [10, 1])
def test_an_edit_judges_derivatives_after_their_sources_whatever_their_names(
    platform, lake, egodata, tmp_path, monkeypatch, most_without_dagster
):
    monkeypatch.setattr("egodata_assets.cli.editor.MOST_WITHOUT_DAGSTER", most_without_dagster)
    for number, (name, source) in enumerate([("c", None), ("b", "c"), ("a", "b")]):
        keys = {"batch": "one"} | ({"provenance": {"kind": "augmentation", "sources": source}} if source else {})
        platform.ingest(make.capture_folder(tmp_path / name, keys, first=500 * number), id=name, program="teleop")

    egodata("amend", "--where", "batch=one", "--set", "mount=chest", "--why", "It was noted wrongly")

    assert staleness.backlog(lake, user_programs()).stale == {}
    assert [platform.judge(name).manifest.mount for name in "abc"] == ["chest"] * 3


def test_a_derivative_waits_for_its_source_and_a_ring_has_no_rights(platform, lake, tmp_path):
    def derived(name, source, first):
        return platform.ingest(
            make.capture_folder(
                tmp_path / name, {"provenance": {"kind": "augmentation", "sources": source}}, first=first
            ),
            id=name,
            program="teleop",
        )

    assert "its source late.000 is not in the lake" in derived("early", "late.000", 0).blockers[0]
    platform.ingest(make.video(tmp_path / "b.mp4", first=500), id="late", program="teleop")
    assert list(staleness.backlog(lake, user_programs()).stale) == ["early"]
    assert platform.judge("early").blockers == ()
    derived("x", "y", 900), derived("y", "x", 1300)
    assert "is made from it in turn" in platform.judge("x").blockers[0]
    assert staleness.backlog(lake, user_programs()).stale == {}


def test_a_derivative_gains_no_right_that_its_own_manifest_or_sheet_denies(platform, lake, tmp_path):
    platform.ingest(make.video(tmp_path / "a.mp4", 5), id="a")
    made = {"provenance": {"kind": "augmentation", "sources": "a"}}
    listed = make.capture_folder(tmp_path / "b", made | {"rights": ["record", "retain"]}, frames=5, first=100)
    assert platform.ingest(listed, allow=False).eligibility.held == ("record", "retain")
    platform.receive(make.capture_folder(tmp_path / "c", made, frames=5, first=200), allow=False, id="c")
    amend(lake, {"c": Overrides(rights={Right.PUBLISH: False})}, "Rae", "the generator's licence")
    assert {*platform.judge("c").eligibility.held} == {*Right} - {Right.PUBLISH}
