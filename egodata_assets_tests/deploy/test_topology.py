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
from egodata_assets_tests import prerequisites


@pytest.fixture(scope="module", autouse=True)
def installed_servers():
    for name in ("weed", "postgres", "redis-server", "caddy", "docker-compose"):
        prerequisites.server(name)


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    with topology(tmp_path_factory.mktemp("site"), captures.PROGRAMS) as started:
        started.start("code", "ui", "proxy")
        yield started


@pytest.mark.slow
def test_a_short_fault_run_gives_each_capture_one_verdict_and_loses_nothing(site):
    run = FaultRun(site, 6, seed=0)
    run.through(faults.EACH_ONCE)
    assert len(+run.injected) == len(faults.EACH_ONCE) + len(network.FAULTS) + 1, run.injected


def test_the_proxy_lets_in_only_who_signs_in_and_from_no_other_site(site):
    def status(browser, ui, **headers):
        return browser.get(f"{site.url(ui)}/server_info", headers=headers).status_code

    mistaken = site.browser("robin")
    mistaken.auth = ("robin", "second-password")
    for ui in ("ui", "review", "pages"):
        assert [status(site.browser(), ui), status(mistaken, ui)] == [401, 401]
        assert status(site.browser("sam"), ui, Origin="https://elsewhere.example") == 403
    assert status(site.browser("sam"), "ui", Origin=site.url("ui")) == 200


def test_the_app_knows_a_person_by_the_name_that_they_signed_in_with(site):
    site.start("pages")
    answer = site.browser("sam").get(f"{site.url('review')}/queue", headers={"X-Forwarded-User": "robin"})
    assert (answer.json()["by"], requests.get(f"http://127.0.0.1:{site.ports['review']}").status_code) == ("sam", 401)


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
    assert not may("pipeline", "delete_object", "raw/probe")
    assert may("erasure", "delete_object", "raw/probe")


def compose(file, **settings):
    command = [program("docker-compose"), "--env-file", DEPLOY / "example.env", "--file", DEPLOY / file]
    environment = {"PATH": os.environ["PATH"], **settings}
    return subprocess.run(
        [*command, "--profile", "cli", "config", "--format", "json"], env=environment, capture_output=True, text=True
    )


def test_compose_takes_both_files_and_wants_its_secrets(site):
    secrets = dict.fromkeys(("POSTGRES_PASSWORD", "REDIS_PASSWORD", "EGODATA_USERS"), "x")
    control, worker = (
        json.loads(compose(each, **secrets).stdout)["services"] for each in ("compose.yaml", "worker.yaml")
    )

    assert "is missing a value" in compose("compose.yaml").stderr
    given = {name for name, value in worker["worker"]["environment"].items() if value and name.startswith("EGODATA_")}
    assert given | {"EGODATA_HOME"} == {name for name in site.environment() if name.startswith("EGODATA_")}
    reachable = {name for name, each in control.items() for port in each.get("ports", ()) if "host_ip" not in port}
    assert reachable == {"loopback"}  # where only the proxy listens beyond 127.0.0.1
    assert [name for name, each in control.items() if "secrets" in each] == ["eraser"]
    assert "DAC_OVERRIDE" in control["proxy"]["cap_add"]  # or root cannot read a key that is another user's alone


@pytest.mark.parametrize("token", ["temporary", ""])
def test_a_session_token_reaches_boto3_and_an_empty_one_is_none(token):
    settings = dict.fromkeys(("POSTGRES_PASSWORD", "REDIS_PASSWORD", "AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"), "x")
    services = json.loads(compose("worker.yaml", **settings, AWS_SESSION_TOKEN=token).stdout)["services"]

    credentials = botocore.credentials.EnvProvider(services["worker"]["environment"]).load()

    assert credentials.token == (token or None)
