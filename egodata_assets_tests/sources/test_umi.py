"""UMI's demonstrations, and its replay buffers, written by the Zarr library with UMI's names, chunks and codecs."""

import json
import shutil
import zipfile

import numcodecs
import numpy as np
import pytest
import zarr
from hypothesis import given, settings
from hypothesis import strategies as st
from imagecodecs.numcodecs import Jpegxl

from egodata_assets.sources.readers import umi, zarr_arrays
from egodata_assets_tests import factories as make
from egodata_assets_tests.sources.readings import left, read, samples_left

ENDS = [5, 12, 18]
POSES = np.float32(np.arange(18)[:, None] / 512 + np.arange(6) / 8)
WIDTHS = np.float32(0.08 - np.arange(18)[:, None] / 1000)


def save(store, name, values, chunks, codec=None, **options):
    zarr.create_array(
        store, name=name, data=values, chunks=chunks, compressors=codec, zarr_format=2,
        config={"write_empty_chunks": True}, **options,
    )  # fmt: skip


@pytest.fixture
def buffer(tmp_path):
    numcodecs.register_codec(Jpegxl)
    root, blosc = tmp_path / "cups.zarr", numcodecs.Blosc("lz4", shuffle=0)
    pictures = np.stack([make.stamp(n + 1) * np.uint8([1, 0, 0]) for n in range(18)])
    save(root, "meta/episode_ends", np.int64(ENDS), (3,))
    save(root, "data/camera0_rgb", pictures, (1, 96, 128, 3), Jpegxl(level=99))
    save(root, "data/robot0_eef_pos", POSES[:, :3], (7, 3), blosc)
    save(root, "data/robot0_eef_rot_axis_angle", POSES[:, 3:], (7, 3), blosc)
    save(root, "data/robot0_gripper_width", WIDTHS, (18, 1))
    save(root, "data/robot0_demo_start_pose", np.float64(POSES[[0] * 18]), (18, 6), blosc)
    return root


def zip_of(root, with_folder=False):
    shutil.make_archive(root, "zip", *((root.parent, root.name) if with_folder else (root,)))
    return root.with_suffix(".zarr.zip")


@pytest.mark.parametrize("held_as", [lambda root: root, zip_of, lambda root: zip_of(root, True)])
def test_each_episode_comes_out_with_its_pictures_pose_and_width(platform, buffer, held_as):
    export = {"source_features": True, "fps": None, "width": 128, "height": 96}
    platform.program("handheld", export=export)

    states = platform.ingest_all(held_as(buffer), session="one")

    assert [(s.program, s.disposition, s.episodes[0].steps) for s in states] == [
        ("handheld", "accept", n) for n in (5, 7, 6)
    ]
    assert "59.9401 Hz is assumed" in next(check.message for check in states[0].checks if check.name == "real_time")
    dataset = platform.load(platform.build("handheld"))
    for n in range(18):
        item = dataset[n]
        assert make.read_stamp(item["observation.images.head"][[0, 0, 0]]) == n + 1
        assert item["observation.trajectory"].tolist() == POSES[n].tolist()
        assert item["observation.gripper"].item() == WIDTHS[n].item()
    pose = dataset.features["observation.trajectory"]["info"]
    assert (pose["origin"], pose["units"]["robot0_eef_rot_axis_angle.0"]) == ("estimate", "rad")
    assert "action" not in dataset.features


@pytest.mark.parametrize("held_as", [lambda root: root, zip_of])
def test_a_lost_or_damaged_chunk_holds_its_own_episode_and_is_never_filled(platform, buffer, held_as):
    (buffer / "data/camera0_rgb/2.0.0.0").unlink()
    make.truncate(buffer / "data/camera0_rgb/17.0.0.0")
    lost, whole, damaged = platform.ingest_all(held_as(buffer))
    assert ("data/camera0_rgb/2.0.0.0" in lost.reason, whole.disposition) == (True, "accept")
    assert "data/camera0_rgb/17.0.0.0 does not decode" in damaged.reason


@pytest.mark.parametrize(("name", "held"), [("robot0_demo_start_pose", False), ("robot0_eef_pos", True)])
def test_a_pickled_array_is_never_opened(platform, buffer, name, held):
    path = buffer / f"data/{name}/.zarray"
    path.write_text(json.dumps(json.loads(path.read_text()) | {"compressor": {"id": "pickle"}}))
    state = platform.ingest_all(zip_of(buffer))[0]
    assert state.disposition.holds == held
    assert "its codec is `pickle`" in " ".join(check.message for check in state.checks)


def test_a_buffer_that_cannot_be_cut_into_episodes_says_why(platform, buffer, tmp_path):
    assert "truncated" in platform.ingest(make.truncate(zip_of(buffer))).reason
    with zipfile.ZipFile(tmp_path / "other.zarr.zip", "w") as other:
        other.writestr(".zgroup", "{}")
    assert "not UMI's replay buffer" in platform.ingest(tmp_path / "other.zarr.zip").reason
    (buffer / "meta/episode_ends/0").write_bytes(np.int64([5, 3, 18]).tobytes())
    assert "episode 1 from row 5 to 3" in platform.ingest(zip_of(buffer)).reason
    (buffer / "meta/episode_ends/0").write_bytes(np.int64([5, 12, 19]).tobytes())
    assert all("for 19 steps" in state.reason for state in platform.ingest_all(zip_of(buffer)))


def test_every_array_attribute_and_stray_file_of_a_buffer_is_accounted_for(buffer):
    save(buffer, "meta/tag_poses", POSES, (18, 6))
    save(buffer, "data/mask", np.zeros((18, 16, 16), bool), (18, 16, 16))
    save(buffer, "data/force", POSES[:9], (9, 6))
    zarr.open_group(buffer, zarr_format=2).attrs["operator"] = "Ada"
    (buffer / "sound.wav").write_bytes(b"RIFF")

    reading = read(umi.READER, zip_of(buffer), part="episode-000001")

    assert samples_left(reading).keys() == {"meta/tag_poses", "data/mask", "data/force", "sound.wav"}
    assert left(reading)["data/force"].reason == "it has 9 rows for 18 steps"
    assert left(reading)["/@operator"].holds == "description"


@pytest.mark.parametrize("held_as", [lambda root: root, zip_of])
def test_diffusion_policys_buffer_is_a_robots_with_its_state_action_and_float_pictures(platform, tmp_path, held_as):
    root = tmp_path / "pusht.zarr"
    save(root, "meta/episode_ends", np.int64([18]), (3,))
    save(root, "data/img", np.float32([make.stamp(n + 1) for n in range(18)]), (7, 96, 128, 3), numcodecs.Zstd())
    save(root, "data/state", POSES[:, :4], (7, 4))
    save(root, "data/action", POSES[:, 4:], (7, 2))
    assert platform.ingest(held_as(root)).program == "teleop"
    item = platform.load(platform.build("teleop"))[9]
    assert [*item["observation.state"].tolist(), *item["action"].tolist()] == POSES[9].tolist()
    assert make.read_stamp(item["observation.images.img"]) == 10


def test_a_buffer_in_zarr_v3_is_named_as_that(platform, tmp_path):
    zarr.create_array(tmp_path / "new.zarr", name="meta/episode_ends", data=np.int64(ENDS))
    assert "it is Zarr v3" in platform.ingest(zip_of(tmp_path / "new.zarr")).reason


@settings(deadline=None, max_examples=40)
@given(
    st.lists(st.tuples(st.integers(1, 7), st.integers(1, 8)), min_size=1, max_size=3),
    st.sampled_from(["<f4", ">f8", "<i8", "|u1"]),
    st.sampled_from([None, numcodecs.Blosc("zstd", shuffle=2), numcodecs.Zstd(), numcodecs.Zlib()]),
    st.sampled_from("CF"),
    st.data(),
)
def test_any_rows_of_any_chunking_come_back_as_zarr_wrote_them(axes, dtype, codec, order, data):
    (shape, chunks), files = zip(*axes, strict=True), {}
    values = np.arange(np.prod(shape)).reshape(shape).astype(dtype)
    save(files, "a", values, chunks, codec, order=order)
    start = data.draw(st.integers(0, shape[0] - 1))
    end = data.draw(st.integers(start + 1, shape[0]))
    array = zarr_arrays.Array(zarr_arrays.Store(files, lambda name: files[name].to_bytes()), "a")
    assert np.array_equal(np.concatenate([*array.rows(start, end)]), values[start:end])


def test_a_umi_demonstration_brings_its_trajectory_as_an_estimate_and_no_gripper_is_guessed(platform, tmp_path):
    make.video(tmp_path / "demo/raw_video.mp4")
    rows = [f"{n},{n / 30:.6f},2,false,false,{n / 100},0,0,0,0,0,1" for n in range(30)]
    rows[5] = "5,0.166667,4,true,false,0,0,0,0,0,0,0"
    header = "frame_idx,timestamp,state,is_lost,is_keyframe,x,y,z,q_x,q_y,q_z,q_w"
    (tmp_path / "demo/camera_trajectory.csv").write_text("\n".join([header, *rows]))
    (tmp_path / "demo/gripper_width.csv").write_text("timestamp,width\n0,80\n")  # a team's own, in its own unit
    platform.program("handheld", export={"source_features": True})

    state = platform.ingest(tmp_path / "demo")

    assert (state.program, [stream.name for stream in state.streams]) == ("handheld", ["head", "camera_trajectory"])
    dataset = platform.load(platform.build("handheld"))
    assert dataset[20]["observation.trajectory"][0].item() == pytest.approx(0.2)
    assert [n for n in range(30) if not dataset[n]["valid.observation.trajectory"]] == [5]
    assert dataset.features["observation.trajectory"]["info"]["origin"] == "estimate"
