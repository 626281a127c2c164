from fractions import Fraction

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from egodata_assets.capture.streams.timing import ticks_to_ns
from egodata_assets.capture.timeline.resample import latest_at_or_before, mark_fresh, step_times_ns
from egodata_assets.core.records.time import Grid, to_ns
from egodata_assets.core.records.timeline import View
from egodata_assets_tests import factories as make

RATES = st.sampled_from([Fraction(30), Fraction(30000, 1001), Fraction(24000, 1001), Fraction(35), Fraction(240)])
TIMES = st.lists(st.integers(-(10**6), 10**6).map(lambda n: n * 1000), min_size=1, max_size=40).map(sorted)


def view_of(platform, state):
    return pl.read_parquet(platform.lake.payload(platform.lake.pinned(state.records["view"], View), "steps.parquet"))


@given(st.integers(-(10**10), 10**10), RATES)
def test_ticks_become_nanoseconds_exactly(tick, rate):
    assert ticks_to_ns(np.array([tick]), rate)[0] == tick * 10**9 // rate


@given(TIMES, TIMES)
def test_a_step_takes_the_latest_sample_at_or_before_it_and_a_repeat_is_masked(steps, samples):
    steps_ns, samples_ns = np.array(steps), np.array(samples)
    picks = mark_fresh(latest_at_or_before(steps_ns, samples_ns), steps_ns, samples_ns, 10**12)
    expected = [max((n for n, time in enumerate(samples) if time <= step), default=-1) for step in steps]
    assert picks.positions.tolist() == expected
    assert picks.valid.tolist() == [n >= 0 and n not in expected[:place] for place, n in enumerate(expected)]


@given(st.integers(0, 10**6), RATES, st.sampled_from([3, 6, 12]))
def test_a_frames_time_cuts_on_that_frame_however_it_was_rounded(frame, rate, decimals):
    grid = Grid(rate_hz=rate, start_ns=0, steps=10**7)
    assert grid.first_step_from(to_ns(round(float(frame / rate), decimals))) == frame


@given(RATES, st.integers(1, 2000))
def test_both_ways_of_telling_a_steps_time_agree(rate, steps):
    grid = Grid(rate_hz=rate, start_ns=7, steps=steps)
    assert step_times_ns(grid)[-1] == grid.time_ns(steps - 1)


@pytest.mark.parametrize("fps", [Fraction(30000, 1001), 24, 60])
def test_another_rate_is_put_on_the_grid_causally(platform, tmp_path, fps):
    view = view_of(platform, platform.ingest(make.video(tmp_path / "a.mp4", 60, fps)))
    expected = [step * fps // 30 for step in range(len(view))]
    assert len(view) == round(60 / fps * 30)
    assert view["row.head"].to_list() == expected
    assert view["valid.head"].sum() == len(set(expected))


def test_a_gap_in_the_actions_is_never_filled(platform, tmp_path):
    view = view_of(
        platform, platform.ingest(make.game_session(tmp_path / "s", 60, first_tick=0, without_actions=range(20, 30)))
    )
    assert view["valid.action"].to_list() == [not 20 <= tick < 30 for tick in range(60)]
    assert not view["action"][20:30].to_numpy().any()


def test_frames_that_the_engine_dropped_are_masked_and_later_ones_keep_their_ticks(platform, tmp_path):
    kept = [tick for tick in range(30) if tick not in (10, 11)]
    view = view_of(platform, platform.ingest(make.game_session(tmp_path / "s", first_tick=0, frame_ticks=kept)))
    assert view["valid.video"].to_list() == [tick in kept for tick in range(30)]
    assert view["row.video"][12] == 10
    assert view["action"][12].to_list()[:2] == [3, -12]


@pytest.mark.parametrize("rounding", [np.floor, np.round, np.ceil])
@pytest.mark.parametrize(("tick_hz", "fps"), [(60, 24), (35, 30), (64, 60), (30, 60), (60, 30)])
def test_each_frame_of_a_game_is_shown_once_with_its_own_ticks_action(platform, tmp_path, tick_hz, fps, rounding):
    ticks = rounding(np.arange(2 * fps) * tick_hz / fps).astype(int).tolist()
    session = make.game_session(
        tmp_path / "s", ticks[-1] + 1, first_tick=0, tick_hz=tick_hz, fps=fps, frame_ticks=ticks
    )
    state = platform.ingest(session)
    view = view_of(platform, state)
    assert not state.disposition.holds, state.reason
    assert view["row.video"].to_list() == list(range(2 * fps))
    assert view["action"].arr.get(1).to_list() == [-tick for tick in ticks]


def test_after_a_hitch_each_frame_still_has_its_own_ticks_action(platform, tmp_path):
    ticks = [2 * n + (n >= 10) + 4 * (n >= 20) for n in range(40)]
    view = view_of(
        platform, platform.ingest(make.game_session(tmp_path / "s", 84, first_tick=0, tick_hz=60, frame_ticks=ticks))
    )
    shown = view.filter("valid.video")
    assert (len(view), shown["action"].arr.get(1).to_list()) == (42, [-tick for tick in ticks])


def test_a_table_by_pts_gives_the_same_view_as_one_by_frame(platform, tmp_path):
    import av

    by_frame = view_of(platform, platform.ingest(make.game_session(tmp_path / "a")))
    with av.open(str(make.game_session(tmp_path / "b") / "obs.mp4")) as container:
        pts = [frame.pts for frame in container.decode(video=0)]
    pl.DataFrame({"tick": range(100, 130), "pts": pts}).reverse().write_parquet(tmp_path / "b/lut.parquet")
    assert view_of(platform, platform.ingest(tmp_path / "b")).equals(by_frame)


def test_without_a_control_vector_the_action_is_the_numbers_and_the_rest_is_named(platform, tmp_path):
    def action(tick):
        return {
            "tick": tick,
            "agent_id": 3,
            "timestamp_ms": 9,
            "w": True,
            "s": False,
            "t": True,
            "mouse": {"dx": tick},
            "weapon": "axe",
            **dict.fromkeys(["game_time_s", "wall_clock", "recv_us", "frameCount", "unixTimeMillis"], 5),
        }

    state = platform.ingest(make.game_session(tmp_path / "s", action=action))

    assert state.layout.features["action"].names == ("w", "s", "t", "mouse.dx")
    assert view_of(platform, state)["action"][3].to_list() == [1, 0, 1, 103]
    assert "agent_id, timestamp_ms, weapon" in next(
        check.message for check in state.checks if check.name == "exportable"
    )
