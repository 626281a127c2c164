"""Which requests the app answers, and in whose name."""

import pytest
import requests
from playwright.sync_api import expect

from egodata_assets_tests.web.serving import App, served


@pytest.mark.parametrize(
    "headers",
    [{"Origin": "http://other.test"}, {"Origin": "null"}, {"Host": "other.test"}, {"Sec-Fetch-Site": "same-site"}],
)
def test_a_request_from_another_site_is_refused(headers):
    with served() as app:
        app.request("GET", "/browse", 403, headers)
        app.request("POST", "/run", 403, headers)
        assert app.get("/jobs") == []


def test_a_link_from_another_site_opens_a_screen_and_nothing_else():
    link = {"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "document"}
    with served(home="/report") as app:
        for path in ("/", "/held", "/inbox", "/captures/take", "/releases/ego@1.0.0"):
            assert '<div id="root">' in requests.get(app.url + path, headers=link, timeout=60).text
        assert requests.get(app.url, timeout=60).url == f"{app.url}/report"
        app.request("GET", "/browse", 403, link)
        assert requests.post(f"{app.url}/api/run", timeout=60).status_code == 403  # as a form would send it


def test_a_write_is_refused_if_the_page_shows_another_name_than_would_be_recorded():
    with served("Ada") as app:
        assert "shows Bob, but you are now Ada" in App(app.url, "Bob").post("/run", status=409)["error"]
    with served(None, behind_proxy=True) as app:
        app.request("GET", "/session", 401)
        app.request("POST", "/run", 409, {"X-Forwarded-User": "bob"})
        assert app.request("GET", "/session", headers={"X-Forwarded-User": "bob"}).json()["user"] == "bob"
    with served(None) as app:  # with no proxy, that header is anyone's claim
        assert app.request("GET", "/session", headers={"X-Forwarded-User": "bob"}).json()["user"] == "Ada"


def test_with_no_sign_in_a_person_gives_their_name_once(page):
    with served(None) as app:
        page.goto(app.url)
        expect(page.get_by_role("link", name="Add recordings")).to_be_visible()

        page.get_by_title("Your decisions are recorded in this name").click()
        page.get_by_label("Name", exact=True).fill("Zoë 李")
        page.keyboard.press("Enter")
        expect(page.get_by_role("dialog")).to_have_count(0)
        page.reload()

        expect(page.get_by_role("button", name="Zoë 李")).to_be_visible()
