"""A DROID episode's folder: the real trajectory, with stamped videos."""

import json
import shutil

import h5py
import numpy as np
import pytest

from egodata_assets.sources.readers import droid, hdf5
from egodata_assets_tests import factories as make
from egodata_assets_tests.capture.test_time import view_of
from egodata_assets_tests.sources.readings import left, read, samples_left

WRIST, FIRST, SECOND = "13263313", "23804457", "28834630"


@pytest.fixture
def episode(samples, tmp_path):
    def write(**frames):
        (folder := tmp_path / "success/Tue_Nov__7").mkdir(parents=True)
        shutil.copyfile(samples / "robot/droid_trajectory.h5", folder / "trajectory.h5")
        for serial, count in frames.items():
            make.video(folder / f"recordings/MP4/{serial}.mp4", count, 60, first=1024 if serial == WRIST else 0)
        return folder

    return write


def test_each_frame_is_exported_with_its_own_step_and_a_missing_last_one_is_named(platform, episode):
    folder = episode(**{WRIST: 434, SECOND: 434})
    make.video(folder / f"recordings/MP4/{WRIST}-stereo.mp4", 3)
    with h5py.File(folder / "trajectory.h5") as file:
        joints = np.float32(file["observation/robot_state/joint_positions"])
        received = file[f"observation/timestamp/cameras/{WRIST}_frame_received"][:434].tolist()
    (folder / f"recordings/MP4/{WRIST}_timestamps.json").write_text(json.dumps(received))

    state = platform.ingest(folder.parent)

    assert not state.disposition.holds, state.reason
    notes = next(check.message for check in state.checks if check.name == "all_tracks_read")
    assert f"exterior_1 (declared, with no recordings/MP4/{FIRST}.mp4)" in notes
    assert "the last step of wrist" in notes
    dataset = platform.load(platform.build("teleop"))
    for item in (dataset[n] for n in (0, 150, 300, len(dataset) - 1)):
        step = make.read_stamp(item["observation.images.exterior_2"])
        assert make.read_stamp(item["observation.images.wrist"]) == 1024 + step
        assert item["observation.state"][:7].tolist() == joints[step].tolist()
    assert step == 433


@pytest.mark.parametrize(
    ("frames", "times", "says"),
    [
        ({WRIST: 433}, None, "433 frames for 435 steps"),
        ({WRIST: 436}, None, "436 frames for 435 steps"),
        ({"11112222": 5}, None, "no camera for recordings/MP4/11112222.mp4"),
        ({WRIST: 5}, "[1699403375912, 7]", "has frame 1 received at 7 ms"),
        ({WRIST: 5}, "[16994", "is not a list of times"),
    ],
)
def test_a_video_that_cannot_be_paired_holds_its_episode(platform, episode, frames, times, says):
    folder = episode(**frames)
    if times:
        (folder / f"recordings/MP4/{WRIST}_timestamps.json").write_text(times)
    assert says in platform.ingest(folder).reason


def test_videos_without_their_trajectory_are_held_for_it(platform, episode):
    folder = episode(**{WRIST: 5})
    (folder / "trajectory.h5").unlink()
    assert "missing: trajectory.h5" in platform.ingest(folder).reason


def test_a_command_that_was_not_sent_is_masked(platform, samples):
    with h5py.File(samples / "robot/droid_trajectory.h5") as file:
        sent = ~file["observation/timestamp/skip_action"][()]
    view = view_of(platform, platform.ingest(samples / "robot/droid_trajectory.h5"))
    shown = sent[view["row.action"].to_numpy()]
    assert not shown.all()
    assert (
        view["valid.action"].to_list() == (shown & (view["row.action"].diff() != 0).fill_null(True).to_numpy()).tolist()
    )


def test_the_collectors_prompt_is_no_task_and_all_else_is_accounted_for(episode):
    folder = episode()
    (folder / "recordings/MP4").mkdir(parents=True)
    (folder / f"recordings/MP4/{FIRST}_timestamps.json").write_text("[]")

    alone, with_files = read(hdf5.READER, folder / "trajectory.h5"), read(droid.READER, folder)

    assert (alone.tasks, samples_left(alone)) == ((), {})
    assert "the prompt that the collector was shown" in left(alone)["/@current_task"].reason
    assert "operator-01" not in alone.model_dump_json()
    assert f"recordings/MP4/{FIRST}_timestamps.json" in samples_left(with_files)


@pytest.mark.parametrize(
    ("flags", "folder", "outcome"),
    [
        ({"success": False, "failure": False}, "failure", "failure"),  # its time ran out
        ({"success": True, "failure": False}, "failure", "failure"),  # a person moved it there
        ({"success": False, "failure": True}, "success", "failure"),
        ({}, "success", "success"),
    ],
)
def test_an_episode_is_a_failure_if_its_flags_or_its_folder_say_so(episode, flags, folder, outcome):
    with h5py.File(path := episode() / "trajectory.h5", "r+") as file:
        del file.attrs["success"], file.attrs["failure"]
        file.attrs.update(flags)
    assert read(hdf5.READER, path, folder_outcome=folder).outcome == outcome
