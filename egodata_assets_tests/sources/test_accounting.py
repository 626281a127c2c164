"""All that a source holds ends in a stream, is put to use, or is named as not read with a reason."""

import csv
import json
from dataclasses import replace
from pathlib import Path

import av
import h5py
import pyarrow.parquet as pq
import pytest
from mcap.reader import make_reader
from rosbags.highlevel import AnyReader
from rosbags.typesys import Stores, get_typestore

from egodata_assets.capture.ingest import custody, discover
from egodata_assets.capture.ingest.amend import Overrides
from egodata_assets.capture.ingest.intake import receive
from egodata_assets.capture.streams.assemble import read_take
from egodata_assets.pipeline.run import user_programs
from egodata_assets.sources.readers import readers, video
from egodata_assets_tests import factories as make


def leaves_of(feature, name=""):
    """Of a TFDS feature."""
    inner = feature.get("featuresDict", {}).get("features") or {"": feature.get("sequence", {}).get("feature")}
    if not any(inner.values()):
        return [name]
    return [leaf for key, each in inner.items() for leaf in leaves_of(each, key or name)]


def contents_of(path):
    """What each format's own library finds in a file."""
    suffix = path.suffix.lower()
    if suffix in (".mp4", ".mov", ".mkv"):
        with av.open(str(path), metadata_errors="replace") as container:
            tags = [tag for tag in container.metadata if "brand" not in tag and tag != "minor_version"]
            return [*(f"track {track.index}" for track in container.streams), *tags]
    if suffix in (".h5", ".hdf5"):
        with h5py.File(path) as file:
            file.visit((names := []).append)
            arrays = [name for name in names if isinstance(file[name], h5py.Dataset)]
            return [*arrays, *file.attrs, *(key for name in names for key in file[name].attrs)]
    if suffix == ".mcap":
        with path.open("rb") as file:
            return [channel.topic for channel in make_reader(file).get_summary().channels.values()]
    if suffix == ".bag" or path.name == "metadata.yaml":
        bag = path if suffix == ".bag" else path.parent
        with AnyReader([bag], default_typestore=get_typestore(Stores.LATEST)) as reader:
            return list(reader.topics)
    if suffix == ".vrs":
        from projectaria_tools.core.data_provider import create_vrs_data_provider

        provider = create_vrs_data_provider(str(path))
        return [*(f"stream {each}" for each in provider.get_all_streams()), *provider.get_file_tags()]
    if suffix in (".csv", ".gcsv"):
        return next(row for row in csv.reader(path.read_text().splitlines()) if len(row) > 2)
    if suffix == ".parquet" and "meta" not in path.parts:
        return pq.read_schema(path).names
    if path.name == "info.json":
        return list(json.loads(path.read_text())["features"])
    return leaves_of(json.loads(path.read_text())) if path.name == "features.json" else []


def test_every_sample_and_case_is_accounted_for(lake, samples, cases, decode_here):
    unaccounted, used_readers = [], set()
    for root in (samples, cases):
        found = discover.find(str(root), lake.store.url())
        assert not found.faults
        taken = {Path(each.store.url(entry.key)) for each in found.arrivals for entry in each.files.values()}
        patterns = [
            Path(each.store.url(each.key)) / p for each in found.arrivals if each.part for p in each.part.passed_over
        ]
        for path in {path for path in root.rglob("*") if path.is_file()} - taken:
            if str(path) not in found.passed_over and not any(path.match(str(pattern)) for pattern in patterns):
                unaccounted.append(path)
        for arrival in {each.key: each for each in found.arrivals}.values():  # one episode of each dataset
            held = custody.load(lake, receive(lake, arrival, Overrides(), "tester").id)
            take = read_take(lake, held, user_programs().get(held.default_program))
            if arrival.name == "not_aria":
                continue
            readings = [file.reading for file in take.files]
            assert all(each.is_accounted for each in readings), arrival.source
            assert all(item.reason for item in take.unread), arrival.source
            used_readers |= {file.reader.name for file in take.files}
            named = [name for each in readings for name in (*each.used, *(n for s in each.streams for n in s.sources))]
            said = "\n".join([*named, *(item.name for item in take.unread)]).lower()
            for name, entry in arrival.files.items():
                is_inside = arrival.part and name.lower().endswith((".mp4", ".csv"))  # its dataset names it as a whole
                inside = [] if is_inside else contents_of(Path(arrival.store.url(entry.key)))
                unaccounted += [(arrival.source, each) for each in inside if each.lower() not in said]

    assert unaccounted == []
    assert used_readers >= {"video", "aria", "gcsv", "aria_mps", "ros", "ros2_bag", "lerobot", "hdf5", "rlds"}


def test_every_reader_lists_what_a_container_declares():
    assert [reader.name for reader in readers() if not reader.declares] == []


@pytest.mark.parametrize(
    ("change", "disposition", "says"),
    [
        ({}, "accept", "Every track was read."),
        ({"declares": lambda path: ["video track 0", "depth track 1"]}, "unverified", "depth track 1"),
        ({"declares": None}, "unverified", "does not list a file's tracks"),
    ],
)
def test_every_track_is_said_to_be_read_only_when_that_was_compared(
    platform, tmp_path, monkeypatch, decode_here, change, disposition, says
):
    reader = replace(video.READER, **change)
    monkeypatch.setattr("egodata_assets.capture.analysis.decoding.reader_named", lambda _: reader)

    state = platform.ingest(make.video(tmp_path / "take.mp4", 2))

    (check,) = (check for check in state.checks if check.name == "all_tracks_read")
    assert (check.disposition, says in check.message) == (disposition, True)


def test_a_file_that_no_reader_was_given_is_named(platform, tmp_path):
    streams = {"head": {"path": "frames", "fps": 30}, "log": "log.csv"}
    folder = make.with_manifest(tmp_path / "take", streams=streams)
    (folder / "frames").mkdir()
    for number in range(2):
        av.VideoFrame.from_ndarray(make.stamp(number), format="rgb24").to_image().save(folder / f"frames/{number}.png")
    for name in ("log.csv", "frames/poses.txt", "extra.npy", "README.md"):
        (folder / name).write_text("any")

    unread = {item.name: item.holds for item in platform.ingest(folder).unread}

    assert unread == dict.fromkeys(["log.csv", "poses.txt", "extra.npy"], "samples") | {"README.md": "description"}
