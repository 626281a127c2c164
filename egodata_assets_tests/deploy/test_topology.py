"""deploy/ as plain processes on loopback. One topology serves all these tests, in this order."""

import json
import os
import subprocess

import botocore
import pytest
import requests

from benchmarks.chaos import captures, faults, network
from benchmarks.chaos.run import FaultRun
from benchmarks.chaos.topology import BUCKET, DEPLOY, program, topology
from egodata_assets_tests import factories as make
from egodata_assets_tests import prerequisites


@pytest.fixture(scope="module", autouse=True)
def installed_servers():
    for name in ("weed", "postgres", "redis-server", "caddy", "docker-compose"):
        prerequisites.server(name)


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    with topology(tmp_path_factory.mktemp("site"), captures.programs(12)) as started:
        started.start("code", "ui", "proxy")
        yield started


@pytest.mark.slow
def test_a_short_fault_run_gives_each_capture_one_verdict_and_loses_nothing(site):
    run = FaultRun(site, 12, seed=0)
    run.through(faults.EACH_ONCE)
    assert len(+run.injected) == len(faults.EACH_ONCE) + len(network.FAULTS) + 2, run.injected
    site.kill("ui")  # the run dropped the database under it, and later tests launch through it
    site.start("ui")


def test_the_proxy_lets_in_only_who_signs_in_and_from_no_other_site(site):
    def status(browser, ui, **headers):
        return browser.get(f"{site.url(ui)}/server_info", headers=headers).status_code

    mistaken = site.browser("robin")
    mistaken.auth = ("robin", "second-password")
    for ui in ("ui", "review", "pages"):
        assert [status(site.browser(), ui), status(mistaken, ui)] == [401, 401]
        assert status(site.browser("sam"), ui, Origin="https://elsewhere.example") == 403
    assert status(site.browser("sam"), "ui", Origin=site.url("ui")) == 200


def test_one_process_serves_the_app_on_both_ports_in_the_name_that_a_person_signed_in_with(site):
    site.start("pages")
    sam = site.browser("sam")

    sessions = [
        sam.get(f"{site.url(ui)}/api/session", headers={"X-Forwarded-User": "robin"}).json()
        for ui in ("review", "pages")
    ]

    assert [(session["user"], session["dagster_url"]) for session in sessions] == [("sam", site.url("ui"))] * 2
    assert [sam.get(site.url(ui)).url for ui in ("review", "pages")] == [
        f"{site.url('review')}/review",
        f"{site.url('pages')}/report",
    ]
    assert requests.get(f"http://127.0.0.1:{site.ports['pages']}").status_code == 401


@pytest.mark.slow
def test_the_app_builds_on_a_worker_and_a_release_manager_approves(site):
    def call(path, body=None):
        method, headers = "GET" if body is None else "POST", {"X-Egodata-User": "robin"}
        answer = site.browser("robin").request(method, f"{site.url('pages')}/api{path}", json=body, headers=headers)
        assert answer.ok, answer.text
        return answer.json()

    def ending(job):
        return site.wait_for(lambda: call("/jobs")[0]["message"], job["title"], 3)

    site.start(*(name for name in ("pages", "daemon", "worker-1") if name not in site.processes))
    if not call("/builds/choices", {})["programs"]:  # the fault run leaves captures
        FaultRun(site, 0, seed=0).upload("take-000")
        site.wait_for(lambda: call("/builds/choices", {})["programs"], "a verdict", 3)

    refused = ending(call("/builds", {"program": "tiny", "version": "8.0.0", "captures": ["none"]}))
    built = ending(call("/builds", {"program": "tiny", "version": "9.0.0"}))

    assert "would be empty" in refused
    assert "passed its proof" in built
    assert not site.sql("select 1 from runs where pipeline_name = 'materialize_release'")
    shown = {key: call("/releases/version?name=tiny@9.0.0")[key] for key in ("name", "digest")}
    assert ending(call("/releases/approve", shown)) == "tiny@9.0.0 is approved by robin."


@pytest.mark.slow
def test_a_file_that_is_sent_through_the_proxy_is_ingested_in_the_senders_name(site, tmp_path):
    def call(method, path, **options):
        address = f"{site.url('pages')}/api{path}"
        answer = site.browser("sam").request(method, address, headers={"X-Egodata-User": "sam"}, **options)
        assert answer.ok, answer.text
        return answer.json()

    site.start(*(name for name in ("pages", "daemon", "worker-1") if name not in site.processes))
    data = make.video(tmp_path / "sent.mp4", first=9000).read_bytes()
    upload = call("POST", "/uploads", json={"files": [{"path": "sent.mp4", "size_bytes": len(data)}]})["id"]
    call("PUT", "/uploads/file", params={"upload": upload, "path": "sent.mp4"}, data=data)
    call("POST", "/intake/ingest", json={"upload": upload, "answers": {"program": "tiny"}})

    assert site.wait_for(lambda: call("GET", "/jobs")[0]["message"], "the ingest", 5) == "Ingested 1 capture."
    assert call("GET", "/jobs")[0]["result"]["episodes"] == 1
    assert call("GET", "/intake")["open"] == []


def test_each_role_is_refused_what_it_does_not_need(site):
    def may(role, action, key, **more):
        try:
            getattr(site.s3(role), action)(Bucket=BUCKET, Key=f"lake/{key}", **more)
        except botocore.exceptions.ClientError as error:
            assert error.response["Error"]["Code"] == "AccessDenied"
            return False
        return True

    assert may("uploader", "put_object", "inbox/uploader/.probe", Body=b"x")
    assert may("admin", "put_object", "inbox/another/.probe", Body=b"x")
    assert not may("uploader", "put_object", "inbox/another/.probe", Body=b"y")
    assert may("pipeline", "put_object", "raw/probe", Body=b"x")
    assert not may("uploader", "get_object", "inbox/uploader/.probe")
    assert not may("uploader", "put_object", "raw/other", Body=b"x")
    assert not may("pipeline", "put_object", "inbox/.other", Body=b"x")
    source = {"Bucket": BUCKET, "Key": "lake/inbox/another/.probe"}
    assert may("pipeline", "copy_object", "taken/another/.probe", CopySource=source)
    assert may("pipeline", "delete_object", "inbox/another/.probe")
    assert not may("pipeline", "delete_object", "taken/another/.probe")
    assert not may("pipeline", "delete_object", "raw/probe")
    assert may("erasure", "delete_object", "raw/probe")


def compose(file, **settings):
    command = [program("docker-compose"), "--env-file", DEPLOY / "example.env", "--file", DEPLOY / file]
    environment = {"PATH": os.environ["PATH"], **settings}
    return subprocess.run(
        [*command, "--profile", "cli", "config", "--format", "json"], env=environment, capture_output=True, text=True
    )


def test_compose_takes_both_files_and_wants_its_secrets(site):
    secrets = dict.fromkeys(("POSTGRES_PASSWORD", "REDIS_PASSWORD", "EGODATA_USERS", "EGODATA_RELEASE_MANAGERS"), "x")
    control, worker = (
        json.loads(compose(each, **secrets).stdout)["services"] for each in ("compose.yaml", "worker.yaml")
    )

    assert "is missing a value" in compose("compose.yaml").stderr
    given = {name for name, value in worker["worker"]["environment"].items() if value and name.startswith("EGODATA_")}
    assert given | {"EGODATA_HOME"} == {name for name in site.environment() if name.startswith("EGODATA_")}
    reachable = {name for name, each in control.items() for port in each.get("ports", ()) if "host_ip" not in port}
    assert reachable == {"loopback"}  # where only the proxy listens beyond 127.0.0.1
    assert [name for name, each in control.items() if "secrets" in each] == ["eraser"]
    assert [name for name, each in control.items() if "HF_TOKEN" in each.get("environment", ())] == ["pages"]
    assert control["pages"]["environment"]["EGODATA_RELEASE_MANAGERS"] == "x"
    assert "DAC_OVERRIDE" in control["proxy"]["cap_add"]  # or root cannot read a key that is another user's alone


@pytest.mark.parametrize("token", ["temporary", ""])
def test_a_session_token_reaches_boto3_and_an_empty_one_is_none(token):
    settings = dict.fromkeys(("POSTGRES_PASSWORD", "REDIS_PASSWORD", "AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"), "x")
    services = json.loads(compose("worker.yaml", **settings, AWS_SESSION_TOKEN=token).stdout)["services"]

    credentials = botocore.credentials.EnvProvider(services["worker"]["environment"]).load()

    assert credentials.token == (token or None)
