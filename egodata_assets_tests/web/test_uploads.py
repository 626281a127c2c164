"""Files that are sent from a browser, and addresses that are typed into it."""

import errno
import shutil
import socket
import subprocess
import sys
from pathlib import Path
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect

from egodata_assets.capture import ledger
from egodata_assets.capture.ingest import custody
from egodata_assets.core.errors import EgodataError
from egodata_assets.core.lake import open_lake
from egodata_assets.operations.ingest import Ingestion, overrides_for
from egodata_assets.operations.uploads import addresses, staging
from egodata_assets.operations.uploads.staging import SentFile, staging_for
from egodata_assets.web.jobs import Job
from egodata_assets_tests import factories as make
from egodata_assets_tests.hub.server import local_hub
from egodata_assets_tests.servers import wait_for
from egodata_assets_tests.web.serving import RunnerWithoutDagster, served

DROP = """files => {
    const dataTransfer = new DataTransfer();
    for (const [name, bytes] of files) dataTransfer.items.add(new File([new Uint8Array(bytes)], name));
    dispatchEvent(new DragEvent("drop", {dataTransfer, cancelable: true}));
}"""


def announce(app, sizes, upload=None, status=200):
    files = [{"path": path, "size_bytes": size} for path, size in sizes.items()]
    return app.post("/uploads", {"upload": upload, "files": files}, status)


def put(app, upload, path, data, status=200):
    return app.request("PUT", "/uploads/file", status, params={"upload": upload, "path": path}, data=data).json()


def send(app, *paths):
    """Upload files and folders as a browser does, and return the upload's id."""
    files = {
        file.relative_to(path.parent).as_posix(): file.read_bytes()
        for path in paths
        for file in (path, *path.rglob("*"))
        if file.is_file()
    }
    upload = announce(app, {name: len(data) for name, data in files.items()})["id"]
    for name, data in files.items():
        put(app, upload, name, data)
    return upload


def ingest(app, upload, state="done", **answers):
    return app.finish(app.post("/intake/ingest", {"upload": upload, "answers": answers}), state)


def staged(home):
    return [path for path in home.rglob("uploads/**/*") if path.is_file()]


def captures_in(lake):
    return {capture: custody.load(lake, capture) for capture in lake.store.folders(ledger.revisions("").rstrip("/"))}


@pytest.fixture
def unjudged(monkeypatch):
    monkeypatch.setattr(RunnerWithoutDagster, "process", lambda *_, **__: None)


def test_dropped_files_reach_an_s3_lake_with_their_sheet_and_labels_and_play(
    bucket, platform, home, tmp_path, monkeypatch, page
):
    monkeypatch.setenv("EGODATA_LAKE", bucket.url("lake"))
    platform.program("ego", privacy={"redact": []}, export={"width": 128, "height": 96})
    files = {
        "take.mp4": make.video(tmp_path / "take.mp4").read_bytes(),
        "forms.csv": b"Clip name,Worker ID,publish\ntake.mp4,c-014,no\n",
        "take.csv": b"start_s,end_s,text\n0.1,0.5,opens the box\n",
        "notes.pdf": b"%PDF",
    }
    program = (home / "programs/ego.yaml").read_bytes()
    page.route("**/uploads/file?*take.mp4", lambda route: route.abort(), times=1)

    with served() as app, open_lake() as lake:
        page.goto(f"{app.url}/intake")
        expect(page.get_by_text("Drop recordings here")).to_be_visible()
        page.evaluate(DROP, [[name, list(data)] for name, data in files.items()])
        expect(page.get_by_role("alert")).to_contain_text("“take.mp4” was not sent")
        expect(page.get_by_role("button", name="Ingest")).to_be_disabled()
        page.get_by_role("button", name="Retry").click()
        expect(page.get_by_role("region", name="What was found")).to_contain_text("video · 128×96 · 1.0 s")
        expect(page.get_by_text("1 file will not be read")).to_be_visible()
        expect(page.get_by_role("group", name="Rights").get_by_role("checkbox", checked=True)).to_have_count(0)
        page.get_by_label("Clip name").select_option("file")
        page.get_by_label("Worker ID").select_option("contributor")
        expect(page.get_by_text("1 row with a no")).to_be_visible()
        page.get_by_role("button", name="Tick those needed").click()
        page.get_by_role("checkbox", name="Publish").check()
        page.get_by_role("textbox", name="Task").fill("Open the box")
        page.get_by_role("button", name="Ingest 1 recording").click()
        expect(page.get_by_role("region", name="Done")).to_contain_text("Ingested 1 capture. Added 1 label.")
        page.get_by_role("link", name="See the episode").click()
        page.locator("a[href^='/captures/']").first.hover()
        page.wait_for_function("() => [...document.querySelectorAll('video')].some(video => video.currentTime > 0)")

        ((capture, upload),) = captures_in(lake).items()
        state = ledger.current_state(lake, capture)[1]
        assert (upload.revision.by, state.manifest.contributor) == ("Ada", "c-014")
        assert [episode.task for episode in state.episodes] == ["Open the box"]
        assert state.eligibility.held == ("record", "annotate", "deliver", "retain")
        assert (staged(home), lake.store.list("inbox")) == ([], [])
    assert (home / "programs/ego.yaml").read_bytes() == program


def test_an_upload_gives_the_captures_that_the_command_gives(samples, lake, tmp_path, unjudged):
    folder = make.capture_folder(tmp_path / "café 1", {"task": "Pour"})
    sources = [samples / "robot/lerobot_v21_partial", folder, make.video(tmp_path / "Lone.mp4", first=40)]
    with open_lake(str(tmp_path / "other")) as other:
        ingestion = Ingestion(other, "Ada", Job("", "Ada"))
        ingestion.copy(ingestion.find(list(map(str, sources)), overrides_for({})))
        expected = {capture: (got.plain_keys, got.revision.files) for capture, got in captures_in(other).items()}

    with served() as app:
        found = app.post("/intake/preview", {"upload": (upload := send(app, *sources))})
        ingest(app, upload)
        again = ingest(app, send(app, *sources))

    assert [(dataset["name"], dataset["episodes"]) for dataset in found["datasets"]] == [("lerobot_v21_partial", 2)]
    assert found["fitting_programs"] == {"teleop": 2, "ego": 2}
    assert {capture: (got.plain_keys, got.revision.files) for capture, got in captures_in(lake).items()} == expected
    assert again["message"] == "The lake had 4 captures already."
    assert not [got.revision.source for got in captures_in(lake).values() if str(tmp_path) in got.revision.source]


def test_one_file_replaces_its_counterpart_and_a_lone_sheet_corrects_the_lake(platform, lake, tmp_path, unjudged):
    platform.receive(make.capture_folder(tmp_path / "take", {"id": "kitchen", "task": "Pour"}))
    (sheet := tmp_path / "late.csv").write_text("id,session\nkitchen,s-2\n")

    with served() as app:
        order = {"upload": send(app, make.video(tmp_path / "better.mp4", 40)), "replaces_files": True}
        app.finish(app.post("/intake/ingest", order | {"answers": {"replaces": "kitchen"}}))
        ingest(app, upload := send(app, sheet), "failed", sheet="late.csv")  # it has no reason, and stays
        ingest(app, upload, sheet="late.csv", why="The forms came in")

    (got,) = captures_in(lake).values()
    assert (got.id, got.number, got.manifest.task, got.manifest.session) == ("kitchen", 2, "Pour", "s-2")


def test_names_and_sizes_that_cannot_be_taken_are_refused_before_a_byte_is_sent(home, monkeypatch):
    monkeypatch.setattr(staging, "MOST_FILES", 3)
    with served() as app:
        upload = announce(app, {"a/b.mp4": 1})["id"]
        for path in ("../x", "a/../../x", "/x", "a//x", "./x", "", "x\0", "é" * 128, "a", "a/b.mp4/x"):
            announce(app, {path: 1}, upload, 400)
            put(app, upload, path, b"x", 400)

        assert "another file named a/b.mp4" in announce(app, {"a/b.mp4": 2}, upload, 400)["error"]
        assert "at most 3 files" in announce(app, dict.fromkeys("xyz", 1), upload, 400)["error"]
        assert "has room for" in announce(app, {"x": shutil.disk_usage(home).free}, upload, 409)["error"]
        assert "not announced with this size" in put(app, upload, "a/b.mp4", b"xx", 400)["error"]
        app.post("/uploads/remove", {"upload": upload, "path": ".."})
        assert (announce(app, {}, upload)["missing"], staged(home)) == (["a/b.mp4"], [])


def test_a_file_that_broke_off_is_not_kept_and_its_upload_is_not_ingested(home, lake):
    with served() as app:
        upload = announce(app, {"a.mp4": 2**22})["id"]
        with socket.create_connection(("127.0.0.1", urlsplit(app.url).port)) as connection:
            head = f"PUT /api/uploads/file?upload={upload}&path=a.mp4 HTTP/1.1\r\nHost: 127.0.0.1\r\n"
            connection.sendall(f"{head}X-Egodata-User: Ada\r\nContent-Length: {2**22}\r\n\r\n".encode() + bytes(2**21))
            wait_for(lambda: sum(path.stat().st_size for path in staged(home)), 60, "bytes on disk before the end")
        wait_for(lambda: not staged(home), 60, "the part to go")

        assert "a.mp4 has not arrived" in app.post("/intake/ingest", {"upload": upload}, 409)["error"]
    assert not captures_in(lake)


def test_a_full_disk_says_so(home, monkeypatch):
    def fail(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    with served() as app:
        upload = announce(app, {"a.mp4": 1})["id"]
        monkeypatch.setattr(Path, "hardlink_to", fail)

        assert "is full" in put(app, upload, "a.mp4", b"x", 507)["error"]
        assert not staged(home)


@pytest.mark.parametrize("ending", ["an hour", "erased"])
def test_an_upload_that_waits_is_deleted_when_it_is_abandoned_or_something_is_erased(lake, home, ending):
    with staging_for(lake) as area:
        upload = area.announce(None, [SentFile(path="a.mp4", size_bytes=1)], "Ada")
        with area.receiving(upload, "a.mp4", 1) as file:
            file.write(b"x")
        area.sweep()
        assert len(staged(home)) == 1
        if ending == "erased":
            lake.create(lake.tombstone_key("0" * 64), b"")
        else:
            upload.used_s -= 3601
        area.sweep()

        assert not staged(home)
        with pytest.raises(EgodataError, match=ending):
            area.get(upload.id, "Ada")


def test_no_upload_outlives_a_server_that_is_killed(home):
    script = """import os
from egodata_assets.core.lake import open_lake
from egodata_assets.operations.uploads.staging import staging_for
with open_lake() as lake, staging_for(lake) as area:
    (area.announce(None, [], "Ada").folder / "a.mp4").write_bytes(b"x")
    os.kill(os.getpid(), 9)"""

    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == -9
    wait_for(lambda: not staged(home), 60, "the upload to go")


def test_a_signed_in_user_has_only_their_own_uploads_and_reads_no_file_of_the_servers(tmp_path, lake):
    (program := tmp_path / "mine.yaml").write_text("extends: ego\n")
    take = make.video(tmp_path / "take.mp4")
    with served(None, behind_proxy=True) as app:

        def post(user, path, body, status):
            headers = {"X-Forwarded-User": user, "X-Egodata-User": user}
            return app.request("POST", path, status, headers, json=body).json()

        upload = post("Ada", "/uploads", {"files": [{"path": "a.mp4", "size_bytes": 1}]}, 200)["id"]
        post("Bo", "/uploads/remove", {"upload": upload}, 409)
        for path in ("/intake/preview", "/intake/ingest"):
            assert "begins with s3://" in post("Ada", path, {"address": str(take)}, 400)["error"]
        refusal = post("Ada", "/intake/ingest", {"upload": upload, "answers": {"program": str(program)}}, 409)

    assert "There is no program" in refusal["error"]


@pytest.mark.parametrize(
    ("address", "is_read"),
    [
        ("s3://vendor/drops/monday", True),
        ("s3://vendor/drops-2", False),
        ("s3://vendor/drops/../private", False),
        ("s3://ours/lake/inbox/monday", True),
        ("s3://ours/lake/raw/objects", False),
        ("s3://ours/lake/inbox/../raw", False),
        ("s3://ours/", False),
        ("s3://other/x", False),
    ],
)
def test_a_deployment_reads_only_the_prefixes_that_it_lists_and_never_the_lake(monkeypatch, address, is_read):
    monkeypatch.setenv("EGODATA_INGEST_FROM", "s3://vendor/drops/, s3://ours")
    if is_read:
        assert addresses.checked(address, "s3://ours/lake", is_deployed=True) == address
    else:
        with pytest.raises(EgodataError):
            addresses.checked(address, "s3://ours/lake", is_deployed=True)


def test_a_deployment_lends_its_hub_login_only_for_listed_datasets(samples, lake, monkeypatch, unjudged):
    with local_hub() as hub, served() as app:
        hub.add("lab/open", samples / "robot/lerobot_v21_partial", license="cc-by-nc-4.0")
        hub.create("lab/secret", is_private=True)
        with pytest.raises(EgodataError, match="no public dataset"):
            addresses.checked("hf://datasets/lab/secret", "s3://ours/lake", is_deployed=True)
        assert addresses.checked("hf://datasets/lab/open", "s3://ours/lake", is_deployed=True)
        monkeypatch.setenv("EGODATA_INGEST_FROM", "hf://datasets/lab")
        assert addresses.checked("hf://datasets/lab/secret", "s3://ours/lake", is_deployed=True)

        origin = {"address": "hf://datasets/lab/open", "episodes": "30:"}
        (dataset,) = app.post("/intake/preview", origin)["datasets"]
        app.finish(app.post("/intake/ingest", origin))

    assert (dataset["episodes"], dataset["withheld"]) == (1, ["commercial_train"])
    assert [got.plain_keys["dataset"] for got in captures_in(lake).values()] == ["lab/open"]
