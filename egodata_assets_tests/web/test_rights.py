"""Granting, withdrawing and erasing while the app runs."""

import threading

import pytest

from egodata_assets.capture import ledger
from egodata_assets.core.records.rights import RightsDecision
from egodata_assets.operations import erase
from egodata_assets.operations.processing import process_later
from egodata_assets_tests import factories as make
from egodata_assets_tests.privacy.lakes import contents_of
from egodata_assets_tests.web.serving import RunnerWithoutDagster, served

WITHDRAWAL = {"captures": ["mara-1"], "action": "withdraw", "rights": ["record"], "why": "Asked"}


@pytest.fixture
def app(platform, tmp_path):
    platform.program(privacy={"redact": []}, export={"width": 128, "height": 96})
    for seed, (name, contributor) in enumerate((("mara-1", "Mara Lopez"), ("li-1", "Li"))):
        video = make.video(tmp_path / f"{name}.mp4", 30 + 10 * seed, first=100 * seed)
        platform.ingest(video, id=name, contributor=contributor)
    with served() as app:
        yield app


def test_a_withdrawal_waits_for_no_job_and_only_a_reasoned_grant_of_its_own_ends_it(app, lake, home, monkeypatch):
    may_go_on, process = threading.Event(), RunnerWithoutDagster.process
    monkeypatch.setattr(RunnerWithoutDagster, "process", lambda *a, **k: may_go_on.wait(60) and process(*a, **k))
    app.post("/capture/judge", {"capture": "li-1"})
    job = app.post("/rights", WITHDRAWAL)
    grant = WITHDRAWAL | {"action": "grant", "why": ""}

    assert app.get("/frame", 409, capture="mara-1")
    assert "give a reason" in app.post("/rights", grant, 400)["error"]
    may_go_on.set(), app.finish(job)
    assert "by itself" in app.post("/rights", grant | {"captures": ["li-1", "mara-1"], "why": "All"}, 400)["error"]
    app.finish(app.post("/rights", grant | {"reference": "Form 8"}))
    log = lake.history(ledger.capture_rights("mara-1"), RightsDecision)
    assert [(entry.action, entry.by) for entry in log][-2:] == [("withdraw", "Ada"), ("grant", "Ada")]

    (home / "programs/ego.yaml").write_text("a: [")
    assert app.post("/rights/summary", {"captures": ["mara-1"]})["captures"] == 1


def test_a_running_app_and_what_it_wrote_keep_nothing_of_an_erased_person(app, lake, home):
    edit = {"selection": {"view": ""}, "action": "send"}
    digest = app.post("/edits/preview", edit)["digest"]
    app.finish(app.post("/edits/apply", edit | {"digest": digest, "why": "Mara Lopez is in these"}))
    app.finish(app.post("/capture/judge", {"capture": "mara-1"}))
    assert app.post("/review/deal", {"seat": "one"})["item"]

    def answers():
        paths = ("/jobs", "/browse", "/review/queue", "/held", "/report", "/capture/history?capture=li-1")
        return [path for path in paths if "mara" in app.request("GET", path).text.lower()]

    assert {"/jobs", "/browse", "/review/queue"} <= set(answers())
    request = erase.ErasureRequest("Rae", "Ticket 7", contributor="Mara Lopez")
    erase.erase(lake, request, erase.plan_erasure(lake, request, []), lambda _: None, process_later)

    assert answers() == []
    assert [path for path, data in contents_of(home).items() if b"Mara Lopez" in data or b"mara-1" in data] == []
