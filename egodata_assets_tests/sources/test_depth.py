"""Each reader gives back the depth that was planted."""

import base64
import io
import json
import struct
import zlib

import google_crc32c
import h5py
import numpy as np
import pytest
import yaml
from PIL import Image

from egodata_assets.core.tfrecords import example_type
from egodata_assets.pipeline.run import CaptureRun, user_programs
from egodata_assets.sources.readers import lerobot, ros
from egodata_assets.sources.readers.base import ReadError
from egodata_assets_tests import factories as make
from egodata_assets_tests.sources.test_ros import MS, joints, mcap, message

MILLIMETRES = np.random.default_rng(0).integers(300, 9000, (4, 48, 64)).astype(np.uint16)
MILLIMETRES[:, 0, 0] = 0
METRES = np.float32(MILLIMETRES / 1000)


def encoded(values, kind="PNG"):
    Image.fromarray(values).save(buffer := io.BytesIO(), kind)
    return buffer.getvalue()


def depth_of(platform, state):
    """Each depth stream's unit and maps, by name."""
    take = CaptureRun(platform.lake, user_programs(), state.id).take
    assert not state.disposition.holds, state.reason
    assert take.lead.kind != "depth"
    assert all(take.signals[feature.stream].kind != "depth" for feature in take.features.values())
    return {
        name: (signal.stream.metres_per_unit, np.stack(list(signal.file.depths(platform.lake, signal.stream.label))))
        for name, signal in take.signals.items()
        if signal.kind == "depth"
    }


def assert_same(found, planted):
    assert {name: (unit, maps.dtype) for name, (unit, maps) in found.items()} == {
        name: (unit, maps.dtype) for name, (unit, maps) in planted.items()
    }
    for name, (_, maps) in planted.items():
        np.testing.assert_array_equal(found[name][1], maps, name)


def unread(state):
    return next(check.message for check in state.checks if check.name == "all_tracks_read")


def folder_take(folder, **pictures):
    streams = {name: {"path": name, "fps": 30, "kind": "depth", "clock": "head"} for name in pictures}
    make.capture_folder(folder, yaml.safe_dump({"streams": {"head": {"path": "take.mp4"}} | streams}))
    for name, maps in pictures.items():
        (folder / name).mkdir()
        for number, values in enumerate(maps, start=8):
            Image.fromarray(values).save(folder / name / f"{number}.{name}")
    return folder


def test_a_folder_gives_its_values_in_the_order_of_its_numbers_and_states_no_unit(platform, tmp_path):
    state = platform.ingest(folder_take(tmp_path / "take", png=MILLIMETRES, tiff=METRES))
    assert_same(depth_of(platform, state), {"png": (None, MILLIMETRES), "tiff": (None, METRES)})


def test_a_colouring_of_depth_is_not_taken_for_depth(platform, tmp_path):
    state = platform.ingest(folder_take(tmp_path / "take", png=[make.stamp(1)] * 4))
    assert "8.png has colours" in unread(state)
    with pytest.raises(ReadError, match="has colours"):
        depth_of(platform, state)


def raw_depth(time_ns, values, encoding, order="<", cut=0):
    rows = np.pad(values.astype(values.dtype.newbyteorder(order)).view(np.uint8), ((0, 0), (0, 3)))
    sizes = {"height": 48, "width": 64, "step": rows.shape[1], "is_bigendian": int(order == ">")}
    return message("sensor_msgs/msg/Image", time_ns, encoding=encoding, data=rows.ravel()[cut:], **sizes)


def compressed_depth(time_ns, format, data):
    return message("sensor_msgs/msg/CompressedImage", time_ns, format=format, data=np.frombuffer(data, np.uint8))


def bag(path, topics_at):
    times_ns = [n * 100 * MS for n in range(4)]
    each = [topics_at(n, time_ns) | {"/joint_states": joints(time_ns, pan=n)} for n, time_ns in enumerate(times_ns)]
    return mcap(
        path, [(name, t, body) for t, topics in zip(times_ns, each, strict=True) for name, body in topics.items()]
    )


def test_ros_depth_comes_back_from_every_encoding_with_the_unit_that_ros_fixes(platform, tmp_path):
    scale, offset = 100 * 101, 1 - 100 * 101 / 10  # the transport's, for its usual quantisation and 10 m

    def topics_at(n, time_ns):
        inverse = np.where(METRES[n] > 0, scale / METRES[n].clip(0.1) + offset, 0).round().astype(np.uint16)
        foxglove = {"width": 64, "height": 48, "step": 128, "data": base64.b64encode(MILLIMETRES[n]).decode()}
        return {
            "/mm": raw_depth(time_ns, MILLIMETRES[n], "16UC1"),
            "/big": raw_depth(time_ns, MILLIMETRES[n], "16UC1", ">"),
            "/mono": raw_depth(time_ns, MILLIMETRES[n], "mono16"),
            "/m": raw_depth(time_ns, METRES[n], "32FC1", ">"),
            "/json": ("foxglove.RawImage", foxglove | {"encoding": "16UC1"}),
            "/png": compressed_depth(time_ns, "16UC1; compressedDepth png", bytes(12) + encoded(MILLIMETRES[n])),
            "/inverse": compressed_depth(
                time_ns, "32FC1; compressedDepth", struct.pack("<iff", 0, scale, offset) + encoded(inverse)
            ),
        }

    state = platform.ingest(bag(tmp_path / "a.mcap", topics_at))
    found = depth_of(platform, state)

    unit, maps = found.pop("/inverse")
    assert (unit, unread(state)) == (1, "Every track was read.")
    np.testing.assert_allclose(maps, np.where(METRES > 0, METRES, np.nan), atol=0.005)
    in_mm = dict.fromkeys(("/mm", "/big", "/json", "/png"), (0.001, MILLIMETRES))
    assert_same(found, in_mm | {"/mono": (None, MILLIMETRES), "/m": (1, METRES)})


@pytest.mark.parametrize(
    ("third", "cause"),
    [
        (raw_depth(200 * MS, MILLIMETRES[2], "16UC1", cut=9), "message 3 of /depth has 6,279 bytes"),
        (raw_depth(200 * MS, METRES[2], "32FC1"), "message 3 of /depth is 32fc1, and the first was 16uc1"),
    ],
)
def test_a_bad_depth_message_is_named_and_holds_nothing(platform, tmp_path, third, cause):
    path = bag(tmp_path / "a.mcap", lambda n, t: {"/depth": raw_depth(t, MILLIMETRES[n], "16UC1") if n != 2 else third})
    state = platform.ingest(path)
    assert (state.disposition.holds, cause in unread(state)) == (False, True)
    with pytest.raises(ReadError, match=cause):
        list(ros.depths(path, "/depth"))


def test_lerobot_depth_is_what_its_own_loader_returns(platform, tmp_path):
    from lerobot.datasets.lerobot_dataset import LeRobotDataset

    planted = {"image_mm": MILLIMETRES, "image_m": METRES, "video_mm": MILLIMETRES, "video_m": METRES}
    described = {"shape": (48, 64, 1), "names": ["height", "width", "channels"]}
    features = {
        f"observation.images.{name}": described | {"dtype": name[:5], "info": {"is_depth_map": True}}
        for name in planted
    } | {"action": {"dtype": "float32", "shape": (2,), "names": None}}
    dataset = LeRobotDataset.create("local/depth", 10, features=features, root=(root := tmp_path / "set"))
    for episode in ((3, 1, 0, 2, 1), range(4)):
        for step in episode:
            maps = {f"observation.images.{name}": values[step, ..., None] for name, values in planted.items()}
            dataset.add_frame({"action": np.float32([step, 1]), "task": "Look", **maps})
        dataset.save_episode(parallel_encoding=False)
    dataset.finalize()

    found = depth_of(platform, platform.ingest_all(root)[1])

    for unit, metres in (("mm", 0.001), ("m", 1)):
        loaded = LeRobotDataset("local/depth", root=root, depth_output_unit=unit)
        theirs = np.stack([loaded[step][f"observation.images.video_{unit}"][0] for step in range(5, 9)])
        metres_per_unit, maps = found.pop(f"video_{unit}")
        assert (metres_per_unit, maps.dtype) == (metres, planted[f"video_{unit}"].dtype)
        # Its arithmetic is float32, so now and then it rounds to the other millimetre.
        np.testing.assert_allclose(maps, theirs, atol=1 if unit == "mm" else 1e-5)
        assert np.isclose(maps, theirs, atol=1e-5).mean() > 0.99
        np.testing.assert_allclose(maps[:, 1:] * metres, METRES[:, 1:], atol=0.003)
    assert_same(found, {"image_mm": (0.001, MILLIMETRES), "image_m": (1, METRES)})

    info = json.loads((root / "meta/info.json").read_text())
    del info["features"]["observation.images.video_m"]["info"]["video.depth_max"]
    (root / "meta/info.json").write_text(json.dumps(info))
    reading = lerobot.read(root, tmp_path, part="episode-000000")
    assert "does not state how its depth was quantised" in reading.unread[0].reason


@pytest.mark.parametrize("convention", ["opencv", "opengl"])
def test_hdf5_depth_is_upright_and_a_short_array_holds_nothing(platform, tmp_path, convention):
    with h5py.File(tmp_path / "a.hdf5", "w") as file:
        file.create_group("data").attrs["macros_image_convention"] = convention
        demo = file.create_group("data/demo_0")
        demo["actions"], demo["obs/side_depth"], demo["obs/labels"] = np.eye(4), METRES[:3], MILLIMETRES
        demo["obs/front_depth"] = METRES[:, :: -1 if convention == "opengl" else 1, :, None]
    state = platform.ingest(tmp_path / "a.hdf5")
    assert_same(depth_of(platform, state), {"front_depth": (None, METRES)})
    assert "side_depth (it has 3 maps for 4 steps)" in unread(state)


def test_rlds_depth_comes_back_from_pictures_and_tensors(platform, tmp_path):
    shape = {"shape": {"dimensions": ["48", "64", "1"]}}
    floats = [each.view(np.uint8).reshape(48, 64, 4) for each in METRES]
    stored = {
        "depth_png": ({"image": shape | {"dtype": "uint16"}}, "bytes", map(encoded, MILLIMETRES)),
        "depth_float": ({"image": shape | {"dtype": "float32"}}, "bytes", map(encoded, floats)),
        "depth_plain": ({"tensor": shape | {"dtype": "float32"}}, "floats", METRES.ravel()),
        "depth_zlib": (
            {"tensor": shape | {"dtype": "float32", "encoding": "zlib"}},
            "bytes",
            map(zlib.compress, METRES),
        ),
        "is_first": ({"tensor": {"dtype": "bool"}}, "integers", [1, 0, 0, 0]),
        "action": ({"tensor": {"dtype": "float32"}}, "floats", [1, 2, 3, 4]),
    }
    entries = [{"key": f"steps/{key}", "value": {kind: {"value": list(v)}}} for key, (_, kind, v) in stored.items()]
    record = example_type()(features={"feature": entries}).SerializeToString()

    def summed(data):
        crc = google_crc32c.value(data)
        return data + struct.pack("<I", ((crc >> 15 | crc << 17) + 0xA282EAD8) % 2**32)

    (root := tmp_path / "set").mkdir()
    (root / "a-train.tfrecord-00000-of-00001").write_bytes(summed(struct.pack("<Q", len(record))) + summed(record))
    (root / "dataset_info.json").write_text(
        json.dumps({"name": "a", "splits": [{"name": "train", "shardLengths": [1]}]})
    )
    step = {"featuresDict": {"features": {key: spec for key, (spec, _, _) in stored.items()}}}
    (root / "features.json").write_text(
        json.dumps({"featuresDict": {"features": {"steps": {"sequence": {"feature": step}}}}})
    )

    in_floats = dict.fromkeys(("depth_float", "depth_plain", "depth_zlib"), (None, METRES))
    assert_same(depth_of(platform, platform.ingest(root)), in_floats | {"depth_png": (None, MILLIMETRES)})
