"""Lags in game sessions, and capture cards."""

import numpy as np
import pytest

from benchmarks import faults as corpus
from benchmarks import sync as bench
from benchmarks.sync import checks_of, clock_of
from benchmarks.takes import Looked
from egodata_assets.core.errors import EgodataError
from egodata_assets_tests import factories as make
from egodata_assets_tests.capture.test_time import view_of

PRESSES = (np.cumsum(np.random.default_rng(0).integers(8, 22, 40)) + 5).tolist()


@pytest.mark.parametrize(("seed", "layers"), [(1, ("camera", "state")), (2, ())])
@pytest.mark.slow
def test_vizdoom_actions_that_are_shifted_are_quarantined_with_their_lag(tmp_path, seed, layers):
    found = bench.doom_lags(seed, tmp_path / "session", (-5, -1, 1, 3), layers)
    assert found == {0: ("accept", 0)} | {shift: ("quarantine", shift) for shift in (-5, -1, 1, 3)}


def test_a_game_that_logs_its_camera_after_the_action_says_so_in_its_program(tmp_path):
    take = Looked(0)
    for row, following in zip(take.logs["actions"][:0:-1], take.logs["actions"][-2::-1], strict=True):
        row["control_vector"] = following["control_vector"]
    assert "1 tick late" in corpus.gate_results(take, tmp_path / "a").reason
    take.program["game"]["response_ticks"] = 0
    assert corpus.gate_results(take, tmp_path / "b").disposition == "accept"


def test_a_picture_one_frame_behind_its_camera_is_within_tolerance(tmp_path):
    take = Looked(0)
    take.video_lag = 1
    (check,) = checks_of(corpus.gate_results(take, tmp_path), "video_lag")
    assert (check.disposition, check.observed) == ("accept", 1)


def flashing(folder, after_ticks, **keys):
    """The button is down for three ticks. A corner of the picture is lit for as long, `after_ticks` later."""
    down = {press + n for press in PRESSES for n in range(3)}
    make.game_session(folder, 450, first_tick=0, action=lambda t: {"tick": t, "fire": t in down, "n": t}, **keys)

    def draw(frame):
        picture = np.full((96, 128, 3), 60, np.uint8)
        picture[:24, :32] = 250 if frame - after_ticks in down else 20
        return picture

    return make.video(folder / "obs.mp4", 450, draw=draw).parent


@pytest.mark.parametrize(
    ("after_ticks", "animation_ticks", "disposition"),
    [(1, None, "accept"), (-2, None, "quarantine"), (4, None, "unverified"), (4, 4, "accept"), (5, 4, "quarantine")],
)
def test_with_no_turning_an_animation_tests_the_actions(platform, tmp_path, after_ticks, animation_ticks, disposition):
    platform.program("game", game={"animation_ticks": animation_ticks})
    (check,) = checks_of(platform.run_gates(flashing(tmp_path / "s", after_ticks)), "action_lag")
    assert check.disposition == disposition, check.message


@pytest.mark.parametrize("table", [{}, {"video": {"path": "obs.mp4", "fps": 30}}], ids=["look-up table", "none"])
def test_a_capture_cards_delay_is_measured_by_its_flash_and_taken_out(platform, tmp_path, table):
    state = platform.ingest(flashing(tmp_path / "s", 4, architecture="capture_card", **table))

    video, view = clock_of(state, "video"), view_of(platform, state)
    assert state.disposition == "repair", state.reason
    assert (video.latency_s, video.offset_s) == (pytest.approx(4 / 30, abs=0.003), pytest.approx(-4 / 30, abs=0.003))
    assert (view["row.video"] - 4).to_list() == view["action"].arr.get(1).to_list() == list(range(446))


def test_an_unmeasured_capture_card_enters_no_release_with_actions_until_its_delay_is_given(platform, tmp_path):
    platform.ingest(make.game_session(tmp_path / "s", architecture="capture_card"), id="s")
    with pytest.raises(EgodataError, match="delay was not measured"):
        platform.build("game")

    platform.program("game", predicts=[], export={"source_features": False})
    assert platform.judge("s").layout.features == {}
    assert len(platform.build("game").result.plan.episodes) == 1

    platform.program("game")
    view = view_of(platform, platform.amend("s", {"engine.delay_ms": "100"}))
    assert (view["row.video"][0], view["action"][0].to_list()[1]) == (3, -100)


def test_a_release_mixes_architectures_only_if_its_program_says_so(platform, tmp_path):
    for tick, name in enumerate(("engine_recorder", "instrumented_replay")):
        platform.ingest(make.game_session(tmp_path / name, first_tick=tick, architecture=name), id=name)
    with pytest.raises(EgodataError, match="--where architecture=instrumented_replay"):
        platform.build("game")
    assert len(platform.build("game", architecture="engine_recorder").result.plan.captures) == 1

    platform.program("game", mix_architectures=True)
    for name in ("engine_recorder", "instrumented_replay"):
        platform.judge(name)
    assert len(platform.build("game", "2").result.plan.captures) == 2


def test_a_lag_in_one_stretch_holds_that_stretch(tmp_path):
    take = Looked(0, seconds=20)
    controls = [row["control_vector"] for row in take.logs["actions"]]
    for row in take.logs["actions"][300:400]:
        row["control_vector"] = controls[row["tick"] - 3]
    (check,) = checks_of(corpus.gate_results(take, tmp_path), "action_lag")
    (stretch,) = check.stretches
    assert (check.disposition, check.observed) == ("quarantine", 3)
    assert 4e9 < stretch.start_ns <= 10.1e9  # the windows are 8 s long
    assert 13.2e9 <= stretch.end_ns < 17e9


@pytest.mark.parametrize("shift", [-4, 2])
def test_actions_whose_ticks_were_all_renumbered_are_a_lag_and_not_a_loss(tmp_path, shift):
    take = Looked(0)
    for row in take.logs["actions"]:
        row["tick"] += shift
    state = corpus.gate_results(take, tmp_path)
    assert (state.disposition, checks_of(state, "action_lag")[0].observed) == ("quarantine", shift)
