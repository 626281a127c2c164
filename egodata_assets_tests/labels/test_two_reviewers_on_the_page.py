"""Two people with one item open, and the slips that one person can make."""

import json
import urllib.request
from concurrent.futures import ThreadPoolExecutor

from egodata_assets.capture import ledger
from egodata_assets.capture.privacy.review import Reviewer
from egodata_assets.core.records.reviews import QUESTIONS, Review
from egodata_assets_tests.labels.pages import choose, note, page_of, press, second_tab

TWO = "[{start_s: 0, end_s: 1, outcome: success}, {start_s: 1, end_s: 2, outcome: failure}]"


def verdicts(platform):
    return [episode.review.verdict for episode in platform.judge("k1").episodes]


def test_a_late_rejection_is_kept_shown_to_both_and_holds_the_episode_until_one_is_overruled(platform, take, page):
    take(seconds=2, episodes=TWO)
    with page_of("Ann") as anns_url, page_of("Bob") as bobs_url:
        ann, bob = page, second_tab(page)
        ann.goto(anns_url), bob.goto(bobs_url), press(bob)
        press(ann, "a", "Enter")
        note(bob, "wrong cup")
        press(bob, "3", "Enter")
        assert verdicts(platform) == ["needs_review", "unverified"]
        assert [episode.id for episode in platform.build().result.plan.episodes] == ["k1.001"]
        assert "Ann found task fidelity good" in bob.inner_text("#message")

        ann.reload()
        choose(ann, "Bob found task fidelity bad (“wrong cup”)")
        press(ann, "o")
        assert "Write a note first" in ann.inner_text("#message")
        note(ann, "it is the right cup")
        press(ann, "o")
    assert verdicts(platform) == ["approved", "unverified"]
    *_, rejection, overruling = platform.lake.history(ledger.reviews("k1"), Review)
    assert (overruling.by, overruling.overrules, overruling.why) == ("Ann", rejection.id, "it is the right cup")


def test_a_rejection_and_an_approval_at_the_same_moment_hold_the_episode(platform, take):
    def save(url, grade):
        decision = {"capture": "k1", "state": 1, "of": "episode", "action": "grade", "target": "k1.000"}
        body = json.dumps(decision | {"grades": dict.fromkeys(QUESTIONS, grade)}).encode()
        request = urllib.request.Request(url + "decide", body, {"Content-Type": "application/json"})
        with urllib.request.urlopen(request) as answer:
            return json.load(answer)

    take(seconds=1)
    with page_of("Ann") as ann, page_of("Bob") as bob, ThreadPoolExecutor() as pool:
        answers = list(pool.map(save, (ann, bob), ("bad", "good")))
    assert verdicts(platform) == ["needs_review"]
    assert any(answer["conflicts"] for answer in answers)


def test_a_box_drawn_after_another_reviewer_decided_is_hidden_where_it_was_drawn(platform, take, page):
    take.program(privacy={"redact": [], "review_share": 1}, review={"share": 0})
    take(seconds=1)
    with page_of("Bob") as url:
        page.goto(url), press(page)
        frame = page.locator(".camera").bounding_box()
        page.mouse.move(frame["x"] + 1, frame["y"] + 1), page.mouse.down()
        page.mouse.move(frame["x"] + frame["width"] / 2, frame["y"] + frame["height"] / 2), page.mouse.up()
        Reviewer(platform.lake, "k1", "Ann", "clean").judge(True, [])
        take.program(privacy={"redact": [], "review_share": 1}, review={"share": 0}, export={"width": 64, "height": 48})
        platform.judge("k1")
        note(page, "a letter")
        press(page, "h")
    state = platform.judge("k1")
    assert 0.23 < next(check.observed for check in state.checks if check.name == "hidden_share") < 0.3
    assert state.privacy.status == "needs_review"


def test_a_note_stays_with_the_item_on_which_it_was_typed(platform, take, page):
    take(seconds=2, episodes=TWO)
    with page_of("Ann") as url:
        page.goto(url)
        note(page, "about the first")
        press(page, "j", "a", "Enter")
        assert page.inner_text("#title") == "k1.000"
        press(page, "a", "Enter")
    notes = {(review.target, review.why) for review in platform.lake.history(ledger.reviews("k1"), Review)}
    assert notes == {("k1.001", None), ("k1.000", "about the first")}


def test_rewording_a_label_or_giving_an_outcome_leaves_it_where_it_is(platform, take, page):
    def leave_marks():
        press(page, "Shift+ArrowRight", "[", *["ArrowRight"] * 9, "]")

    take(seconds=2)
    platform.label("k1", [{"start_s": 0, "end_s": 0.5, "text": "reach"}])
    platform.label("k1", [{"start_s": 0.2, "end_s": 2, "text": "pour", "layer": "episode"}], "attempts.csv")
    with page_of("Ann") as url:
        page.goto(url)
        choose(page, "reach"), leave_marks(), press(page, "e")
        page.keyboard.type("grasp")
        press(page, "Enter")
        choose(page, "pour"), leave_marks(), press(page, "f")
    assert [(label.text, label.outcome, label.start_ns, label.end_ns) for label in platform.labels("k1")] == [
        ("grasp", None, 0, 5 * 10**8),
        ("pour", "failure", 2 * 10**8, 2 * 10**9),
    ]


def test_a_new_episode_takes_no_frame_of_another(platform, take, page):
    take(seconds=2, episodes="[{start_s: 0, end_s: 1, outcome: failure}]")
    with page_of("Ann") as url:
        page.goto(url + "#k1")
        press(page)
        page.locator("#queue li", has_text="labels").click()
        press(page, *["ArrowRight"] * 25, "[", "Shift+ArrowRight", "]", "b")
        assert "are in episode 000" in page.inner_text("#message")
        press(page, "Shift+ArrowLeft", *["ArrowRight"] * 5, "[", "b")
    episodes = [(episode.first_step, episode.steps, episode.outcome) for episode in platform.judge("k1").episodes]
    assert episodes == [(0, 30, "failure"), (30, 26, "unknown")]
