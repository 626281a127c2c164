"""The proofs pass a right release, and fail each kind of wrong one."""

import json
import shutil

import pandas as pd
import polars as pl
import pytest

from egodata_assets.capture import rights
from egodata_assets.core.errors import EgodataError
from egodata_assets.core.lake import open_store
from egodata_assets.core.records.base import now
from egodata_assets.core.records.rights import RightsDecision
from egodata_assets.release import approval, folder, proofs, versions
from egodata_assets.release.proofs import expectations, lerobot_loader
from egodata_assets.release.versions import ReleaseName
from egodata_assets_tests import factories as make

NAME = ReleaseName("game", "1")
DATA, EPISODES = "data/chunk-000/file-000.parquet", "meta/episodes/chunk-000/file-000.parquet"
FROM = "videos/observation.images.screen/from_timestamp"


@pytest.fixture
def session(platform, tmp_path):
    episodes = [{"start_s": 0.1, "end_s": 0.5, "task": "Dock"}, {"start_s": 0.5, "end_s": 1, "task": "Sail"}]
    return platform.ingest(make.game_session(tmp_path / "s", episodes=episodes), id="s")


@pytest.fixture
def copy(platform, session, tmp_path):
    return shutil.copytree(platform.folder(platform.build("game")), tmp_path / "copy")


def rewrite(name, edit):
    return lambda root: edit(pl.read_parquet(root / name)).write_parquet(root / name)


def swap_tasks(root):
    pd.DataFrame({"task_index": [0, 1]}, index=["Sail", "Dock"]).to_parquet(root / "meta/tasks.parquet")


def replace_video(root):
    make.video(next(root.glob("videos/*/*/*.mp4")), 27, first=40000)


def failures(module, platform, root):
    contents = versions.load(platform.lake, NAME).record.result
    return {check.name for check in module.examine(platform.lake, contents, root) if check.disposition == "reject"}


def test_a_right_release_passes_both(platform, copy):
    contents = versions.load(platform.lake, NAME).record.result
    checks = [
        check for module in (expectations, lerobot_loader) for check in module.examine(platform.lake, contents, copy)
    ]
    assert {check.disposition for check in checks} == {"accept"}
    assert checks[-1].population.startswith("27 of 27 steps")


@pytest.mark.parametrize(
    ("gate", "damage"),
    [
        ("loader_pixels", rewrite(EPISODES, lambda table: table.with_columns(pl.col(FROM) + pl.Series([1 / 30, 0])))),
        ("loader_pixels", replace_video),
        ("loader_values", rewrite(DATA, lambda table: table.with_columns(pl.col("action").arr.reverse()))),
        ("loader_values", rewrite(DATA, lambda table: table.with_columns(pl.col("action").shift(1).backward_fill()))),
        ("loader_tasks", swap_tasks),
        ("loader_opens", lambda root: next(root.glob("videos/*/*/*.mp4")).write_bytes(b"gone")),
        ("loader_opens", lambda root: (root / DATA).unlink()),
    ],
)
def test_the_loader_proof_fails_on_damage(platform, copy, gate, damage):
    damage(copy / "lerobot/train")
    assert failures(lerobot_loader, platform, copy) == {gate}


@pytest.mark.parametrize(
    "damage",
    [
        rewrite(DATA, lambda table: table.filter(pl.col("index") != 7)),
        rewrite(DATA, lambda table: table.with_columns(pl.col("timestamp") * 1.001)),
        rewrite(DATA, lambda table: table.with_columns(pl.col("action") / 0)),
        rewrite(DATA, lambda table: table.with_columns(task_index=2)),
        rewrite(EPISODES, lambda table: table.reverse()),
        lambda root: make.truncate(root / DATA),
    ],
)
def test_the_expectations_fail_on_damage(platform, copy, damage):
    damage(copy / "lerobot/train")
    assert failures(expectations, platform, copy) == {"table_expectations"}


@pytest.mark.parametrize(
    ("damage", "says"),
    [
        (lambda root: make.truncate(root / "lerobot/train" / DATA, 0.999), "changed"),
        (lambda root: (root / "README.md").unlink(), "README.md: missing"),
        (lambda root: (root / "lerobot/train/data/chunk-000/file-001.parquet").touch(), "not part of the release"),
        (lambda root: (root / "manifest.json").write_text(json.dumps({"files": {}})), "manifest.json: changed"),
        (lambda root: (root / "SHA256SUMS").write_text(""), "not part of the release"),
    ],
)
def test_verify_needs_only_the_folder_and_finds_any_change(copy, home, damage, says):
    shutil.rmtree(home / "lake/export")
    assert folder.verify(open_store(str(copy))).problems == []
    damage(copy)
    assert says in folder.verify(open_store(str(copy))).problems[0]


def test_approval_needs_a_proof_the_rights_and_the_proven_files_and_is_given_once(platform, lake, session):
    record = platform.build("game")
    with pytest.raises(EgodataError, match="its proof has not run"):
        approval.approve(lake, NAME, "Robin")
    for each in (proofs.TABLES, proofs.LOADER):
        proofs.examine(lake, record, each)

    rights.decide_for_capture(lake, "s", RightsDecision(action="withdraw", rights="deliver", by="x", at=now()))
    with pytest.raises(EgodataError, match="s: the right to deliver was withdrawn"):
        approval.approve(lake, NAME, "Robin")
    rights.decide_for_capture(lake, "s", RightsDecision(action="grant", rights="deliver", by="x", at=now()))
    platform.amend("s", {"streams.actions.origin": "estimate"})
    with pytest.raises(EgodataError, match="held since it was built"):
        approval.approve(lake, NAME, "Robin")
    platform.amend("s", {"streams.actions.origin": "measured"})
    (platform.folder(record) / "extra.txt").touch()
    with pytest.raises(EgodataError, match="not those that were proven"):
        approval.approve(lake, NAME, "Robin")
    (platform.folder(record) / "extra.txt").unlink()
    assert lake.store.list("approved") == []

    approved = approval.approve(lake, NAME, "Robin")
    assert (approved.by, approved.digest) == ("Robin", record.result.plan.digest)
    assert approval.approve(lake, NAME, "Sam") == approved
    assert versions.load(lake, NAME).state == "approved"


def test_a_release_that_an_exporter_got_wrong_fails_its_build_and_cannot_be_approved(egodata, session, monkeypatch):
    monkeypatch.setattr(
        "egodata_assets.release.exports.lerobot.pieces_of", lambda path, clip, frames, _: [(path, range(len(frames)))]
    )
    built = egodata("release", "build", "game", "1", "--json", status=1)
    assert built.json["state"] == "failed"
    assert "failed its proof" in built.err
    assert "failed its checks" in egodata("release", "approve", "game", "1", "--by", "Robin", status=1).err
