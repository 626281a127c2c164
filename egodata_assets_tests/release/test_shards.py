"""A release in shards is the release that one pass writes, and its proof finds what that of a whole one finds."""

import json
import shutil
from contextlib import nullcontext
from pathlib import Path

import polars as pl
import pytest

from egodata_assets.core.errors import StorageError
from egodata_assets.core.lake import open_lake
from egodata_assets.core.subprocesses import ProcessDiedError
from egodata_assets.maintenance.integrity import garbage
from egodata_assets.maintenance.integrity.check import IntegrityCheck
from egodata_assets.operations import releases
from egodata_assets.release import folder, proofs
from egodata_assets.release.exports import shards as files
from egodata_assets.release.proofs import sharded
from egodata_assets.release.shards import running
from egodata_assets.release.versions import ReleaseName
from egodata_assets_tests import factories as make
from egodata_assets_tests.harness import Platform
from egodata_assets_tests.release.planted import CHASE, SCREEN, STATE

FORMATS = ("groot", "rlds", "parquet", "webdataset")
TASKS = {"a": ("Dock", "Sail"), "b": ("Row", "Dock"), "c": ("Sail", "Moor")}
FIRST_TICKS = {"a": 100, "b": 5000, "c": 9000}
EXPORT = {
    "features": {STATE: {"stream": "state", "fields": ["pose"]}},
    "cameras": {"screen": "video", "chase": "chase"},
    "optional": [CHASE],
    "groot": {"action_horizon": 2},
}


@pytest.fixture(scope="module")
def three_takes(tmp_path_factory):
    """A home whose takes have two episodes each. Only the second has two cameras, and the last has a label."""
    home = tmp_path_factory.mktemp("shards")
    with open_lake(str(home / "lake")) as lake, pytest.MonkeyPatch.context() as patch:
        patch.setenv("EGODATA_HOME", str(home))
        (platform := Platform(lake, home)).program("game", export=EXPORT | {"episodes_per_shard": 1})
        for name, (first, second) in TASKS.items():
            episodes = [{"start_s": 0, "end_s": 0.1, "task": first}, {"start_s": 0.1, "end_s": 0.3, "task": second}]
            views = {"views": {"chase": "chase.mp4"}} if name == "b" else {}
            take = make.game_session(home / name, 9, first_tick=FIRST_TICKS[name], episodes=episodes, **views)
            if views:
                make.video(take / "chase.mp4", 9, first=20000)
            platform.ingest(take, id=name, contributor="Pat")
        platform.label("c", "start_s,end_s,text,layer\n0.1,0.2,reach,subtask\n")
    return home


@pytest.fixture
def done(three_takes, home, monkeypatch):
    """The names of the shards that were carried out. They run in this process, on a copy of the three takes."""
    shutil.copytree(three_takes, home, dirs_exist_ok=True)
    names = []

    class Here:
        def call(self, function, *arguments):
            function(*arguments)
            names.append(arguments[-1])

    monkeypatch.setattr(running, "_process", lambda _: nullcontext(Here()))
    monkeypatch.setattr(running, "most_processes", lambda: 1)
    monkeypatch.setattr(running, "_WAIT_S", 0.01)
    monkeypatch.setattr(sharded, "import_sparingly", lambda _: None)
    monkeypatch.setattr("datasets.config.HF_DATASETS_CACHE", home / "cache")
    return names


def test_shards_join_into_what_one_pass_writes_in_every_format(done, platform, monkeypatch):
    release = platform.build("game", formats=FORMATS)
    monkeypatch.setattr("egodata_assets.release.build.is_sharded", lambda *_: False)
    whole = platform.build("game", "2", formats=FORMATS)

    assert sorted(name.partition("-")[0] for name in done) == ["export"] * 3 + ["format"] * 2
    assert (release.result.written, release.result.masked) == (whole.result.written, whole.result.masked)
    ours, theirs = platform.folder(release), platform.folder(whole)
    for name in (
        "statistics.json",
        "lerobot/train/meta/stats.json",
        "lerobot/train/meta/info.json",
        "evidence/checks.jsonl",
    ):
        assert (ours / name).read_text() == (theirs / name).read_text()
    for name in ("lerobot/train/data", "lerobot/train/meta/episode_ids.parquet", "labels/train", "groot/train/data"):
        assert pl.read_parquet(ours / name).equals(pl.read_parquet(theirs / name))
    dataset = platform.load(release)
    expected = [(FIRST_TICKS[name] + n, tasks[n >= 3]) for name, tasks in TASKS.items() for n in range(9)]
    assert [(make.read_stamp(item[SCREEN]), item["task"]) for item in map(dataset.__getitem__, range(27))] == expected
    for name in ("parquet", "webdataset"):
        assert not platform.failed_checks(release, f"format-{name}")
    (split,) = json.loads((ours / "rlds/train/dataset_info.json").read_text())["splits"]
    records = sorted(ours.glob("rlds/train/*.tfrecord-0000[012]-of-00003"))
    assert split["shardLengths"] == ["2"] * 3
    assert b"".join(map(Path.read_bytes, records)) == next(theirs.glob("rlds/train/*.tfrecord-*")).read_bytes()
    assert folder.verify(platform.lake.store, release.folder).problems == []


def test_a_build_that_was_killed_does_only_the_shards_that_it_had_not_finished(done, platform, monkeypatch):
    pieces_of = files.pieces_of

    def die_in_the_third(*arguments):
        if len(done) == 2:
            raise ProcessDiedError(-9)
        return pieces_of(*arguments)

    with monkeypatch.context() as patch, pytest.raises(ProcessDiedError):
        patch.setattr(files, "pieces_of", die_in_the_third)
        platform.export("game")
    release = platform.export("game")

    assert len(done) == len(set(done)) == 3
    assert platform.load(release).num_episodes == 6


def test_a_new_version_redoes_only_the_shard_whose_labels_changed(done, platform):
    first = platform.export("game")
    platform.label("b", "start_s,end_s,text,layer\n0.1,0.2,grasp,subtask\n")

    second = platform.export("game", "2")

    assert len(done) == 4
    assert pl.read_parquet(platform.folder(second) / "labels/train")["text"].to_list() == ["grasp", "reach"]
    video = f"lerobot/train/videos/{SCREEN}/chunk-000/file-000.mp4"
    assert (platform.folder(first) / video).samefile(platform.folder(second) / video)


def test_a_file_that_was_edited_in_one_version_does_not_reach_the_next(done, platform):
    next(platform.folder(platform.export("game")).rglob("*.mp4")).write_bytes(b"edited")

    with pytest.raises(StorageError, match="no longer has its checksum"):
        platform.export("game", "2")


def test_a_shard_is_left_to_whoever_has_claimed_it_until_that_claim_ends(done, platform):
    class OneIsTaken(running.Workers):
        """The first shard is refused twice, as if its worker then died."""

        def __init__(self):
            super().__init__()
            self.asked = []

        def claim(self, shard):
            self.asked.append(shard)
            is_taken = shard == self.asked[0] and self.asked.count(shard) <= 2
            return nullcontext(not is_taken)

    options = releases.BuildOptions(waive=("faces",), by="Kim", why="A test")
    options.start(platform.lake, ReleaseName("game", "1")).export(workers := OneIsTaken())

    assert len(done) == 3
    assert done[-1] in workers.asked[0]


def test_a_proof_in_shards_gives_the_checks_of_a_whole_one(done, platform):
    record = platform.export("game")

    release = releases.prove(platform.lake, ReleaseName("game", "1"))

    assert sorted(name.partition("-")[0] for name in done[3:]) == ["load"] * 3 + ["proof"] * 2
    assert release.state == "candidate"
    assert list(release.proof_results["format-lerobot"].result.checks) == platform.checks(record, "format-lerobot")
    assert (Path(release.path) / "evidence/expectations/train_steps.json").exists()


def test_a_proof_in_shards_fails_for_wrong_pictures_and_statistics(done, platform, monkeypatch):
    def from_the_start_in_the_last_shard(path, clip, frames, *others):
        return pieces_of(path, clip, range(len(frames)) if len(done) == 2 else frames, *others)

    pieces_of = files.pieces_of
    monkeypatch.setattr(files, "pieces_of", from_the_start_in_the_last_shard)
    with monkeypatch.context() as patch:  # the join forgets all but the first shard's values
        fetched = "egodata_assets.release.exports.sharded.ShardedExport._fetched"
        patch.setattr(fetched, lambda self, shards, name: [self._lake.payload(shards[0], name)])
        record = platform.export("game")

    sharded.run_proofs(platform.lake, record, ["format-lerobot"], running.Workers())

    checks = proofs.stored_results(platform.lake, record)["format-lerobot"].result.checks
    failed = {check.name: check.message for check in checks if check.holds}
    assert failed.keys() == {"loader_pixels", "loader_statistics"}
    assert "c.001 frame 0" in failed["loader_pixels"]


def test_fsck_checks_shards_and_gc_removes_them_without_harm_to_the_release(done, platform):
    lake, release = platform.lake, platform.build("game")
    check = IntegrityCheck(lake)
    assert (check.damage, check.unchecked) == ([], [])
    values = next(Path(lake.store.url(running.FOLDER)).rglob("values.npz"))
    values.write_bytes(b"damaged")
    assert [damage.remedy for damage in IntegrityCheck(lake).damage] == ["discard"]
    assert garbage.find(lake, 3600).garbage == []

    list(garbage.remove(lake, garbage.find(lake, 0).garbage))

    assert lake.store.list(running.FOLDER) == IntegrityCheck(lake).damage == []
    assert folder.verify(lake.store, release.folder).problems == []


def test_erasure_removes_the_shards_of_a_build_that_never_finished(done, platform, egodata, without_runs, monkeypatch):
    monkeypatch.setattr("egodata_assets.release.build.describe", lambda *_: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        platform.export("game")
    assert platform.lake.store.list(running.FOLDER)

    egodata("erase", "--capture", "b", "--why", "A test", "--yes")

    assert platform.lake.store.list(running.FOLDER) == []
