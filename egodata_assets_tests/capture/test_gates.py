"""Every gate, with an input on which it fires and one on which it does not. Nothing here encodes a clip."""

from fractions import Fraction

import numpy as np
import pytest

from benchmarks import fault_kinds
from benchmarks import faults as corpus
from egodata_assets.stages import all_gates
from egodata_assets_tests import factories as make
from egodata_assets_tests.capture.planted import FAULTS


def gates_tested_here():
    """Those that need a model, labels, a review, a sheet, a robot, depth or a replay are tested with their features."""
    apart = {"privacy", "annotation", "retargeting", "depth_maps", "replay", "earlier_rejection"}
    apart |= {"sheet_understood", "consent_clear", "amendments_placed", "stated_origin"}
    apart |= {"dataset_metadata", "dataset_cameras", "analyzers_ran"}
    apart |= {"robot_video_lag", "camera_lag", "stated_video_lag"}  # in test_video_lag.py
    apart |= {"segmentation_maps"}  # in release/test_segmentation.py
    apart |= {"hand_sources", "hands_in_view"}  # in hands/
    apart |= {"whole_topics", "one_publisher", "header_clocks"}  # with the bags, in sources/test_ros_gates.py
    apart |= {"joint_jumps", "stalled_joints", "frozen_action", "action_copies_state"}  # in test_joint_gates.py
    return [gate for gate in all_gates() if not {gate.family, gate.name} & apart]


@pytest.mark.parametrize(("gate", "disposition", "says", "program", "plant"), FAULTS)
def test_a_planted_fault_gets_its_disposition_and_a_message(
    platform, tmp_path, gate, disposition, says, program, plant
):
    platform.program("ego", **program)
    platform.program("game", **program)

    results = platform.run_gates(plant(tmp_path / "capture"))

    fired = [check for check in results.checks if check.name == gate and check.disposition == disposition]
    assert any(says in check.message for check in fired), [
        (c.name, c.message) for c in results.checks if c.disposition != "accept"
    ]
    assert results.disposition == disposition, results.reason
    assert disposition == "repair" or fired[0].advice


@pytest.fixture(scope="module")
def measurements(tmp_path_factory):
    return tmp_path_factory.mktemp("working")


@pytest.fixture
def judge(measurements):
    """Judge a take of the corpus. All its lakes share their measurements, so one video is decoded once."""

    def judge(take, folder):
        (folder / "lake").mkdir(parents=True)
        (folder / "lake/working").symlink_to(measurements)
        return corpus.gate_results(take, folder)

    return judge


@pytest.mark.parametrize("kind", fault_kinds.FAULTS, ids=lambda kind: kind.name)
def test_each_fault_of_the_corpus_gets_its_disposition_and_its_place_in_time(kind, judge, tmp_path):
    assert corpus.misses(kind, 0, tmp_path, judge) == []


def test_every_gate_has_a_fault_that_fires_it():
    fired = {case.values[0] for case in FAULTS} | {kind.gate for kind in fault_kinds.FAULTS} | {"duplicate"}
    assert fired == {gate.name for gate in gates_tested_here()}
    assert sum(kind.is_local for kind in fault_kinds.FAULTS) >= 30


def test_every_gate_passes_a_healthy_take(judge, tmp_path):
    checks = [check for take in fault_kinds.TAKES for check in judge(take(0), tmp_path / take.__name__).checks]
    assert {c.name for c in checks if c.disposition not in ("accept", "unverified")} == {
        "measured_offsets",
        "actions_on_the_grid",
    }
    assert {check.name for check in checks if check.disposition == "accept"} >= {
        gate.name for gate in gates_tested_here()
    }


@pytest.mark.parametrize(("reason", "disposition"), [("Card full", "unverified"), ("Ended successfully", "accept")])
def test_a_take_that_ended_successfully_did_not_fill_its_card(platform, tmp_path, reason, disposition):
    results = platform.run_gates(make.video(tmp_path / "a.mp4", 2), stop_reason=reason)
    assert [check.disposition for check in results.checks if check.name == "clean_stop"] == [disposition]


def test_observed_and_requested_values_are_kept_apart(platform, tmp_path):
    platform.program(streams={"main": {"rate_hz": 30}})
    results = platform.run_gates(make.video(tmp_path / "a.mp4", fps=Fraction(30000, 1001)))
    rate = next(check for check in results.checks if check.name == "effective_rate")
    assert (rate.disposition, rate.observed, rate.threshold) == ("accept", 29.97, 30)


def test_a_stream_on_a_clock_of_its_own_has_no_offset_and_one_that_shares_it_has(platform, tmp_path):
    make.video(tmp_path / "c/wrist.mp4", pts=list(range(15, 30)))
    make.video(tmp_path / "c/far.mp4", first=900)
    streams = {
        "head": {"path": "take.mp4", "clock": "rig"},
        "wrist": {"path": "wrist.mp4", "clock": "rig"},
        "far": "far.mp4",
    }
    results = platform.run_gates(make.capture_folder(tmp_path / "c", {"streams": streams}))
    assert {clock.stream: clock.offset_s for clock in results.clocks} == {"head": 0, "wrist": 0.5, "far": None}


@pytest.mark.parametrize("motion", [lambda n: 0, lambda n: 60 * (1 - 0.85**n)], ids=["still", "comes to rest"])
def test_a_scene_at_rest_is_not_a_frozen_camera(platform, tmp_path, motion):
    def draw(n):
        return np.broadcast_to(
            (128 + 90 * np.sin((np.arange(128) + motion(n)) / 6))[None, :, None], (96, 128, 3)
        ).astype(np.uint8)

    assert platform.run_gates(make.video(tmp_path / "a.mp4", 90, draw=draw)).disposition == "accept"
