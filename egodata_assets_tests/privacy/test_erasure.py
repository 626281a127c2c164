"""Erasure and retention. What is left is found by opening every file."""

import shutil
import uuid
from datetime import UTC, datetime, timedelta

import pytest
import time_machine

from egodata_assets import catalog
from egodata_assets.core.lake import open_lake
from egodata_assets.core.lake.local import LocalStore
from egodata_assets.defs import automation
from egodata_assets.defs.commands import command_at_work
from egodata_assets.defs.instance import open_instance
from egodata_assets_tests import factories as make
from egodata_assets_tests.defs.running import execute, tick
from egodata_assets_tests.harness import Platform
from egodata_assets_tests.privacy.lakes import contents_of, stamps_of, take_of, unpacked

ERASE = ("erase", "--contributor", "mara-014", "--why", "request 12")
ALL_TRAIN = {"train": 1, "validation": 0, "test": 0}


def whose(files):
    """The numbers of the takes of which a frame, a row or a task is there."""
    marks = {n for n in range(1, 6) for data in files for text in (f"{n}77.25", f"Task {n}") if text.encode() in data}
    return {stamp // 1000 for stamp in stamps_of(files)} | marks


def ids(egodata):
    return [each["id"] for each in egodata("status", "--json").json]


def test_after_erasure_nothing_of_a_contributor_is_anywhere_and_it_cannot_come_back(
    platform, egodata, tmp_path, proven
):
    lake = platform.home / "lake"
    platform.program(privacy={"redact": []}, export={"tables": ["force"]}, split={"shares": ALL_TRAIN})
    take_of(lake / "inbox/mara-014-monday", 1, id="mara-014-a", contributor="mara-014", rights="all")
    egodata("run")
    platform.ingest(take_of(tmp_path / "k2", 2, contributor="c-015"))
    for number in (3, 4):  # the second is a new revision of the first
        platform.ingest(take_of(tmp_path / "k3", number, id="k3", contributor="Mara-014"))
    platform.amend("k3", {"contributor": ""})
    proven("1")
    egodata("release", "approve", "ego", "1", "--by", "Ada")
    shutil.copytree(platform.folder(platform.build(version="1")), lake / "export/ego/killed/0123456789ab")
    egodata("rights", "withdraw", "--contributor", "mara-014", "all")
    second = platform.folder(proven("2"))
    shutil.copyfile(tmp_path / "k3/take.mp4", lake / "inbox/copy.mp4")
    (take_of(lake / "inbox/half", 5, contributor="mara-014") / "force.csv").unlink()
    before, release_before = contents_of(lake), contents_of(second)
    assert whose(before.values()) == {1, 2, 3, 4, 5}

    assert "add --yes" in egodata(*ERASE, status=1).err
    assert contents_of(lake) == before
    report = egodata(*ERASE, "--yes", "--json").json

    left = contents_of(lake)
    assert (report["captures"], list(report["releases"])) == (["k3", "mara-014-a"], ["ego@1"])
    assert whose(left.values()) == {2}
    assert [path for path, data in left.items() if b"mara-" in path.encode() + data.lower()] == []
    assert (ids(egodata), contents_of(second)) == (["k2"], release_before)
    assert [each["state"] for each in egodata("release", "list", "--json").json] == ["candidate", "erased"]
    assert "its name stays taken" in egodata("release", "build", "ego", "1", status=1).err
    egodata("release", "approve", "ego", "2", "--by", "Ada")
    with open_instance() as instance:
        assert not {"mara-014-a", "k3"} & {run.tags.get("dagster/partition") for run in instance.get_runs()}
        assert "mara-014-a" not in instance.get_dynamic_partitions("captures")

    shutil.copyfile(tmp_path / "k3/take.mp4", tmp_path / "renamed.mp4")
    for source in ("k3", "renamed.mp4"):
        assert "cannot come back" in egodata("ingest", tmp_path / source, "--id", "new", status=1).err
    assert whose(contents_of(lake).values()) == {2}
    shutil.copyfile(tmp_path / "renamed.mp4", lake / "inbox/again.mp4")
    assert "cannot come back" in egodata("run", status=1).err
    assert "inbox/again.mp4 waits: it was erased" in egodata("run").err
    assert not platform.ingest(make.video(tmp_path / "later.mp4"), contributor="mara-014").eligibility.eligible


@pytest.mark.usefixtures("without_runs")
def test_a_file_that_holds_other_captures_names_them_and_asks(platform, egodata, samples, tmp_path):
    source = samples / "robot/lerobot_v30_frozen_joints"
    platform.program("teleop", export={"max_side": 64})
    first, *others = [state.id for state in platform.ingest_all(source)]
    erase, objects = ("erase", "--capture", first, "--why", "x", "--yes", "--json"), platform.home / "lake/raw/objects"
    originals = contents_of(objects).keys()

    asked = egodata(*erase, status=1)
    assert others and sorted(asked.json["sharers"]) == sorted(others)
    assert ("--shared erase" in asked.err, len(ids(egodata))) == (True, len(others) + 1)

    assert "still hold this data" in egodata(*erase, "--shared", "keep").err
    assert (ids(egodata), contents_of(objects).keys()) == (sorted(others), originals)
    assert "cannot come back" in egodata("ingest", source, status=1).err
    assert ids(egodata) == sorted(others)

    egodata("erase", "--capture", others[0], "--why", "x", "--yes", "--shared", "erase")
    assert (ids(egodata), contents_of(objects)) == ([], {})


@pytest.mark.usefixtures("without_runs")
def test_a_manifest_or_a_short_log_that_is_alike_by_chance_ties_nothing_together(platform, egodata, tmp_path):
    for name, first in (("s1", 100), ("s2", 200), ("s3", 300)):
        make.game_session(tmp_path / name, first_tick=first, events="events.jsonl")
        (tmp_path / name / "events.jsonl").write_text("\n")
    for name in ("s1", "s2"):
        platform.ingest(tmp_path / name, id=name)
    egodata("erase", "--capture", "s1", "--why", "x", "--yes")
    assert platform.build("game").result.plan.captures[0].id == "s2"
    egodata("erase", "--capture", "s2", "--why", "x", "--yes")
    assert platform.ingest(tmp_path / "s3").episodes


@pytest.mark.slow
def test_an_erasure_that_dies_at_any_step_is_finished_by_the_next(platform, egodata, tmp_path, monkeypatch):
    platform.ingest(take_of(tmp_path / "k1", 1, contributor="mara-014"))
    platform.ingest(take_of(tmp_path / "k2", 2))
    platform.build()
    catalog.snapshot(platform.lake)
    purge = LocalStore.purge
    for survived in range(100):
        lake, calls = tmp_path / f"lake{survived}", iter(range(survived))
        shutil.copytree(platform.home / "lake", lake)
        monkeypatch.setenv("EGODATA_LAKE", str(lake))

        def dying(store, key, calls=calls):
            if next(calls, None) is None:
                raise KeyboardInterrupt
            purge(store, key)

        with monkeypatch.context() as patched:
            patched.setattr(LocalStore, "purge", dying)
            if egodata(*ERASE, "--yes", status=None).status == 0:
                break
        assert "Run `egodata erase` again" in egodata("status").err
        egodata(*ERASE, "--yes")
        assert (whose(contents_of(lake).values()), ids(egodata)) == ({2}, ["k2"])
    assert 10 < survived < 99


def test_erasure_waits_for_other_commands_and_refuses_a_name_that_nobody_has(platform, egodata, tmp_path):
    platform.ingest(take_of(tmp_path / "k1", 1, contributor="c-015"))
    assert "Nothing was erased. The nearest names are 'c-015'." in egodata(*ERASE, "--yes", status=1).err
    with command_at_work():
        assert "under way" in egodata("erase", "--capture", "k1", "--why", "x", "--yes", status=1).err
    assert ids(egodata) == ["k1"]


@pytest.mark.usefixtures("without_runs")
def test_on_s3_it_needs_its_own_role_and_leaves_no_old_version(home, egodata, bucket, tmp_path, monkeypatch):
    name, client = f"versioned-{uuid.uuid4().hex[:8]}", bucket.client
    client.create_bucket(Bucket=name)
    client.put_bucket_versioning(Bucket=name, VersioningConfiguration={"Status": "Enabled"})
    monkeypatch.setenv("EGODATA_LAKE", f"s3://{name}/lake")
    for path in [*take_of(tmp_path / "k1", 1, contributor="mara-014", rights="all").iterdir()] * 2:
        client.upload_file(str(path), name, f"lake/inbox/monday/{path.name}")
    with open_lake() as lake:
        platform = Platform(lake, home)
        platform.ingest(take_of(tmp_path / "k10", 2, id="k10"))
        egodata("run")
        platform.build()

    def every_version():
        pages = client.get_paginator("list_object_versions").paginate(Bucket=name)
        places = [{"Key": each["Key"], "VersionId": each["VersionId"]} for page in pages for each in page["Versions"]]
        return [unpacked(client.get_object(Bucket=name, **place)["Body"].read()) for place in places]

    profiles = "[eraser]\naws_access_key_id=test\naws_secret_access_key=test-secret\n"
    (tmp_path / "credentials").write_text(profiles)
    monkeypatch.setenv("AWS_SHARED_CREDENTIALS_FILE", str(tmp_path / "credentials"))
    assert "EGODATA_ERASURE_PROFILE" in egodata(*ERASE, "--yes", status=1).err
    monkeypatch.setenv("EGODATA_ERASURE_PROFILE", "nobody")
    assert "nobody" in egodata(*ERASE, "--yes", status=1).err
    assert whose(every_version()) == {1, 2}

    monkeypatch.setenv("EGODATA_ERASURE_PROFILE", "eraser")
    egodata(*ERASE, "--yes")

    left = every_version()
    assert (whose(left), any(b"mara-" in data for data in left), ids(egodata)) == ({2}, False, ["k10"])


@pytest.mark.parametrize("is_ordered", [False, True])
def test_the_nightly_run_enforces_retention(platform, egodata, tmp_path, proven, is_ordered):
    platform.program(privacy={"redact": []}, retention_days=30, erase_after_retention=is_ordered)
    start = datetime.now(UTC)
    platform.ingest(take_of(tmp_path / "k1", 1))
    proven("1")
    egodata("release", "approve", "ego", "1", "--by", "Ada")
    job = automation.nightly_retention.job_name
    with time_machine.travel(start + timedelta(days=29)), open_instance() as instance:
        platform.ingest(take_of(tmp_path / "k2", 2))
        assert execute(instance, job).success
        assert ids(egodata) == ["k1", "k2"]
    with time_machine.travel(start + timedelta(days=31)), open_instance() as instance:
        tick(automation.catalog_sensor, instance)
        assert list(platform.lake.markers("pending")) == ["k1"]
        assert execute(instance, job, raise_on_error=False).success == is_ordered
        assert (platform.home / "lake/approved/ego/1.recalled").exists()
        if not is_ordered:
            assert "retention_days" in egodata("run", "--json").json[0]["blockers"][0]
            assert egodata("erase", "--due", "--why", "x", "--yes", "--json").json["captures"] == ["k1"]
        assert whose(contents_of(platform.home / "lake").values()) == {2}
        assert execute(instance, job).success


@pytest.mark.usefixtures("without_runs")
def test_erasure_spares_what_is_anothers_and_takes_what_is_nobodys(platform, egodata, tmp_path):
    lake = platform.home / "lake"
    for person, number in (("mara-014", 1), ("bo", 2)):  # in turn, at one path and with one read-me
        (take_of(lake / "inbox/upload", number, contributor=person) / "README.md").write_text("Recorded with kit 4")
        if number == 1:
            egodata("run")
    with take_of(tmp_path / "stopped", 3).joinpath("take.mp4").open("rb") as file:
        platform.lake.create(platform.lake.original_key("f" * 64), file.read())

    egodata(*ERASE, "--yes")

    assert whose(contents_of(lake).values()) == {2}
    assert (lake / "inbox/upload/README.md").exists()
    assert [each["id"] for each in egodata("run", "--json").json] == ["k2"]
