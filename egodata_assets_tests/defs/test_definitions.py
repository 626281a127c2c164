"""The graph by its rules, and the automation tick by tick."""

import os
import time

import dagster as dg
import pytest
import yaml

from egodata_assets.capture import ledger
from egodata_assets.capture.ingest import custody
from egodata_assets.core.errors import CannotStoreError
from egodata_assets.definitions import defs
from egodata_assets.defs import advice, automation, captures, partitions
from egodata_assets.defs.commands import command_at_work
from egodata_assets.defs.instance import open_instance
from egodata_assets.defs.resources import LakeResource
from egodata_assets.operations.releases import BuildOptions
from egodata_assets.pipeline import staleness
from egodata_assets.release import versions
from egodata_assets.release.pseudonyms import Pseudonyms
from egodata_assets_tests import factories as make
from egodata_assets_tests.servers import ROOT
from egodata_assets_tests.sources.lerobot_sets import Draft


@pytest.fixture
def instance():
    with open_instance() as opened:
        yield opened


def tick(sensor, instance, cursor=None):
    with dg.build_sensor_context(
        instance_ref=instance.get_ref(), cursor=cursor, definitions=defs, resources=defs.resources
    ) as context:
        return sensor.evaluate_tick(context)


def execute(instance, job, capture=None, **options):
    if capture:
        instance.add_dynamic_partitions("captures", [capture])
    return defs.resolve_job_def(job).execute_in_process(instance=instance, partition_key=capture, **options)


def launch(instance, request, job="process_capture"):
    job = defs.resolve_job_def(request.job_name or job)
    return job.execute_in_process(request.run_config, instance=instance, tags=request.tags, raise_on_error=False)


def captures_of(instance, requests):
    keys = instance.get_dynamic_partitions("captures")
    return [[each.partition_key] if each.partition_key else partitions.range_of(each, keys) for each in requests]


def materialized(result):
    return [event.asset_key.to_user_string() for event in result.get_asset_materialization_events()]


def failed_checks(result):
    return {check.check_name for check in result.get_asset_check_evaluations() if not check.passed}


def age(folder, seconds):
    for path in folder.rglob("*"):
        os.utime(path, (time.time() - seconds,) * 2)


def test_every_asset_check_job_and_sensor_is_described_and_checks_are_partitioned_like_their_assets():
    dg.Definitions.validate_loadable(defs)
    assets = defs.resolve_asset_graph()
    assert all(node.description for node in assets.asset_nodes)
    assert all(each.description for each in (*defs.jobs, *defs.sensors, *defs.schedules))
    for spec in (spec for each in defs.assets for spec in getattr(each, "check_specs", ())):
        assert spec.description
        assert spec.partitions_def == assets.get(spec.asset_key).partitions_def


def test_the_shipped_configurations_have_telemetry_off():
    for path in ("dagster.yaml", "deploy/dagster.yaml", "egodata_assets/defs/dagster.yaml"):
        assert yaml.safe_load((ROOT / path).read_text())["telemetry"] == {"enabled": False}
    assert yaml.safe_load((ROOT / "workspace.yaml").read_text())["load_from"] == [
        {"python_module": "egodata_assets.definitions"}
    ]


def test_a_good_capture_materializes_every_asset_and_only_its_rights_are_wanting(
    platform, instance, tmp_path, with_models
):
    result = execute(instance, "process_capture", platform.receive(make.video(tmp_path / "a.mp4"), allow=False))
    assert materialized(result) == [
        "raw_captures",
        "streams",
        "timelines",
        "privacy",
        "clips",
        "annotations",
        "retargeting",
        "episodes",
    ]
    assert failed_checks(result) == {"eligibility"}


@pytest.mark.parametrize(("redact", "failed"), [([], set()), (["faces"], {"privacy", "eligibility"})])
def test_unresolved_privacy_fails_the_eligibility_check(platform, instance, tmp_path, redact, failed):
    platform.program(privacy={"redact": redact})
    assert (
        failed_checks(execute(instance, "process_capture", platform.receive(make.video(tmp_path / "a.mp4")))) == failed
    )


def test_a_held_capture_has_a_green_run_a_red_check_and_no_episodes(platform, instance, tmp_path):
    platform.program(privacy={"redact": []})
    capture = platform.receive(
        make.capture_folder(tmp_path / "c", {"streams": {"head": {"path": "take.mp4", "sha256": "0" * 64}}})
    )

    result = execute(instance, "process_capture", capture)

    shown = instance.get_latest_materialization_event(dg.AssetKey("episodes")).asset_materialization.metadata
    assert (result.success, failed_checks(result), len(materialized(result))) == (True, {"custody"}, 8)
    assert (shown["disposition"].value, shown["dagster/row_count"].value) == ("quarantine", 0)
    instance.add_dynamic_partitions("releases", ["ego@1"])
    with pytest.raises(dg.Failure, match="wrong checksum"):
        defs.resolve_job_def("materialize_release").execute_in_process(
            instance=instance, partition_key="ego@1", asset_selection=[dg.AssetKey("exports")]
        )


def test_raw_captures_alone_decodes_nothing(platform, lake, instance, tmp_path, forbid_decoding):
    capture = platform.receive(make.video(tmp_path / "a.mp4"))
    forbid_decoding()

    result = execute(instance, "process_capture", capture, asset_selection=[dg.AssetKey("raw_captures")])

    assert materialized(result) == ["raw_captures"]
    assert not lake.store.list("working")
    assert list(staleness.pending(lake)) == [capture]


def test_a_subset_reports_every_asset_that_it_made_and_makes_no_other(platform, lake, instance, tmp_path):
    capture = platform.receive(make.video(tmp_path / "a.mp4"))

    result = execute(instance, "process_capture", capture, asset_selection=[dg.AssetKey("timelines")])

    assert materialized(result) == ["raw_captures", "streams", "timelines"]
    assert {check.check_name for check in result.get_asset_check_evaluations()} == {"sync", "geometry"}
    assert not lake.store.list(f"working/{capture}/clip")


def test_one_run_takes_many_captures_and_one_that_fails_is_red_and_is_retried_alone(
    platform, instance, tmp_path, monkeypatch
):
    def fail_on_b(lake, programs, capture, plain=captures.CaptureRun):
        return plain(lake, programs, capture) if capture != "b" else 1 / 0

    for number, name in enumerate("abc"):
        platform.receive(make.video(tmp_path / f"{name}.mp4", 6, first=100 * number), id=name)
    monkeypatch.setattr(captures, "CaptureRun", fail_on_b)
    monkeypatch.setattr(automation, "PAUSES_S", (0, 0))
    (request,) = tick(automation.pending_sensor, instance).run_requests

    result = launch(instance, request)

    statuses = instance.get_status_by_partition(dg.AssetKey("episodes"), [*"abc"], partitions.captures)
    assert [statuses[name].value for name in "abc"] == ["MATERIALIZED", "FAILED", "MATERIALIZED"]
    checks = instance.all_logs(result.run_id, of_type=dg.DagsterEventType.ASSET_CHECK_EVALUATION)
    assert {check.dagster_event.event_specific_data.partition for check in checks} == {"a", "c"}
    assert captures_of(instance, tick(automation.pending_sensor, instance).run_requests) == [["b"]]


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
    (request,) = automation.nightly(dg.build_schedule_context(instance, resources={"lake": LakeResource()}))

    launch(instance, request)

    assert captures_of(instance, tick(automation.pending_sensor, instance).run_requests) == [["b", "c"]]


def test_a_dataset_in_the_inbox_is_taken_in_one_run_and_asked_for_in_its_own_order(lake, home, instance):
    age(make.with_manifest(Draft(lengths=(4,) * 11).write(home / "lake/inbox/set"), rights="all"), 10)

    (request,) = tick(automation.inbox_sensor, instance).run_requests
    assert launch(instance, request).success

    (batch,) = captures_of(instance, tick(automation.pending_sensor, instance).run_requests)
    assert [custody.load(lake, capture).revision.part.name[-2:] for capture in batch] == [f"{n:02d}" for n in range(11)]


def test_a_command_takes_a_datasets_episodes_in_one_run(egodata, tmp_path, monkeypatch):
    monkeypatch.setenv("EGODATA_CORES", "2")

    ingested = egodata("ingest", Draft().write(tmp_path / "set"), "--json").json

    with open_instance() as instance:
        (run,) = instance.get_runs(dg.RunsFilter(job_name="process_capture"))
        events = instance.all_logs(run.run_id, of_type=dg.DagsterEventType.ASSET_MATERIALIZATION)
    assert list(dict.fromkeys(event.asset_materialization.partition for event in events)) == [c["id"] for c in ingested]


def test_neighbours_share_a_run_unless_they_are_large(instance):
    instance.add_dynamic_partitions("captures", [*"abcdef"])

    assert partitions.plan_batches(instance, [*"gfdba"]) == [["a", "b"], ["d"], ["f", "g"]]
    assert partitions.plan_batches(instance, [*"abcd"], {"b": 10**9}) == [["a"], ["b"], ["c", "d"]]


@pytest.mark.parametrize(
    ("in_a_shell", "in_dagster"),
    [
        (
            "Give one with `egodata amend k1 --set task=TEXT --why TEXT`.",
            "Give one with the job `amend_captures` (`set: {task: TEXT}`).",
        ),
        ("It waits. Run `egodata review`.", "It waits. Open the review page."),
        ("Correct the program, and `egodata run`.", "Correct the program, and materialize its assets again."),
        ("It is gone. `egodata status` lists them.", "It is gone. The `catalog` asset lists them."),
        ("To release it, add --waive faces --why TEXT.", "To release it, add `waive: [faces]` `why: TEXT`."),
        ("Run `egodata erase --due --why TEXT`.", "Run `egodata erase --due --why TEXT`."),
    ],
)
def test_advice_in_dagster_names_its_jobs_and_pages(in_a_shell, in_dagster):
    assert advice.for_dagster(in_a_shell) == in_dagster


def test_a_release_is_built_and_approved_from_the_launchpad(platform, lake, instance, tmp_path):
    def launch(job, op, **config):
        return execute(
            instance, job, run_config={"ops": {op: {"config": {"program": "ego", "version": "1.0", **config}}}}
        )

    platform.receive(make.video(tmp_path / "a.mp4"))
    with pytest.raises(dg.Failure, match="There is no release"):
        launch("approve_release", "approve_version", by="Robin")

    launch("build_release", "build_version", waive=["faces"], by="Kim", why="Test patterns")
    launch("approve_release", "approve_version", by="Robin")

    assert versions.load(lake, versions.ReleaseName("ego", "1.0")).approval.by == "Robin"
    for asset in ("splits", "exports", "loader_proofs", "releases"):
        assert instance.get_materialized_partitions(dg.AssetKey(asset)) == {"ego@1.0"}
    assert instance.get_materialized_partitions(dg.AssetKey("episodes"))
    assert {run.job_name for run in instance.get_runs()} == {"build_release", "approve_release"}

    # A command's build of it is repeated after the lake has grown.
    platform.ingest(make.video(tmp_path / "b.mp4", 8, first=100))
    config = {"ops": {"build": {"config": {"saved_options": BuildOptions().save(lake)}}}}
    job = defs.resolve_job_def("materialize_release")
    assert "exports" in materialized(job.execute_in_process(config, instance, partition_key="ego@1.0"))


def test_a_partition_key_that_is_no_capture_fails_with_a_message(instance):
    with pytest.raises(dg.Failure, match=r"There is no capture '\.\./x'"):
        execute(instance, "process_capture", "../x")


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
    assert len(requests) == 4
    for request in requests:
        execute(instance, "receive_upload", run_config=request.run_config)
    assert tick(automation.inbox_sensor, instance).run_requests == []
    (batch,) = captures_of(instance, tick(automation.pending_sensor, instance).run_requests)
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
    assert (result.success, signal) == (True, {"cut": False, "good": True})


def test_a_commands_build_can_be_repeated_though_dagster_is_not_told_its_filter(platform, egodata, tmp_path):
    platform.ingest(make.video(tmp_path / "a.mp4"), contributor="Bo Chen")
    egodata("release", "build", "ego", "1", "--where", "contributor=Mara Lopez", status=1)
    with open_instance() as instance:
        (run,) = instance.get_runs(dg.RunsFilter(job_name="materialize_release"))

        with pytest.raises(dg.Failure, match=r"has no capture.*contributor=\[name\]"):
            defs.resolve_job_def(run.job_name).execute_in_process(run.run_config, instance, tags=run.tags)

    assert "Mara" not in repr(run)


def test_rights_are_decided_by_a_pseudonym_and_never_by_a_name(platform, lake, instance, tmp_path):
    def grant(contributor):
        config = {"contributor": contributor, "rights": "all", "by": "Robin"}
        return execute(instance, "grant_rights", run_config={"ops": {"record_grant": {"config": config}}})

    platform.ingest(make.video(tmp_path / "a.mp4"), allow=False, id="a", contributor="Mara Lopez")
    with pytest.raises(dg.Failure, match="No contributor has that pseudonym"):
        grant("Mara Lopez")

    grant(Pseudonyms.of(lake).name("contributor", "Mara Lopez"))

    assert not platform.judge("a").eligibility.blockers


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


def test_the_night_runs_exactly_what_is_stale(platform, instance, tmp_path):
    def night():
        with dg.build_schedule_context(
            instance=instance, resources=defs.resources, repository_def=defs.get_repository_def()
        ) as context:
            return captures_of(instance, automation.nightly.evaluate_tick(context).run_requests)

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
