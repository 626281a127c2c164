"""What LeRobot's loader opens comes in, with the same frames. What is truly wrong is held."""

import io
import re

import pytest
from PIL import Image

from egodata_assets import catalog
from egodata_assets.core.gates import Finding
from egodata_assets.gates import dataset_advice
from egodata_assets.reports.recapture import recapture_list
from egodata_assets.sources.readers import lerobot
from egodata_assets.sources.readers.base import files_under
from egodata_assets.stages import all_gates
from egodata_assets_tests import factories as make
from egodata_assets_tests.sources.lerobot_sets import CAMERA, FPS, FROM, SIZE, TO, Draft, read_episodes, vector

SHARD, SECOND_VIDEO = f"{CAMERA}/chunk-000/file-000", f"chunk-000/{CAMERA}/episode_000001"


def end_at_the_last_frame(draft):
    for episode in draft.episodes:
        episode[TO] -= 1 / FPS


def leave_spare_frames(draft):
    draft.videos[SHARD]["frames"] += 6
    for number, episode in enumerate(draft.episodes):
        episode[FROM] += 2 * number / FPS
        episode[TO] += 2 * (number + 1) / FPS


def start_the_stamps_late(draft):
    leave_spare_frames(draft)
    draft.add("timestamp", lambda n: draft.rows[n]["timestamp"] + 2 / FPS)


def stamp_from_the_start_of_the_file(draft):
    draft.add("timestamp", lambda n: n / FPS)
    for episode in draft.episodes:
        episode[FROM] = 0.0


def film_at_twice_the_rate(draft):
    draft.videos[SHARD] = {"frames": 42, "fps": 2 * FPS}


def cut_an_episode_in_two(draft):
    draft.cuts, draft.episodes[2]["data/file_index"] = [9], 1


def shuffle_the_rows(draft):
    draft.rows[7], draft.rows[9] = draft.rows[9], draft.rows[7]


def drop_a_row(draft):
    del draft.rows[9]


TOLERATED = [
    (lambda draft: None, ""),
    (lambda draft: draft.info.update(codebase_version="v3.1"), ""),
    (lambda draft: draft.videos[SHARD].update(options={"x264-params": "keyint=5:bframes=3:open-gop=1:b-adapt=0"}), ""),
    (end_at_the_last_frame, "its last frame's own time"),
    (lambda draft: draft.episodes[1].update({TO: 0.0}), "before its last frame"),
    (leave_spare_frames, "2 frames that no row's `timestamp` names"),
    (start_the_stamps_late, "does not start at 0"),
    (stamp_from_the_start_of_the_file, "does not start at 0"),
    (film_at_twice_the_rate, "8 frames that no row's"),
    (lambda draft: draft.episodes[1].update(length=9), "its `length` is 9, and the 8 rows"),
    (lambda draft: draft.episodes[1].update(length=7), "its `length` is 7, and the 8 rows"),
    (lambda draft: draft.episodes[1].update(dataset_from_index=0), "`dataset_from_index`"),
    (cut_an_episode_in_two, "lie in 2 data files"),
    (shuffle_the_rows, "out of order"),
    (drop_a_row, "1 frame that no row's"),
]


@pytest.mark.parametrize(("change", "repair"), TOLERATED)
def test_each_row_gets_the_frame_that_lerobots_loader_gives_it(tmp_path, change, repair):
    from lerobot.datasets.lerobot_dataset import LeRobotDataset

    change(draft := Draft())
    root = draft.write(tmp_path / "set")
    loader = LeRobotDataset("local/set", root=root, video_backend="pyav", return_uint8=True)
    items = sorted((loader[n] for n in range(len(loader))), key=lambda item: item["index"])

    episodes = read_episodes(root)

    assert [episode.fault for episode in episodes] == [""] * 3
    assert [n for episode in episodes for n in episode.stamps()] == [make.read_stamp(item[CAMERA]) for item in items]
    actions = [value for episode in episodes for value in episode.exported()["action"]["action.0"]]
    assert actions == [item["action"][0] for item in items]
    assert (repair in episodes[1].repairs, bool(episodes[1].repairs)) == (True, bool(repair))


@pytest.mark.parametrize("version", ["v2.1", "v3.0"])
@pytest.mark.parametrize(
    ("stamp", "repair"),
    [
        (lambda step: 0.0, "does not count up"),
        (lambda step: 1.7e9 + step / FPS, "does not start at 0"),
        (lambda step: step * 1000 / FPS, "in milliseconds"),
        (lambda step: step / FPS + step % 2 * 0.02, "frame i is taken for row i"),
    ],
)
def test_stamps_that_name_no_frames_are_paired_in_order(tmp_path, version, stamp, repair):
    draft = Draft(version, (4, 5))
    draft.add("timestamp", lambda n: stamp(draft.rows[n]["frame_index"]))

    _, second = read_episodes(draft.write(tmp_path / "set"))

    assert (second.stamps(), repair in second.repairs) == ([4, 5, 6, 7, 8], True)


@pytest.mark.parametrize(
    ("change", "repair"),
    [
        (lambda draft: draft.videos[SECOND_VIDEO].update(frames=7), "2 frames that no row's"),
        (lambda draft: draft.videos[SECOND_VIDEO].update(pts=range(3, 8)), "starts at 0.300 s"),
        (lambda draft: draft.features.update(action=vector(7)), "declared with 7 values, and the 2"),
        (lambda draft: draft.remove("episode_index"), "go by the file's name"),
    ],
)
def test_a_v2_episode_is_repaired_too(tmp_path, change, repair):
    change(draft := Draft("v2.0", (4, 5)))

    _, second = read_episodes(draft.write(tmp_path / "set"))

    assert (second.stamps(), repair in second.repairs) == ([4, 5, 6, 7, 8], True)


def let_each_start_on_the_last_frame_before(draft):
    for number, episode in enumerate(draft.episodes):
        episode[FROM] -= number / FPS
        episode[TO] -= (number + 1) / FPS


def lose_a_frame_of_the_first(draft):
    draft.videos[SHARD]["frames"] -= 1
    for episode in draft.episodes:
        episode[FROM], episode[TO] = max(episode[FROM] - 1 / FPS, 0), episode[TO] - 1 / FPS


@pytest.mark.parametrize(
    ("change", "held"),
    [
        (lambda draft: draft.episodes[1].update({FROM: 0.0, TO: 0.8}), [1]),
        (lambda draft: draft.episodes[0].update({FROM: 1.4, TO: 2.0}), [0]),
        (lambda draft: [episode.update({FROM: 0.0}) for episode in draft.episodes], [1, 2]),
        (let_each_start_on_the_last_frame_before, [0, 1, 2]),
        (lose_a_frame_of_the_first, [0]),
    ],
)
def test_no_episode_gets_frames_that_are_anothers(tmp_path, change, held):
    change(draft := Draft())

    faults = [episode.fault for episode in read_episodes(draft.write(tmp_path / "set"))]

    assert [number for number, fault in enumerate(faults) if fault] == held
    assert all("are also episode" in faults[number] for number in held)


def test_two_swapped_videos_hold_both_episodes(tmp_path):
    draft = Draft("v2.1", (4, 12))
    draft.videos = dict(zip(draft.videos, reversed(draft.videos.values()), strict=True))

    short, long = read_episodes(draft.write(tmp_path / "set"))

    assert "the length of episode 1" in short.fault
    assert "4 frames for 12 steps" in long.fault


def png(number):
    Image.fromarray(make.stamp(number, *SIZE)).save(buffer := io.BytesIO(), "PNG")
    return buffer.getvalue()


@pytest.mark.parametrize("cell", [lambda name: {"bytes": None, "path": f"/home/writer/set/{name}"}, lambda name: name])
def test_pictures_that_are_stored_by_path_are_read(tmp_path, cell):
    draft, names = Draft(lengths=(2, 3)), [f"images/wrist/{number}.png" for number in range(5)]
    draft.remove(CAMERA)
    draft.add("wrist", lambda n: cell(names[n]), {"dtype": "image", "shape": [48, 64, 3]})
    root = draft.write(tmp_path / "set")
    (root / "images/wrist").mkdir(parents=True)
    for number, name in enumerate(names):
        (root / name).write_bytes(png(number))

    _, second = read_episodes(root)

    assert (second.stamps("wrist"), second.unread) == ([2, 3, 4], {})


def test_rows_of_an_episode_that_is_not_listed_are_named(tmp_path):
    draft = Draft()
    del draft.episodes[2]
    root = draft.write(tmp_path / "set")

    (remark,) = lerobot.list_episodes(files_under(root), root.joinpath).remarks

    assert "1 episode that its metadata does not list: 2" in remark


def test_a_git_lfs_pointer_is_not_called_damaged(tmp_path):
    root = Draft("v2.1", (2, 2)).write(tmp_path / "set")
    for name in ("data/chunk-000/episode_000000.parquet", f"videos/{SECOND_VIDEO}.mp4"):
        (root / name).write_text("version https://git-lfs.github.com/spec/v1\n")

    assert ["git lfs pull" in episode.fault for episode in read_episodes(root)] == [True, True]


def test_a_repair_is_a_check_and_holds_nothing(platform, tmp_path):
    draft = Draft(lengths=(3, 3))
    draft.episodes[1][TO] -= 1 / FPS

    states = platform.ingest_all(draft.write(tmp_path / "set"))

    checks = [check for state in states for check in state.checks if check.name == "dataset_metadata"]
    assert [check.disposition for check in checks] == ["accept", "repair"]
    assert [(state.disposition, state.episodes[0].steps) for state in states] == [("accept", 3), ("repair", 3)]


def test_episodes_whose_loop_ran_slow_share_the_stated_rate(platform, tmp_path):
    draft = Draft("v2.1", (6, 6))
    draft.add("timestamp", lambda n: draft.rows[n]["timestamp"] * (1.12 if n < 6 else 1.3))

    states = platform.ingest_all(draft.write(tmp_path / "set"))

    assert [(state.layout.rate_hz, state.episodes[0].steps) for state in states] == [(FPS, 7), (FPS, 8)]


def test_a_camera_that_does_not_decode_holds_its_episode_until_the_program_leaves_it_out(platform, tmp_path):
    draft = Draft(lengths=(3,))
    draft.add("wrist", lambda n: {"bytes": png(n)[: 40 if n else None]}, {"dtype": "image", "shape": [48, 64, 3]})

    held = platform.ingest(draft.write(tmp_path / "set"))
    platform.program("teleop", export={"cameras": {"top": "top"}})
    passed = platform.judge(held.id)

    assert (held.disposition, passed.disposition) == ("quarantine", "accept")
    assert "The camera wrist is not read: frame 1 of wrist does not decode" in held.reason
    assert "The program does not export it" in next(c.message for c in passed.checks if c.name == "dataset_cameras")


RECORD_AGAIN = re.compile(r"(?i)\brecord\w* (it|the \w+) (again|anew|at the)|re-?record|lens|clap|fix the recorder")


def test_no_gate_asks_for_a_dataset_to_be_recorded_again():
    gates = [gate for gate in all_gates() if gate.advice]
    checks = [gate.check(Finding(passed, "It is so."), True, "a") for gate in gates for passed in (False, None)]
    checks = [check for check in checks if check.holds]

    advice = [dataset_advice.with_dataset_advice(check, "a").advice for check in checks]

    assert sum(bool(RECORD_AGAIN.search(check.advice)) for check in checks) > 20
    assert [text for text in advice if not text or RECORD_AGAIN.search(text)] == []


@pytest.mark.parametrize("contributor", [None, "ana"])
def test_nobody_is_asked_to_record_a_dark_episode_of_a_dataset_again(platform, tmp_path, contributor):
    draft = Draft(lengths=(30,))
    draft.videos[SHARD]["draw"] = lambda n: make.stamp(0, *SIZE) * 0

    state = platform.ingest(draft.write(tmp_path / "set"), **{"contributor": contributor} if contributor else {})
    listed = recapture_list(catalog.read(platform.lake))

    assert "stays out of releases" in state.reason
    assert bool(listed) == bool(contributor)
    assert not any(RECORD_AGAIN.search(text) for text in (state.reason, *(entry.what_to_do for entry in listed)))
