"""Who may decide on a version in a deployment: through the real proxy, in Dagster, and by a command."""

from contextlib import ExitStack
from urllib.parse import urlsplit

import dagster as dg
import pytest
from playwright.sync_api import expect

from benchmarks.chaos.topology import USERS, Topology
from egodata_assets.core.errors import EgodataError
from egodata_assets.definitions import defs
from egodata_assets.defs.ingest_jobs import run_here
from egodata_assets.defs.launchpad import locate
from egodata_assets.operations import releases
from egodata_assets.operations.training_runs import import_run
from egodata_assets.release import versions
from egodata_assets.release.versions import ReleaseName
from egodata_assets_tests import prerequisites
from egodata_assets_tests.reports import conftest as sessions
from egodata_assets_tests.web.serving import served

played = sessions.played
NAME = ReleaseName("game", "1.0.0")


@pytest.fixture
def shown(platform, played, proven):
    platform.ingest(played("a"))
    return {"name": str(NAME), "digest": proven("1.0.0", "game").result.plan.digest}


def test_through_the_proxy_only_a_release_manager_decides(shown, lake, new_page, tmp_path, monkeypatch):
    def open_as(user):
        page = new_page(http_credentials={"username": user, "password": USERS[user]}, ignore_https_errors=True)
        page.goto(f"{site.url('pages')}/releases/{NAME}")
        expect(page.get_by_role("banner").get_by_role("button", name=user)).to_be_visible()
        return page

    def post(user, action, body=(), **headers):
        url = f"{site.url('review')}/api/releases/{action}"
        return site.browser(user).post(url, json=shown | dict(body), headers={"X-Egodata-User": user} | headers)

    prerequisites.server("caddy")
    with served(None, behind_proxy=True) as app, ExitStack() as cleanup:
        site = Topology(tmp_path / "site", cleanup, {}, seed=0)
        site.ports["pages"] = urlsplit(app.url).port
        site.start("proxy")
        assert "EGODATA_RELEASE_MANAGERS" in post("robin", "approve").json()["error"]
        monkeypatch.setenv("EGODATA_RELEASE_MANAGERS", "lee, robin")

        sam = open_as("sam")
        expect(sam.get_by_text("sam is not one. Ask one of: lee, robin.")).to_be_visible()
        expect(sam.get_by_role("button", name="Approve")).to_be_disabled()
        refused = [post("sam", action) for action in ("approve", "reject", "recall", "latest")]
        refused.append(post("sam", "publish", {"destination": str(tmp_path / "copy")}))
        refused.append(post("sam", "approve", **{"X-Forwarded-User": "robin"}))
        refused.append(post("robin", "approve", Origin=site.url("ui")))
        assert {answer.status_code for answer in refused} == {403}
        assert post("sam", "approve", **{"X-Egodata-User": "robin"}).status_code == 409
        assert versions.load(lake, NAME).state == "candidate"

        robin = open_as("robin")
        robin.get_by_role("button", name="Approve").click()
        robin.get_by_role("dialog").get_by_role("button", name="Approve").click()
        expect(robin.get_by_role("region", name="History")).to_contain_text("Approved by robin")
        assert "own disk" in post("robin", "publish", {"destination": str(tmp_path / "copy")}).json()["error"]

    assert versions.load(lake, NAME).approval.by == "robin"


def test_a_deployments_dagster_takes_no_decision_and_its_commands_only_a_managers(shown, lake, monkeypatch, tmp_path):
    monkeypatch.setenv("EGODATA_REDIS_URL", "redis://127.0.0.1")
    monkeypatch.setenv("EGODATA_RELEASE_MANAGERS", 'robin "Lee Park"')
    typed = {"program": "game", "version": "1.0.0", "by": "robin"}
    launches = {
        "approve_release": {"approve_version": typed},
        "reject_release": {"reject_version": typed | {"why": "No"}},
        "recall_release": {"recall_version": typed | {"why": "No"}},
        "point_latest": {"move_latest": typed | {"why": "No"}},
        "publish_release": {"publish_version": typed | {"destination": str(tmp_path / "copy")}},
        "materialize_approval": {"releases": {"by": "robin"}},
    }

    for job, ops in launches.items():
        partitions = [str(NAME)] * (job == "materialize_approval")
        with pytest.raises(EgodataError, match="Dagster does not know who you are"):
            run_here(defs.resolve_job_def(job), dg.DagsterInstance.ephemeral(), partitions, ops)
    with pytest.raises(EgodataError, match="Lee is not one"):
        releases.approve(lake, NAME, "Lee", lambda _: None)

    assert versions.load(lake, NAME).state == "candidate"
    assert releases.approve(lake, NAME, "Lee Park", lambda _: None).by == "Lee Park"


def test_a_deployments_jobs_read_only_the_files_that_are_meant_for_them(lake, monkeypatch, tmp_path):
    monkeypatch.setenv("EGODATA_REDIS_URL", "redis://127.0.0.1")
    monkeypatch.setenv("EGODATA_INGEST_FROM", "s3://vendor/drops")
    inbox = lake.store.url("inbox")
    for allowed in (f"{inbox}/sheet.csv", "s3://vendor/drops/sheet.csv"):
        assert locate(allowed) == allowed
    for other in ("sheet.csv", str(tmp_path / "a.csv"), f"{inbox}/../a.csv", "s3://vendor/drops-2/a.csv"):
        with pytest.raises(EgodataError, match="reads only files under"):
            locate(other)

    (run := tmp_path / "run.yaml").write_text(f"release: game@1.0.0\ntrials: {tmp_path}/trials.csv\n")
    with pytest.raises(EgodataError, match="reads only files under"):
        import_run(lake, str(run), None, "Sam", check=locate)
