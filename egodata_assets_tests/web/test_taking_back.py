"""Each kind of decision is taken back by a new one, and one that would change nothing is refused."""

import io

import av
import pytest

from benchmarks.redaction import painted
from egodata_assets.capture import ledger
from egodata_assets.core.errors import EgodataError
from egodata_assets.core.records.privacy import PrivacyDecision
from egodata_assets.release import approval
from egodata_assets.release.late_redactions import newly_redacted_captures
from egodata_assets.release.versions import ReleaseName
from egodata_assets.review.decisions import quarantines
from egodata_assets_tests import factories as make
from egodata_assets_tests.labels import conftest as labels
from egodata_assets_tests.labels.test_privacy_reviews import with_a_tone
from egodata_assets_tests.privacy.test_redaction import with_a_face
from egodata_assets_tests.web.reviewing import TWO, decide
from egodata_assets_tests.web.serving import served

take = labels.take
pytestmark = pytest.mark.usefixtures("without_runs")
HEAD = "observation.images.head"


@pytest.fixture
def ann(platform):
    with served("Ann") as app:
        yield app


@pytest.fixture
def bob(platform):
    with served("Bob") as app:
        yield app


def undo(app, saved, note="", status=200, capture="k1"):
    return decide(app, "take", "take_back", status, capture, overrules=saved["ids"], note=note)


def first_frame(app):
    with av.open(io.BytesIO(app.request("GET", "/video?capture=k1").content)) as container:
        return next(container.decode(video=0)).to_ndarray(format="rgb24")


def test_taking_back_a_pass_brings_back_the_objection_that_it_replaced(platform, take, ann, bob):
    def verdict():
        return platform.judge("k1").episodes[0].review.verdict

    take(seconds=1)
    bad = decide(ann, "episode", "grade", target="k1.000", grades={"sync": "bad"})
    assert "already" in decide(ann, "episode", "grade", 400, target="k1.000", grades={"sync": "bad"})["error"]
    good = decide(ann, "episode", "grade", target="k1.000", grades={"sync": "good"})
    assert "records your reason" in undo(bob, good, status=400)["error"]
    assert verdict() == "unverified"
    undo(ann, good)
    assert verdict() == "rejected"
    undo(bob, bad, "it is in step")
    assert verdict() == "unverified"
    assert "taken back already" in undo(ann, bad, status=400)["error"]


def test_a_correction_that_is_taken_back_leaves_the_label_as_it_was_given(platform, take, ann, bob, proven):
    take(seconds=1)
    platform.label("k1", [{"start_s": 0, "end_s": 0.5, "text": "reach"}])
    (given,) = platform.standings("k1")
    undo(ann, decide(ann, "label", "reject", target=given.label.id))
    undo(ann, decide(ann, "label", "accept", target=given.label.id, text="grasp", end_s=0.8))
    assert platform.standings("k1") == (given,)

    anns = decide(ann, "label", "accept", target=given.label.id, text="grasp", end_s=0.8)
    (corrected,) = platform.labels("k1")
    assert "already" in decide(ann, "label", "accept", 400, target=corrected.id, text="grasp")["error"]
    bobs = decide(bob, "label", "accept", target=corrected.id)
    undo(ann, anns)
    assert [label.text for label in platform.labels("k1")] == ["grasp"]  # for which Bob stands too
    proven("1"), undo(bob, bobs)
    assert platform.standings("k1") == (given,)
    with pytest.raises(EgodataError, match="“grasp” of k1 was rejected or retracted"):
        approval.approve(platform.lake, ReleaseName("ego", "1"), "Max")


def test_a_new_episode_and_a_new_label_go_when_they_are_taken_back(platform, take, ann):
    before = take(seconds=2).episodes
    episode = decide(ann, "take", "cut", start_s=0.5, end_s=1.5)
    label = decide(ann, "take", "label", layer="event", text="touch", start_s=1)
    assert "already" in decide(ann, "take", "label", 400, layer="event", text="touch", start_s=1)["error"]
    assert "not within" in decide(ann, "take", "label", 400, text="wipe", start_s=1, end_s=9)["error"]
    assert [(each.first_step, each.steps) for each in platform.judge("k1").episodes] == [(15, 30)]
    undo(ann, episode), undo(ann, label)
    assert (platform.judge("k1").episodes, platform.labels("k1")) == (before, [])
    decide(ann, "take", "cut", start_s=0.5, end_s=1.5)
    assert [(each.first_step, each.steps) for each in platform.judge("k1").episodes] == [(15, 30)]


def test_an_episode_does_not_get_back_frames_that_another_has_now(platform, take, ann):
    take(seconds=2)
    platform.label("k1", [{"start_s": 0, "end_s": 2, "text": "pour", "layer": "episode"}])
    moved = decide(ann, "label", "accept", target=platform.labels("k1")[0].id, end_s=1)
    decide(ann, "take", "cut", start_s=1, end_s=2)
    assert "cannot have its old bounds back" in undo(ann, moved, status=400)["error"]


def test_taking_a_box_back_reveals_nothing_that_a_detector_or_another_person_hides(
    platform, tmp_path, with_models, ann, bob
):
    face, corner = with_a_face(tmp_path / "a.mp4", frames=12), (slice(10, 90), slice(10, 90))
    platform.program(privacy={"max_hidden_share": 1})
    platform.ingest(tmp_path / "a.mp4", id="k1")
    box = {"camera": HEAD, "box": [0, 0, 640, 360], "note": "a letter"}
    anns = decide(ann, "privacy", "hide", **box)
    assert "already" in decide(ann, "privacy", "hide", 400, **box)["error"]
    bobs = decide(bob, "privacy", "hide", **box)
    undo(ann, anns)
    assert painted(first_frame(ann))[corner].all()
    assert "Bob drew" in decide(ann, "privacy", "dismiss", 400, **box | {"box": [300, 150, 340, 200]})["error"]
    undo(ann, bobs, "it is blank")
    hidden = painted(first_frame(ann))
    assert (hidden[corner].any(), hidden[face].all()) == (False, True)

    dismissal = decide(ann, "privacy", "dismiss", **box)
    assert not painted(first_frame(ann))[face].any()
    assert "dismissed already" in decide(ann, "privacy", "dismiss", 400, **box)["error"]
    plan = platform.export().result.plan
    assert "ego@1" in undo(ann, dismissal)["warning"]
    assert painted(first_frame(ann))[face].all()
    assert newly_redacted_captures(platform.lake, plan) == ["k1"]


def test_a_mute_or_a_cut_that_is_taken_back_leaves_one_within_it(platform, take, tmp_path, ann, bob):
    take.program(export={"audio": True})
    platform.ingest(with_a_tone(tmp_path / "a.mov"), id="k1")
    decide(bob, "privacy", "cut", start_s=0.4, end_s=0.5, note="a visitor")
    sound = ann.request("GET", "/sound?capture=k1").content
    for action in ("mute", "cut"):
        saved = decide(ann, "privacy", action, start_s=0.2, end_s=0.8, note="a name")
        assert ann.request("GET", "/sound?capture=k1").content != sound
        assert "take it back" in decide(ann, "privacy", "unmute", 400, start_s=0, end_s=1, note="a cough")["error"]
        undo(ann, saved)
        assert ann.request("GET", "/sound?capture=k1").content == sound
    assert [(cut.start_ns, cut.end_ns) for cut in platform.judge("k1").privacy.cuts] == [(4 * 10**8, 5 * 10**8)]


def test_passes_and_fails_are_taken_back_and_anothers_fail_still_has_to_be_watched(platform, take, ann, bob):
    def status():
        return platform.judge("k1").privacy.status

    take(seconds=1)
    undo(ann, decide(ann, "privacy", "fail"))
    assert status() == "not_asked"
    undo(bob, decide(ann, "privacy", "fail"), "it is a poster")
    assert status() == "needs_review"
    first_half = decide(bob, "privacy", "pass", watched=[[0, 0.5]])
    decide(bob, "privacy", "pass", watched=[[0.5, 1]])
    assert "already" in decide(bob, "privacy", "pass", 400, watched=[[0, 1]])["error"]
    assert status() == "redacted"
    undo(bob, first_half)
    assert status() == "needs_review"


def test_a_waiver_that_is_taken_back_hides_the_clip_again(platform, take, ann):
    platform.program("handheld", export={"width": 128, "height": 96})
    take(seconds=1, program="handheld")
    waiver = decide(ann, "privacy", "waive", target="faces", note="nobody is there")
    ann.request("GET", "/video?capture=k1")
    undo(ann, waiver)
    ann.request("GET", "/video?capture=k1", 409)
    log = platform.lake.history(ledger.privacy_decisions("k1"), PrivacyDecision)
    assert [(entry.action, entry.overrules) for entry in log] == [("waive", ()), ("take_back", (log[0].id,))]


@pytest.mark.parametrize("action", ["accept", "reject"])
def test_a_settled_quarantine_is_taken_back_from_the_command_line(egodata, platform, tmp_path, ann, action):
    platform.program("game", game={"legal_commands": ["fire", "jump"]})
    (digest,) = quarantines(platform.ingest(make.game_session(tmp_path / "s"), id="s"))
    decide(ann, "quarantine", action, capture="s", target=digest, note="seen")
    assert platform.judge("s").disposition == action
    (listed,) = egodata("take-back", "s", "--json").json
    assert "reason" in egodata("take-back", "s", listed["id"], "--by", "Bob", status=2).err
    assert "Taken back: Ann" in egodata("take-back", "s", listed["id"], "--by", "Bob", "--why", "too soon").out
    assert list(quarantines(platform.judge("s"))) == [digest]
    assert egodata("take-back", "s", "--json").json == []


def test_of_many_decisions_one_that_is_refused_stops_no_other(platform, take, ann):
    take(seconds=2, episodes=TWO)
    grade = {"capture": "k1", "state": 1, "of": "episode", "action": "grade", "grades": {"sync": "bad"}}
    answers = ann.post("/decide/many", {"decisions": [grade | {"target": name} for name in ("k1.009", "k1.001")]})
    assert ["error" in answer for answer in answers] == [True, False]
    assert [each.review.verdict for each in platform.judge("k1").episodes] == ["unverified", "rejected"]
