"""What the `webdataset` library returns, against what was planted."""

import hashlib
import io
import json
import re
import sys
import tarfile
import wave

import av
import numpy as np
import polars as pl
import pytest
import webdataset as wds

from egodata_assets.core.errors import EgodataError
from egodata_assets.core.lake import open_lake
from egodata_assets_tests import factories as make
from egodata_assets_tests.harness import Platform
from egodata_assets_tests.release import planted

SHARD_MB = 0.06
EXPORT = {
    "depth": {"screen": {"stream": "depth", "metres_per_unit": 0.001}},
    "webdataset": {"clip_s": 0.4},
    "video_file_mb": SHARD_MB,
}
TICKS = range(103, 130)  # frame 3 is no keyframe


@pytest.fixture(scope="module")
def sharded(tmp_path_factory):
    home = tmp_path_factory.mktemp("webdataset")
    with open_lake(str(home / "lake")) as lake, pytest.MonkeyPatch.context() as patch:
        patch.setenv("EGODATA_HOME", str(home))
        (platform := Platform(lake, home)).program("game", export=EXPORT)
        episodes = [{"start_s": 0.1, "end_s": 1, "task": "Sail «über»"}]
        platform.ingest(planted.session(home / "a", 100, 30, episodes), id="a")
        platform.label("a", [{"kind": "subtask", "start_s": 0.2, "end_s": 0.6, "text": "Cast off"}])
        first, second = (platform.build("game", version, formats=["webdataset"]) for version in "12")
        patch.undo()
        yield platform, first, platform.folder(first) / "webdataset/train", platform.folder(second) / "webdataset/train"


def clips_in(root):
    return list(wds.WebDataset(sorted(map(str, root.glob("*.tar"))), shardshuffle=False).decode())


def stamps(data):
    with av.open(io.BytesIO(data)) as container:
        return [make.read_stamp(frame.to_ndarray(format="rgb24")) for frame in container.decode(video=0)]


def test_an_episode_with_dots_in_its_id_becomes_short_clips_that_have_every_step_once(sharded):
    clips = clips_in(sharded[2])
    assert len(clips) >= 3 and max(clip["json"]["frames"] for clip in clips) <= 12
    assert {(clip["json"]["episode"]["id"], clip["txt"]) for clip in clips} == {("a.000", "Sail «über»")}
    assert [tick for clip in clips for tick in stamps(clip["screen.mp4"])] == list(TICKS)
    assert [tick - 20000 for clip in clips for tick in stamps(clip["chase.mp4"])] == list(TICKS)
    actions, masks = (np.concatenate([clip["npz"][name] for clip in clips]) for name in ("action", "valid.action"))
    assert actions[:, :2].tolist() == [make.action_at(tick)["control_vector"] for tick in TICKS]
    assert masks.tolist() == [tick not in planted.CUTSCENE for tick in TICKS]
    depth = np.concatenate([clip["depth.screen.npz"][planted.DEPTH] for clip in clips])
    assert np.array_equal(depth[:, ::2, ::2], [planted.depth_at(tick) for tick in TICKS])


def test_a_label_is_on_its_own_frames_in_each_clip_that_it_reaches(sharded):
    labelled = [
        tick
        for clip in clips_in(sharded[2])
        for label in clip["json"]["labels"]
        for tick in clip["npz"]["tick"][label["first_frame"] : label["end_frame"]]
        if label["text"] == "Cast off"
    ]
    assert labelled == list(range(106, 118))


def test_shards_are_bounded_indexed_and_the_same_in_every_build(sharded):
    _, _, root, again = sharded
    shards = json.loads((root / "index.json").read_text())["shardlist"]
    assert len(shards) > 1
    for shard in shards:
        data = (root / shard["url"]).read_bytes()
        assert shard["filesize"] == len(data) <= SHARD_MB * 2**20
        assert hashlib.sha256(data).digest() == hashlib.sha256((again / shard["url"]).read_bytes()).digest()
    row = pl.read_parquet(root / "samples.parquet").row(-1, named=True)
    part = (root / row["shard"]).read_bytes()[row["offset_bytes"] :][: row["size_bytes"]]
    with tarfile.open(fileobj=io.BytesIO(part)) as archive:
        assert {(each.name.split(".")[0], each.mtime) for each in archive} == {(row["key"], 0)}


def test_the_proof_passes_and_finds_a_changed_task_and_a_lost_shard(sharded, tmp_path):
    platform, release, _, _ = sharded
    assert not platform.failed_checks(release, "format-webdataset")
    copy = make.writable_copy(platform.folder(release), tmp_path / "copy")
    shard = copy / "webdataset/train/train-000001.tar"
    shard.write_bytes(shard.read_bytes().replace("Sail «".encode(), "Soil «".encode()))
    assert platform.failed_checks(release, "format-webdataset", copy) == {"loader_tasks"}
    shard.unlink()
    assert platform.failed_checks(release, "format-webdataset", copy) == {"loader_opens"}


def test_the_cards_example_runs_in_the_folder_and_through_a_pipe_from_a_bucket(sharded, bucket, monkeypatch):
    platform, release, root, _ = sharded
    code = re.search(r"(?s)import io\n.*?(?=\n```)", (platform.folder(release) / "README.md").read_text())[0]
    monkeypatch.chdir(platform.folder(release))
    exec(code, names := {})
    assert names["task"] == "Sail «über»" and next(names["frames"]).width == 128
    bucket.upload(root, "webdataset/train")
    get = "import boto3, sys; boto3.client('s3').download_fileobj('egodata', sys.argv[1], sys.stdout.buffer)"
    url = re.search('"(pipe:.*)"', code)[1].replace(
        "aws s3 cp s3://BUCKET/FOLDER", f'{sys.executable} -c "{get}" {bucket.prefix}'
    )
    assert next(iter(wds.WebDataset(url, shardshuffle=False)))["__key__"] == "train_0000000_0000000"


def test_a_clip_has_its_sound_only_where_the_program_exports_sound(platform, tmp_path):
    folder = make.capture_folder(
        tmp_path / "c", {"streams": {"head": "take.mp4", "mic": {"path": "a.wav", "clock": "head"}}}
    )
    with wave.open(str(folder / "a.wav"), "wb") as file:
        file.setparams((1, 2, 16_000, 0, "NONE", ""))
        file.writeframes(np.arange(16_000, dtype="<i2").tobytes())
    small = {"width": 128, "height": 96, "webdataset": {"clip_s": 0.6}}
    platform.program(export=small)
    capture = platform.ingest(folder).id
    assert "wav" not in clips_in(platform.folder(platform.export(formats=["webdataset"])) / "webdataset/train")[0]
    platform.program(export=small | {"audio": True})
    platform.judge(capture)
    clips = clips_in(platform.folder(platform.export(version="2", formats=["webdataset"])) / "webdataset/train")
    assert np.frombuffer(b"".join(clip["wav"][44:] for clip in clips), "<i2").tolist() == list(range(16_000))
    assert len(clips) == 2


@pytest.mark.parametrize(
    ("export", "says"),
    [({"video_file_mb": 0.001}, "more than a shard may"), ({"cameras": {"A": "main", "a": "main"}}, "ignores case")],
)
def test_what_cannot_be_written_is_refused(platform, tmp_path, export, says):
    platform.program("game", export=export)
    platform.ingest(make.game_session(tmp_path / "s", 4))
    with pytest.raises(EgodataError, match=says):
        platform.export("game", formats=["webdataset"])
