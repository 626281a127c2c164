"""Sensors under a backlog, which is made small by lowering how much one tick takes."""

import json
from datetime import timedelta

import dagster as dg
import pytest

from benchmarks import tick_lakes
from egodata_assets import catalog
from egodata_assets.capture import ledger
from egodata_assets.capture.ingest import inbox, listing, parts
from egodata_assets.core.lake import open_lake
from egodata_assets.core.records.base import now
from egodata_assets.defs import automation, backlog, due
from egodata_assets.release.versions import ReleaseName
from egodata_assets_tests.defs.running import age, captures_of, launch, tick


@pytest.fixture(autouse=True)
def small_ticks(monkeypatch):
    monkeypatch.setattr(parts, "FILES_PER_PART", 4)
    monkeypatch.setattr(parts, "LOCAL_FACTOR", 1)
    monkeypatch.setattr(listing, "MIN_UPLOADS_TO_CACHE", 1)
    monkeypatch.setattr(inbox, "SETTLE_S", 0)
    monkeypatch.setattr(inbox, "STALLED_S", 0)


@pytest.fixture(params=["folder", "bucket"])
def any_lake(request, home):
    with open_lake(request.getfixturevalue("bucket").url("lake") if request.param == "bucket" else None) as lake:
        yield lake


def put(lake, *keys):
    for key in keys:
        text = "task: Pack\n" if key.endswith(".yaml") else json.dumps({"master_clock": "engine_tick"})
        lake.create(key, (text if key.endswith((".yaml", ".json")) else key).encode())


def one_round(lake):
    ready, after = {}, ""
    while after is not None:
        scan, after = inbox.scan_part(lake, after)
        ready |= {inbox.name_of(upload): upload for upload in scan.ready}
    return ready


def test_no_part_of_the_inbox_holds_half_an_upload_and_a_later_file_is_seen(any_lake, monkeypatch):
    uploads = {
        "ana/a": ["a.mp4", "b.mp4", "capture.yaml"],
        "ana/a-2": ["a/1.mp4", "a/2.mp4", "a/3.mp4", "a/4.mp4", "a/5.mp4", "capture.yaml", "z.mp4"],
        "ana/b": ["a.mp4", "b.mp4", "c.mp4", "d.mp4", "e.mp4", "game.json", "x.mp4", "y.mp4"],
        "ana.b/é c": ["capture.yaml", "take.mp4"],
    }
    put(any_lake, *(f"inbox/{name}/{file}" for name, files in uploads.items() for file in files), "inbox/top.mp4")
    put(any_lake, *(f"inbox/ana/.hidden/{number}" for number in range(5)))
    for size in (1, 3, 4):
        monkeypatch.setattr(parts, "FILES_PER_PART", size)
        ready = one_round(any_lake)
        assert {name: sorted(upload.files) for name, upload in ready.items()} == uploads | {"top.mp4": ["top.mp4"]}
    for upload in ready.values():
        any_lake.create(f"{inbox.RECEIPTS}/{upload.fingerprint}", b"")
    assert one_round(any_lake) == {}

    put(any_lake, "inbox/ana/a/late.mp4", "inbox/ana/b/z.mp4")

    assert {name: len(upload.files) for name, upload in one_round(any_lake).items()} == {"ana/a": 4, "ana/b": 9}


def test_markers_are_paged_past_one_that_was_removed_and_captures_are_found_in_bulk(any_lake, monkeypatch):
    monkeypatch.setattr(ledger, "_LOOKUPS_PER_PAGE", 1)
    ids, seen, after = ["a", "a-1", "a.1", "b", "c", "c0"], [], ""
    any_lake.mark_each("pending", ids * 2)
    put(any_lake, *(any_lake.numbered(ledger.revisions(capture), 1) for capture in ids if capture != "b"))
    while after is not None:
        markers, after = any_lake.markers_after("pending", after, 3)
        seen += [(capture, len(keys)) for capture, keys in markers.items()]
        any_lake.map(any_lake.store.delete, (key for keys in markers.values() for key in keys))

    assert sorted(seen) == [(capture, 2) for capture in ids]
    assert ledger.existing(any_lake, ids) == set(ids) - {"b"}


def test_an_upload_behind_many_that_wait_is_taken_and_dagster_learns_no_name(lake, home, instance):
    put(lake, *(f"inbox/robin/{number:02d}/take.mp4" for number in range(20)))
    age(home / "lake/inbox", 10)
    put(lake, "inbox/robin/last/capture.yaml", "inbox/robin/last/take.mp4")
    ticks = [tick(automation.inbox_sensor, instance)]
    while not ticks[-1].asset_events:
        ticks.append(tick(automation.inbox_sensor, instance, ticks[-1].cursor))

    (request,) = {request.run_key: request for result in ticks for request in result.run_requests}.values()
    assert [bool(result.run_requests) for result in ticks[:2]] == [False, True]
    assert ticks[-1].asset_events[0].description.startswith("Waiting for 20 uploads: its manifest has not arrived.")
    assert "robin" not in repr(ticks)
    assert launch(instance, request).success
    assert len(lake.markers("pending")) == 1


def add_runs(instance, requests, status):
    for request in requests:
        instance.add_run(dg.DagsterRun("process_capture", tags=request.tags, status=status))


def test_a_capture_behind_many_that_fail_or_never_arrived_gets_its_run(lake, instance, monkeypatch):
    monkeypatch.setattr(backlog, "MARKERS_PER_TICK", 4)
    monkeypatch.setattr(due, "MOST_PER_TICK", 2)
    monkeypatch.setattr(due, "MOST_RETRIES_QUEUED", 1)
    monkeypatch.setattr(due, "PAUSES_S", (-(10**5),) * 9)
    ids = [f"k{number}" for number in range(8)]
    lake.mark_each("pending", ["gone1", "gone2", "gone3", *ids])
    for capture in ids:
        lake.mark("unreported", capture)
    monkeypatch.setattr(ledger, "exists", lambda _, capture: capture in ids)
    cursor, asked = None, []
    for _ in range(8):
        result = tick(automation.pending_sensor, instance, cursor)
        add_runs(instance, result.run_requests, dg.DagsterRunStatus.FAILURE)
        cursor = result.cursor
        asked.append([capture for batch in captures_of(result.run_requests) for capture in batch])

    assert {capture for captures in asked for capture in captures} == set(ids)
    assert max(map(len, asked)) <= 5
    assert all(len(set(captures)) == len(captures) for captures in asked)


def test_an_idle_catalog_sensor_reads_no_table_and_still_notices_an_expiry(lake, instance, monkeypatch, time_machine):
    tick_lakes.store_catalog(lake, 3)
    cursor = tick(automation.catalog_sensor, instance).cursor
    with monkeypatch.context() as patch:
        patch.delattr(catalog, "read_briefly")
        assert tick(automation.catalog_sensor, instance, cursor).run_requests == []
    time_machine.move_to(now() + timedelta(days=31))

    tick(automation.catalog_sensor, instance, cursor)

    assert len(lake.markers("pending")) == 3


def test_the_release_sensor_notices_a_build_that_finishes_and_a_decision(lake, instance):
    name = ReleaseName("ego", "1")
    lake.create("export/ego/1/0123456789ab/part", b"x")
    building = tick(automation.release_sensor, instance)
    assert tick(automation.release_sensor, instance, building.cursor).asset_events == []
    lake.create(name.record, b"{}")
    built = tick(automation.release_sensor, instance, building.cursor)
    lake.create(name.approval, b"{}")

    approved = tick(automation.release_sensor, instance, built.cursor)

    assert (len(built.asset_events), [request.partition_key for request in approved.run_requests]) == (1, ["ego@1"])
