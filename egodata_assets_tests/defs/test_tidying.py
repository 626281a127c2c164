"""Uploads that were taken in leave the inbox, and nothing is lost by it. No video is decoded here."""

import zipfile
from pathlib import Path

import pytest

from egodata_assets.capture import ledger
from egodata_assets.capture.ingest import custody, inbox, listing, taken, tidying
from egodata_assets.core.errors import StorageError
from egodata_assets.core.lake import open_lake
from egodata_assets.core.media.containers import missing_bytes
from egodata_assets.defs import automation
from egodata_assets.maintenance.erasure import removal
from egodata_assets.maintenance.erasure.scope import scope_of
from egodata_assets_tests import factories as make
from egodata_assets_tests.defs.running import launch, tick
from egodata_assets_tests.sources.lerobot_sets import Draft


@pytest.fixture(autouse=True)
def small_inbox(monkeypatch):
    monkeypatch.setattr(listing, "MIN_UPLOADS_TO_CACHE", 2)
    monkeypatch.setattr(inbox, "SETTLE_S", 0)
    monkeypatch.setattr(inbox, "_is_truncated", lambda _: False)


@pytest.fixture(params=["folder", "bucket"])
def any_lake(request, home, monkeypatch):
    if request.param == "bucket":
        monkeypatch.setenv("EGODATA_LAKE", request.getfixturevalue("bucket").url("lake"))
    with open_lake() as lake:
        lake.prepare_to_write()
        yield lake


def put(lake, name, text):
    lake.store.delete(f"inbox/{name}")
    lake.store.create(f"inbox/{name}", text if isinstance(text, bytes) else text.encode(), lake.scratch)


def upload(lake, folder, capture, contributor):
    put(lake, f"{folder}/take.mp4", f"the take {capture}")
    put(lake, f"{folder}/capture.yaml", f"id: {capture}\ncontributor: {contributor}\n")


def take_all(lake):
    return [(got.id, got.revision) for one in inbox.scan_inbox(lake).ready for got in inbox.take(lake, one)]


def names(lake, root):
    return [entry.key.partition("/")[2] for entry in lake.store.list(root)]


def test_a_late_file_or_a_corrected_manifest_joins_its_moved_upload(any_lake):
    upload(lake := any_lake, "ana/a", "a", "Ana")
    upload(lake, "ana/b", "b", "Ana")
    put(lake, "ana/waits/take.mp4", "no manifest yet")
    take_all(lake)

    assert tidying.tidy(lake) == 2
    assert (names(lake, "inbox"), lake.store.read("taken/ana/a/take.mp4")) == (["ana/waits/take.mp4"], b"the take a")

    put(lake, "ana/a/far/late.mp4", "late")
    put(lake, "ana/b/capture.yaml", "id: b\ncontributor: Ana\ntask: Pack\n")
    assert [inbox.name_of(one) for one in inbox.scan_part(lake, "")[0].ready] == ["ana/a", "ana/b"]
    assert take_all(lake) == [("a", 2), ("b", 2)]
    assert sorted(custody.load(lake, "a").revision.files) == ["capture.yaml", "far/late.mp4", "take.mp4"]
    assert (custody.load(lake, "b").manifest.task, tidying.tidy(lake)) == ("Pack", 2)
    assert (len(names(lake, "taken")), b"Pack" in lake.store.read("taken/ana/b/capture.yaml")) == (5, True)


def test_a_move_that_is_killed_or_meets_a_new_upload_loses_nothing(any_lake, monkeypatch):
    upload(lake := any_lake, "a", "a", "Ana")
    upload(lake, "b", "b", "Bo")
    take_all(lake)
    move = lake.store.move

    def with_faults(entry, key):
        if entry.key == "inbox/a/capture.yaml":
            put(lake, "a/capture.yaml", "id: a\ncontributor: Ana\ntask: Zip\n")
        return entry.key != "inbox/b/take.mp4" and move(entry, key)

    with monkeypatch.context() as patch:
        patch.setattr(lake.store, "move", with_faults)
        assert tidying.tidy(lake) == 0

    assert names(lake, "inbox") == ["a/capture.yaml", "b/take.mp4"]
    assert inbox.scan_inbox(lake).waiting == {}
    take_all(lake)
    assert [lake.last_number(ledger.revisions(capture)) for capture in "ab"] == [2, 1]
    assert (tidying.tidy(lake), names(lake, "inbox"), custody.load(lake, "a").manifest.task) == (2, [], "Zip")


def test_erasure_reaches_moved_uploads_and_spares_others(any_lake, tmp_path):
    upload(lake := any_lake, "mara-lopez/monday", "a", "Mara Lopez")
    upload(lake, "b", "b", "Bo Chen")
    with zipfile.ZipFile(tmp_path / "both.zip", "w") as archive:
        for capture, person in (("c", "Mara Lopez"), ("d", "Bo Chen")):
            archive.writestr(f"{capture}/take.mp4", f"the take {capture}")
            archive.writestr(f"{capture}/capture.yaml", f"id: {capture}\ncontributor: {person}\n")
    put(lake, "both.zip", (tmp_path / "both.zip").read_bytes())
    take_all(lake)
    assert tidying.tidy(lake) == 3
    put(lake, "mara-lopez/monday/capture.yaml", "id: a\ncontributor: Mara Lopez\ntask: Pack\n")

    removal.erase(lake, scope_of(lake, ["a", "c"], "Mara Lopez", "ask", "Robin", "asked"))

    left = b"".join(
        e.key.encode() + lake.store.read(e.key) for root in ("inbox", "taken") for e in lake.store.list(root)
    )
    assert [text in left.lower() for text in (b"mara", b"take a", b"take c", b"take b", b"take d")] == [0, 0, 0, 1, 1]
    assert not (lake.is_local and [*Path(lake.store.url()).rglob("*mara*")])


def test_links_stay_and_so_does_all_of_an_inbox_that_is_kept(lake, home, monkeypatch):
    for name in "abc":
        upload(lake, name, name, "Ana")
    (home / "lake/inbox/a/other.mp4").symlink_to("../b/take.mp4")
    take_all(lake)
    with monkeypatch.context() as patch:
        patch.setenv("EGODATA_KEEP_INBOX", "1")
        assert tidying.tidy(lake) == 0

    assert (tidying.tidy(lake), names(lake, "taken")) == (1, ["c/capture.yaml", "c/take.mp4"])


def test_a_lake_that_refuses_the_move_says_what_to_allow(lake, monkeypatch):
    def refuse(entry, key):
        raise StorageError("Access denied.")

    upload(lake, "a", "a", "Ana")
    take_all(lake)
    monkeypatch.setattr(lake.store, "move", refuse)

    with pytest.raises(taken.CannotMoveError, match=r"pipeline\.json"):
        tidying.tidy(lake)


def test_the_sensor_has_uploads_moved_once_they_are_many(lake, instance):
    upload(lake, "a", "a", "Ana")
    take_all(lake)
    assert tick(automation.inbox_sensor, instance).run_requests == []
    upload(lake, "b", "b", "Bo")
    take_all(lake)

    (request,) = tick(automation.inbox_sensor, instance).run_requests

    assert (request.job_name, launch(instance, request).success, names(lake, "inbox")) == ("tidy_inbox", True, [])


def test_a_large_dataset_is_left_to_one_run_and_then_passed_over(any_lake, instance, tmp_path, monkeypatch):
    monkeypatch.setattr(inbox, "_MOST_META_BYTES_PER_TICK", 1)
    folder = make.with_manifest(Draft(lengths=(4,) * 5).write(tmp_path / "set"), rights="all")
    for path in (path for path in folder.rglob("*") if path.is_file()):
        put(any_lake, path.relative_to(tmp_path), path.read_bytes())

    (request,) = tick(automation.inbox_sensor, instance).run_requests

    assert launch(instance, request).success
    assert len(any_lake.markers("pending")) == 5
    assert tick(automation.inbox_sensor, instance).skip_message == "Nothing new is in the inbox."


def test_another_capture_under_a_moved_uploads_name_gets_none_of_its_files(any_lake):
    upload(lake := any_lake, "card", "a", "Ana")
    put(lake, "card/notes.txt", "about her home")
    take_all(lake)
    assert tidying.tidy(lake) == 1

    put(lake, "card/capture.yaml", "id: b\ncontributor: Bo\n")
    assert inbox.scan_inbox(lake).waiting == {"card": "no recording has arrived beside its manifest"}
    put(lake, "card/bo.mp4", "the take b")
    assert (take_all(lake), tidying.tidy(lake)) == ([("b", 1)], 0)
    put(lake, "card/late.mp4", "late")

    assert take_all(lake) == [("b", 2)]
    assert sorted(custody.load(lake, "b").revision.files) == ["bo.mp4", "capture.yaml", "late.mp4"]

    removal.erase(lake, scope_of(lake, ["a"], "Ana", "ask", "Robin", "asked"))
    assert (names(lake, "taken"), names(lake, "inbox")) == ([], ["card/bo.mp4", "card/capture.yaml", "card/late.mp4"])


def test_a_copy_that_stalled_stays_until_the_rest_has_been_taken(lake, home, monkeypatch):
    monkeypatch.setattr(inbox, "_is_truncated", lambda path: bool(missing_bytes(path)))
    whole = b"\0\0\0\x10ftypisom\0\0\0\0" + b"\0\0\0\x6cmdat" + bytes(100)
    lake.prepare_to_write()
    (home / "lake/inbox").mkdir(exist_ok=True)
    with (home / "lake/inbox/take.mp4").open("wb", buffering=0) as copy:
        copy.write(whole[:50])
        for arrival in inbox.scan_when_settled(lake).ready:
            inbox.take(lake, arrival)
        tidying.tidy(lake)
        copy.write(whole[50:])

    ((capture, _),) = take_all(lake)
    assert (custody.load(lake, capture).revision.files["take.mp4"].size_bytes, tidying.tidy(lake)) == (len(whole), 1)
