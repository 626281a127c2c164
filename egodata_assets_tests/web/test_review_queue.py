"""Who is dealt what, and episodes that people send to review."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from egodata_assets.capture import ledger
from egodata_assets.core.lake import open_lake
from egodata_assets.core.records.reviews import QUESTIONS
from egodata_assets.review import presence
from egodata_assets.review.presence import Seat
from egodata_assets_tests.labels import conftest as labels
from egodata_assets_tests.web.reviewing import TWO, decide
from egodata_assets_tests.web.serving import served

take = labels.take
pytestmark = pytest.mark.usefixtures("without_runs")


def dealt(app, **move):
    return (app.post("/review/deal", {"seat": app.user} | move)["item"] or {}).get("episode")


def waiting(app):
    return [(item["group"], item["episode"]) for item in app.get("/review/queue")["items"]]


@pytest.mark.parametrize("store", ["folder", "bucket"])
def test_people_who_ask_at_the_same_moment_are_dealt_different_items(request, tmp_path, store):
    location = request.getfixturevalue("bucket").url() if store == "bucket" else str(tmp_path / "shared")

    def ask(name):
        return Seat(lake, name, name).take_first_free("abc")

    with open_lake(location) as lake, ThreadPoolExecutor(4) as pool:
        lake.prepare_to_write(), lake.scratch
        assert sorted(pool.map(ask, ["Ann", "Bob", "Cy", "Di"]), key=str) == [None, "a", "b", "c"]


def test_an_item_is_dealt_again_once_its_reviewer_leaves_or_is_not_heard_from(platform, take, monkeypatch):
    take(seconds=2, episodes=TWO)
    with served("Ann") as ann, served("Bob") as bob, served("Cy") as cy:
        assert [dealt(app) for app in (ann, bob, cy)] == ["k1.000", "k1.001", None]
        assert [item["others"] for item in cy.get("/review/queue")["items"]] == [["Ann"], ["Bob"]]
        bob.post("/review/stay", {"seat": "Bob"})
        assert dealt(cy) == "k1.001"
        monkeypatch.setattr(presence, "LAPSES_AFTER_S", 0)
        assert dealt(bob) == "k1.000"
        assert len(platform.lake.store.list(ledger.REVIEWING)) == 1
        assert decide(ann, "episode", "grade", target="k1.000", grades={"sync": "good"})["ids"]


def test_a_rejection_and_an_approval_at_the_same_moment_hold_the_episode(platform, take):
    def save(app, grade):
        decision = {"capture": "k1", "state": 1, "of": "episode", "action": "grade", "target": "k1.000"}
        return app.post("/decide", decision | {"grades": dict.fromkeys(QUESTIONS, grade)})

    take(seconds=1)
    with served("Ann") as ann, served("Bob") as bob, ThreadPoolExecutor() as pool:
        answers = list(pool.map(save, (ann, bob), ("bad", "good")))
    assert platform.judge("k1").episodes[0].review.verdict == "needs_review"
    assert any(answer["conflicts"] for answer in answers)


def test_a_filter_given_at_the_start_lists_its_episodes_whether_they_wait_or_not(take):
    take.program(review={"share": 0})
    take(seconds=2, episodes=TWO)
    with served(review_where={"outcome": "failure"}) as app:
        assert waiting(app) == [("episode", "k1.001")]


def test_a_sent_episode_waits_through_new_bounds_until_it_is_graded_or_taken_back(egodata, platform, take):
    take.program(review={"share": 0})
    take(seconds=2, episodes=TWO)
    send = ("review", "--request", "k1", "--by", "Cy", "--json")
    assert "why" in egodata(*send, status=2).err
    assert egodata(*send, "--why", "Is it the red cup?").json == {"sent": ["k1.000", "k1.001"], "skipped": []}
    assert "already" in egodata(*send, "--why", "Again", status=2).err
    platform.amend("k1", {"episodes.1.start_s": "1.2"})
    assert egodata("review", "--json").json[1]["reason"] == "Cy sent it: Is it the red cup?"

    with served("Ann") as ann:
        saved = decide(ann, "episode", "grade", target="k1.001", grades=dict.fromkeys(QUESTIONS, "good"))
        assert waiting(ann) == [("sent", "k1.000")]
        (request,) = ann.get("/review/requests", capture="k1", episode="k1.000")
        decide(ann, "request", "take_back", 400, overrules=[request["id"]])
        decide(ann, "request", "take_back", overrules=[request["id"]], note="It is the red one")
        assert waiting(ann) == []
        decide(ann, "episode", "take_back", overrules=saved["ids"])
        assert waiting(ann) == [("sent", "k1.001")]


def test_erasure_reaches_requests_and_claims_and_gc_removes_old_claims(egodata, platform, take):
    take("olga-kitchen", 1), take("k2", 1)
    egodata("review", "--request", "olga-kitchen", "--why", "A limp shows")
    egodata("review", "--request", "olga-kitchen", "k2", "--why", "Both", "--by", "Cy")
    with served("Ann") as ann:
        dealt(ann)
        egodata("fsck")
        assert ledger.REVIEWING in json.dumps(egodata("gc", "--json").json)
        egodata("erase", "--capture", "olga-kitchen", "--why", "asked", "--yes")
        assert waiting(ann) == [("sent", "k2.000")]
    store = platform.lake.store
    left = b"".join(store.read(entry.key) for entry in store.list(ledger.REVIEW_REQUESTS))
    assert (b"olga" in left, b"limp" in left, store.list(ledger.REVIEWING)) == (False, False, [])
    egodata("fsck")
