import numpy as np
import pytest

from benchmarks import copies as bench
from egodata_assets.capture.fingerprints import Fingerprints
from egodata_assets.curation.duplicates import find_copies
from egodata_assets.pipeline.run import user_programs
from egodata_assets.release import build
from egodata_assets_tests import factories as make
from egodata_assets_tests.release.test_splits import split_of, splits_in


def records_in(path):
    """Each by how often it has each byte, since the order of its features may differ."""
    data, at = path.read_bytes(), 0
    while at < len(data):
        length = int.from_bytes(data[at : at + 8], "little")
        yield np.bincount(np.frombuffer(data, np.uint8, length, at + 12), minlength=256).tolist()
        at += length + 16


@pytest.mark.slow
def test_all_25_leaked_pairs_of_the_bridge_sample_are_found_and_no_other(egodata, platform, samples):
    platform.program("teleop", export={"all_cameras": False, "max_side": 64})
    states = platform.ingest_all(samples / "robot/rlds_bridge")
    numbers = {each.id: int(each.id.split("-")[-2]) for each in states}
    train, val = (list(records_in(path)) for path in sorted(samples.glob("robot/rlds_bridge/*/*.tfrecord-*")))
    pairs = [each["captures"] for each in egodata("duplicates", "--json").json["pairs"]]
    assert sorted((numbers[one], numbers[other]) for one, other in pairs) == [
        (n, val.index(each)) for n, each in enumerate(train)
    ]


def test_planted_copies_are_found_and_other_attempts_at_one_workstation_are_not(samples):
    attempts = sorted(samples.glob("robot/groot_v20/videos/*/*/*.mp4"))[:2]
    clips = bench.clips_in([*attempts, *sorted(samples.glob(bench.ATTEMPTS))[8:10]])
    originals = bench.planted(clips, "")
    for change in ("the five", "cropped", "montage"):
        assert bench.tally(originals, bench.planted(clips, change))[:2] == ([], []), change


def test_the_index_tries_a_few_pairs_for_each_capture_and_a_still_one_is_unverified():
    chance, times_s, none = np.random.default_rng(0), np.arange(20) / 10, np.zeros(0, np.uint64)
    blocks = chance.integers(0, 256, (200, 20, 4, 4), np.uint8).repeat(4, 2).repeat(4, 3)
    prints = {f"{n:03d}": Fingerprints(times_s, each, none) for n, each in enumerate(blocks)}
    prints |= {
        "copy": Fingerprints(times_s[:12], blocks[7, 5:17], none),
        "still": Fingerprints(times_s, blocks[0, :1].repeat(20, 0), none),
    }
    search = find_copies(sorted(prints), prints.__getitem__)
    assert ([each.captures for each in search.copies], search.unsearchable) == ([("007", "copy")], ["still"])
    assert search.trials < 3 * len(prints)


def test_the_same_actions_under_other_pictures_are_a_copy_and_a_common_start_is_not(egodata, platform, tmp_path):
    moves = np.random.default_rng(0).normal(size=(200, 2)).tolist()
    played = {"a": moves[:60], "b": moves[15:45], "c": moves[:15] + moves[100:145]}
    for number, (name, own) in enumerate(played.items(), start=1):

        def action(tick, own=own):
            return {"tick": tick, "control_vector": own[tick % 1024]}

        platform.ingest(make.game_session(tmp_path / name, len(own), first_tick=1024 * number, action=action), id=name)
    assert egodata("duplicates", "--json").json["pairs"] == [
        {"captures": ["a", "b"], "evidence": "100% of the same actions"}
    ]


def test_a_copy_follows_an_original_that_only_an_earlier_version_has(platform, tmp_path):
    platform.program(privacy={"redact": []}, export={"width": 128, "height": 96})
    scene = np.kron(np.random.default_rng(0).integers(30, 220, (12, 64, 3), np.uint8), np.ones((8, 8, 1), np.uint8))

    def picture(frame):
        return scene[:, 2 * frame : 2 * frame + 128].copy()

    platform.ingest(make.video(tmp_path / "1.mp4", 200), id="long", contributor="x", batch="2")
    platform.ingest(make.video(tmp_path / "2.mp4", 45, draw=picture), id="original", contributor="y")
    assert [each.capture for each in platform.build().result.plan.by_split()["test"]] == ["original"]
    turned = make.video(tmp_path / "3.mp4", 30, size=(96, 128), draw=lambda n: np.rot90(picture(n + 9)).copy())
    platform.ingest(make.set_display_matrix(turned, 0, 1, -1, 0), id="copy", contributor="z", batch="2")
    platform.ingest(make.video(tmp_path / "4.mp4", 25, first=4096), id="other", contributor="w", batch="2")
    plan = platform.build(version="2", batch="2").result.plan
    assert ([each.captures for each in plan.copies], plan.pinned["copy"].split) == ([("copy", "original")], "test")


def panning(seed, width=128, height=96):
    blocks = np.random.default_rng(seed).integers(30, 220, (height // 8, 64, 3), np.uint8)
    scene = np.kron(blocks, np.ones((8, 8, 1), np.uint8))
    return lambda frame: scene[:, 2 * frame : 2 * frame + width].copy()


def test_our_own_export_with_its_black_bars_is_a_copy_of_its_source(egodata, platform, tmp_path):
    platform.program(privacy={"redact": []}, export={"width": 160, "height": 120})
    platform.ingest(make.video(tmp_path / "1.mp4", 30, size=(72, 128), draw=panning(0, 72, 128)), id="tall")
    exported = next(platform.folder(platform.build()).glob("lerobot/train/videos/*/*/*.mp4"))
    platform.ingest(exported, id="again")
    assert [each["captures"] for each in egodata("duplicates", "--json").json["pairs"]] == [["again", "tall"]]


def test_a_copy_of_two_splits_is_left_out_and_the_release_then_has_no_leak(platform, tmp_path):
    platform.program(privacy={"redact": []}, export={"width": 128, "height": 96})
    platform.ingest(make.video(tmp_path / "1.mp4", 40, draw=panning(0)), id="a")
    platform.ingest(make.video(tmp_path / "2.mp4", 25, draw=lambda n: panning(0)(n + 60)), id="b")
    assert splits_in(split_of(platform, "a", "b")) == {"a.000": "train", "b.000": "test"}
    platform.ingest(make.video(tmp_path / "3.mp4", 85, draw=panning(0)), id="whole")
    result = build.make_plan(platform.lake, user_programs(), "ego", "2", {}, {})
    assert [(each.capture, each.code) for each in result.plan.excluded] == [("whole", "bridges_splits")]
    assert "quarantine" not in {check.disposition for check in result.leakage}


def test_in_a_split_by_episode_a_copy_follows_an_original_that_only_an_earlier_version_has(platform, tmp_path):
    platform.program(privacy={"redact": []}, export={"width": 128, "height": 96}, split={"by": "episode"})
    platform.ingest(make.video(tmp_path / "1.mp4", 40), id="long")
    platform.ingest(make.video(tmp_path / "2.mp4", 30, draw=panning(0)), id="original")
    assert splits_in(split_of(platform, "long", "original"))["original.000"] == "test"
    platform.ingest(make.video(tmp_path / "3.mp4", 24, draw=lambda n: panning(0)(n + 3)), id="copy")
    platform.ingest(make.video(tmp_path / "4.mp4", 7, first=4096), id="other")
    assert splits_in(split_of(platform, "long", "copy", "other"))["copy.000"] == "test"


def test_a_copy_of_actions_is_found_though_others_have_its_start_and_its_end():
    runs = {"a": [*range(30), *range(200, 270)], "b": range(270, 400), "c": [*range(70), *range(370, 400)]}
    prints = {
        name: Fingerprints(np.zeros(0), np.zeros((0, 16, 16), np.uint8), np.array(own, np.uint64))
        for name, own in (runs | {"d": runs["c"]}).items()
    }
    assert [each.captures for each in find_copies(sorted(prints), prints.__getitem__).copies] == [("c", "d")]
