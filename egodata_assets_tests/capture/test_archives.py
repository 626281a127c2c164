"""Zips of takes, and the files of a batch that are part of no capture."""

import io
import os
import shutil
import zipfile
from pathlib import Path

import pytest

from egodata_assets.capture.ingest import archives, custody, discover, inbox
from egodata_assets.core.lake import open_lake
from egodata_assets.maintenance.erasure import removal
from egodata_assets.maintenance.erasure.scope import scope_of
from egodata_assets_tests import factories as make
from egodata_assets_tests.privacy.lakes import stamps_of


def zipped(folder, to=None):
    path = Path(shutil.make_archive(folder, "zip", folder.parent, folder.name))
    shutil.rmtree(folder)
    return path.rename(to) if to else path


def batch(folder):
    make.capture_folder(folder / "first", {"id": "k1", "contributor": "Mara Lopez"}, frames=4, first=1000)
    make.capture_folder(folder / "second", {"id": "k2", "contributor": "Ivo Petrov"}, frames=4, first=2000)
    make.video(folder / "café.mp4", 4, first=3000)
    (folder / "notes.csv").write_text("capture,start_s,end_s,text\nk1,0,0.1,takes insulin\nk2,0,0.1,wipes\n")
    (folder / "__MACOSX").mkdir()
    (folder / "__MACOSX/._café.mp4").write_bytes(b"\0")
    return folder


def find(source):
    return discover.find(str(source), "/no/lake")


def test_a_zip_gives_the_captures_that_its_folder_gives(platform, tmp_path):
    plain = platform.receive_all(batch(tmp_path / "card/batch"))
    path = zipped(tmp_path / "card/batch")

    assert platform.receive_all(path) == platform.receive_all(path.parent) == plain
    assert len(plain) == 3
    assert find(path).passed_over == [f"{path}/batch/notes.csv"]


def test_a_zip_on_s3_is_read_where_it_lies(platform, bucket, tmp_path):
    bucket.upload(zipped(make.capture_folder(tmp_path / "take", {"id": "k1"}, frames=4)), "in/take.zip")

    state = platform.ingest(bucket.url("in"))

    assert (state.id, state.disposition, state.streams[0].samples) == ("k1", "accept", 4)


@pytest.mark.parametrize(
    ("names", "spoil", "cause"),
    [
        (["a.mp4"], lambda data: data[: len(data) // 2], "zip is damaged or incomplete"),
        (["capture.yaml", "../a.mp4"], None, "leads out of it"),
        (["a/b.mp4", "a\\b.mp4"], None, "the same name"),
        (["a.mp4"], lambda data: data.replace(b"\x14\x03\x14\x00\x00", b"\x14\x03\x14\x00\x01"), "password"),
        ([f"{n}.mp4" for n in range(3)], None, "200 times"),
    ],
)
def test_a_zip_that_cannot_be_read_is_named_with_the_cause_and_stops_nothing(
    tmp_path, monkeypatch, names, spoil, cause
):
    monkeypatch.setattr(archives, "_ALWAYS_ALLOWED_BYTES", 2_500_000)
    with zipfile.ZipFile(path := tmp_path / "bad.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        for name in names:
            archive.writestr(name, bytes(10**6))
    path.write_bytes((spoil or bytes)(path.read_bytes()))
    (tmp_path / "good.mp4").write_bytes(b"any")

    found = find(tmp_path)

    assert [arrival.name for arrival in found.arrivals] == ["good"]
    assert len(found.faults) == 1
    assert str(path) in found.faults[0]
    assert cause in found.faults[0]


def test_no_file_of_a_batch_vanishes(tmp_path, cases):
    make.writable_copy(cases / "openpi_keys", tmp_path / "set")
    make.writable_copy(cases / "zstd_bags/zstd-bags-plain", tmp_path / "bag", ignore=shutil.ignore_patterns("*.db3"))
    for name in ("set/raw/0.bin", ".hidden.mp4", "GL010001.LRV", "take.avi", *(f"set/pc/{n}.ply" for n in range(9))):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_bytes(b"any")
    zipfile.ZipFile(tmp_path / "empty.zip", "w").close()

    found = find(tmp_path)

    said = " ".join([*found.passed_over, *found.remarks, *found.faults])
    for name in ("raw/0.bin", "pc/*.ply", ".hidden.mp4", "GL010001.LRV", "take.avi", "empty.zip", f"{tmp_path}/bag"):
        assert name in said
    assert found.arrivals[0].part.passed_over == ("pc/*.ply", "raw/0.bin")


def contents(data):
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def erase(lake, contributor):
    theirs = [
        each
        for each in lake.store.folders("raw/captures")
        if custody.load(lake, each).manifest.contributor == contributor
    ]
    removal.erase(lake, scope_of(lake, theirs, contributor, "keep", "Rae", "She asked"))


@pytest.mark.parametrize("is_taken", [True, False])
def test_an_erasure_takes_a_persons_files_out_of_a_zip_in_the_inbox_and_keeps_the_rest(lake, tmp_path, is_taken):
    (folder := Path(lake.store.url("inbox"))).mkdir(parents=True)
    os.utime(zipped(batch(tmp_path / "batch"), folder / "batch.zip"), (0, 0))
    if is_taken:
        (arrival,) = inbox.scan_inbox(lake).ready
        received = inbox.take(lake, arrival)
        assert len(received) == 3
        assert "notes.csv: passed over" in received[0].remarks[0]

    erase(lake, "Mara Lopez")

    (left,) = folder.iterdir()
    files = contents(left.read_bytes())
    assert {stamp // 1000 for stamp in stamps_of(files.values())} == {2, 3}
    assert b"Mara" not in b"".join(files.values())
    assert b"insulin" not in files["batch/notes.csv"]
    assert b"wipes" in files["batch/notes.csv"]
    erase(lake, "Ivo Petrov")
    (left,) = folder.iterdir()
    assert {stamp // 1000 for stamp in stamps_of(contents(left.read_bytes()).values())} == {3}


def test_an_erasure_reaches_a_zip_that_a_bucket_keeps_as_an_earlier_version(bucket, tmp_path):
    bucket.client.create_bucket(Bucket=bucket.prefix)
    bucket.client.put_bucket_versioning(Bucket=bucket.prefix, VersioningConfiguration={"Status": "Enabled"})
    with open_lake(f"s3://{bucket.prefix}/lake") as lake:
        for name in ("Mara Lopez", "Ivo Petrov"):
            take = make.capture_folder(
                tmp_path / "take", {"contributor": name}, frames=4, first=len(name) + ord(name[0])
            )
            bucket.client.put_object(Bucket=bucket.prefix, Key="lake/inbox/day.zip", Body=zipped(take).read_bytes())
            inbox.take(lake, *inbox.scan_inbox(lake).ready)

        erase(lake, "Mara Lopez")

        assert not lake.store.earlier("inbox")
        assert b"Ivo" in contents(lake.store.read("inbox/day.zip"))["take/capture.yaml"]
