"""Proposing steps and correcting manifests, for the captures of a selection, and following such jobs."""

import pytest
from playwright.sync_api import expect

from egodata_assets.core.records.time import to_s
from egodata_assets.operations.build_preview import preview_build
from egodata_assets.operations.releases import BuildOptions
from egodata_assets_tests import factories as make
from egodata_assets_tests.labels.test_annotate import swinging
from egodata_assets_tests.web.serving import served


@pytest.fixture
def app(platform, tmp_path):
    """Serves `k1`, whose steps begin at 0, 1 and 2 s, and `k2`, which has no rights."""
    platform.program(privacy={"redact": []}, export={"width": 64, "height": 48, "fps": 20})
    platform.ingest(make.video(tmp_path / "k1.mp4", 60, 20, size=(64, 48), draw=swinging), id="k1", contributor="c1")
    platform.ingest(make.video(tmp_path / "k2.mp4", 20, 20), allow=False, id="k2")
    with served() as app:
        yield app


def test_a_selection_gets_steps_where_it_may_and_advice_leads_to_the_missing_right(app, page, platform):
    page.goto(f"{app.url}/browse")
    for name in ("Select all", "More", "Propose steps"):
        page.get_by_role("button", name=name, exact=True).click()
    page.get_by_role("dialog").get_by_role("button", name="Propose steps").click()

    tray = page.get_by_role("region", name="Propose steps")
    expect(tray).to_contain_text("Proposed 3 steps")
    expect(tray).to_contain_text("Left out k2: the rights to record, annotate, retain were not granted")
    assert [to_s(label.start_ns) for label in platform.labels("k1")] == pytest.approx([0, 1, 2], abs=0.11)

    page.goto(f"{app.url}/captures/k2?tab=tools")
    page.get_by_role("link", name="grant the rights").click()
    page.get_by_role("button", name="All", exact=True).click()
    page.get_by_role("button", name="Grant 7 rights").click()
    page.get_by_role("tab", name="Tools").click()
    page.get_by_role("button", name="New label").click()
    for field, text in (("What happens", "wipe"), ("Start (s)", "0"), ("End (s)", "9")):
        page.get_by_label(field).fill(text)
    page.keyboard.press("Enter")

    expect(page.get_by_role("dialog")).to_contain_text("Those times are not within k2")
    expect(page.get_by_label("What happens")).to_have_value("wipe")


def test_a_job_that_a_restart_cut_short_does_not_vanish(page, platform):
    job = {"id": "1", "title": "Withdraw rights", "state": "running", "message": "", "warnings": [], "errors": []}
    listed = [job]
    page.route("**/api/jobs", lambda route: route.fulfill(json=listed))
    with served() as app:
        page.goto(f"{app.url}/intake")
        card = page.get_by_role("region", name="Withdraw rights")
        expect(card).to_contain_text("Working")

        listed.clear()

        expect(card).to_contain_text("The server stopped before this ended")


def test_the_preview_of_a_build_counts_the_episodes_with_no_task(app, platform):
    assert "No task is stated for 1 episode." in " ".join(preview_build(platform.lake, "ego", BuildOptions()).notes)


def test_a_value_that_would_cost_one_capture_its_rights_changes_none(app, platform):
    def correct(captures, value, state):
        body = {"captures": captures, "key": "contributor", "value": value, "why": "From the log"}
        return app.finish(app.post("/captures/manifest", body), state)["message"]

    assert correct(["k2"], "c2", "done") == "Corrected 1 manifest."
    withdrawal = {"captures": ["k2"], "scope": "contributor", "action": "withdraw", "rights": ["deliver"], "why": "no"}
    app.finish(app.post("/rights", withdrawal))

    assert "k1 would lose the rights deliver" in correct(["k2", "k1"], "c2", "failed")
    assert platform.judge("k1").manifest.contributor == "c1"
    app.post("/captures/steps", {"captures": []}, status=400)
