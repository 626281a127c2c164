"""Expected figures are worked out from what was planted, without matching anything."""

import csv
import math
import random
import statistics

import pytest

from egodata_assets.core.errors import EgodataError
from egodata_assets.release import approval
from egodata_assets.release.versions import ReleaseName

pytestmark = pytest.mark.usefixtures("without_runs")


def by_measure(egodata, *options):
    return {
        (each["measure"], each["stratum"]): each for each in egodata("labels", "agreement", "--json", *options).json
    }


def test_boundaries_and_task_labels_match_what_was_planted(egodata, platform, take):
    chance, deviations = random.Random(6), {"near": [], "far": []}
    # The two-by-two table with which Cohen's kappa is usually taught: 70% agreement, 50% by chance, so 0.4.
    pairs = [("yes", "yes")] * 20 + [("yes", "no")] * 5 + [("no", "yes")] * 10 + [("no", "no")] * 15
    chance.shuffle(pairs)
    for site, most_ms, own in (("near", 10, pairs[:30]), ("far", 40, pairs[30:])):
        take(site, 10, environment=site)
        rows = [{"start_s": 4.22, "end_s": 4.28, "text": "yes", "annotator": "ana"}]  # in a gap between the others
        for n, (first, second) in enumerate(own):
            start_ms, shifts = 300 * n + 100 + 200 * (n > 13), [chance.randint(-most_ms, most_ms) for _ in range(2)]
            deviations[site] += [abs(each) / 1000 for each in shifts]
            rows.append(
                {"start_s": start_ms / 1000, "end_s": (start_ms + 200) / 1000, "text": first, "annotator": "ana"}
            )
            rows.append(
                {
                    "start_s": (start_ms + shifts[0]) / 1000,
                    "end_s": (start_ms + 200 + shifts[1]) / 1000,
                    "text": second,
                    "annotator": "bo",
                }
            )
        chance.shuffle(rows)
        assert not platform.label(site, rows).faults

    figures = by_measure(egodata, "--stratify", "environment")
    strata = {"all": deviations["near"] + deviations["far"]} | {f"environment={k}": v for k, v in deviations.items()}
    for stratum, planted in strata.items():
        found = figures["boundary_deviation_s", stratum]
        p95 = statistics.quantiles(planted, n=20, method="inclusive")[-1]
        assert [found[key] for key in ("denominator", "mean", "median", "p95", "max")] == pytest.approx(
            [len(planted), statistics.mean(planted), statistics.median(planted), p95, max(planted)], abs=1e-6
        )
    texts, unmatched = figures["task_label_disagreement", "annotators=ana and bo"], figures["unmatched_labels", "all"]
    assert (texts["count"], texts["denominator"], texts["kappa"]) == (15, 50, 0.4)
    assert (unmatched["count"], unmatched["denominator"]) == (2, 102)
    assert (figures["identity_switches", "all"]["denominator"], figures["identity_switches", "all"]["rate"]) == (
        0,
        None,
    )


def test_identity_switches_keypoints_and_missed_causes_match_what_was_planted(egodata, platform, take, tmp_path):
    take()
    rows, offsets = [], [(3, 4), (0, 0), (5, 12), (8, 6)]
    for frame in range(10):
        when = {"start_s": frame / 30, "end_s": (frame + 1) / 30, "text": "cup", "kind": "box"}
        for n, left in enumerate((10, 70)):
            points = [left + frame, 10, left + frame + 30, 50]
            rows.append(when | {"points": points, "objects": [f"a{n}"], "annotator": "ana"})
            rows.append(
                when
                | {"points": [each + 1 for each in points], "objects": [f"b{n ^ (frame >= 6)}"], "annotator": "=bo"}
            )
    for frame in (20, 21):
        when, ours = {"start_s": frame / 30, "text": "hand", "kind": "keypoints"}, [(20, 20), (60, 40)]
        theirs = [(x + dx, y + dy) for (x, y), (dx, dy) in zip(ours, offsets[2 * (frame - 20) :], strict=False)]
        rows += [when | {"points": ours, "annotator": "ana"}, when | {"points": theirs, "annotator": "=bo"}]
    causes = [
        ("ana", 1, "slip"),
        ("=bo", 1.2, "Slip"),
        ("ana", 3, "collision"),
        ("=bo", 3, "timeout"),
        ("ana", 2, "slip"),
    ]
    rows += [
        {"kind": "failure_onset", "annotator": by, "start_s": at, "reason": why, "text": ""} for by, at, why in causes
    ]
    assert not platform.label("k1", rows).faults

    figures = by_measure(egodata, "--csv", tmp_path / "a.csv")
    switches, points, missed = (
        figures[name, "all"] for name in ("identity_switches", "keypoint_error_px", "missed_failure_causes")
    )
    assert (switches["count"], switches["denominator"]) == (2, 20)
    assert (points["denominator"], points["mean"]) == (
        4,
        pytest.approx(statistics.mean(math.hypot(*e) for e in offsets), abs=1e-4),
    )
    assert (missed["count"], missed["denominator"]) == (3, 4)
    cells = [cell for row in csv.reader((tmp_path / "a.csv").read_text("utf-8-sig").splitlines()) for cell in row]
    assert "annotators==bo and ana" in cells
    assert not [cell for cell in cells if cell.startswith(("=", "+", "@"))]


def test_an_open_disagreement_blocks_a_release_and_settling_it_leaves_the_figures(egodata, platform, take, proven):
    def agrees():
        return next(c.disposition for c in platform.judge("k1").checks if c.name == "annotators_agree")

    take.program(review={"disagreement": "block"})
    take()
    attempt = {"layer": "episode", "start_s": 0, "end_s": 3}
    platform.label("k1", [attempt | {"text": "success"}], annotator="ana")
    platform.label("k1", [attempt | {"text": "success", "end_s": 3.2}], annotator="bo")
    assert (agrees(), [(e.steps, e.outcome) for e in platform.judge("k1").episodes]) == ("accept", [(90, "success")])
    proven("1")

    platform.label("k1", [attempt | {"text": "failure"}], annotator="cy")
    assert agrees() == "quarantine"
    for refused in (
        lambda: platform.build(version="2"),
        lambda: approval.approve(platform.lake, ReleaseName("ego", "1"), "Max"),
    ):
        with pytest.raises(EgodataError, match="annotators disagree in k1"):
            refused()
    before = by_measure(egodata)
    platform.desk("k1").accept(next(e.id for e in platform.labels("k1") if e.annotator == "cy"), end_ns=2_500_000_000)
    assert agrees() == "accept"
    assert [(e.frames, e.outcome) for e in platform.build(version="2").result.plan.episodes] == [(75, "failure")]
    assert by_measure(egodata) == before


def test_a_kind_that_only_one_gave_is_unmatched_and_a_rejection_settles_it(egodata, platform, take):
    take()
    platform.label("k1", [{"start_s": 0, "end_s": 3, "text": "open"}], annotator="ana")
    platform.label("k1", [{"start_s": 0, "end_s": 3, "text": "close"}, {"start_s": 1, "text": "slip"}], annotator="bo")
    unmatched = by_measure(egodata)["unmatched_labels", "all"]
    assert (unmatched["count"], unmatched["denominator"], platform.judge("k1").labelled.disputes) == (1, 3, 2)
    for label in (each for each in platform.labels("k1") if each.text != "close"):
        platform.desk("k1").reject(label.id)
    assert (
        platform.judge("k1").labelled.disputes,
        [e.label.text for e in platform.standings("k1") if e.is_usable],
    ) == (0, ["close"])
