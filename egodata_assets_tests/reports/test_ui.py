"""Dagster's own buttons, pressed in Chromium, on one `egodata ui` with its daemon."""

import signal
import socket
import sys
from contextlib import suppress
from dataclasses import dataclass

import dagster as dg
import pytest
import yaml

from egodata_assets.defs.instance import CODE_LOCATION, open_instance
from egodata_assets.defs.partitions import captures_in, release_versions
from egodata_assets.release import versions
from egodata_assets_tests import factories as make
from egodata_assets_tests.privacy.lakes import contents_of
from egodata_assets_tests.servers import free_ports, running, wait_for

VERSION = {"program": "game", "version": "1.0.0"}
TIMEOUT_S = 400


def answers(port):
    with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
        return True


@dataclass
class Ui:
    page: object
    instance: dg.DagsterInstance
    port: int

    @property
    def url(self):
        return f"http://127.0.0.1:{self.port}"

    def open(self, path):
        self.page.goto(self.url + path)

    def press(self, button, exact=False):
        self.page.get_by_role("button", name=button, exact=exact).first.click()

    def start(self, button):
        """Press a button that launches a run. Gives the run's id, and leaves the page, which would keep polling."""
        with self.page.expect_response(
            lambda answer: "mutation Launch" in (answer.request.post_data or "")
        ) as launched:
            self.press(button)
        (result,) = launched.value.json()["data"].values()
        self.page.goto("about:blank")
        return result.get("backfillId") or result["run"]["id"]

    def stop_sensor(self, name):
        self.open(f"/locations/{CODE_LOCATION}/sensors/{name}")
        with self.page.expect_response(lambda answer: "mutation Stop" in (answer.request.post_data or "")):
            self.page.locator("label:has(input[type=checkbox]:checked:enabled)").first.click()

    def open_launchpad(self, job):
        self.open(f"/locations/{CODE_LOCATION}/jobs/{job}/playground")
        editor = self.page.locator(".CodeMirror", has_text="config:").first
        form = yaml.safe_load(editor.evaluate("editor => editor.CodeMirror.getValue()"))
        return editor, form, next(iter(form["ops"].values()))["config"]

    def launch(self, job, **values):
        """Fill in blanks that the job's Launchpad opens with."""
        editor, form, blanks = self.open_launchpad(job)
        assert values.keys() <= blanks.keys()
        blanks |= values
        editor.evaluate("(editor, text) => editor.CodeMirror.setValue(text)", yaml.safe_dump(form))
        self.page.get_by_text("No errors").wait_for()
        return self.start("Launch Run")

    def succeeds(self, *run_ids):
        for run_id in run_ids:
            wait_for(lambda run_id=run_id: self.instance.get_run_by_id(run_id).is_finished, TIMEOUT_S, "a run")
            errors = [event.message for event in self.instance.all_logs(run_id) if event.level >= 40]
            assert self.instance.get_run_by_id(run_id).is_success, errors

    def shown(self, asset, partition=None):
        only = dg.AssetRecordsFilter(dg.AssetKey(asset), partition and [partition])
        records = self.instance.fetch_materializations(only, limit=1).records
        return {key: each.value for key, each in records[0].asset_materialization.metadata.items()} if records else {}

    def colour(self, asset, version):
        status = self.instance.get_status_by_partition(dg.AssetKey(asset), [version], release_versions)[version]
        return {"MATERIALIZED": "green", "FAILED": "red"}.get(status and status.value)

    def checks(self, run_id):
        events = self.instance.all_logs(run_id, of_type=dg.DagsterEventType.ASSET_CHECK_EVALUATION)
        return {check.partition: check.passed for check in (e.dagster_event.event_specific_data for e in events)}


def find_why_a_capture_is_held(ui):
    ui.open("/assets/catalog")
    held = ui.page.locator("tr tr", has_text="repeat").filter(has_text="ticks").inner_text()
    assert held.split()[:2] == ["c", "repeat"]
    assert "no action on 5 ticks: 6122 to 6126" in held
    assert "the job `amend_captures`" in held
    assert "`egodata " not in held

    ui.page.goto(ui.page.locator("a[href$=held]").first.get_attribute("href"))
    card = ui.page.get_by_role("article")
    assert card.locator("img").first.evaluate("picture => picture.decode().then(() => picture.naturalWidth)") > 100
    card.get_by_role("link", name="c", exact=True).click()
    ui.page.get_by_role("region", name="Player").get_by_role("figure").first.wait_for()
    assert ui.page.get_by_role("link", name="Dagster").first.get_attribute("href").startswith(ui.url)


def find_the_upload_that_has_no_manifest(ui):
    wait_for(lambda: ui.shown("inbox"), TIMEOUT_S, "the inbox sensor")
    ui.open("/assets/inbox")
    ui.page.get_by_text("its manifest has not arrived").first.wait_for()
    ui.page.goto(ui.page.locator("a[href$='/inbox'][href^=http]").first.get_attribute("href"))
    assert "monday" in ui.page.locator("table").inner_text()


def materialize_all_captures(ui):
    ui.open(f"/locations/{CODE_LOCATION}/asset-groups/captures")
    ui.press("Materialize all")
    ui.press("All", exact=True)
    return ui.start("Launch")


def repeat_a_commands_run_and_execute_a_check(ui, command_run):
    ui.open(f"/runs/{command_run}")
    repeated = ui.start("Re-execute all")
    ui.open("/assets/timelines?view=checks")
    checked = ui.start("Execute all")
    ui.succeeds(repeated, checked)
    # Neither run has a partition, so each also sums up its captures.
    assert ui.checks(repeated).keys() == ui.checks(checked).keys() == {"a", "b", "c", None}


def build_and_approve(ui):
    built = ui.launch("build_release", **VERSION)
    guideline = ui.launch("apply_guideline", file="guideline.yaml", by="Lee")  # beside where the UI was started
    assert ui.open_launchpad("amend_captures")[2] == {"capture": "", "set": {}, "by": "", "why": ""}
    ui.page.goto("about:blank")
    ui.succeeds(built, guideline)
    assert not ui.instance.get_runs(dg.RunsFilter(job_name="materialize_release"))
    ui.succeeds(ui.launch("approve_release", **VERSION, by="Robin"))
    wait_for(lambda: ui.shown("latest").get("game") == "1.0.0", TIMEOUT_S, "`latest` to show")
    assert (ui.colour("releases", "game@1.0.0"), ui.shown("releases", "game@1.0.0")["latest"]) == ("green", True)
    wait_for(lambda: ui.colour("releases", "game@0.9.0") == "red", TIMEOUT_S, "the rejection to show")


def upload_a_damaged_revision(ui, folder):
    assert ui.shown("episodes", "b")["disposition"] == "accept"
    make.with_manifest(folder, id="b", program="game", rights="all")
    wait_for(lambda: ui.shown("episodes", "b")["disposition"] != "accept", TIMEOUT_S, "the revision to be held")
    assert ui.shown("episodes", "b")["dagster/row_count"] == 0


def materialize_the_approved_exports_and_withdraw_a_right(ui):
    ui.open("/assets/exports?view=partitions&partition=game@1.0.0")
    ui.press("Materialize")
    exported = ui.start("Launch 1 run")
    ui.succeeds(exported, ui.launch("withdraw_rights", contributor="a", rights="all", by="Robin", why="Ticket 7"))
    assert ui.colour("exports", "game@1.0.0") == "green"
    wait_for(lambda: ui.colour("releases", "game@1.0.0") == "red", TIMEOUT_S, "the recall to show")
    assert ui.shown("latest")["game"] == "1.0.0 (recalled)"


@pytest.mark.slow
def test_each_button_does_what_a_dagster_user_expects(
    played, proven, egodata, lake, home, request, tmp_path, monkeypatch
):
    port, pages_port = free_ports(2)
    monkeypatch.setenv("EGODATA_PAGES_URL", f"http://127.0.0.1:{pages_port}")
    sessions = played("a", contributor="Mara Lopez"), played("b"), played("c", gap=range(20, 25))
    egodata("ingest", *sessions, "--allow", "all")
    proven("0.9.0", "game"), proven("1.0.0", "game")
    egodata("release", "reject", "game", "0.9.0", "--by", "Robin", "--why", "Too dark")
    make.truncate(make.video(home / "lake/inbox/monday/take.mp4"))
    (tmp_path / "guideline.yaml").write_text("program: game\nversion: 1\n")
    command, asked = [sys.executable, "-m", "egodata_assets.cli.main", "ui", "--port", str(port)], []
    browser = request.getfixturevalue("page").context.browser  # only now: its event loop would be in Dagster's way
    # The fixture's own page fails on any script error, and Dagster's pages throw one when they are left.
    page = browser.new_page(viewport={"width": 1400, "height": 900})
    page.set_default_timeout(90_000)
    page.on("request", lambda each: asked.append(each.url))

    with open_instance() as instance, running(command, tmp_path / "ui.log", stop=signal.SIGINT, cwd=tmp_path):
        (command_run,) = instance.get_run_ids(dg.RunsFilter(job_name="process_capture"))
        ui = Ui(page, instance, port)
        wait_for(lambda: answers(port), TIMEOUT_S, "the UI")
        ui.stop_sensor("catalog_sensor")  # its runs would only make this test dearer
        backfill = materialize_all_captures(ui)
        find_why_a_capture_is_held(ui)
        find_the_upload_that_has_no_manifest(ui)
        repeat_a_commands_run_and_execute_a_check(ui, command_run)
        build_and_approve(ui)
        wait_for(lambda: instance.get_backfill(backfill).status.value != "REQUESTED", TIMEOUT_S, "the backfill")
        upload_a_damaged_revision(ui, home / "lake/inbox/monday")
        materialize_the_approved_exports_and_withdraw_a_right(ui)

        backfill_runs = instance.get_runs(dg.RunsFilter(tags={"dagster/backfill": backfill}))
        assert (len(backfill_runs), captures_in(instance, backfill_runs)) == (1, {"a", "b", "c"})
        assert instance.get_backfill(backfill).status.value == "COMPLETED_SUCCESS"
        red = instance.get_runs(dg.RunsFilter(statuses=[dg.DagsterRunStatus.FAILURE]))
        assert [run.job_name for run in red] == ["materialize_approval"] * 2

    release = versions.load(lake, versions.ReleaseName(**VERSION))
    assert (release.approval.by, release.state) == ("Robin", "recalled")
    assert not [path for path, data in contents_of(home / "dagster").items() if b"Mara Lopez" in data]
    assert [url for url in asked if not url.startswith(("http://127.0.0.1:", "data:", "blob:", "about:"))] == []
    wait_for(lambda: not answers(pages_port), 30, "the pages to stop with the UI")
