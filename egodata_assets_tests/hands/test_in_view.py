"""The gate on hands in view, and its reports."""

import numpy as np
import pytest

from egodata_assets.pipeline.run import user_programs
from egodata_assets.reports import query
from egodata_assets.reports.funnel import Funnel
from egodata_assets.reports.pages import report_page
from egodata_assets.reports.report import make_report
from egodata_assets_tests import factories as make
from egodata_assets_tests.hands import planted


def leaving(towards):
    return planted.hands_at(np.array([0, 0.05, 0.45]) + np.outer(np.arange(24).clip(0, 8), towards))


@pytest.mark.parametrize(
    ("points", "seen", "export", "advice"),
    [
        (leaving((0, 0.08, 0)), range(6), {}, "Tilt the camera down"),
        (leaving((-0.1, 0, 0)), range(6), {}, "to the left"),
        (leaving((0.001, 0, 0)), range(6), {}, "Add light"),
        (leaving((0.001, 0, 0)), [], {}, "Point the camera"),
        (leaving((0.001, 0, 0)), None, {"framing": {"main": {"crop": [0, 0, 40, 30]}}}, "export.framing"),
    ],
)
def test_the_advice_fits_the_way_in_which_hands_are_missing(platform, tmp_path, points, seen, export, advice):
    planted.program(platform, export)
    planted.take(tmp_path / "in", points, seen=seen)
    check = planted.check(platform.run_gates(tmp_path / "in", program="hands"), "hands_in_view")
    assert check.disposition == "quarantine"
    assert advice in check.advice


def test_a_missing_model_is_not_taken_for_missing_hands(platform, tmp_path):
    planted.program(platform)

    state = planted.ingest(platform, make.video(tmp_path / "a.mp4", 4))

    assert (state.disposition, state.hands, state.episodes) == ("unverified", (), ())
    assert "the estimator did not run" in state.reason


def test_only_the_episode_without_hands_is_left_out_and_reports_count_both(platform, tmp_path):
    planted.program(platform)
    planted.take(tmp_path / "in", planted.crossing(18), seen=range(10))
    episodes = "[{start_s: 0, end_s: 0.3}, {start_s: 0.3, end_s: 0.6}]"

    state = planted.ingest(platform, tmp_path / "in", episodes=episodes, contributor="Ana <b>", device="cam-1")

    (gap,) = planted.check(state, "hands_in_view").stretches
    assert (gap.start_ns, gap.end_ns) == pytest.approx((1e9 / 3, 6e8))
    assert (len(state.episodes), [item.check for item in state.left_out]) == (1, ["hands_in_view"])
    shares = query.sql("SELECT share FROM hands WHERE device = 'cam-1'")["share"]
    assert shares.to_list() == pytest.approx([1, 1 / 9])
    report = make_report(Funnel(platform.lake, user_programs()))
    assert [(row.value, row.share) for row in report.hands] == [("Ana <b>", 0.5556), ("cam-1", 0.5556)]
    assert "Add light" in report.recapture[0].what_to_do
    assert "<td>Ana &lt;b&gt;</td>" in report_page(report, None).partition('id="hands"')[2]
