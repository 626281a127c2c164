"""Segmentation from each kind of source, against the ids that were planted."""

import io
import json

import h5py
import numpy as np
import polars as pl
import pytest
import webdataset as wds
from PIL import Image

from egodata_assets.batches import Inputs, Resize, Window, WorldModel
from egodata_assets.sources.recorders import doom
from egodata_assets_tests import factories as make
from egodata_assets_tests.batches.test_examples import examples_of
from egodata_assets_tests.sources.test_depth import encoded
from egodata_assets_tests.sources.test_ros import MS, joints, mcap, message

KEY, NO_ID = "observation.segmentation.main", 65535
IDS = np.random.default_rng(0).integers(0, 200, (4, 48, 64)).astype(np.uint8)
WIDE = IDS.astype(np.uint16) * 300
CVAT = """<annotations><version>1.1</version><meta><task><size>4</size>
<original_size><width>64</width><height>48</height></original_size></task></meta>
<track id="0" label="cup"><mask frame="1" outside="0" left="10" top="20" width="3" height="2" rle="1, 2, 1, 1, 1"/>
<mask frame="2" outside="1" left="10" top="20" width="3" height="2" rle="6"/></track>
<track id="1" label="tray"><polygon frame="1" outside="0" points="30,4;40,4;40,14;30,14"/>
<polygon frame="3" outside="0" points="50,4;60,4;60,14;50,14"/></track></annotations>"""


def program(platform, name="ego", export=None, **recipe):
    size = {"width": 64, "height": 48} if name == "ego" else {}
    export = size | {"segmentation": {"main": recipe}} | (export or {})
    platform.program(name, privacy={"redact": []}, export=export)


def exported(platform, state, version="1", key=KEY):
    """The maps and their mask as LeRobot's files have them, and the release's folder."""
    assert not state.disposition.holds, state.reason
    folder = platform.folder(platform.export(state.program, version))
    steps = pl.read_parquet(folder / "lerobot/train/data")
    maps = np.array([Image.open(io.BytesIO(cell["bytes"])) for cell in steps[key]])
    return maps, steps[f"valid.{key}"].to_list(), folder


def take(folder, maps, **keys):
    streams = {"head": "take.mp4", "masks": {"path": "masks", "fps": 30, "kind": "segmentation", "clock": "head"}}
    make.capture_folder(folder, {"streams": streams} | keys, frames=4, size=(64, 48))
    (folder / "masks").mkdir()
    for number, image in maps.items() if isinstance(maps, dict) else enumerate(maps):
        (image if isinstance(image, Image.Image) else Image.fromarray(image)).save(folder / f"masks/{number}.png")
    return folder


def test_vizdooms_labels_come_back_from_every_loader_with_each_ticks_classes(platform, tmp_path):
    (session,) = doom.record_session(tmp_path / "s", "defend_the_center", 5, 8, {}, doom.Extras(depth=True))
    planted = np.array([Image.open(path) for path in sorted((session / "segmentation").iterdir())])
    program(platform, "game", stream="segmentation")
    platform.ingest(session)
    release = platform.build("game", formats=["parquet", "webdataset"])
    folder, dataset = platform.folder(release), platform.load(release)

    assert np.array_equal([dataset[n][KEY][0] for n in range(8)], planted)
    (clip,) = wds.WebDataset([str(folder / "webdataset/train/train-000000.tar")], shardshuffle=False).decode()
    assert np.array_equal(clip["segmentation.main.npz"][KEY], planted)
    names, objects = pl.read_parquet(folder / "segmentation/train.parquet"), pl.read_ndjson(session / "objects.jsonl")
    for frame, tick in enumerate(clip["npz"]["tick"]):
        named = dict(
            names.filter(pl.col("first_frame") <= frame, pl.col("end_frame") > frame).select("id", "name").rows()
        )
        logged = dict(objects.filter(pl.col("tick") == tick, "visible").select("label", "class").rows())
        assert named == logged | {0: "wall", 1: "floor or ceiling"}
        assert named.keys() == set(np.unique(planted[frame])) and len(logged) > 1
    for name in ("lerobot", "parquet", "webdataset"):
        assert not platform.failed_checks(release, f"format-{name}")

    copy = make.writable_copy(folder, tmp_path / "copy")
    steps = pl.read_parquet(path := next(copy.glob("parquet/train/steps/*")))
    steps.with_columns(pl.col(KEY).reverse()).write_parquet(path)
    assert platform.failed_checks(release, "format-parquet", copy) == {"loader_pixels"}


def test_a_palette_is_cropped_and_enlarged_by_the_nearest_pixel_and_a_missing_map_is_not_filled(platform, tmp_path):
    images = {number: Image.fromarray(IDS[number]).convert("P") for number in (0, 1, 3)}
    for image in images.values():
        image.putpalette(np.random.default_rng(1).integers(0, 256, 768).tolist())
    program(platform, stream="masks", export={"width": 96, "framing": {"main": {"crop": [8, 12, 32, 24]}}})
    state = platform.ingest(take(tmp_path / "c", images, extra={"masks": {"classes": {"7": "cup"}}}))
    maps, valid, folder = exported(platform, state)
    assert valid == [True, True, False, True]
    assert np.array_equal(maps[valid][:, :, 16:80], IDS[valid][:, 12:36, 8:40].repeat(2, axis=1).repeat(2, axis=2))
    assert {*maps[2].ravel(), *maps[:, :, :16].ravel(), *maps[:, :, 80:].ravel()} == {NO_ID}
    assert pl.read_parquet(folder / "segmentation/train.parquet").select("id", "name").rows() == [(7, "cup")]


@pytest.mark.parametrize("turns", [0, -1], ids=["as stored", "upright"])
def test_maps_of_a_turned_camera_come_out_upright_either_way(platform, tmp_path, turns):
    folder = take(tmp_path / "c", np.rot90(WIDE, turns, (1, 2)))
    make.set_display_matrix(folder / "take.mp4", 0, 1, -1, 0)
    program(platform, stream="masks", export={"width": 48, "height": 64})
    assert np.array_equal(exported(platform, platform.ingest(folder))[0], np.rot90(WIDE, -1, (1, 2)))


def test_for_a_camera_that_is_upside_down_the_program_must_say_which_way_the_maps_are(platform, tmp_path):
    make.set_display_matrix((folder := take(tmp_path / "c", IDS)) / "take.mp4", -1, 0, 0, -1)
    program(platform, stream="masks")
    assert "`upright: true`" in (state := platform.ingest(folder)).reason
    program(platform, stream="masks", upright=True)
    assert np.array_equal(exported(platform, platform.judge(state.id))[0], IDS)


def test_what_a_person_hid_or_cut_has_no_id(platform, egodata, without_runs, tmp_path):
    program(platform, stream="masks")
    platform.ingest(take(tmp_path / "c", IDS), id="k1")
    egodata("privacy", "hide", "k1", "--box", "8,8,24,24", "--why", "a letter")
    egodata("privacy", "cut", "k1", "--during", "0.1:0.2", "--why", "a letter")
    maps = exported(platform, platform.judge("k1"))[0]
    assert (maps[:, 8:24, 8:24] == NO_ID).all()
    assert np.array_equal(maps[:, 32:], IDS[:3, 32:])


def test_a_batch_has_it_only_when_asked_and_then_with_its_ids_as_they_are(platform, tmp_path):
    program(platform, stream="masks")
    platform.ingest(take(tmp_path / "c", np.where(IDS == 0, NO_ID, WIDE).astype(np.uint16)))
    folder, objective = platform.folder(platform.build()), WorldModel(future=Window(seconds=0.1), action=None)
    assert KEY not in examples_of(folder, objective)[0]["observation"]
    example = examples_of(folder, objective, inputs=Inputs(cameras=[KEY]), resize=Resize(width=128, height=96))[0]
    assert np.array_equal(example["observation"][KEY][0, 0, ::2, ::2], WIDE[0])
    assert np.array_equal(example["validity"]["observation"][KEY][0, 0, ::2, ::2], IDS[0] > 0)


def test_an_erasure_takes_the_maps_and_the_shards(platform, egodata, without_runs, tmp_path):
    program(platform, stream="masks")
    platform.ingest(take(tmp_path / "c", IDS), id="k1")
    platform.export(formats=["webdataset"])

    def kept():
        return {path.name for path in (platform.home / "lake").rglob("*") if path.suffix in (".tar", ".parquet")}

    assert kept() >= (files := {"train-000000.tar", "maps.parquet", "names.parquet", "train.parquet"})
    egodata("erase", "--capture", "k1", "--why", "they asked", "--yes")
    assert not kept() & files


def test_colours_are_held_until_each_has_an_id_of_its_own(platform, tmp_path):
    colours = np.array([[255, 0, 0], [0, 0, 255], [3, 3, 3]], np.uint8)[IDS % 3]
    program(platform, stream="masks")
    state = platform.ingest(take(tmp_path / "c", colours))
    assert [check.disposition for check in state.checks if check.name == "segmentation_maps"] == ["quarantine"]
    assert '"#0000ff", "#ff0000"' in state.reason.replace(" and ", ", ")
    program(platform, stream="masks", ids={"#ff0000": 1, "#0000ff": 3})
    assert "gives to another value too" in platform.judge(state.id).reason
    program(platform, stream="masks", ids={"#FF0000": 1, "#0000ff": 2})
    assert np.array_equal(exported(platform, platform.judge(state.id))[0], IDS % 3 + 1)


def test_hdf5_ids_and_depth_are_flipped_with_their_camera(platform, tmp_path):
    ids = np.where(IDS == 0, -1, WIDE.astype(np.int32))
    with h5py.File(tmp_path / "a.hdf5", "w") as file:
        file.create_group("data").attrs["macros_image_convention"] = "opengl"
        demo = file.create_group("data/demo_0")
        demo["actions"], demo["obs/front_image"] = np.eye(4), [make.stamp(n, 64, 48) for n in range(4)]
        demo["obs/front_seg"], demo["obs/front_depth"] = np.stack([IDS, ids], -1)[:, ::-1], WIDE[:, ::-1]
    platform.program("teleop", privacy={"redact": []})
    state = platform.ingest(tmp_path / "a.hdf5")
    assert "`export.segmentation` takes them" in str(platform.export("teleop").result.plan.omissions)
    depth = {"depth": {"main": {"stream": "front_depth", "metres_per_unit": 0.001}}}
    program(platform, "teleop", depth, stream="obs/front_seg", channel=1)
    again = platform.judge(state.id)
    assert np.array_equal(exported(platform, again, "2")[0], np.where(IDS == 0, NO_ID, WIDE))
    assert np.array_equal(exported(platform, again, "2", "observation.depth.main")[0], WIDE)
    assert again.records[camera := next(iter(state.layout.cameras))] == state.records[camera]  # not encoded again


@pytest.mark.parametrize("encoding", ["mono8", "32SC1", "png"])
def test_a_ros_mask_goes_with_the_frame_of_its_stamp_however_late_it_arrives(platform, tmp_path, encoding):
    def image(time_ns, pixels, name):
        if name == "png":
            return message(
                "sensor_msgs/msg/CompressedImage", time_ns, format=name, data=np.frombuffer(encoded(pixels), np.uint8)
            )
        data = np.frombuffer(pixels.astype("<i4" if name == "32SC1" else "u1").tobytes(), np.uint8)
        return message(
            "sensor_msgs/msg/Image",
            time_ns,
            encoding=name,
            is_bigendian=0,
            height=48,
            width=64,
            step=len(data) // 48,
            data=data,
        )

    times_ns = [n * 100 * MS for n in range(1, 5)]
    records = [("/image", t, image(t, make.stamp(n, 64, 48), "rgb8")) for n, t in enumerate(times_ns)]
    records += [("/a_mask", t + 150 * MS, image(t, IDS[n], encoding)) for n, t in enumerate(times_ns)]
    records += [("/joint_states", t, joints(t, pan=n)) for n, t in enumerate(times_ns)]
    platform.program("teleop", predicts=[], export={"segmentation": {"main": {"stream": "/a_mask"}}})
    state = platform.ingest(mcap(tmp_path / "a.mcap", sorted(records, key=lambda record: record[1])))
    maps, valid, _ = exported(platform, state)
    assert (len(state.layout.cameras), all(valid)) == (1, True)
    assert np.array_equal(maps, IDS)


@pytest.mark.parametrize("source", ["lerobot", "rlds"])
def test_a_lerobot_or_rlds_dataset_gives_its_ids_again(platform, tmp_path, source):
    session = make.game_session(tmp_path / "s", 4, segmentation={"path": "masks"})
    (session / "masks").mkdir()
    for number, ids in enumerate(WIDE):
        Image.fromarray(ids).save(session / f"masks/{number}.png")
    program(platform, "game", stream="segmentation", classes={300: "cup"})
    platform.ingest(session)
    first = platform.folder(platform.export("game", formats=["rlds"]))
    program(platform, "teleop", stream="segmentation.main")
    maps, _, folder = exported(
        platform, platform.ingest(make.writable_copy(first / source / "train", tmp_path / "set"))
    )
    assert np.array_equal(maps, WIDE.repeat(2, axis=1).repeat(2, axis=2))
    assert pl.read_parquet(folder / "segmentation/train.parquet")["name"].to_list() == ["cup"] * (source == "lerobot")


def test_mask_and_polygon_labels_are_drawn_and_an_unlabelled_frame_is_masked(platform, tmp_path):
    program(platform, labels=True, classes={5: "cup", 9: "tray"})
    capture = platform.ingest(make.video(tmp_path / "a.mp4", 4, size=(64, 48))).id
    platform.label(capture, CVAT, "annotations.xml")
    maps, valid, folder = exported(platform, platform.judge(capture))
    assert valid == [False, True, True, True] and (maps[0] == NO_ID).all()
    assert np.argwhere(maps == 5).tolist() == [[1, 20, 11], [1, 20, 12], [1, 21, 11]]
    for frame, left in ((1, 30), (2, 40), (3, 50)):
        assert np.argwhere(maps[frame] == 9).mean(axis=0) == pytest.approx([8.5, left + 4.5], abs=0.5)
    fields = json.loads((folder / "schema.json").read_text())["fields"]
    assert [field["origin"] for field in fields if field["name"] == KEY] == ["human_label"]
    program(platform, labels=True, classes={5: "cup"})
    assert "“tray”" in platform.judge(capture).reason
