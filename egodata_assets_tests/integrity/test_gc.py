import os
import time
import uuid
from types import SimpleNamespace

import pytest

from egodata_assets import catalog
from egodata_assets.core.lake import Step, open_lake
from egodata_assets.core.records.base import Record
from egodata_assets.maintenance.integrity import garbage
from egodata_assets.maintenance.integrity.check import IntegrityCheck
from egodata_assets.release import plan_tables
from egodata_assets_tests import factories as make
from egodata_assets_tests.harness import Platform
from egodata_assets_tests.integrity.conftest import files_of, flip, flipped, one, small_program

pytestmark = pytest.mark.usefixtures("without_runs")


def writes(folder):
    (folder / "payload").write_text(folder.name)
    return Record()


def lose_a_race(lake):
    """Gives the loser's folder."""
    step, names = Step("raced", 1, {}), []

    def overtaken(folder):
        names.append(folder.name[:12])
        lake.derive("k1", step, Record, writes)
        return writes(folder)

    return lake.derive("k1", step, Record, overtaken).location.replace("record.json", names[0])


def die_before_the_record(lake, work):
    """Gives the folder that the work left."""
    before = {entry.key for entry in lake.store.list()}

    def die(key, record):
        raise KeyboardInterrupt

    with pytest.MonkeyPatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(lake, "get_or_create", die)
        work()
    left = [e.key for e in lake.store.list() if e.key not in before and e.key.startswith(("working/", "export/"))]
    return os.path.commonpath([key.rpartition("/")[0] for key in left if not plan_tables.KEY.fullmatch(key)])


def age(folder, hours):
    for path in folder.rglob("*"):
        os.utime(path, (time.time() - 3600 * hours,) * 2)


def kinds(items):
    return {each["key"]: each["kind"] for each in items}


def test_it_removes_what_nothing_refers_to_and_nothing_has_to_be_made_again(used, egodata, monkeypatch):
    lake, root, digest = used.lake, used.home / "lake", used.export(version="1.1").result.plan.digest
    expected = {
        lose_a_race(lake): "lost race",
        die_before_the_record(lake, lambda: used.export(version="2")): "killed attempt",
        "catalog/000001.parquet": "old snapshot",
        "tmp/.egodata-work-dead": "stale scratch",
    }
    expected |= {f"export/ego/2/{table.name}": "killed attempt" for table in root.glob("export/ego/2/*.parquet")}
    lake.mark("pending", "never-came")
    lake.mark("pending", "k1")
    expected[lake.markers("pending")["never-came"][0]] = "stale marker"
    (root / "tmp/.egodata-work-dead").mkdir()
    for folder in (root / "tmp/.egodata-work-dead", lake.scratch):
        (folder / "draft").write_text("half")
    age(root, 25)
    under_way = die_before_the_record(lake, lambda: lake.derive("k2", Step("slow", 1, {}), Record, writes))
    before = files_of(used)

    listed = egodata("gc", "--json").json
    assert (kinds(listed["garbage"]), kinds(listed["recent"])) == (expected, {under_way: "killed attempt"})
    assert "Add --remove" in egodata("gc").out
    assert not egodata("gc", "--remove", "--grace-hours", 26, "--json").json["garbage"]
    assert files_of(used) == before

    assert kinds(egodata("gc", "--remove", "--json").json["garbage"]) == expected
    assert files_of(used).keys() == {key for key in before if not key.startswith(tuple(expected))}
    assert [path.parent for path in root.glob("tmp/*/draft")] == [lake.scratch]
    assert egodata("fsck", "--json").json["unchecked"] == [f"{under_way}/payload"]
    with monkeypatch.context() as patch:
        patch.setattr("egodata_assets.core.lake.lake.checksums_in", lambda _: pytest.fail("a step was made again"))
        used.judge_all(["k1", "k2", "late"])
    assert used.export(version="3").result.plan.digest == digest


def test_it_keeps_what_a_damaged_or_lost_record_may_name(used):
    lose_a_race(used.lake)
    flip(one(used, "state/k1/000001.json")[1])
    flip(one(used, "catalog/000002.parquet")[1])
    one(used, "working/k2/view/*/record.json")[1].unlink()
    used.lake.purge("export/ego/1/record.json")  # with its witness
    found = garbage.find(used.lake, grace_s=0)
    assert (found.garbage, found.recent, len(found.damaged)) == ([], [], 4)


def test_an_attempt_that_is_committed_at_the_last_moment_stays(lake, monkeypatch):
    lake.append("decisions/any", Record())
    get_or_create, seen = lake.get_or_create, []

    def late(key, record):
        seen.extend(garbage.find(lake, grace_s=0).garbage)
        return get_or_create(key, record)

    monkeypatch.setattr(lake, "get_or_create", late)
    record = lake.derive("k1", Step("slow", 1, {}), Record, writes)
    assert ([each.key for each in seen], list(garbage.remove(lake, seen))) == ([record.folder], [])
    assert not IntegrityCheck(lake).damage


def test_on_s3_both_work_and_delete_only_under_the_erasure_role(home, egodata, bucket, tmp_path, monkeypatch):
    name, client = f"versioned-{uuid.uuid4().hex[:8]}", bucket.client
    client.create_bucket(Bucket=name)
    client.put_bucket_versioning(Bucket=name, VersioningConfiguration={"Status": "Enabled"})
    monkeypatch.setenv("EGODATA_LAKE", f"s3://{name}/lake")
    with open_lake() as lake:
        small_program(platform := Platform(lake, home))
        platform.ingest(make.video(tmp_path / "a.mp4", 9), id="k1", task="Zip")
        catalog.snapshot(lake)
        loser = lose_a_race(lake)
        (clip,) = (entry.key for entry in lake.store.list("working") if entry.key.endswith("clip.mp4"))
        (original,) = (entry.key for entry in lake.store.list("raw/objects"))
        assert egodata("fsck", "--json").json["ok"]
        client.put_object(Bucket=name, Key=f"lake/{clip}", Body=flipped(lake.store.read(clip), 999))
        client.delete_object(Bucket=name, Key=f"lake/{original}")
    damage = egodata("fsck", "--json", status=1).json["damage"]
    assert [(each["key"], each["problem"]) for each in damage] == [(original, "missing"), (clip, "changed")]
    assert kinds(egodata("gc", "--json").json["recent"]) == {loser: "lost race"}
    monkeypatch.setattr(garbage, "time", SimpleNamespace(time=lambda: time.time() + 25 * 3600))
    for command in (("gc", "--remove"), ("fsck", "--repair")):
        assert "EGODATA_ERASURE_PROFILE" in egodata(*command, status=1).err

    (tmp_path / "credentials").write_text("[eraser]\naws_access_key_id=test\naws_secret_access_key=test-secret\n")
    monkeypatch.setenv("AWS_SHARED_CREDENTIALS_FILE", str(tmp_path / "credentials"))
    monkeypatch.setenv("EGODATA_ERASURE_PROFILE", "eraser")
    assert kinds(egodata("gc", "--remove", "--json").json["garbage"]) == {loser: "lost race"}
    assert not client.list_object_versions(Bucket=name, Prefix=f"lake/{loser}").get("Versions")
    bucket.upload(tmp_path / "a.mp4", "backup/a.mp4")
    assert egodata("fsck", "--repair", "--from", bucket.url("backup"), "--json").json["repaired"] == [original, clip]
