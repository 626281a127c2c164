"""What the whole pipeline makes of the gates' findings: clips, episodes and the verdict."""

import pytest

from benchmarks import fault_kinds
from benchmarks import faults as corpus
from egodata_assets_tests import factories as make
from egodata_assets_tests.capture.planted import FAULTS, written

# These faults are in the video or in its timing, so the encoder meets them too.
VIDEO_GATES = {"complete_decoding", "duration", "orientation", "colour", "constant_rate", "monotonic_time"}
VIDEO_GATES |= {"longest_gap", "tick_lookup", "video_length", "actions_on_the_grid", "exportable", "episode_bounds"}


@pytest.mark.parametrize(
    ("gate", "disposition", "says", "program", "plant"), [case for case in FAULTS if case.values[0] in VIDEO_GATES]
)
def test_a_faulty_take_has_episodes_only_if_it_was_repaired(
    platform, tmp_path, gate, disposition, says, program, plant
):
    platform.program("ego", **{"export": {"width": 64, "height": 48}} | program)
    platform.program("game", **program)
    state = platform.ingest(plant(tmp_path / "capture"))
    assert (state.disposition, bool(state.episodes)) == (disposition, disposition == "repair")


def test_a_video_that_changes_its_size_is_repaired_all_the_way_to_its_clip(tmp_path):
    (kind,) = (kind for kind in fault_kinds.FAULTS if kind.gate == "constant_size")
    assert corpus.misses(kind, 0, tmp_path) == []


def test_the_same_bytes_under_another_name_are_rejected_without_decoding(platform, tmp_path, forbid_decoding):
    first = platform.ingest(make.video(tmp_path / "a.mp4"))
    forbid_decoding()
    second = platform.ingest(written(tmp_path / "b.mp4", (tmp_path / "a.mp4").read_bytes()))
    assert (platform.judge(first.id).disposition, second.disposition) == ("accept", "reject")
    assert f"duplicate of {first.id}" in second.reason


@pytest.mark.parametrize("program", ["ego", "handheld", "teleop", "game"])
def test_a_lone_video_of_two_frames_passes_each_built_in_program(platform, tmp_path, program):
    state = platform.ingest(make.video(tmp_path / "a.mp4", 2), program=program)
    assert (state.disposition, state.episodes[0].steps) == ("accept", 2)
    assert "episode_bounds" in {check.name for check in state.checks if check.disposition == "unverified"}


def test_a_fault_in_one_stretch_holds_only_the_episodes_that_it_touches(platform, tmp_path):
    episodes = [{"start_s": second, "end_s": second + 1} for second in range(3)]
    state = platform.ingest(make.game_session(tmp_path / "s", 90, without_actions=[130], episodes=episodes), id="s")
    assert state.disposition == "repair"
    assert ([e.id for e in state.episodes], [e.episode for e in state.left_out]) == (["s.000", "s.002"], ["s.001"])
