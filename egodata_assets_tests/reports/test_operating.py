"""Rejecting, `latest`, publishing, pilots and the webhook."""

import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import dagster as dg
import pytest

from egodata_assets.defs import automation, webhook
from egodata_assets.defs.instance import open_instance
from egodata_assets_tests import factories as make
from egodata_assets_tests.core.test_s3 import mark_folders
from egodata_assets_tests.defs.running import execute, launch, tick
from egodata_assets_tests.release.test_approval import flip_a_byte


def files_in(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_a_rejection_has_a_reason_and_is_for_good(platform, played, proven, approved, egodata):
    platform.ingest(played("a"))
    approved("1")
    platform.ingest(played("b"))
    proven("2", "game")
    shown = egodata("release", "show", "game", "2").out

    egodata("release", "reject", "game", "2", "--by", "Robin", "--why", " ", status=2)
    egodata("release", "reject", "game", "2", "--by", "Robin", "--why", "Too dark")

    assert all(each in shown for each in ("Since 1", "1 episode added", "No reviewer has passed them"))
    assert "Rejected by Robin" in egodata("release", "show", "game", "2").out
    assert "Too dark" in egodata("release", "approve", "game", "2", "--by", "Sam", status=1).err
    assert "recall" in egodata("release", "reject", "game", "1", "--by", "Sam", "--why", "Late", status=1).err
    assert [each["state"] for each in egodata("release", "list", "--json").json] == ["approved", "rejected"]


def test_latest_follows_approvals_can_be_pointed_back_and_never_falls_back_by_itself(
    platform, played, proven, approved, egodata
):
    def latest(*arguments, status=0):
        result = egodata("release", "latest", "game", *arguments, "--json", status=status)
        return result.err if status else result.json["version"]

    assert "Approve one" in latest(status=1)
    for name, version in (("a", "1"), ("b", "2")):
        platform.ingest(played(name))
        approved(version)
    proven("3", "game")

    assert latest() == "2"
    assert "why" in latest("1", status=2)
    assert "not approved" in latest("3", "--why", "New", status=1)
    assert (latest("1", "--why", "2 trains badly"), latest()) == ("1", "1")
    egodata("release", "approve", "game", "2", "--by", "Sam")
    assert egodata("release", "show", "game", "latest", "--json").json["version"] == "1"
    assert egodata("trace", "game@latest", "--index", 0, "--json").json["release"] == "game@1"
    egodata("release", "recall", "game", "1", "--why", "Wrong")
    assert "is recalled" in latest(status=1)
    egodata("release", "build", "game", "latest", status=2)


def test_dagster_shows_each_move_of_latest_once(platform, played, approved, egodata):
    def show():
        for request in tick(automation.release_sensor, instance).run_requests:
            (event,) = launch(instance, request, "materialize_approval").get_asset_materialization_events()
            yield event.partition, event.materialization.metadata["latest"].value

    for name, version in (("a", "1"), ("b", "2")):
        platform.ingest(played(name))
        approved(version)
    with open_instance() as instance:
        first = dict(show())
        egodata("release", "latest", "game", "1", "--why", "2 trains badly")

        assert first == {"game@1": False, "game@2": True}
        assert (dict(show()), dict(show())) == ({"game@1": True, "game@2": False}, {})


def test_publishing_copies_an_approved_release_verifies_it_and_overwrites_nothing(
    platform, played, proven, approved, egodata, tmp_path
):
    def publish(where, *options, status=0):
        return egodata("release", "publish", "game", "1", where, *options, status=status).err

    platform.ingest(played("a"))
    proven("1", "game")
    buyer = tmp_path / "the buyer's [disk]"
    assert "only an approved version" in publish(buyer, status=1)
    own = platform.folder(approved("1"))

    publish(buyer)
    (buyer / "SHA256SUMS").unlink()
    (buyer / "README.md").unlink()
    publish(buyer)

    assert files_in(buyer) == files_in(own)
    egodata("rights", "withdraw", "--capture", "a", "publish")
    assert "right to publish" in publish(tmp_path / "web", "--public", status=1)
    egodata("rights", "grant", "--capture", "a", "publish")
    publish(buyer, "--public")
    assert [each["is_public"] for each in egodata("release", "show", "game", "1", "--json").json["published"]] == [True]
    flip_a_byte(buyer / "README.md")
    assert "README.md: changed" in publish(buyer, status=1)
    assert "nothing is overwritten" in publish(tmp_path / "a", status=1)
    assert "inside the lake" in publish(own.parent / "copy", status=2)
    assert str(buyer) in egodata("release", "recall", "game", "1", "--why", "Wrong").out
    assert "is recalled" in publish(tmp_path / "web", status=1)
    assert not (tmp_path / "web").exists()


def test_a_release_is_published_to_a_bucket_while_it_has_its_rights(platform, played, approved, egodata, bucket):
    platform.ingest(played("a"))
    own = files_in(platform.folder(approved("1")))

    egodata("release", "publish", "game", "latest", bucket.url("v1"))
    egodata("rights", "withdraw", "--capture", "a", "deliver")
    egodata("release", "publish", "game", "1", bucket.url("again"), status=1)

    listed = bucket.client.list_objects_v2(Bucket="egodata", Prefix=bucket.prefix)["Contents"]
    there = {each["Key"]: bucket.client.get_object(Bucket="egodata", Key=each["Key"])["Body"].read() for each in listed}
    assert there == {f"{bucket.prefix}/v1/{name}": data for name, data in own.items()}


def test_a_release_is_published_to_a_bare_bucket_and_past_folder_markers(platform, played, approved, egodata, bucket):
    platform.ingest(played("a"))
    approved("1")
    bucket.client.create_bucket(Bucket=bucket.prefix)
    for style in ("console", "hadoop", "backblaze"):
        mark_folders(bucket.client, "egodata", style, f"{bucket.prefix}/v1", f"{bucket.prefix}/v1/lerobot")
    bucket.client.put_object(Bucket="egodata", Key=f"{bucket.prefix}/notes.txt", Body=b"x")

    for place in (f"s3://{bucket.prefix}", bucket.url("v1")):
        egodata("release", "publish", "game", "1", place)
        assert egodata("release", "verify", f"{place}/", "--json").json["ok"]
    assert "is a file" in egodata("release", "publish", "game", "1", bucket.url("notes.txt"), status=2).err


@pytest.mark.slow
def test_a_pilot_takes_each_device_to_the_loader_and_projects_the_load_that_follows(played, egodata, lake, tmp_path):
    sources = [played(name, device="rare" if name == "e" else "usual") for name in "abcde"]
    assert "--sample 2 or more" in egodata("ingest", *sources, "--sample", 1, status=2).err

    pilot = egodata("ingest", *sources, "--allow", "all", "--sample", 2, "--json").json

    devices = [(each["device"], each["sampled"], each["captures"]) for each in pilot["devices"]]
    assert (devices, len(egodata("status", "--json").json)) == ([("rare", 1, 1), ("usual", 1, 4)], 2)
    (proof,) = pilot["proofs"]
    assert proof["is_proven"]
    assert "pilot" in egodata("release", "approve", *proof["release"].split("@"), "--by", "Robin", status=1).err
    assert not lake.store.list("decisions/splits")
    egodata("ingest", *sources, "--allow", "all")
    whole = pilot["projection"]
    working = sum(each.size_bytes for name in "abcde" for each in lake.store.list(f"working/{name}"))
    assert whole["source_bytes"] == sum(len(data) for each in sources for data in files_in(each).values())
    assert whole["working_bytes"]["expected"] == pytest.approx(working, rel=0.1)
    assert whole["seconds"]["expected"] > 0


@pytest.fixture
def listener(monkeypatch):
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            server.heard.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            self.send_response(server.status)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.heard, server.status, server.url = [], 200, f"http://127.0.0.1:{server.server_port}/secret-token"
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


def test_the_webhook_tells_once_of_each_quarantine_and_failed_run_and_loses_none(
    platform, played, listener, monkeypatch
):
    def told(cursor):
        listener.heard.clear()
        cursor = tick(webhook.webhook_sensor, instance, cursor).cursor
        return cursor, [([e["capture"] for e in each["quarantines"]], each["failed"]) for each in listener.heard]

    def quarantine(name):
        platform.ingest(make.edit_lines(played(name) / "actions.jsonl", lambda r: [*r, r[3].replace("[", "[1")]))
        execute(instance, "update_catalog")

    with open_instance() as instance:
        platform.ingest(played("a"))
        quarantine("b")
        assert told(None)[1] == []
        monkeypatch.setenv("EGODATA_WEBHOOK_URL", listener.url)
        cursor, first = told(None)
        quarantine("c")
        execute(instance, "process_capture", "nobody", raise_on_error=False)
        listener.status = 500
        with pytest.raises(dg.Failure, match="answered 500") as refusal:
            told(cursor)
        listener.status = 200
        cursor, second = told(cursor)

        assert (first, second, told(cursor)[1]) == ([(["b"], 0)], [(["c"], 1)], [])
        assert "secret-token" not in str(refusal.value)
