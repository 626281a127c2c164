"""Cameras whose file does not say whether red or blue comes first."""

import re
import shlex

import cv2
import h5py
import numpy as np
import pytest

from egodata_assets.core.errors import BadDataError
from egodata_assets.sources.readers import hdf5
from egodata_assets_tests import factories as make

RED = np.full((48, 64, 3), (200, 30, 30), np.uint8)


def colour_checks(state):
    return {check.stream: check for check in state.checks if check.name == "colour"}


def aloha(path, cameras, **arrays):
    with h5py.File(path, "w") as file:
        file["observations/qpos"] = file["action"] = np.arange(8.0).reshape(4, 2)
        file.update(arrays | {f"observations/images/{name}": [picture] * 4 for name, picture in cameras.items()})
    return path


def exported_colours(platform, version):
    item = platform.load(platform.build("teleop", version))[1]
    return {
        key.rpartition(".")[2]: item[key][:, 30, 30].tolist() for key in item if key.startswith("observation.images")
    }


def test_ordinary_jpegs_in_alohas_layout_are_red_with_the_assumption_named(platform, cases):
    check = colour_checks(platform.ingest(cases / "aloha_true_jpeg"))["cam_high"]
    assert (check.disposition, check.observed) == ("unverified", "rgb")
    assert "egodata amend aloha-true-jpeg --set channel_order=bgr" in check.explanation
    red, _, blue = exported_colours(platform, "1")["cam_high"]
    assert red > blue + 80


def test_the_command_that_the_check_gives_mends_one_cameras_colours(platform, tmp_path):
    path = aloha(tmp_path / "episode_0.hdf5", {"top": RED, "wrist": RED[..., ::-1]})
    state = platform.ingest(path, channel_order="top=RGB")
    checks = colour_checks(state)
    assert (checks["top"].disposition, checks["wrist"].disposition) == ("accept", "unverified")
    command = shlex.split(re.search("`(egodata .*?)`", checks["wrist"].advice)[1])
    state = platform.amend(command[2], dict([command[4].split("=", 1)]))
    assert {check.disposition for check in colour_checks(state).values()} == {"accept"}
    assert exported_colours(platform, "1") == dict.fromkeys(checks, pytest.approx([200, 30, 30], abs=6))


@pytest.mark.parametrize("writer", ["aloha", "robotwin", "unknown", "ordinary"])
def test_each_writers_jpegs_have_their_colours_with_nothing_stated(tmp_path, writer):
    scene = RED if writer in ("unknown", "ordinary") else RED[..., ::-1]  # a writer's traces count for more than that
    jpeg = cv2.imencode(".jpg", scene[..., ::-1] if writer == "ordinary" else scene)[1]
    stored = np.bytes_(jpeg.tobytes()) if writer == "robotwin" else np.pad(jpeg, (0, 9))
    lengths = {"compress_len": [[len(jpeg)] * 4]} if writer == "aloha" else {}
    frame = next(hdf5.READER.frames(aloha(tmp_path / "a.hdf5", {"top": stored}, **lengths), "top"))
    assert frame.to_ndarray(format="rgb24")[9, 9].tolist() == pytest.approx(scene[9, 9].tolist(), abs=4)


def test_an_order_that_changes_nothing_is_reported(platform, tmp_path):
    misspelt = platform.ingest(aloha(tmp_path / "a.hdf5", {"top": RED}), channel_order="tpo=bgr")
    assert "not used for tpo. It can name top." in colour_checks(misspelt)[None].message
    video = platform.ingest(make.capture_folder(tmp_path / "take", {"channel_order": {"head": "bgr"}}))
    assert "every camera's format fixes" in colour_checks(video)[None].message


def test_a_value_that_is_no_order_is_refused(platform, tmp_path):
    with pytest.raises(BadDataError, match="Give `rgb` or `bgr`"):
        platform.ingest(aloha(tmp_path / "a.hdf5", {"top": RED}), channel_order="blue")
