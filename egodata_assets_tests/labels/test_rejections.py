"""A rejection holds until its reviewer takes it back, or somebody overrules it by name."""

import pytest

from egodata_assets.capture import ledger
from egodata_assets.core.errors import UsageError
from egodata_assets.core.records.checks import Disposition
from egodata_assets.core.records.reviews import QUESTIONS, Review
from egodata_assets.core.records.time import Interval
from egodata_assets.pipeline.run import user_programs
from egodata_assets.review.decisions import ReviewService, quarantines
from egodata_assets_tests import factories as make

pytestmark = pytest.mark.usefixtures("without_runs")

TWO = "[{id: a, start_s: 0, end_s: 1}, {id: b, start_s: 1, end_s: 2}]"
GRASP = {"start_s": 0.2, "end_s": 0.8, "text": "grasp"}


def desk(platform, name, state=None, why="a test"):
    return ReviewService(platform.lake, state or platform.judge("k1"), name, "reviewer", why)


def grade(platform, name, episode, **grades):
    policy = user_programs().get("ego").review
    desk(platform, name).grade(f"k1.{episode}", dict.fromkeys(policy.checks, "good") | grades, policy, "all")


def verdicts(platform):
    return {episode.id[3:]: episode.review.verdict for episode in platform.judge("k1").episodes}


def statuses(platform):
    return [(each.label.text, each.status) for each in platform.standings("k1")]


def decision(platform, value):
    return next(review.id for review in platform.lake.history(ledger.reviews("k1"), Review) if review.value == value)


def span(start_s, end_s):
    return Interval(start_ns=round(start_s * 1e9), end_ns=round(end_s * 1e9))


def test_a_reviewers_later_grade_replaces_their_own_and_not_anothers(platform, take):
    take(seconds=2, episodes=TWO)
    grade(platform, "Ann", "a", occlusion="bad"), grade(platform, "Bob", "a")
    assert verdicts(platform) == {"a": "needs_review", "b": "unverified"}
    grade(platform, " ann", "a")
    assert verdicts(platform)["a"] == "approved"


@pytest.mark.parametrize(("overruled", "verdict"), [("bad", "approved"), ("minor", "rejected")])
def test_overruling_either_side_settles_a_conflict(platform, take, overruled, verdict):
    take(seconds=2, episodes=TWO)
    grade(platform, "Ann", "a", occlusion="minor")
    desk(platform, "Bob").grade("k1.a", {"occlusion": "bad"}, user_programs().get("ego").review, "all")
    with pytest.raises(UsageError, match="who made it and why"):
        desk(platform, "Cy", why=None).overrule([decision(platform, overruled)])
    desk(platform, "Cy").overrule([decision(platform, overruled)])
    assert verdicts(platform)["a"] == verdict


@pytest.mark.parametrize(
    ("episodes", "expected"),
    [
        ("[{id: a, start_s: 0, end_s: 1}, {id: b, start_s: 1.9, end_s: 3}]", {"a": "unverified", "b": "needs_review"}),
        ("[{id: a, start_s: 0, end_s: 1.2}]", {"a": "needs_review"}),
        ("[{id: c, start_s: 0, end_s: 3}]", {"c": "needs_review"}),
        ("[{id: b, start_s: 2, end_s: 3}]", {"b": "unverified"}),
    ],
)
def test_a_rejection_follows_its_frames_into_other_episodes(platform, take, episodes, expected):
    take(seconds=3, episodes=TWO)
    grade(platform, "Ann", "b", occlusion="bad")
    platform.amend("k1", {"episodes": episodes})
    assert verdicts(platform) == expected


def test_passing_one_part_of_a_rejected_episode_says_nothing_of_the_rest(platform, take):
    take(seconds=2, episodes="[{id: c, start_s: 0, end_s: 2}]")
    grade(platform, "Ann", "c", bounds="bad")
    platform.amend("k1", {"episodes": TWO})
    grade(platform, "Ann", "a"), grade(platform, "Bob", "b")
    assert verdicts(platform) == {"a": "approved", "b": "needs_review"}


def test_a_rejection_outlasts_a_program_that_drops_its_check(platform, take):
    take(seconds=2, episodes=TWO)
    grade(platform, "Ann", "a", occlusion="bad")
    take.program(review={"checks": [check for check in QUESTIONS if check != "occlusion"]})
    assert verdicts(platform)["a"] == "rejected"
    grade(platform, "Ann", "a", occlusion="good")
    assert verdicts(platform)["a"] == "approved"


def test_an_acceptance_does_not_lift_anothers_rejection_of_a_label(egodata, platform, take):
    take(seconds=1), platform.label("k1", [GRASP])
    (label,) = platform.labels("k1")
    desk(platform, "Ann").reject(label.id), platform.judge("k1")
    egodata("labels", "accept", "k1", label.id, "--by", "Bob")
    assert (statuses(platform), verdicts(platform)) == ([("grasp", "needs_review")], {"000": "needs_review"})
    desk(platform, "Cy").overrule([decision(platform, "accept")])
    assert statuses(platform) == [("grasp", "rejected")]
    desk(platform, "Ann").accept(platform.labels("k1")[0].id)
    assert statuses(platform) == [("grasp", "accepted")]


@pytest.mark.parametrize(
    ("again", "options", "status"),
    [
        (GRASP, {"annotator": "ben"}, "rejected"),
        (GRASP, {"hindsight": True, "replace": True}, "rejected"),
        (GRASP | {"end_s": 0.9}, {}, "needs_review"),
        (GRASP | {"text": "lift"}, {}, "unreviewed"),
    ],
)
def test_a_rejected_label_does_not_come_back_by_an_import(platform, take, again, options, status):
    take(seconds=1), platform.label("k1", [GRASP], annotator="ana")
    (label,) = platform.labels("k1")
    desk(platform, "Ann").reject(label.id)
    platform.label("k1", [again], "again.csv", **{"annotator": "ana"} | options)
    assert [each.status for each in platform.standings("k1") if each.label.id != label.id] == [status]


def test_rejecting_one_annotators_label_leaves_the_others(platform, take):
    take(seconds=1)
    platform.label("k1", [GRASP], annotator="ana"), platform.label("k1", [GRASP | {"end_s": 0.9}], annotator="ben")
    desk(platform, "Ann").reject(platform.labels("k1")[1].id)
    assert statuses(platform) == [("grasp", "unreviewed"), ("grasp", "rejected")]


def test_two_corrections_of_one_label_are_both_kept_and_wait(platform, take):
    take(seconds=1), platform.label("k1", [GRASP])
    shown, (label,) = platform.judge("k1"), platform.labels("k1")
    (
        desk(platform, "Ann", shown).accept(label.id, text="lift"),
        desk(platform, "Bob", shown).accept(label.id, text="tap"),
    )
    assert statuses(platform) == [("lift", "needs_review"), ("tap", "needs_review")]
    desk(platform, "Bob").reject(platform.labels("k1")[1].id)
    assert statuses(platform) == [("lift", "accepted"), ("tap", "rejected")]


def test_two_reviewers_who_side_with_different_annotators_hold_the_episode(platform, take):
    take(seconds=1)
    platform.label("k1", [GRASP], annotator="ana"), platform.label("k1", [GRASP | {"text": "tap"}], annotator="ben")
    for name, label in zip(("Ann", "Bob"), platform.labels("k1"), strict=True):
        desk(platform, name).accept(label.id)
    assert verdicts(platform) == {"000": "needs_review"}


@pytest.fixture
def quarantined(platform, tmp_path):
    platform.program("game", game={"legal_commands": ["fire", "jump"]})
    return platform.ingest(make.game_session(tmp_path / "s"), id="k1")


def test_letting_a_quarantine_pass_does_not_lift_anothers_rejection(platform, quarantined):
    (digest,) = quarantines(quarantined)
    desk(platform, "Ann", quarantined).settle(digest, Disposition.REJECT)
    desk(platform, "Bob", quarantined).settle(digest, Disposition.ACCEPT)
    state = platform.judge("k1")
    assert (state.disposition, list(quarantines(state))) == ("quarantine", [digest])
    assert "Reviewers disagree" in state.reason
    desk(platform, "Bob").overrule([platform.lake.history(ledger.reviews("k1"), Review)[0].id])
    assert platform.judge("k1").disposition == "accept"


@pytest.mark.parametrize(
    ("bounds", "says"),
    [((0, 1), "in episode"), ((0.2, 0.6), "in episode"), ((1.2, 2), "would lose its outcome"), ((1.5, 1.52), "needs")],
)
def test_a_new_episode_that_would_repeat_frames_or_reset_an_outcome_is_refused(platform, take, bounds, says):
    take(seconds=2, outcome="success")
    desk(platform, "Ann").cut(span(0, 1))
    with pytest.raises(UsageError, match=says):
        desk(platform, "Ann").cut(span(*bounds))
    assert [episode.outcome for episode in platform.judge("k1").episodes] == ["success"]


def test_a_new_episode_joins_no_two_and_a_moved_one_enters_no_other(platform, take):
    take(seconds=3, episodes=TWO)
    with pytest.raises(UsageError, match="join episodes a and b"):
        desk(platform, "Ann").cut(span(0, 2))
    desk(platform, "Ann").cut(span(2, 3))
    with pytest.raises(UsageError, match="in episode b"):
        desk(platform, "Ann").accept(platform.labels("k1")[0].id, start_ns=1_800_000_000)


def test_two_new_episodes_made_at_once_on_the_same_frames_both_wait(platform, take):
    shown = take(seconds=2)
    desk(platform, "Ann", shown).cut(span(0, 1.2)), desk(platform, "Bob", shown).cut(span(1, 2))
    assert list(verdicts(platform).values()) == ["needs_review"] * 2


def test_a_rejection_holds_every_episode_of_a_trimmed_copy_until_it_is_overruled(platform, take, tmp_path):
    take(seconds=3, episodes=TWO)
    grade(platform, "Ann", "b", occlusion="bad")
    platform.ingest(make.video(tmp_path / "trimmed.mp4", 60, first=30), id="k1", episodes=TWO)  # `a` has its frames
    assert verdicts(platform) == {"a": "needs_review", "b": "needs_review"}
    desk(platform, "Bob").overrule([decision(platform, "bad")])
    assert verdicts(platform) == {"a": "unverified", "b": "unverified"}


def test_the_command_line_names_the_decision_to_overrule(egodata, platform, take):
    take(seconds=1), platform.label("k1", [GRASP])
    (label,) = platform.labels("k1")
    desk(platform, "Ann").accept(label.id), platform.judge("k1")
    rejecting = ("labels", "reject", "k1", label.id, "--by", "Bob")
    assert decision(platform, "accept") in egodata(*rejecting).err
    assert "contradicts" in egodata(*rejecting, "--overrules", "0", "--why", "a tap", status=2).err
    egodata(*rejecting, "--overrules", decision(platform, "accept"), "--why", "a tap")
    assert statuses(platform) == [("grasp", "rejected")]


@pytest.mark.parametrize("change", ["program", "upload"])
def test_a_rejected_quarantine_does_not_pass_once_its_finding_is_gone(platform, quarantined, tmp_path, change):
    desk(platform, "Ann").settle(*quarantines(quarantined), Disposition.REJECT)
    assert [check.name for check in platform.judge("k1").checks if check.holds] == ["legal_actions"]
    if change == "program":
        platform.program("game")
    else:
        make.write_rows(tmp_path / "s/actions.jsonl", [make.action_at(3 * n) | {"tick": n} for n in range(100, 130)])
        platform.ingest(tmp_path / "s", id="k1")
    ((digest, check),) = quarantines(platform.judge("k1")).items()
    assert (check.name, platform.judge("k1").episodes) == ("earlier_rejection", ())
    with pytest.raises(UsageError, match="overrule that decision"):
        desk(platform, "Bob").settle(digest, Disposition.ACCEPT)
    desk(platform, "Bob").overrule([check.observed])
    assert platform.judge("k1").disposition == "accept"
