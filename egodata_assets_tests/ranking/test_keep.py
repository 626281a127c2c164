import json

import pytest

from egodata_assets.core.errors import BadDataError
from egodata_assets.core.records.release import Split
from egodata_assets.curation.scoring import scores
from egodata_assets.defs.releases import BuildConfig
from egodata_assets.operations.releases import BuildOptions
from egodata_assets.pipeline.run import user_programs
from egodata_assets.release import changes
from egodata_assets.release.delivery.sealing import seal
from egodata_assets.release.versions import ReleaseName
from egodata_assets_tests.ranking.conftest import BAD

pytestmark = pytest.mark.usefixtures("captures")


def build(lake, version="1", **options):
    return BuildOptions(**options).start(lake, ReleaseName("teleop", version))


def plan(lake, **options):
    return build(lake, **options).planned.plan


def ids(planned, *splits):
    return {episode.id: episode.split for episode in planned.episodes if episode.split in splits}


def test_keep_halves_train_and_leaves_the_other_splits_as_they_were(captures, lake):
    whole, half = plan(lake), plan(lake, keep=0.5)

    held_out, train = (Split.VALIDATION, Split.TEST), ids(whole, Split.TRAIN).keys()
    assert ids(half, *held_out) == ids(whole, *held_out) != {}
    assert abs(len(ids(half, Split.TRAIN)) - len(train) / 2) <= 0.5
    assert {item.episode for item in half.excluded} == train - ids(half, Split.TRAIN).keys()
    (bad,) = (item for item in half.excluded if item.capture == captures[BAD])
    assert bad.code == "low_score"
    assert f"{bad.score:.2f}" in bad.reason and bad.reasons[0].message in bad.reason


def test_held_out_episodes_are_never_shown_to_the_scoring(lake, monkeypatch):
    seen, score = [], scores.score_demonstrations
    monkeypatch.setattr(scores, "score_demonstrations", lambda given: seen.extend(given) or score(given))
    plan(lake, keep=0.5)
    assert {demonstration.id for demonstration in seen} == ids(plan(lake), Split.TRAIN).keys()


def test_the_digest_follows_the_share_wherever_it_is_given(platform):
    whole, half = plan(platform.lake).digest, plan(platform.lake, keep=0.5).digest
    platform.program("teleop", curation={"keep": "50%"})

    assert plan(platform.lake).digest == half != whole
    assert plan(platform.lake, keep=1).digest == whole
    assert BuildConfig(keep=0.5).options(platform.lake) == BuildOptions(keep=0.5)


def test_an_episode_that_a_reviewer_approved_is_not_scored_out(captures, platform):
    episode, policy = platform.judge(captures[BAD]).episodes[0].id, user_programs().get("teleop").review
    platform.desk(captures[BAD]).grade(episode, dict.fromkeys(policy.checks, "good"), policy, "all")
    platform.judge(captures[BAD])

    half = plan(platform.lake, keep=0.5)

    assert episode in ids(half, Split.TRAIN)
    assert half.curation.kept_by_people == 1


def test_an_episode_that_a_person_restored_is_not_scored_out(captures, platform, egodata, without_runs):
    episode = platform.judge(captures[BAD]).episodes[0].id
    egodata("drop", episode, "--why", "it looks wrong")
    egodata("restore", episode, "--why", "a rare way to do it")
    assert episode in ids(plan(platform.lake, keep=0.5), Split.TRAIN)


def test_the_card_the_evidence_and_the_diff_say_what_was_left_out(platform):
    whole, half = build(platform.lake).export(), build(platform.lake, "2", keep=0.5).export()
    seal(platform.lake, ReleaseName("teleop", "2"))

    gone = len(whole.result.plan.episodes) - len(half.result.plan.episodes)
    card = (platform.folder(half) / "README.md").read_text()
    assert f"the best 50% of each task by score, which leaves out {gone} of" in card
    worst = json.loads((platform.folder(half) / "evidence/excluded.json").read_text())
    assert f"`{min(worst, key=lambda entry: entry['score'])['reasons'][0]['measure']}`" in card
    assert [change.what for change in changes.between(whole.result, half.result)] == [
        f"{gone} episodes removed from train for a low score",
        "train keeps the best 50% of each task, not all",
    ]


@pytest.mark.parametrize("share", ["0", "70", "1.5", "-0.5", "101%", "nan", "inf", "half", "", "0,7", "1e-999"])
def test_a_share_that_makes_no_sense_is_refused(egodata, share):
    assert "Write it like 0.7 or 70%." in egodata("release", "build", "teleop", "1", f"--keep={share}", status=2).err


def test_a_program_with_such_a_share_is_refused(platform):
    platform.program("teleop", curation={"keep": 70})
    with pytest.raises(BadDataError, match=r"curation\.keep.*70%"):
        user_programs().get("teleop")
