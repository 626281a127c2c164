"""The sample that people review, and what their reviews lead to."""

import json
from collections import Counter

import pytest

from egodata_assets import catalog
from egodata_assets.capture.privacy.review import Reviewer
from egodata_assets.core.errors import EgodataError, UsageError
from egodata_assets.core.records.checks import Disposition
from egodata_assets.core.records.reviews import QUESTIONS
from egodata_assets.pipeline.run import user_programs
from egodata_assets.release import approval
from egodata_assets.release.versions import ReleaseName
from egodata_assets.review.decisions import quarantines
from egodata_assets.review.queue import queue
from egodata_assets_tests import factories as make

TWO = "[{start_s: 0, end_s: 2}, {start_s: 2, end_s: 4}]"


def grade(platform, episode, **grades):
    capture = episode.partition(".")[0]
    platform.desk(capture).grade(
        episode, dict.fromkeys(QUESTIONS, "good") | grades, user_programs().get("ego").review, "all"
    )
    return platform.judge(capture)


def waiting(platform):
    return [(each.kind, each.episode or each.capture) for each in queue(catalog.read(platform.lake), user_programs())]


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
