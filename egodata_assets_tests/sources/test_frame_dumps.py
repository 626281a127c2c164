"""Folders of numbered pictures."""

import wave

import numpy as np
import pytest
from PIL import Image

from egodata_assets_tests import factories as make


def test_a_frame_dump_with_depth_and_sound_is_one_take_and_the_depth_is_kept_whole(platform, lake, tmp_path):
    streams = {
        "head": {"path": "rgb", "fps": 30},
        "depth": {"path": "depth", "fps": 30, "kind": "depth", "clock": "head"},
        "mic": "mic.wav",
    }
    folder = make.with_manifest(tmp_path / "dump", streams=streams)
    for name in ("rgb", "depth"):
        (folder / name).mkdir()
    for number in (*range(11), 12):
        Image.fromarray(make.stamp(number)).save(folder / f"rgb/frame_{number}.png")
        Image.fromarray(np.full((96, 128), 60000 + number, np.uint16)).save(folder / f"depth/{number}.png")
    with wave.open(str(folder / "mic.wav"), "wb") as sound:
        sound.setparams((1, 2, 8000, 0, "NONE", ""))
        sound.writeframes(np.full(4000, 8192, "<i2").tobytes())

    state = platform.ingest(folder)

    assert [(s.name, s.kind) for s in state.streams] == [("head", "video"), ("depth", "depth"), ("mic", "audio")]
    dataset = platform.load(platform.build())
    assert [make.read_stamp(dataset[n]["observation.images.head"]) for n in range(13)] == [*range(11), 10, 12]
    assert not dataset[11]["valid.observation.images.head"]
    assert (folder / "depth/12.png").read_bytes() in {
        lake.store.read(entry.key) for entry in lake.store.list("raw/objects")
    }
    Image.fromarray(make.stamp(0)).save(folder / "depth/13.jpg")
    assert "13.jpg is JPEG" in platform.ingest(folder).reason


@pytest.mark.parametrize(
    ("names", "disposition"), [(["0009_cam0", "0010_cam0"], "accept"), (["102.975", "103.008"], "quarantine")]
)
def test_a_frames_number_is_the_one_that_counts_and_a_timestamp_is_none(platform, tmp_path, names, disposition):
    (make.with_manifest(tmp_path / "dump", streams={"head": {"path": "rgb", "fps": 30}}) / "rgb").mkdir()
    for name in names:
        Image.fromarray(make.stamp(7)).save(tmp_path / f"dump/rgb/{name}.png")
    assert platform.ingest(tmp_path / "dump").disposition == disposition
