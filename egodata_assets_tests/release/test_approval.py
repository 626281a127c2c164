"""Verifying a folder, and approving a version."""

import json
import shutil

import pytest

from egodata_assets.capture import rights
from egodata_assets.core.errors import EgodataError
from egodata_assets.core.lake import open_store
from egodata_assets.core.media.splice import Splice, codec_header
from egodata_assets.core.records.base import now
from egodata_assets.core.records.rights import RightsDecision
from egodata_assets.release import approval, folder, proofs, versions
from egodata_assets.release.versions import ReleaseName
from egodata_assets_tests import factories as make

NAME = ReleaseName("game", "1")
DATA = "data/chunk-000/file-000.parquet"


@pytest.fixture
def session(platform, tmp_path):
    episodes = [{"start_s": 0.1, "end_s": 0.5, "task": "Dock"}, {"start_s": 0.5, "end_s": 1, "task": "Sail"}]
    return platform.ingest(make.game_session(tmp_path / "s", episodes=episodes), id="s")


@pytest.fixture
def copy(platform, session, tmp_path):
    return make.writable_copy(platform.folder(platform.build("game")), tmp_path / "copy")


def flip_a_byte(path):
    data = bytearray(path.read_bytes())
    data[len(data) // 2] ^= 1
    path.write_bytes(data)


@pytest.mark.parametrize(
    ("damage", "says"),
    [
        (lambda root: make.truncate(root / "lerobot/train" / DATA, 0.999), "changed"),
        (lambda root: flip_a_byte(next(root.glob("lerobot/train/videos/*/*/*.mp4"))), "file-000.mp4: changed"),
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
    proofs.run_proofs(lake, record, proofs.required_proofs(record.result))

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
        "egodata_assets.release.exports.shards.pieces_of",
        lambda path, clip, frames, *_: Splice(codec_header(path), [(path, range(len(frames)))]),
    )
    built = egodata("release", "build", "game", "1", "--json", status=1)
    assert built.json["state"] == "failed"
    assert "failed its proof" in built.err
    assert "failed its proof. Do not use it" in egodata("release", "verify", built.json["path"], status=1).err
    assert "failed its checks" in egodata("release", "approve", "game", "1", "--by", "Robin", status=1).err
