"""Reviews, and the page in Chromium."""

import csv
import io
import json
import signal
import socket
import sys
import urllib.error
import urllib.request
from collections import Counter
from contextlib import contextmanager, suppress

import polars as pl
import pytest
from PIL import Image

from egodata_assets import catalog
from egodata_assets.capture import ledger
from egodata_assets.capture.privacy.review import Reviewer
from egodata_assets.core.errors import EgodataError, UsageError
from egodata_assets.core.records.checks import Disposition
from egodata_assets.core.records.reviews import QUESTIONS, Review
from egodata_assets.pipeline.run import user_programs
from egodata_assets.release import approval
from egodata_assets.release.versions import ReleaseName
from egodata_assets.review.decisions import quarantines
from egodata_assets.review.queue import queue
from egodata_assets_tests import factories as make
from egodata_assets_tests.labels.pages import play_to_the_end, press, until
from egodata_assets_tests.servers import free_ports, running, wait_for

HOSTILE = ['<img src=x onerror="document.title=1"><b>bold</b>', '=HYPERLINK("a","b")']
TWO = "[{start_s: 0, end_s: 2}, {start_s: 2, end_s: 4}]"


def grade(platform, episode, **grades):
    capture = episode.partition(".")[0]
    platform.desk(capture).grade(
        episode, dict.fromkeys(QUESTIONS, "good") | grades, user_programs().get("ego").review, "all"
    )
    return platform.judge(capture)


def waiting(platform):
    return [(each.kind, each.episode or each.capture) for each in queue(catalog.read(platform.lake), user_programs())]


@contextmanager
def review_server(folder):
    (port,) = free_ports(1)

    def answers():
        with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
            return True

    command = [
        sys.executable,
        "-m",
        "egodata_assets.cli.main",
        "review",
        "--port",
        str(port),
        "--by",
        "Rae",
        "--role",
        "lead",
    ]
    with running(command, folder / "review.log", stop=signal.SIGINT) as server:
        wait_for(answers, 60, "the review page")
        yield f"http://127.0.0.1:{port}/"
    assert (server.returncode, "Traceback" in (folder / "review.log").read_text()) == (0, False)


def shown_stamp(page):
    until(
        page,
        "(() => { const video = document.querySelector('video'); return video.readyState > 1 && !video.seeking })()",
    )
    return make.read_stamp(Image.open(io.BytesIO(page.locator("video").screenshot())).convert("RGB"))


def test_a_review_by_keyboard_changes_the_next_release_and_labels_stay_text(egodata, platform, take, tmp_path, page):
    take(episodes=TWO, task=HOSTILE[0])
    platform.label("k1", [{"start_s": n, "end_s": n + 1, "text": text} for n, text in enumerate(HOSTILE)])
    assert [each.id for each in platform.build(version="1").result.plan.episodes] == ["k1.000", "k1.001"]

    with review_server(tmp_path) as url:
        page.goto(url)
        press(page, *["ArrowRight"] * 3, "Shift+ArrowRight")
        assert (page.inner_text("#title"), shown_stamp(page)) == ("k1.000", 33)
        assert page.locator("#rows strong").all_inner_texts()[-2:] == HOSTILE
        assert HOSTILE[0] in page.inner_text("#about")
        assert (page.locator("img, b").count(), page.title()) == (0, "egodata review")

        press(page, "a", "Enter")
        assert (page.inner_text("#title"), shown_stamp(page)) == ("k1.001", 60)
        press(page, "1", "3", *["ArrowDown"] * 5, "y", *["ArrowUp"] * 5, "n")  # a label's decision keeps the grades
        page.keyboard.type("The grasp is off screen")
        press(page, "Enter", "Enter")
        assert page.inner_text("#title") == "Nothing waits for a review."

    release = platform.build(version="2")
    assert [(each.id, each.review) for each in release.result.plan.episodes] == [("k1.000", "approved")]
    assert "critical_action_visible is bad" in release.result.plan.excluded[0].reason
    assert set(pl.read_parquet(platform.folder(release) / "labels/train/reviews.parquet")["check"]) == set(QUESTIONS)
    last = platform.lake.history(ledger.reviews("k1"), Review)[-1]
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

    def status(path, **headers):
        body = json.dumps({}).encode() if path == "decide" else None
        try:
            with urllib.request.urlopen(urllib.request.Request(url + path, body, headers)) as answer:
                return answer.status
        except urllib.error.HTTPError as error:
            with error:
                return error.code

    with review_server(tmp_path) as url:
        video = "video?camera=observation.images.head&capture="
        assert [status(video + "k1"), status(video + "k1", Range="bytes=0-9"), status(video + "k2")] == [200, 206, 409]
        for headers in ({"Origin": "http://127.0.0.1:1"}, {"Host": "other.test"}, {"Sec-Fetch-Site": "same-site"}):
            assert {status(path, **headers) for path in ("queue", video + "k1")} == {403}
            assert status("decide", **headers, **{"Content-Type": "application/json"}) == 403
        assert (status("decide"), status("decide", **{"Content-Type": "application/json"})) == (403, 400)
        assert status("", **{"Sec-Fetch-Site": "same-site", "Sec-Fetch-Dest": "document"}) == 200  # Dagster's link

        page.goto(url)
        press(page, "y")
        assert "Write a note first" in page.inner_text("#message")
        press(page, "n", "o", "k", "Enter", "y")
        assert (platform.judge("s").disposition, page.inner_text("#title")) == ("accept", "k1")

        frame = page.locator(".camera").bounding_box()
        page.mouse.move(frame["x"] + 1, frame["y"] + 1), page.mouse.down()
        page.mouse.move(frame["x"] + frame["width"] / 2, frame["y"] + frame["height"] / 2), page.mouse.up()
        press(page, "[", "Shift+ArrowRight", "]", "n", "a", "Enter", "h", "y")
        assert "Play the clip first" in page.inner_text("#message")
        press(page, "Shift+ArrowLeft")
        play_to_the_end(page)
        press(page, "y")
        assert (page.inner_text("#title"), page.locator("video").count()) == ("k2", 0)
        press(page, "n", "a", "Enter", "w", "e")
        page.keyboard.type("carry")
        press(page, "Enter")
        assert page.inner_text("#title") == "Nothing waits for a review.", page.inner_text("body")

    state = platform.judge("k1")
    hidden = next(each for each in state.checks if each.name == "hidden_share")
    assert (state.privacy.status, platform.judge("k2").privacy.status) == ("redacted", "waived")
    assert "on 31 of its 120 frames" in hidden.message
    assert hidden.observed == pytest.approx(31 / 120 / 4, rel=0.1)
    assert [each.text for each in platform.labels("k1")] == ["carry"]
    assert "a reviewer let the capture pass" in (platform.folder(platform.build("game")) / "README.md").read_text()


def test_the_sample_is_seeded_and_stratified_and_the_rest_is_unverified(platform, take):
    def sampled(seed, **more):
        take.program(review={"share": 0.25, "seed": seed} | more)
        platform.judge_all(["k1", "k2"])
        return [episode for _, episode in waiting(platform)]

    episodes = [
        {"start_s": n / 3, "end_s": (n + 1) / 3, "outcome": "failure" if n == 4 else "success"} for n in range(9)
    ]
    take(episodes=json.dumps(episodes), contributor="a"), take("k2", episodes=json.dumps(episodes[:4]), contributor="b")
    drawn = sampled(1)
    assert sampled(2) != drawn == sampled(1, required="sample")
    assert Counter("failure" if each == "k1.004" else each[:2] for each in drawn) == {"k1": 2, "failure": 1, "k2": 1}
    with pytest.raises(EgodataError, match="review of 4 sampled episodes is not done"):
        platform.build()
    for episode in drawn:
        state = grade(platform, episode)
    assert not waiting(platform)
    assert {c.disposition for c in state.checks if c.name == "semantic_review"} == {"unverified"}
    assert Counter(each.review for each in platform.build().result.plan.episodes) == {"approved": 4, "unverified": 9}
    sampled(1, required="all")
    assert sorted(each.id for each in platform.build(version="2").result.plan.episodes) == drawn


def test_a_review_lapses_with_what_it_judged_and_a_failed_one_lets_nothing_through(platform, take, proven):
    def verdicts(state):
        return [each.review.verdict for each in state.episodes]

    take(episodes=TWO), proven("1")
    grade(platform, "k1.000", occlusion="minor")
    state = grade(platform, "k1.001", sync="minor")
    assert (verdicts(state), state.disposition) == (["approved", "rejected"], "accept")
    assert [c.disposition for c in state.checks if c.name == "semantic_review"] == ["accept"] * 6 + ["reject"]
    with pytest.raises(EgodataError, match=r"k1\.001: a reviewer rejected it"):
        approval.approve(platform.lake, ReleaseName("ego", "1"), "Max")

    platform.label("k1", [{"start_s": 0, "end_s": 1, "text": "reach"}])
    state = platform.amend("k1", {"episodes.1.start_s": "2.1"})
    assert (verdicts(state), len(state.episodes[0].review.grades)) == (["unverified", "needs_review"], 6)
    take.program(review={"strict": []})
    assert verdicts(platform.amend("k1", {"episodes.1.start_s": "2"}))[1] == "approved"
    assert verdicts(grade(platform, "k1.001", bounds="unsure"))[1] == "needs_review"


def test_a_settled_quarantine_is_about_one_finding_and_some_must_be_mended(platform, tmp_path):
    platform.program("game", game={"legal_commands": ["fire", "jump"]})
    (digest,) = quarantines(platform.ingest(make.game_session(tmp_path / "s"), id="s"))
    platform.desk("s").settle(digest, Disposition.ACCEPT)
    assert platform.judge("s").episodes
    platform.program("game", game={"legal_commands": ["fire"]})
    (digest,) = quarantines(platform.judge("s"))
    platform.desk("s").settle(digest, Disposition.REPEAT)
    assert platform.judge("s").disposition == "repeat"

    platform.program("game")
    held = quarantines(platform.amend("s", {"episodes": "[{start_s: 0, end_s: 9}]"}))
    assert [check.name for check in held.values()] == ["episode_bounds", "earlier_rejection"]
    digest = next(iter(held))
    with pytest.raises(UsageError, match="must be mended"):
        platform.desk("s").settle(digest, Disposition.ACCEPT)


def test_status_shows_six_separate_states(egodata, platform, take, tmp_path, proven):
    take("released"), proven("1"), approval.approve(platform.lake, ReleaseName("ego", "1"), "Max")
    take("reviewed"), grade(platform, "reviewed.000")
    take("unlicensed", allow=False)
    platform.ingest(
        make.capture_folder(tmp_path / "c", {"streams": {"head": "take.mp4", "imu": "imu.csv"}}, first=9000), id="half"
    )
    (tmp_path / "text.mp4").write_text("no video")
    platform.ingest(tmp_path / "text.mp4", id="text")
    assert {each["id"]: [*each["states"].values()] for each in egodata("status", "--json").json} == {
        "released": [True, True, True, None, True, True],
        "reviewed": [True, True, True, True, True, False],
        "unlicensed": [True, True, True, None, False, False],
        "half": [True, False, False, None, True, False],
        "text": [False, True, False, None, True, False],
    }
    assert "annotation" in egodata("status").out.partition("States")[2]
    assert [each["episode"] for each in egodata("review", "--json").json] == [None, "released.000"]


@pytest.mark.parametrize("since", ["mended after a rejection", "label rejected", "review required", "not yet judged"])
def test_a_version_is_not_approved_on_what_came_after_it(platform, take, proven, since):
    take(episodes=TWO)
    platform.label("k1", [{"layer": "task", "start_s": 0, "end_s": 2, "text": "Wrong task"}])
    proven("1")
    if since == "mended after a rejection":
        grade(platform, "k1.001", bounds="bad")
        platform.amend("k1", {"episodes.1.end_s": "3"})
        grade(platform, "k1.001")
    elif since == "review required":
        take.program(review={"required": "all"})
    else:
        platform.desk("k1").reject(platform.labels("k1")[0].id)
    if since != "not yet judged":
        platform.judge("k1")
    with pytest.raises(EgodataError, match="can no longer be released"):
        approval.approve(platform.lake, ReleaseName("ego", "1"), "Max")


def test_new_actions_or_a_hidden_picture_end_the_reviews_that_they_bear_on(platform, tmp_path):
    platform.ingest(make.game_session(tmp_path / "s"), id="s")
    grade(platform, "s.000")
    Reviewer(platform.lake, "s", "Rae", "chat").mark("hide", None, None, None)
    assert set(platform.judge("s").episodes[0].review.grades) == {"task_fidelity", "bounds", "label_meaning", "sync"}
    make.write_rows(tmp_path / "s/actions.jsonl", [make.action_at(n + 15) | {"tick": n} for n in range(100, 130)])
    assert not platform.ingest(tmp_path / "s", id="s").episodes[0].review.grades


def test_a_capture_that_cannot_be_reviewed_takes_no_place_in_the_sample(platform, take):
    take.program(review={"share": 0.1, "required": "sample"})
    for name in ("a", "b", "c"):
        take(name, 1, allow=False, rights="record,retain,deliver")
    take("k1", 1)
    assert waiting(platform) == [("episode", "k1.000")]
    grade(platform, "k1.000")
    assert [each.id for each in platform.build().result.plan.episodes] == ["k1.000"]
