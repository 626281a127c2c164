"""A report claims a review only where a person made one."""

import csv
import re

from egodata_assets.core.records.reviews import QUESTIONS
from egodata_assets.pipeline.run import user_programs
from egodata_assets_tests import factories as make

THREE = "[{start_s: 0, end_s: 1}, {start_s: 1, end_s: 2}, {start_s: 2, end_s: 3}]"


def test_the_report_tells_reviewed_episodes_from_those_that_nobody_reviewed(egodata, platform, tmp_path):
    def report():
        printed = egodata("report", "--no-pictures", "--out", tmp_path / "out").out
        written = [(tmp_path / "out" / name).read_text("utf-8-sig") for name in ("report.html", "report.json")]
        table = (tmp_path / "out/funnel.csv").read_text("utf-8-sig")
        assert not re.search("passed.review", "".join([printed, *written, table]), re.IGNORECASE)
        eligible = next(row for row in csv.DictReader(table.splitlines()) if row["stage"] == "eligible")
        return " ".join(printed.split()), [eligible[key] for key in ("episodes", "reviewed_and_passed", "not_reviewed")]

    platform.program(export={"width": 128, "height": 96}, privacy={"redact": []})
    platform.ingest(make.video(tmp_path / "a.mp4", 90), id="k1", episodes=THREE)
    printed, counts = report()
    assert counts == ["3", "0", "3"]
    assert "Reviewed and passed: 0. Not reviewed: 3." in printed

    policy = user_programs().get("ego").review
    platform.desk("k1").grade("k1.000", dict.fromkeys(QUESTIONS, "good"), policy, "all")
    platform.desk("k1").grade("k1.001", {"bounds": "good"}, policy, "all")  # one check of seven is no pass
    platform.judge("k1")
    printed, counts = report()
    assert counts == ["3", "1", "2"]
    assert "Reviewed and passed: 1. Not reviewed: 2." in printed


def test_an_episode_that_only_waits_for_a_reviewer_is_not_counted_as_reviewed(egodata, platform, tmp_path):
    platform.program(export={"width": 128, "height": 96}, privacy={"redact": []})
    platform.ingest(make.video(tmp_path / "a.mp4"), id="k1")
    platform.label("k1", [{"start_s": 0, "end_s": 1, "text": "move"}])
    platform.guideline(1, changes=[{"split": "move", "to": ["lift", "carry"]}])
    platform.judge("k1")
    rows = egodata("query", "SELECT reason, reviewed FROM funnel", "--json").json
    assert rows == [{"reason": "in doubt", "reviewed": False}]
