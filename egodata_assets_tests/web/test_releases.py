"""The Releases screens, from a build to a recall."""

import pytest
from playwright.sync_api import expect

from egodata_assets.core.lake import open_store
from egodata_assets.operations import erase, releases, rights
from egodata_assets.operations.processing import process_later
from egodata_assets.release import folder, versions
from egodata_assets.release.versions import ReleaseName
from egodata_assets.web.markdown import tree_of
from egodata_assets_tests import factories as make
from egodata_assets_tests.hub.server import local_hub
from egodata_assets_tests.reports import conftest as sessions
from egodata_assets_tests.web.serving import RunnerWithoutDagster, served

played, approved, grade = sessions.played, sessions.approved, sessions.grade
MARKUP = '<img src=x onerror="alert(1)"> [a](http://127.0.0.1) **b**'


def confirm(page, button, **fields):
    dialog = page.get_by_role("dialog")
    for label, text in fields.items():
        dialog.get_by_label(label, exact=True).fill(text)
    dialog.get_by_role("button", name=button, exact=True).click()


def test_a_person_builds_approves_publishes_and_recalls_with_no_terminal(platform, lake, page, tmp_path):
    platform.program(export={"width": 128, "height": 96}, privacy={"redact": ["faces"]})
    platform.ingest(make.video(tmp_path / "a.mp4", 30), id="a", task=MARKUP)
    history, dialog = page.get_by_role("region", name="History"), page.get_by_role("dialog")

    with served() as app:
        page.goto(f"{app.url}/releases")
        page.get_by_role("button", name="Build a release").click()
        expect(dialog).to_contain_text("everything is left out")
        expect(dialog.get_by_role("button", name="Build", exact=True)).to_be_disabled()
        dialog.get_by_label("nothing looked for faces").check()
        expect(dialog.get_by_label("Version")).to_have_value("1.0.0")
        confirm(page, "Build", **{"Why that is safe": "Nobody is in it"})
        page.get_by_role("link", name="Open", exact=True).click(timeout=300_000)
        expect(page.get_by_role("main")).to_contain_text(MARKUP)
        page.get_by_role("tab", name="Card").click()
        expect(page.get_by_role("heading", name="Rights and privacy")).to_be_visible()

        page.get_by_role("button", name="Approve").click()
        expect(dialog).to_contain_text("Ada waived that at the build")
        confirm(page, "Approve")
        page.get_by_role("button", name="Publish").click()
        confirm(page, "Publish", Destination="copy")
        expect(dialog.get_by_role("alert")).to_contain_text("whole path")
        confirm(page, "Publish", Destination=str(tmp_path / "copy"))
        expect(dialog).to_contain_text("Give this checksum")
        page.goto(f"{app.url}/releases/ego@latest")
        page.get_by_role("button", name="Recall").click()
        expect(dialog).to_contain_text(str(tmp_path / "copy"))
        confirm(page, "Recall", Why=MARKUP)
        expect(history).to_contain_text("Recalled by Ada")
        expect(history).to_contain_text(MARKUP)

    release = versions.load(lake, ReleaseName("ego", "1.0.0"))
    assert (release.state, release.approval.by, release.recalls[0].why) == ("recalled", "Ada", MARKUP)
    assert not folder.verify(open_store(str(tmp_path / "copy"))).differences_from(release.approval.checksum_list_sha256)


def test_a_card_holds_no_link_picture_or_html():
    tree = tree_of("# T\n\n<script>x</script> ![a](b) <http://c> \\*d\\* **e** `f`")

    assert tree[0] == ("h1", ["T"])
    assert [node for node in tree[1][1] if node] == [
        "<script>x</script> ![a](b) <http://c> *d* ",
        ("strong", ["e"]),
        " ",
        ("code", ["f"]),
    ]


def test_a_decision_is_on_the_version_that_was_shown_and_says_first_what_stands_against_it(
    platform, played, approved, proven, grade, lake
):
    def decide(action, version, status=200, **body):
        shown = {"name": f"game@{version}", "digest": digests[version], "why": "A reason"}
        return app.post(f"/releases/{action}", shown | body, status)

    def obstacle(action, version, **body):
        return app.post("/releases/outlook", {"name": f"game@{version}", "action": action} | body)["obstacle"]

    platform.ingest(played("a"))
    digests = {version: approved(version).result.plan.digest for version in ("1.0.0", "1.0.1")}
    platform.ingest(played("b"))
    digests |= {version: proven(version, "game").result.plan.digest for version in ("1.0.2", "1.1.0")}

    with served() as app:
        assert "too low" in obstacle("approve", "1.0.2")
        assert [obstacle("approve", "1.1.0"), obstacle("publish", "1.0.0"), obstacle("latest", "1.0.0")] == [None] * 3
        assert "another digest" in decide("approve", "1.1.0", 409, digest=digests["1.0.0"])["error"]
        assert "Robin has already approved" in decide("approve", "1.0.0", 409)["error"]
        for action, version in (("reject", "1.0.2"), ("latest", "1.0.0"), ("recall", "1.0.1")):
            decide(action, version)
            assert decide(action, version, 409)["error"].startswith("Nothing was saved")
        grade("b.000", occlusion="bad")
        assert "can no longer be released" in obstacle("approve", "1.1.0")
        listed = app.get("/releases")["versions"]
        withdraw(lake, "a", "publish")
        assert obstacle("publish", "1.0.0") is None
        assert "rights are missing" in obstacle("publish", "1.0.0", is_public=True)

    assert [(v["version"], v["state"], v["is_latest"], v["events"][-1]["by"]) for v in listed][1:] == [
        ("1.0.2", "rejected", False, "Ada"),
        ("1.0.1", "recalled", False, "Ada"),
        ("1.0.0", "approved", True, "Ada"),
    ]


def test_a_versions_record_is_read_once_and_what_can_change_is_read_each_time(
    platform, played, approved, lake, monkeypatch
):
    def contents(status=200):
        return app.get("/releases/contents", status, name="game@1")

    platform.ingest(played("a"))
    approved("1")
    name, loads, load = ReleaseName("game", "1"), [], versions.load

    with served() as app:
        first = contents()
        monkeypatch.setattr(versions, "load", lambda *given: loads.append(1) or load(*given))
        assert (contents(), loads) == (first, [])
        assert (first["captures"], first["examples"][0]["is_as_built"]) == (1, True)
        releases.recall_version(lake, name, "Lee", "A name")
        assert contents()["training"]["why_not"] == "This version is recalled."
        request = erase.ErasureRequest("Rae", "Ticket 7", capture="a")
        erase.erase(lake, request, erase.plan_erasure(lake, request, []), lambda _: None, process_later)
        assert "was erased" in contents(409)["error"]


def test_a_version_is_published_to_the_hub(platform, played, approved):
    platform.ingest(played("a"))
    shown = {"name": "game@1", "digest": approved("1").result.plan.digest}

    with local_hub(), served() as app:
        job = app.finish(app.post("/releases/publish", shown | {"destination": "hf://datasets/lab/dock"}))
        copy = app.get("/releases/version", name="game@latest")["events"][-1]

    assert "lab/dock" in job["result"]["loading"]["train"]
    assert (copy["what"], copy["by"], copy["detail"], copy["is_public"]) == (
        "published",
        "Ada",
        "hf://datasets/lab/dock",
        False,
    )


def withdraw(lake, capture, right):
    decision = rights.make_decision("withdraw", right, "Lee", "Asked", None, None)
    rights.decide(lake, "capture", capture, decision, RunnerWithoutDagster().process)


@pytest.mark.parametrize("change", ["right", "mark", "recall"])
def test_the_buyers_report_loses_its_frames_with_their_rights_or_privacy(
    change, platform, played, approved, lake, egodata, without_runs
):
    def report():
        return app.request("GET", "/releases/report?name=game@1")

    platform.ingest(played("a"))
    approved("1")
    platform.amend("a", {"lighting": "dim"})  # which hides nothing

    with served() as app:
        before = report()
        if change == "right":
            withdraw(lake, "a", "deliver")
        elif change == "mark":
            egodata("privacy", "hide", "a", "--during", "0:1", "--by", "Lee", "--why", "A name")
        else:
            releases.recall_version(lake, ReleaseName("game", "1"), "Lee", "A name")
        after = report()

    assert "data:image/jpeg" in before.text
    assert "data:image/jpeg" not in after.text
    assert before.headers["Content-Security-Policy"].startswith("sandbox;")
