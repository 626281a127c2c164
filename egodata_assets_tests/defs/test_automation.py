"""The sensors and schedules, tick by tick, and the batches that they ask for."""

import os
import time

import dagster as dg

from egodata_assets.capture import ledger
from egodata_assets.capture.ingest import custody
from egodata_assets.core.errors import CannotStoreError
from egodata_assets.definitions import defs
from egodata_assets.defs import automation, captures, due, partitions
from egodata_assets.defs.commands import command_at_work
from egodata_assets.defs.instance import open_instance
from egodata_assets_tests import factories as make
from egodata_assets_tests.defs.running import age, captures_of, execute, launch, materialized, tick
from egodata_assets_tests.sources.lerobot_sets import Draft


def test_every_asset_check_job_and_sensor_is_described_and_checks_are_partitioned_like_their_assets():
    dg.Definitions.validate_loadable(defs)
    assets = defs.resolve_asset_graph()
    assert all(node.description for node in assets.asset_nodes)
    assert all(each.description for each in (*defs.jobs, *defs.sensors, *defs.schedules))
    for spec in (spec for each in defs.assets for spec in getattr(each, "check_specs", ())):
        assert spec.description
        assert spec.partitions_def == assets.get(spec.asset_key).partitions_def


def test_one_run_takes_many_captures_and_one_that_fails_is_red_and_is_retried_alone(
    platform, instance, tmp_path, monkeypatch
):
    def fail_on_b(lake, programs, capture, plain=captures.CaptureRun):
        return plain(lake, programs, capture) if capture != "b" else 1 / 0

    for number, name in enumerate("abc"):
        platform.receive(make.video(tmp_path / f"{name}.mp4", 6, first=100 * number), id=name)
    monkeypatch.setattr(captures, "CaptureRun", fail_on_b)
    monkeypatch.setattr(due, "PAUSES_S", (0, 0))
    (request,) = tick(automation.pending_sensor, instance).run_requests

    result = launch(instance, request)

    statuses = instance.get_status_by_partition(dg.AssetKey("episodes"), [*"abc"], partitions.captures)
    assert [statuses[name].value for name in "abc"] == ["MATERIALIZED", "FAILED", "MATERIALIZED"]
    checks = instance.all_logs(result.run_id, of_type=dg.DagsterEventType.ASSET_CHECK_EVALUATION)
    assert {check.dagster_event.event_specific_data.partition for check in checks} == {"a", "c"}
    assert captures_of(tick(automation.pending_sensor, instance).run_requests) == [["b"]]


def test_the_sensor_takes_up_what_a_nightly_batch_left_when_its_process_ended(
    platform, instance, tmp_path, monkeypatch
):
    def end_at_b(lake, programs, capture, plain=captures.CaptureRun):
        if capture == "b":
            raise CannotStoreError("It ends here.")
        return plain(lake, programs, capture)

    for number, name in enumerate("abc"):
        platform.ingest(make.video(tmp_path / f"{name}.mp4", 6, first=100 * number), id=name)
    platform.program(thresholds={"gap_s": 0.3})
    monkeypatch.setattr(captures, "CaptureRun", end_at_b)
    execute(instance, automation.nightly.job_name)
    (request,) = tick(automation.pending_sensor, instance).run_requests

    launch(instance, request)

    assert captures_of(tick(automation.pending_sensor, instance).run_requests) == [["b", "c"]]


def test_a_dataset_in_the_inbox_is_taken_in_one_run_and_asked_for_in_its_own_order(lake, home, instance):
    age(make.with_manifest(Draft(lengths=(4,) * 11).write(home / "lake/inbox/set"), rights="all"), 10)

    (request,) = tick(automation.inbox_sensor, instance).run_requests
    assert launch(instance, request).success

    (batch,) = captures_of(tick(automation.pending_sensor, instance).run_requests)
    assert [custody.load(lake, capture).revision.part.name[-2:] for capture in batch] == [f"{n:02d}" for n in range(11)]


def test_a_command_takes_a_datasets_episodes_in_one_run(egodata, tmp_path, monkeypatch):
    monkeypatch.setenv("EGODATA_CORES", "2")

    ingested = egodata("ingest", Draft().write(tmp_path / "set"), "--json").json

    with open_instance() as instance:
        (run,) = instance.get_runs(dg.RunsFilter(job_name="process_capture"))
        events = instance.all_logs(run.run_id, of_type=dg.DagsterEventType.ASSET_MATERIALIZATION)
    assert list(dict.fromkeys(event.asset_materialization.partition for event in events)) == [c["id"] for c in ingested]


def test_captures_share_a_run_unless_they_are_large():
    assert partitions.plan_batches("abcd", lambda name: 10**9 * (name == "b"), 1) == [["a"], ["b"], ["c", "d"]]


def test_what_ended_a_run_is_tried_alone_and_the_rest_of_its_batch_together():
    tries = {"a": [], "b": ["1"], "c": ["1"], "d": ["1"], "e": ["2", "0"], "f": ["2", "0"], "g": []}

    batches = due.in_batches([due.Work(name, name, runs) for name, runs in tries.items()], {})

    assert ["".join(work.subject for work in batch) for batch in batches] == ["ag", "cd", "b", "e", "f"]


def test_neither_a_tick_nor_its_runs_read_every_partition(platform, instance, tmp_path, monkeypatch):
    reads = []
    monkeypatch.setattr(dg.DagsterInstance, "get_dynamic_partitions", lambda *given, **_: reads.append(given) or [])
    for batch in ("a", "bc"):
        for name in batch:
            platform.receive(make.video(tmp_path / f"{name}.mp4", 6, first=ord(name) * 9), id=name)
        (request,) = tick(automation.pending_sensor, instance).run_requests
        assert launch(instance, request).success

    assert reads == []


def test_the_captures_of_a_backfills_range_are_known(instance):
    instance.add_dynamic_partitions("captures", [*"dacbe"])
    run = dg.DagsterRun("process_capture", tags={partitions.RANGE_START_TAG: "a", partitions.RANGE_END_TAG: "b"})

    assert partitions.captures_in(instance, [run]) == {"a", "c", "b"}


def test_the_local_inbox_waits_for_each_kind_of_unfinished_upload_and_then_takes_it_once(
    lake, home, instance, tmp_path
):
    inbox = home / "lake/inbox"
    whole = make.video(tmp_path / "a.mp4", container_options={"movflags": "faststart"}).read_bytes()
    make.video(inbox / "no-manifest/take.mp4", first=100)
    make.capture_folder(inbox / "no-log", {"streams": {"head": "take.mp4", "wrist": "wrist.mp4"}}, first=200)
    (inbox / "stalled.mp4").write_bytes(whole[:-200])
    (inbox / "named.mp4.part").write_bytes(whole)
    age(inbox, 10)
    make.video(inbox / "fresh.mp4", first=300)
    os.utime(inbox / "fresh.mp4", (time.time() + 2,) * 2)

    waiting = tick(automation.inbox_sensor, instance)

    assert waiting.run_requests == []
    assert waiting.skip_message == (
        "Waiting for 3 uploads: it is still being written; 1 upload: it lists a file, which has not arrived; "
        "1 upload: its manifest has not arrived. The `inbox` asset leads to their names."
    )
    (inbox / "no-manifest/capture.yaml").write_text("task: Pack\n")
    make.video(inbox / "no-log/wrist.mp4", first=400)
    (inbox / "stalled.mp4").write_bytes(whole)
    age(inbox, 10)
    requests = tick(automation.inbox_sensor, instance).run_requests
    assert len(requests) == 1
    for request in requests:
        execute(instance, "receive_upload", run_config=request.run_config)
    assert tick(automation.inbox_sensor, instance).run_requests == []
    (batch,) = captures_of(tick(automation.pending_sensor, instance).run_requests)
    assert len(batch) == 4


def test_the_s3_inbox_waits_for_a_multipart_upload_and_its_captures_share_a_run(
    instance, bucket, tmp_path, monkeypatch
):
    def take_the_inbox():
        requests = tick(automation.inbox_sensor, instance).run_requests
        return [launch(instance, request).success for request in requests]

    monkeypatch.setenv("EGODATA_LAKE", bucket.url("lake"))
    good = make.capture_folder(tmp_path / "good", {"id": "good"}, frames=6)
    bucket.upload(good, "lake/inbox/good")
    cut = make.truncate(make.capture_folder(tmp_path / "cut", {"id": "cut"}, first=100) / "take.mp4")
    bucket.upload(cut.with_name("capture.yaml"), "lake/inbox/cut/capture.yaml")
    key = {"Bucket": "egodata", "Key": f"{bucket.prefix}/lake/inbox/cut/take.mp4"}
    key["UploadId"] = bucket.client.create_multipart_upload(**key)["UploadId"]
    part = bucket.client.upload_part(**key, PartNumber=1, Body=cut.read_bytes())
    assert take_the_inbox() == [True]
    bucket.client.complete_multipart_upload(**key, MultipartUpload={"Parts": [{"PartNumber": 1, "ETag": part["ETag"]}]})
    assert take_the_inbox() == [True]

    (request,) = tick(automation.pending_sensor, instance).run_requests
    result = launch(instance, request)

    signal = {
        each.partition: each.passed for each in result.get_asset_check_evaluations() if each.check_name == "signal"
    }
    assert (result.success, signal) == (True, {"cut": False, "good": True, None: False})


def test_a_folder_waits_for_its_unfinished_file_and_what_comes_later_is_a_revision(egodata, home):
    folder = make.capture_folder(home / "lake/inbox/take", "task: Pack\nmaster: take\n")
    make.video(folder / "wrist.mp4", first=50).rename(folder / "wrist.mp4.part")
    age(folder, 10)
    assert egodata("run", "--json").json == []
    (folder / "wrist.mp4.part").rename(folder / "wrist.mp4")
    (first,) = egodata("run", "--json").json
    make.video(folder / "far.mp4", first=90)
    age(folder, 10)
    assert [(capture["id"], capture["revision"]) for capture in egodata("run", "--json").json] == [(first["id"], 2)]


def test_run_takes_what_was_just_put_in_the_inbox(egodata, home):
    make.video(home / "lake/inbox/a.mp4")
    assert [capture["disposition"] for capture in egodata("run", "--json").json] == ["accept"]


def test_the_amend_job_leaves_its_capture_for_the_sensor_which_yields_to_a_command(platform, lake, instance, tmp_path):
    platform.ingest(make.video(tmp_path / "a.mp4"), id="a")
    assert tick(automation.pending_sensor, instance).run_requests == []
    config = {"capture": "a", "set": {"task": "Zip"}, "by": "Robin", "why": "late form"}
    execute(instance, "amend_captures", run_config={"ops": {"record_amendment": {"config": config}}})
    with command_at_work():
        assert tick(automation.pending_sensor, instance).run_requests == []

    (request,) = tick(automation.pending_sensor, instance).run_requests
    execute(instance, "process_capture", request.partition_key)

    assert ledger.current_state(lake, "a")[1].episodes[0].task == "Zip"
    assert len(tick(automation.catalog_sensor, instance).run_requests) == 1
    execute(instance, "update_catalog")
    assert tick(automation.catalog_sensor, instance).run_requests == []


def test_a_small_edit_starts_no_run_and_the_sensor_shows_it_once(platform, egodata, instance, tmp_path):
    platform.ingest(make.video(tmp_path / "a.mp4"), id="a")

    (amended,) = egodata("amend", "a", "--set", "task=Zip", "--why", "late form", "--json").json

    assert (amended["episodes"][0]["task"], instance.get_runs()) == ("Zip", [])
    (request,) = tick(automation.pending_sensor, instance).run_requests
    assert "episodes" in materialized(execute(instance, "process_capture", request.partition_key))
    assert tick(automation.pending_sensor, instance).run_requests == []


def test_the_night_runs_exactly_what_is_stale(platform, instance, tmp_path):
    def night():
        execute(instance, automation.nightly.job_name)
        return captures_of(tick(automation.pending_sensor, instance).run_requests)

    platform.ingest(make.video(tmp_path / "a.mp4"), id="video")
    platform.ingest(make.game_session(tmp_path / "s"), id="session")
    assert night() == []
    platform.program("game", thresholds={"gap_s": 0.1})
    platform.receive(make.video(tmp_path / "b.mp4", first=9), id="new")
    assert night() == [["new", "session"]]


def test_the_sensor_imports_a_label_file_once(instance, platform, home, tmp_path):
    platform.ingest(make.video(tmp_path / "a.mp4", 6), id="k1")
    (inbox := home / "lake/inbox").mkdir()
    (inbox / "k1.srt").write_text("1\n00:00:00,000 --> 00:00:00,100\nhello\n")
    age(inbox, 10)
    (request,) = tick(automation.inbox_sensor, instance).run_requests
    execute(instance, request.job_name, run_config=request.run_config)
    assert tick(automation.inbox_sensor, instance).run_requests == []
    assert [each.partition_key for each in tick(automation.pending_sensor, instance).run_requests] == ["k1"]
    assert [each.text for each in platform.labels("k1")] == ["hello"]
