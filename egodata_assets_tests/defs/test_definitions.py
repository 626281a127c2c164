"""The graph by its rules, its assets and its jobs."""

import dagster as dg
import pytest
import yaml

from egodata_assets.definitions import defs
from egodata_assets.defs import advice
from egodata_assets.defs.instance import open_instance
from egodata_assets.operations.releases import BuildOptions
from egodata_assets.pipeline import staleness
from egodata_assets.release import versions
from egodata_assets.release.pseudonyms import Pseudonyms
from egodata_assets_tests import factories as make
from egodata_assets_tests.defs.running import execute, failed_checks, materialized
from egodata_assets_tests.servers import ROOT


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


@pytest.mark.parametrize(
    ("in_a_shell", "in_dagster"),
    [
        (
            "Give one with `egodata amend k1 --set task=TEXT --why TEXT`.",
            "Give one with the job `amend_captures` (`set: {task: TEXT}`).",
        ),
        ("It waits. Run `egodata review`.", "It waits. Open Review in the web app."),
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
