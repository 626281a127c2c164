"""A LeRobot episode stays one capture, however its dataset is packed into files later."""

import shutil

import cv2
import numpy as np
import pytest

from egodata_assets.capture import ledger
from egodata_assets.capture.ingest import custody, known_episodes
from egodata_assets.core.lake import open_lake
from egodata_assets.maintenance.erasure import removal
from egodata_assets.maintenance.erasure.scope import scope_of
from egodata_assets_tests.hub.ingesting import ingest as ingest_into
from egodata_assets_tests.merging import arms
from egodata_assets_tests.sources.lerobot_sets import CAMERA, Draft

pytestmark = pytest.mark.usefixtures("decode_here")


@pytest.fixture
def ingest(tmp_path):
    """Writes a dataset over the last one of that name, and ingests it as a command of its own would."""

    def run(draft, name="cubes", episodes=None):
        shutil.rmtree(tmp_path / name, ignore_errors=True)
        for video in draft.videos.values() if isinstance(draft, Draft) else ():
            video.setdefault("options", {"qp": "0"})  # lossless, since LeRobot joins videos without encoding them again
        draft.write(tmp_path / name) if isinstance(draft, Draft) else draft(tmp_path / name)
        with open_lake() as lake:
            return ingest_into(lake, tmp_path / name, episodes)

    return run


def uploads(lake, captures):
    return [(loaded.number, loaded.identity) for loaded in (custody.load(lake, capture) for capture in captures)]


@pytest.mark.parametrize("earlier", ["v3.0", "v2.1", "v3.0 in a lake from before rows were recorded"])
def test_episodes_keep_their_captures_when_more_are_packed_in_with_them(lake, ingest, monkeypatch, earlier):
    with monkeypatch.context() as patch:
        if "before" in earlier:
            patch.setattr(known_episodes, "remember", lambda *_: None)
        first = ingest(Draft(earlier[:4], (6, 8))).captures
    before = uploads(lake, first)

    for lengths in ((6, 8, 7), (6, 8, 7), (6, 8, 7, 5)):
        again = ingest(Draft(lengths=lengths))
        assert (again.captures[:2], len(again.captures), again.said) == (first, len(lengths), "")

    assert uploads(lake, first) == before
    assert len(lake.store.folders("raw/captures")) == 4


def test_a_dropped_episode_stays_dropped_when_its_file_grows(egodata, without_runs, platform, ingest):
    episodes = arms.demonstrations(seed=1, count=3, steps=20)
    kept, dropped = platform.judge_all(ingest(lambda root: arms.record(root, episodes[:2])).captures)
    egodata("drop", dropped.id, "--why", "The cube fell")

    *_, new = platform.judge_all(ingest(lambda root: arms.record(root, episodes)).captures)

    released = platform.export("teleop").result.plan.episodes
    assert sorted(episode.capture for episode in released) == [kept.id, new.id]


def test_a_dropped_episode_stays_dropped_when_its_video_is_encoded_again(egodata, without_runs, platform, ingest):
    episodes = arms.demonstrations(seed=1, count=2, steps=20)
    (dropped,) = platform.judge_all(ingest(lambda root: arms.record(root, episodes[:1], cameras={"top": 1})).captures)
    egodata("drop", dropped.id, "--why", "The cube fell")

    captures = ingest(lambda root: arms.record(root, episodes, cameras={"top": 1}), episodes="0:1").captures

    (again,) = platform.judge_all(captures)
    assert (again.id, again.revision, len(again.episodes), len(again.dropped)) == (dropped.id, 2, 0, 1)


def test_a_longer_copy_under_another_name_is_a_duplicate_of_what_the_lake_has(lake, ingest):
    (first,) = ingest(Draft(lengths=(6,))).captures

    copies = ingest(Draft(lengths=(6, 8)), "more").captures

    assert [custody.claim_identity(lake, custody.load(lake, c)).owner for c in copies] == [first, copies[1]]


def test_the_same_rows_with_other_pictures_in_another_dataset_are_another_episode(lake, ingest):
    ingest(Draft(lengths=(6,)))
    restyled = Draft(lengths=(6,))
    restyled.videos[f"{CAMERA}/chunk-000/file-000"]["stamps"] = (0, 1, 2, 3, 4, 99)

    (capture,) = ingest(restyled, "restyled").captures

    assert not custody.claim_identity(lake, custody.load(lake, capture)).is_duplicate


def test_a_new_wording_reaches_a_known_episode_and_leaves_its_identity(platform, lake, ingest):
    first = ingest(Draft(lengths=(6,))).captures
    ((_, identity),) = uploads(lake, first)

    again = ingest(Draft(lengths=(6, 8), tasks=("Lift", "Place")), episodes="0:1").captures

    assert (again, uploads(lake, first)) == (first, [(2, identity)])
    assert platform.judge(first[0]).episodes[0].task == "Lift"


def test_an_episode_whose_actions_were_corrected_is_a_new_revision_of_its_capture(lake, ingest):
    first, corrected = ingest(Draft(lengths=(6, 8))).captures, Draft(lengths=(6, 8))
    corrected.rows[0]["action"] = [0.5, 0.5]

    assert ingest(corrected).captures == ingest(corrected).captures == first
    assert [number for number, _ in uploads(lake, first)] == [2, 1]


def test_episodes_keep_their_captures_when_one_before_them_is_deleted(ingest):
    episodes = arms.demonstrations(seed=1, count=3, steps=10)
    first = ingest(lambda root: arms.record(root, episodes, cameras={"top": 1})).captures

    again = ingest(lambda root: arms.record(root, episodes[1:], cameras={"top": 1}))

    assert again.captures == first[1:]
    assert f"another episode has taken: {first[0]}." in again.said


def filmed(draw):
    draft = Draft("v2.1", (6,))
    draft.videos[f"chunk-000/{CAMERA}/episode_000000"] |= {"size": (320, 240), "draw": draw}
    draft.features[CAMERA]["shape"] = [240, 320, 3]
    return draft


def test_a_blur_at_the_source_replaces_the_sharp_footage(lake, ingest):
    sharp = np.random.default_rng(0).integers(0, 255, (240, 320, 1), np.uint8).repeat(3, axis=2)
    blurred = sharp.copy()
    blurred[60:140, 100:180] = cv2.blur(sharp[60:140, 100:180], (9, 9))
    first = ingest(filmed(lambda _: sharp)).captures
    ((_, identity),) = uploads(lake, first)

    assert ingest(filmed(lambda _: blurred)).captures == first
    assert [(number, now == identity) for number, now in uploads(lake, first)] == [(2, False)]


def test_a_covered_camera_does_not_make_another_episode_the_same_one(ingest):
    first, other = (filmed(lambda _: np.zeros((240, 320, 3), np.uint8)) for _ in range(2))
    other.add("action", lambda number: [9.0 - number, 1.0])

    assert ingest(first).captures != ingest(other).captures


def test_an_erasure_knows_that_a_later_file_holds_the_episode_too(lake, ingest):
    (first,) = ingest(Draft(lengths=(6,))).captures
    _, second = ingest(Draft(lengths=(6, 8))).captures

    assert list(scope_of(lake, [first], None, "ask", "Robin", "Asked").sharers) == [second]
    removal.erase(lake, scope_of(lake, [first], None, "erase", "Robin", "Asked"))

    assert not [entry for entry in lake.store.list("raw") if entry.key.startswith(("raw/objects", "raw/identities"))]


def test_an_erased_episode_does_not_come_back_in_a_longer_file(lake, ingest):
    (first,) = ingest(Draft(lengths=(6,))).captures
    removal.erase(lake, scope_of(lake, [first], None, "erase", "Robin", "Asked"))

    assert not ingest(Draft(lengths=(6, 8)), episodes="0:1").captures
    assert not lake.store.list("raw/objects")
    again = ingest(Draft(lengths=(6, 8)))

    assert "episode-000000 is not ingested: it was erased" in again.said
    assert ([capture[:-9] for capture in again.captures], ledger.exists(lake, first)) == (
        ["cubes-episode-000001"],
        False,
    )
