"""Every gate, with an input on which it fires and one on which it does not."""

from fractions import Fraction

import numpy as np
import pytest

from benchmarks import faults as corpus
from egodata_assets.pipeline import run
from egodata_assets_tests import factories as make
from egodata_assets_tests.capture.planted import FAULTS, written


def all_gates():
    """Those that need a model, labels, a review, a sheet, a robot, depth or a replay are tested with their features."""
    apart = {"privacy", "annotation", "retargeting", "depth_maps", "replay", "earlier_rejection"}
    apart |= {"sheet_understood", "consent_clear", "amendments_placed", "stated_origin"}
    apart |= {"dataset_metadata", "dataset_cameras"}
    apart |= {"whole_topics", "one_publisher", "header_clocks"}  # with the bags, in sources/test_ros_gates.py
    return [gate for gate in run.all_gates() if not {gate.family, gate.name} & apart]


@pytest.mark.parametrize(("gate", "disposition", "says", "program", "plant"), FAULTS)
def test_a_planted_fault_gets_its_disposition_and_a_message(
    platform, tmp_path, gate, disposition, says, program, plant
):
    platform.program("ego", **{"export": {"width": 64, "height": 48}} | program)
    platform.program("game", **program)

    state = platform.ingest(plant(tmp_path / "capture"))

    fired = [check for check in state.checks if check.name == gate and check.disposition == disposition]
    assert any(says in check.message for check in fired), [
        (c.name, c.message) for c in state.checks if c.disposition != "accept"
    ]
    assert state.disposition == disposition, state.reason
    assert bool(state.episodes) == (disposition == "repair")
    assert disposition == "repair" or fired[0].advice


def test_the_same_bytes_under_another_name_are_rejected_without_decoding(platform, tmp_path, forbid_decoding):
    first = platform.ingest(make.video(tmp_path / "a.mp4"))
    forbid_decoding()
    second = platform.ingest(written(tmp_path / "b.mp4", (tmp_path / "a.mp4").read_bytes()))
    assert (platform.judge(first.id).disposition, second.disposition) == ("accept", "reject")
    assert f"duplicate of {first.id}" in second.reason


def corpus_faults():
    """Its long takes are slow, unless no other fault fires their gate."""
    fired = {case.values[0] for case in FAULTS}
    for kind in corpus.FAULTS:
        is_slow = kind.take is corpus.Rigged and kind.gate in fired
        fired.add(kind.gate)
        yield pytest.param(kind, id=kind.name, marks=[pytest.mark.slow] * is_slow)


@pytest.mark.parametrize("kind", list(corpus_faults()))
def test_each_fault_of_the_corpus_gets_its_disposition_and_its_place_in_time(kind, tmp_path):
    assert corpus.misses(kind, 0, tmp_path) == []


def test_every_gate_has_a_fault_that_fires_it():
    fired = {case.values[0] for case in FAULTS} | {kind.gate for kind in corpus.FAULTS} | {"duplicate"}
    assert fired == {gate.name for gate in all_gates()}
    assert sum(kind.is_local for kind in corpus.FAULTS) >= 30


def test_every_gate_passes_a_healthy_take(tmp_path):
    checks = [check for take in corpus.TAKES for check in corpus.judge(take(0), tmp_path / take.__name__).checks]
    assert {c.name for c in checks if c.disposition not in ("accept", "unverified")} == {
        "measured_offsets",
        "actions_on_the_grid",
    }
    assert {check.name for check in checks if check.disposition == "accept"} >= {gate.name for gate in all_gates()}


@pytest.mark.parametrize("program", ["ego", "handheld", "teleop", "game"])
def test_a_lone_video_of_two_frames_passes_each_built_in_program(platform, tmp_path, program):
    state = platform.ingest(make.video(tmp_path / "a.mp4", 2), program=program)
    assert (state.disposition, state.episodes[0].steps) == ("accept", 2)
    assert "episode_bounds" in {check.name for check in state.checks if check.disposition == "unverified"}


@pytest.mark.parametrize(("reason", "disposition"), [("Card full", "unverified"), ("Ended successfully", "accept")])
def test_a_take_that_ended_successfully_did_not_fill_its_card(platform, tmp_path, reason, disposition):
    state = platform.ingest(make.video(tmp_path / "a.mp4", 2), stop_reason=reason)
    assert [check.disposition for check in state.checks if check.name == "clean_stop"] == [disposition]


def test_observed_and_requested_values_are_kept_apart(platform, tmp_path):
    platform.program(streams={"main": {"rate_hz": 30}})
    state = platform.ingest(make.video(tmp_path / "a.mp4", fps=Fraction(30000, 1001)))
    rate = next(check for check in state.checks if check.name == "effective_rate")
    assert (rate.disposition, rate.observed, rate.threshold) == ("accept", 29.97, 30)


def test_a_fault_in_one_stretch_holds_only_the_episodes_that_it_touches(platform, tmp_path):
    episodes = [{"start_s": second, "end_s": second + 1} for second in range(3)]
    state = platform.ingest(make.game_session(tmp_path / "s", 90, without_actions=[130], episodes=episodes), id="s")
    assert state.disposition == "repair"
    assert ([e.id for e in state.episodes], [e.episode for e in state.left_out]) == (["s.000", "s.002"], ["s.001"])


def test_a_stream_on_a_clock_of_its_own_has_no_offset_and_one_that_shares_it_has(platform, tmp_path):
    make.video(tmp_path / "c/wrist.mp4", pts=list(range(15, 30)))
    make.video(tmp_path / "c/far.mp4", first=900)
    streams = {
        "head": {"path": "take.mp4", "clock": "rig"},
        "wrist": {"path": "wrist.mp4", "clock": "rig"},
        "far": "far.mp4",
    }
    state = platform.ingest(make.capture_folder(tmp_path / "c", {"streams": streams}))
    assert {clock.stream: clock.offset_s for clock in state.clocks} == {"head": 0, "wrist": 0.5, "far": None}


@pytest.mark.parametrize("motion", [lambda n: 0, lambda n: 60 * (1 - 0.85**n)], ids=["still", "comes to rest"])
def test_a_scene_at_rest_is_not_a_frozen_camera(platform, tmp_path, motion):
    def draw(n):
        return np.broadcast_to(
            (128 + 90 * np.sin((np.arange(128) + motion(n)) / 6))[None, :, None], (96, 128, 3)
        ).astype(np.uint8)

    assert platform.ingest(make.video(tmp_path / "a.mp4", 90, draw=draw)).disposition == "accept"
