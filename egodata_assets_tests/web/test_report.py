"""The Report screen, and the episodes that its numbers lead to."""

from urllib.parse import urlencode

import pytest
from playwright.sync_api import expect

from egodata_assets.reports.funnel import Funnel
from egodata_assets_tests.reports import conftest as sessions
from egodata_assets_tests.web.serving import served

played, approved, grade = sessions.played, sessions.approved, sessions.grade


@pytest.fixture
def app(platform, played, approved, grade):
    platform.ingest(played("a", (0, 0.5), (1, 2), contributor="Ana & <b>", lighting="dim"))
    platform.ingest(played("b", (0, 1), (1, 2), contributor="ANA & <b>", lighting="DIM"))
    platform.ingest(played("c", contributor="Bo"), allow=False)
    platform.ingest(played("d", gap=range(20, 25), contributor="Bo"))
    platform.ingest(played("e", (0, 1), (1, 2), gap=range(40, 45)))
    grade("a.000")
    approved("1")
    grade("b.001", occlusion="bad")
    with served() as running:
        yield running


def numbers_in(report):
    """Yield each count of episodes, with the figure that the screen links it to."""
    groups = [
        ({"by": by, "value": group["value"]}, group) for by, own in report["funnel"]["by"].items() for group in own
    ]
    for scope, tally in [({}, report["funnel"]), *groups]:
        for total in tally["stages"]:
            figure = scope | {"of": "stage", "stage": total["stage"]}
            yield total["episodes"], figure
            if not scope:
                yield total["reviewed_and_passed"], figure | {"reviewed": "true"}
                yield total["not_reviewed"], figure | {"reviewed": "false"}
                yield total["no_longer_accepted"], figure | {"of": "no_longer_accepted"}
        for loss in (loss for loss in tally["losses"] if loss["episodes"]):
            yield loss["episodes"], scope | {"of": "loss", "stage": loss["stage"], "reason": loss["reason"]}
    yield report["retakes"], {"of": "recapture"}
    (section,) = report["programs"]
    coverage, scores = {"of": "coverage", "program": "game"}, {"of": "score", "program": "game"}
    yield section["coverage"]["episodes"], coverage
    yield section["coverage"]["copies"], coverage | {"of": "copies"}
    yield from (
        (c["count"], coverage | {"key": c["key"], "value": c["value"]}) for c in section["coverage"]["conditions"]
    )
    yield from ((count, coverage | {"key": key}) for key, count in section["coverage"]["unstated"].items())
    yield section["scores"]["scored"], scores
    yield from ((count, scores | {"tenth": tenth}) for tenth, count in enumerate(section["scores"]["histogram"]))
    yield from ((count, scores | {"reason": why}) for why, count in section["scores"]["unscored"].items())


def test_every_number_leads_to_as_many_episodes_and_a_second_visit_works_nothing_out(app, grade, monkeypatch):
    def cards(figure):
        token = urlencode({key: value for key, value in figure.items() if value is not None})
        return app.get("/browse", view=urlencode({"report": token}))["cards"]

    numbers = [(count, figure) for count, figure in numbers_in(app.get("/report")) if count is not None]

    assert [(len(cards(figure)), figure) for _, figure in numbers] == numbers
    assert sum(count > 0 for count, _ in numbers) > 60
    assert [card["episode"] for card in cards({"of": "no_longer_accepted", "stage": "released"})] == ["b.001"]
    assert "no number of the report" in app.get("/browse", 400, view="report=of%3Dnothing")["error"]
    with monkeypatch.context() as patched:
        patched.delattr(Funnel, "table")
        assert app.get("/report")["funnel"]["stages"][4]["episodes"] == 4
    grade("a.001", occlusion="bad")
    assert app.get("/report")["funnel"]["stages"][4]["episodes"] == 3


def test_a_number_on_the_page_opens_its_episodes_in_browse(app, page):
    page.goto(f"{app.url}/report")
    expect(page.get_by_role("link", name="4 episodes accepted, of 8 recorded")).to_be_visible()
    expect(page.get_by_role("region", name="Release game@1")).to_contain_text("Are critical events observable?")

    page.get_by_role("row", name="Ana & <b>").get_by_role("link", name="Rejected in review: 1").click()

    expect(page.get_by_text("Rejected in review, before “not held in review”, contributor Ana & <b>")).to_be_visible()
    expect(page.locator("a[href*='episode=']")).to_have_attribute("href", "/captures/b?episode=b.001")
