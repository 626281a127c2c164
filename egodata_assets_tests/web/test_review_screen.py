"""The review screen in Chromium: its keys, two people with one queue, and the slips that one person can make."""

import csv

import polars as pl
import pytest
from playwright.sync_api import expect

from egodata_assets.capture import ledger
from egodata_assets.capture.privacy.review import Reviewer
from egodata_assets.core.records.reviews import QUESTIONS, Review
from egodata_assets_tests import factories as make
from egodata_assets_tests.labels import conftest as labels
from egodata_assets_tests.labels.test_annotate import swinging
from egodata_assets_tests.web.reviewing import (
    TWO,
    at,
    choose,
    drag_over_the_top_left_quarter,
    play_to_the_end,
    press,
    review_process,
    selected,
    shown_stamp,
    told,
    tools,
    write,
)
from egodata_assets_tests.web.serving import served

take = labels.take
HOSTILE = ['<img src=x onerror="document.title=1"><b>bold</b>', '=HYPERLINK("a","b")']


def verdicts(platform):
    return [episode.review.verdict for episode in platform.judge("k1").episodes]


def reviews(platform):
    return platform.lake.history(ledger.reviews("k1"), Review)


def entry(page, text):
    return page.get_by_role("navigation", name="Queue").get_by_role("listitem").filter(has_text=text)


def is_done(page):
    expect(page.get_by_role("heading", name="Nothing waits for a review")).to_be_visible()


def test_a_review_by_keyboard_changes_the_next_release_and_labels_stay_text(egodata, platform, take, tmp_path, page):
    take(episodes="[{start_s: 0, end_s: 2}, {start_s: 2, end_s: 4}]", task=HOSTILE[0])
    platform.label("k1", [{"start_s": n, "end_s": n + 1, "text": text} for n, text in enumerate(HOSTILE)])
    assert [each.id for each in platform.build(version="1").result.plan.episodes] == ["k1.000", "k1.001"]

    with served("Rae", role="lead") as app:
        page.goto(app.url + "/review"), at(page, "k1.000")
        press(page, *["ArrowRight"] * 3, "Shift+ArrowRight", *["ArrowDown"] * 7)
        assert tools(page).locator("li strong").all_inner_texts() == HOSTILE
        assert page.get_by_role("heading", level=1).inner_text() == HOSTILE[0]
        assert (page.locator("img[src=x], main b").count(), page.title()) == (0, "Review · egodata")
        press(page, "ArrowUp", *["ArrowRight"] * 3, "Shift+ArrowRight")
        assert shown_stamp(page) == 33

        press(page, "a", "Enter"), at(page, "k1.001")
        assert shown_stamp(page) == 60
        press(page, "1", "3", *["ArrowDown"] * 5, "y", "ArrowUp")  # a label's decision keeps the grades
        write(page, "n", "The grasp is off screen")
        press(page, "Enter"), is_done(page)

    release = platform.build(version="2")
    assert [(each.id, each.review) for each in release.result.plan.episodes] == [("k1.000", "approved")]
    assert "critical_action_visible is bad" in release.result.plan.excluded[0].reason
    assert set(pl.read_parquet(platform.folder(release) / "labels/train/reviews.parquet")["check"]) == set(QUESTIONS)
    last = reviews(platform)[-1]
    circumstances = {"of", "target", "population", "evidence", "seen", "interval", "at", "footage", "overrules"}
    assert last.model_dump(exclude=circumstances) == {
        "check": "critical_action_visible", "value": "bad", "threshold": "minor", "rule_version": 1,
        "by": "Rae", "role": "lead", "why": "The grasp is off screen", "disposition": "reject",
    }  # fmt: skip
    assert last.population.startswith("2 of 2 episodes")
    assert all(platform.lake.store.entry(key) for key in last.evidence) and last.evidence

    egodata("labels", "list", "--csv", tmp_path / "labels.csv")
    rows = csv.DictReader((tmp_path / "labels.csv").read_text("utf-8-sig").splitlines())
    assert [row["text"] for row in rows] == [HOSTILE[0], "'" + HOSTILE[1]]
    assert not list(platform.folder(release).rglob("*.csv"))


def test_the_page_settles_quarantines_privacy_and_labels_and_answers_no_other_origin(platform, take, tmp_path, page):
    take.program(privacy={"redact": [], "review_share": 1}, review={"share": 0})
    take()
    platform.label("k1", [{"start_s": 0, "end_s": 1, "text": "move"}])
    platform.guideline(1, changes=[{"split": "move", "to": ["lift", "carry"]}])
    platform.program("game", game={"legal_commands": ["fire", "jump"]}, review={"share": 0})
    platform.ingest(make.game_session(tmp_path / "s"), id="s"), platform.judge("k1")
    platform.program("handheld", export={"width": 128, "height": 96}, review={"share": 0})
    take("k2", program="handheld")  # whose faces nothing looked for

    with served("Rae") as app:
        app.request("GET", "/video?capture=k1"), app.request("GET", "/video?capture=k2", 409)
        app.request("GET", "/video?capture=k1", 206, {"Range": "bytes=0-9"})
        for headers in ({"Origin": "http://127.0.0.1:1"}, {"Host": "other.test"}, {"Sec-Fetch-Site": "same-site"}):
            for method, path in (("GET", "/review/queue"), ("GET", "/video?capture=k1"), ("POST", "/decide")):
                app.request(method, path, 403, headers)
        app.post("/decide", {}, 400)

        page.goto(app.url + "/review"), at(page, "s", "Held")
        expect(tools(page).get_by_role("button", name="Record again")).to_be_visible()
        write(page, "y", "ok"), at(page, "k1", "Privacy")
        assert platform.judge("s").disposition == "accept"

        drag_over_the_top_left_quarter(page)
        press(page, "[", "Shift+ArrowRight", "]"), write(page, "n", "a letter"), press(page, "h", "y")
        expect(told(page)).to_contain_text("Play the clip first")
        press(page, "Shift+ArrowLeft"), play_to_the_end(page), press(page, "y"), at(page, "k2", "Privacy")
        assert page.locator("video").count() == 0
        write(page, "w", "nobody is there"), at(page, "k1", "Labels")
        write(page, "e", "carry"), is_done(page)

    state = platform.judge("k1")
    hidden = next(each for each in state.checks if each.name == "hidden_share")
    assert (state.privacy.status, platform.judge("k2").privacy.status) == ("redacted", "waived")
    assert "on 31 of its 120 frames" in hidden.message
    assert hidden.observed == pytest.approx(31 / 120 / 4, rel=0.1)
    assert [each.text for each in platform.labels("k1")] == ["carry"]
    assert "a reviewer let the capture pass" in (platform.folder(platform.build("game")) / "README.md").read_text()


def test_two_processes_deal_different_items_and_a_late_rejection_holds_until_taken_back(
    platform, take, tmp_path, new_page
):
    take(seconds=2, episodes=TWO)
    with review_process(tmp_path, "Ann", "lead") as anns_url, review_process(tmp_path, "Bob") as bobs_url:
        ann, bob = new_page(), new_page()
        ann.goto(anns_url), at(ann, "k1.000")
        bob.goto(bobs_url), at(bob, "k1.001")
        expect(entry(bob, "k1.000")).to_contain_text("Ann")
        entry(bob, "k1.000").click(), at(bob, "k1.000")
        expect(bob.get_by_text("Ann is here too")).to_be_visible()

        write(ann, "n", "a clean grasp"), press(ann, "a", "Enter"), at(ann, "k1.001")
        write(bob, "n", "wrong cup"), press(bob, "3", "Enter")
        expect(told(bob)).to_contain_text("Ann found task fidelity good (“a clean grasp”). You disagree")
        at(bob, "k1.000")
        assert verdicts(platform) == ["needs_review", "unverified"]
        assert [episode.id for episode in platform.build().result.plan.episodes] == ["k1.001"]

        ann.goto(anns_url + "/#k1"), at(ann, "k1.000")
        choose(ann, "Bob found task fidelity bad")
        expect(selected(ann)).to_contain_text("wrong cup")
        write(ann, "o", "it is the right cup")
        expect(told(ann)).to_contain_text("Taken back")
        ann.close(), bob.close()
    assert verdicts(platform) == ["approved", "unverified"]
    *_, rejection, last = reviews(platform)
    assert (last.by, last.role, last.overrules, last.why) == ("Ann", "lead", rejection.id, "it is the right cup")


def test_a_box_drawn_after_another_reviewer_decided_is_hidden_where_it_was_drawn(platform, take, page):
    take.program(privacy={"redact": [], "review_share": 1}, review={"share": 0})
    take(seconds=1)
    with served("Bob") as app:
        page.goto(app.url + "/review"), at(page, "k1")
        drag_over_the_top_left_quarter(page)
        Reviewer(platform.lake, "k1", "Ann", "clean").judge(True, [])
        take.program(privacy={"redact": [], "review_share": 1}, review={"share": 0}, export={"width": 64, "height": 48})
        platform.judge("k1")
        write(page, "h", "a letter")
        expect(told(page)).to_contain_text("Hid the box")
        state = platform.judge("k1")
        assert 0.23 < next(check.observed for check in state.checks if check.name == "hidden_share") < 0.3
        assert state.privacy.status == "needs_review"

        drag_over_the_top_left_quarter(page), write(page, "d", "it is blank")
        expect(told(page)).to_contain_text("your own box was taken back")
    assert not any(check.observed for check in platform.judge("k1").checks if check.name == "hidden_share")


def test_unsaved_work_and_errors_stay_with_their_item(platform, take, page):
    take(seconds=2, episodes=TWO)
    with served("Ann") as app:
        page.goto(app.url + "/review"), at(page, "k1.000")
        press(page, "Enter")
        expect(told(page).get_by_role("alert")).to_be_in_viewport()
        write(page, "n", "about the first"), press(page, "2")
        expect(tools(page).get_by_role("listitem", name="Task fidelity")).to_contain_text("minor · unsaved")
        tools(page).get_by_role("button", name="The rest are good").focus()
        press(page, "Enter")  # which presses that button, and does not save
        expect(tools(page)).to_contain_text("7 grades not saved")

        press(page, "j"), at(page, "k1.001")
        expect(entry(page, "k1.000")).to_contain_text("unsaved")
        expect(page.get_by_role("alert")).to_have_count(0)
        assert not reviews(platform)
        press(page, "a", "Enter"), at(page, "k1.000")
        press(page, "Enter"), is_done(page)
        given = {(review.target, review.value, review.why) for review in reviews(platform)}
        assert given == {
            ("k1.001", "good", None),
            *(("k1.000", value, "about the first") for value in ("minor", "good")),
        }

        press(page, "z"), at(page, "k1.000")
    assert verdicts(platform) == ["unverified", "approved"]


def test_rewording_a_label_or_giving_an_outcome_leaves_it_where_it_is(platform, take, page):
    def leave_marks():
        press(page, "Shift+ArrowRight", "[", *["ArrowRight"] * 9, "]")

    take(seconds=2)
    platform.label("k1", [{"start_s": 0, "end_s": 0.5, "text": "reach"}])
    platform.label("k1", [{"start_s": 0.2, "end_s": 2, "text": "pour", "layer": "episode"}], "attempts.csv")
    with served("Ann") as app:
        page.goto(app.url + "/review")
        choose(page, "reach", "Labels"), leave_marks(), press(page, "e")
        expect(page.get_by_label("What happens")).to_have_value("reach")
        page.keyboard.type("grasp")
        press(page, "Enter")
        expect(selected(page)).to_have_accessible_name("grasp")
        choose(page, "pour"), leave_marks(), press(page, "f")
        expect(told(page)).to_contain_text("Its outcome is failure")
    assert [(label.text, label.outcome, label.start_ns, label.end_ns) for label in platform.labels("k1")] == [
        ("grasp", None, 0, 5 * 10**8),
        ("pour", "failure", 2 * 10**8, 2 * 10**9),
    ]


def test_a_new_episode_takes_no_frame_of_another_and_a_new_label_has_the_marks(platform, take, page):
    take(seconds=2, episodes="[{start_s: 0, end_s: 1, outcome: failure}]")
    with served("Ann") as app:
        page.goto(app.url + "/review#k1"), at(page, "k1.000")
        entry(page, "Labels").click(), at(page, "k1", "Labels")
        press(page, *["ArrowRight"] * 25, "[", "Shift+ArrowRight", "]", "b")
        expect(told(page)).to_contain_text("are in episode 000")
        press(page, "Shift+ArrowLeft", *["ArrowRight"] * 5, "[", "b")
        expect(told(page)).to_contain_text("Made an episode")
        press(page, "[", *["ArrowRight"] * 14, "]"), write(page, "l", "wipe")
        expect(told(page)).to_contain_text("Added “wipe”")
    episodes = [(episode.first_step, episode.steps, episode.outcome) for episode in platform.judge("k1").episodes]
    assert episodes == [(0, 30, "failure"), (30, 26, "unknown")]
    assert ("wipe", 10**9, 15 * 10**8) in [
        (label.text, label.start_ns, label.end_ns) for label in platform.labels("k1")
    ]


def test_proposed_steps_take_one_key_each_while_the_last_is_still_being_saved(
    egodata, without_runs, platform, tmp_path, page
):
    platform.program(privacy={"redact": []}, export={"width": 64, "height": 48, "fps": 20}, review={"share": 0})
    platform.ingest(make.video(tmp_path / "take.mp4", 100, 20, size=(64, 48), draw=swinging), id="k1")
    egodata("annotate")
    with served("Ann") as app:
        held = []
        page.route("**/api/decide/many", lambda route: route.continue_() if held else held.append(route))
        page.goto(app.url + "/review"), at(page, "k1", "Labels")
        for key in "yxy":
            page.keyboard.press(key)
        expect(tools(page).get_by_text("saving…")).to_have_count(3)
        expect(selected(page)).to_contain_text("3.0")
        held[0].continue_()
        expect(tools(page).get_by_role("button", name="Accept 2 proposed steps")).to_be_visible()
        press(page, "a"), is_done(page)
    assert [each.status for each in platform.standings("k1")] == ["accepted", "rejected", *["accepted"] * 3]
    assert reviews(platform)[-1].population == "one of 2 proposed steps that were accepted together"
