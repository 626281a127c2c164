"""`egodata ui` as it runs for users: the daemon and the web server, over a lake on a real S3 server."""

import json
import signal
import sys
import urllib.request

import dagster as dg
import pytest

from egodata_assets.defs.instance import UNFINISHED, open_instance
from egodata_assets_tests import factories as make
from egodata_assets_tests.servers import free_ports, running, wait_for


@pytest.mark.slow
def test_uploads_to_the_s3_inbox_get_their_verdicts_in_green_runs(egodata, bucket, tmp_path, monkeypatch):
    monkeypatch.setenv("EGODATA_LAKE", bucket.url("lake"))
    manifest = {"rights": "all", "task": "Pack"}
    bucket.upload(make.capture_folder(tmp_path / "good", manifest | {"id": "good"}), "lake/inbox/good")
    make.truncate(make.capture_folder(tmp_path / "corrupt", manifest | {"id": "corrupt"}, first=100) / "take.mp4")
    half = make.capture_folder(tmp_path / "half", manifest | {"id": "half"}, first=200)
    bucket.upload(half / "capture.yaml", "lake/inbox/half/capture.yaml")
    key = {"Bucket": "egodata", "Key": f"{bucket.prefix}/lake/inbox/half/take.mp4"}
    key["UploadId"] = bucket.client.create_multipart_upload(**key)["UploadId"]
    part = bucket.client.upload_part(**key, PartNumber=1, Body=(half / "take.mp4").read_bytes())
    (port,) = free_ports(1)
    command = [sys.executable, "-m", "egodata_assets.cli.main", "ui", "--port", str(port)]

    with open_instance() as instance, running(command, tmp_path / "ui.log", stop=signal.SIGINT) as ui:

        def finished(count):
            assert ui.poll() is None, (tmp_path / "ui.log").read_text()
            runs = [run for run in instance.get_runs(dg.RunsFilter(job_name="process_capture")) if run.is_finished]
            return len(runs) == count and {run.tags["dagster/partition"]: run for run in runs}

        def verdicts():
            return {capture["id"]: capture["disposition"] for capture in egodata("status", "--json").json}

        def failed_checks(run):
            events = instance.all_logs(run.run_id, of_type=dg.DagsterEventType.ASSET_CHECK_EVALUATION)
            checks = [event.dagster_event.event_specific_data for event in events]
            return {check.check_name for check in checks if not check.passed and check.severity.value == "ERROR"}

        bucket.upload(tmp_path / "corrupt", "lake/inbox/corrupt")
        wait_for(lambda: finished(2), 300, "two captures to be judged")
        assert verdicts() == {"good": "accept", "corrupt": "repeat"}

        bucket.client.complete_multipart_upload(
            **key, MultipartUpload={"Parts": [{"PartNumber": 1, "ETag": part["ETag"]}]}
        )
        runs = wait_for(lambda: finished(3), 300, "the finished upload to be judged")
        wait_for(lambda: not instance.get_runs(dg.RunsFilter(statuses=UNFINISHED)), 120, "the last run")

        assert verdicts() == {"good": "accept", "corrupt": "repeat", "half": "accept"}
        assert {run.status for run in instance.get_runs()} == {dg.DagsterRunStatus.SUCCESS}
        assert {name: failed_checks(run) for name, run in runs.items()} == {
            "good": set(),
            "half": set(),
            "corrupt": {"signal"},
        }
        assert instance.get_materialized_partitions(dg.AssetKey("episodes")) == {"good", "half"}
        query = json.dumps({"query": "{ assetNodes { assetKey { path } } }"}).encode()
        request = urllib.request.Request(
            f"http://127.0.0.1:{port}/graphql", query, {"Content-Type": "application/json"}
        )
        with urllib.request.urlopen(request) as answer:
            assert {"assetKey": {"path": ["episodes"]}} in json.load(answer)["data"]["assetNodes"]
