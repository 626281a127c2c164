"""What an erasure leaves, found by searching every byte of the home, of the bucket and of Dagster's databases."""

import io
import json
import os
import re
import shutil
import subprocess
import uuid
import zipfile
from contextlib import contextmanager

import dagster as dg
import openpyxl
import psycopg2
import pytest
import yaml

from egodata_assets.capture.ingest import inbox
from egodata_assets.core.mentions import Mentions
from egodata_assets.defs import automation, masking
from egodata_assets.defs.instance import open_instance
from egodata_assets.maintenance.erasure.label_files import RowOwners, without_erased_rows
from egodata_assets.maintenance.erasure.traces import Traces
from egodata_assets.reports import recapture
from egodata_assets_tests import factories as make
from egodata_assets_tests import prerequisites
from egodata_assets_tests.defs.running import age, execute, tick
from egodata_assets_tests.labels.test_archives import zipped
from egodata_assets_tests.privacy.lakes import contents_of, unpacked
from egodata_assets_tests.servers import free_ports, running, wait_for

HERS = rb"(?i)mara|lopez|birthday|insulin|hospital"
ERASE = ("erase", "--why", "Mara Lopez asked", "--yes")
SHARED = "capture,start_s,end_s,text\n{0},0,0.1,takes her insulin\nk2,0,0.1,wipes the table\nk9,0,0.1,not here yet\n"


def hers_in(files):
    """Pictures in Dagster's metadata are base64, which may spell anything."""
    texts = {path: re.sub(rb"[A-Za-z0-9+/]{200,}", b"", path.encode() + b" " + data) for path, data in files.items()}
    return sorted(
        (path, text[max(at.start() - 80, 0) : at.end() + 40])
        for path, text in texts.items()
        if (at := re.search(HERS, text))
    )


def upload(folder, name, number, **keys):
    make.video(folder / f"{name}.mp4", 6, first=1000 * number)
    return make.with_manifest(folder, rights="all", streams={"head": f"{name}.mp4"}, **keys)


def take_the_inbox(instance):
    for request in tick(automation.inbox_sensor, instance).run_requests:
        execute(instance, request.job_name, run_config=request.run_config, tags=request.tags)


@contextmanager
def unmasked(monkeypatch):
    """Runs write to Dagster as those of earlier versions did."""
    with monkeypatch.context() as patch:
        patch.setattr(masking.Mask, "__call__", lambda _, text: text)
        patch.setattr(masking.Mask, "of_names", lambda _, text: text)
        patch.setattr(inbox, "handle_of", lambda name: name)
        yield


def fill(platform, egodata, tmp_path, **keys):
    """She has a take that is held for a cut file, and another person has one that is not. Gives her capture's id."""
    platform.program(privacy={"redact": []})
    folder = platform.home / "lake/inbox"
    hers = upload(folder / "mara-monday", "birthday_party", 1, contributor="Mara Lopez", task="Go to hospital", **keys)
    make.video(hers / "birthday_wrist.mp4", 6)
    manifest = yaml.safe_load((hers / "capture.yaml").read_text())
    manifest["streams"]["wrist"] = {"path": "birthday_wrist.mp4", "sha256": "0" * 64}
    make.with_manifest(hers, **manifest)
    upload(folder / "tuesday", "table", 2, id="k2", contributor="Bo Chen")
    age(folder, 10)
    with open_instance() as instance:
        take_the_inbox(instance)
    (capture,) = {each["id"] for each in egodata("run", "--json").json} - {"k2"}
    egodata("amend", "--where", "contributor=Mara Lopez", "--set", "session=insulin day", "--why", "At the hospital")
    return capture


def others_history():
    with open_instance() as instance:
        runs = instance.fetch_materializations(dg.AssetRecordsFilter(dg.AssetKey("episodes"), ["k2"]), 9).records
        events = [event for run in instance.get_runs() for event in instance.all_logs(run.run_id)]
        assert events and instance.get_latest_materialization_event(dg.AssetKey("catalog"))
        latest = instance.get_latest_materialization_event(dg.AssetKey("raw_captures")).asset_materialization
        return len(runs), latest.partition, instance.get_dynamic_partitions("captures")


@pytest.mark.parametrize("is_by_name", [True, False])
def test_no_byte_of_the_home_is_hers_and_all_of_anothers_stays(platform, egodata, tmp_path, monkeypatch, is_by_name):
    labels = platform.home / "lake/inbox/labels"
    with unmasked(monkeypatch):
        capture = fill(platform, egodata, tmp_path)
        labels.mkdir()
        (labels / "week1.csv").write_text(SHARED.format(capture))
        (labels / "wrong.csv").write_text(f"clip,begin,words\n{capture},0,insulin again\nk2,0,stirs\n")
        (labels / "birthday_party.srt").write_text("no cue, only the hospital")
        age(labels, 10)
        egodata("run", status=1)
        egodata("rights", "withdraw", "--contributor", "Mara Lopez", "all", "--why", "She is in hospital")
        platform.build()
    platform.label("k2", "start_s,end_s,text\n0.1,0.2,thanks Mara Lopez\n")
    (labels / "mara lopez and bo.csv").write_text(SHARED.format(capture).replace("wipes", "dries"))
    runs, _, _ = others_history()
    assert any(path.startswith("dagster/") for path, _ in hers_in(contents_of(platform.home)))

    egodata(*ERASE, *(("--contributor", "mara lopez") if is_by_name else ("--capture", capture)))

    assert hers_in(contents_of(platform.home)) == []
    assert others_history() == (runs, "k2", ["k2"])
    assert (labels / "week1.csv").read_text() == re.sub(r"\{0.*\n", "", SHARED)
    assert (labels / "wrong.csv").read_text() == "clip,begin,words\nk2,0,stirs\n"
    age(labels, 10)
    egodata("run", status=None)
    texts = sorted(re.sub("erased-.*", "", label.text) for label in platform.labels("k2"))
    assert texts == ["dries the table", "thanks ", "wipes the table"]
    egodata("fsck")


def test_dagster_is_told_no_name_file_or_reason_to_begin_with(platform, egodata, tmp_path):
    fill(platform, egodata, tmp_path, id="k1")
    make.video(platform.home / "lake/inbox/lopez-friday/birthday.mp4", 3)
    egodata("release", "build", "ego", "1", "--where", "contributor=Mara Lopez", status=1)
    with open_instance() as instance:
        waiting = tick(automation.inbox_sensor, instance).skip_message
        execute(instance, "refresh_reports")
        logs = repr([instance.all_logs(run.run_id) for run in instance.get_runs()])

    assert hers_in(contents_of(platform.home / "dagster")) == []
    assert waiting == "Waiting for 1 upload: its manifest has not arrived. The `inbox` asset leads to their names."
    assert "k1: quarantine. [video file]: wrong checksum" in logs


def test_the_recapture_list_in_dagster_masks_a_gates_words_and_keeps_every_id(platform, tmp_path, monkeypatch):
    advice = recapture._advice
    monkeypatch.delitem(recapture.GATE_ADVICE, "complete_decoding")  # as for a plug-in's gate
    monkeypatch.setattr(recapture, "_advice", lambda check, _: advice(check, "Mara Lopez stopped early."))
    cut = upload(tmp_path / "cut", "a", 1, id="k1", contributor="Mara Lopez")
    make.truncate(cut / "a.mp4")
    empty = upload(tmp_path / "empty", "b", 2, id="lopez-2", contributor="Bo Chen")
    (empty / "b.mp4").write_bytes(b"")
    platform.ingest(cut)
    platform.ingest(empty)

    events = execute(dg.DagsterInstance.ephemeral(), "refresh_reports").asset_materializations_for_node("report")

    (listed,) = (each.metadata["list"] for each in events if each.asset_key == dg.AssetKey("recapture_list"))
    assert {row.data["capture"]: row.data["what_happened"] for row in listed.records} == {
        "k1": "[contributor] stopped early.",
        "lopez-2": "The file is empty, or is not a recording.",
    }


def test_labels_of_uploads_that_were_never_taken_go_by_whose_those_are(platform, egodata, tmp_path):
    folder = platform.home / "lake/inbox"
    platform.ingest(upload(tmp_path / "k1", "IMG_0001", 1, id="k1", contributor="mara-014"))
    upload(folder / "a", "IMG_0002", 2, id="k7", contributor="mara-014")
    upload(folder / "b", "IMG_0001", 3, contributor="Bo Chen")
    (folder / "labels").mkdir()
    (folder / "labels/all.csv").write_text("capture,text\nk7,insulin\nIMG_0001.mp4,stirs for Mara 014\n")
    (folder / "labels/k1.xls").write_bytes(b"\xd0\xcf\x11\xe0\0insulin")

    egodata(*ERASE[:2], "Request 12", "--yes", "--contributor", "mara-014")

    assert hers_in(contents_of(platform.home)) == []
    assert sorted(contents_of(folder)) == ["b/IMG_0001.mp4", "b/capture.yaml", "labels/all.csv"]
    assert "IMG_0001.mp4,stirs for erased-" in (folder / "labels/all.csv").read_text()


def test_no_version_in_a_bucket_is_hers_and_anothers_stay(home, egodata, bucket, tmp_path, monkeypatch):
    name, client = f"versioned-{uuid.uuid4().hex[:8]}", bucket.client
    client.create_bucket(Bucket=name)
    client.put_bucket_versioning(Bucket=name, VersioningConfiguration={"Status": "Enabled"})
    (tmp_path / "credentials").write_text("[eraser]\naws_access_key_id=test\naws_secret_access_key=test-secret\n")
    monkeypatch.setenv("AWS_SHARED_CREDENTIALS_FILE", str(tmp_path / "credentials"))
    monkeypatch.setenv("EGODATA_ERASURE_PROFILE", "eraser")
    monkeypatch.setenv("EGODATA_LAKE", f"s3://{name}/lake")
    monkeypatch.setenv("EGODATA_LOG_BUCKET", name)

    def put(key, data):
        client.put_object(Bucket=name, Key=key, Body=data)

    def send(place, number, person):
        folder = upload(tmp_path / str(number), "take", number, id=f"k{number}", contributor=person)
        for path in folder.iterdir():
            put(f"lake/inbox/{place}/{path.name}", path.read_bytes())
        return {path.read_bytes() for path in folder.iterdir()}

    hers = send("first", 1, "Mara Lopez")
    put("lake/inbox/labels/week.csv", SHARED.format("k1").encode())
    egodata("run", status=None)
    others = send("first", 2, "Bo Chen")  # over hers, which was taken
    hers |= send("second", 3, "Mara Lopez")
    others |= send("second", 4, "Bo Chen")  # over one that never was
    others |= send("third", 5, "Bo Chen")
    hers |= send("third", 6, "Mara Lopez")  # and hers over his
    put("lake/inbox/labels/week.csv", b"capture,start_s,end_s,text\nk2,0,0.1,stirs\n")
    put("lake/inbox/mara-lopez.mp4", b"half")
    client.delete_object(Bucket=name, Key="lake/inbox/mara-lopez.mp4")
    put("dagster-logs/storage/a-run/compute_logs/step.err", b"Mara Lopez")

    egodata(*ERASE, "--contributor", "Mara Lopez")

    pages = list(client.get_paginator("list_object_versions").paginate(Bucket=name))
    left = {
        f"{each['Key']} {each['VersionId']}": unpacked(
            client.get_object(Bucket=name, Key=each["Key"], VersionId=each["VersionId"])["Body"].read()
        )
        for page in pages
        for each in page["Versions"]
    }
    marks = {each["Key"]: b"" for page in pages for each in page.get("DeleteMarkers", ())}
    assert (hers_in(left | marks), hers & {*left.values()}, others - {*left.values()}) == ([], set(), set())
    listed = client.list_objects_v2(Bucket=name, Prefix="lake/inbox/")["Contents"]
    assert {each["Key"].split("/")[2] for each in listed} == {"first", "second", "labels"}


@pytest.fixture
def postgres(home, tmp_path_factory, monkeypatch):
    """Gives the folder of its tables, and a way to have them written out."""
    data, (port,) = tmp_path_factory.mktemp("postgres") / "data", free_ports(1)
    not_root = ["unshare", "--map-user=65534", "--map-group=65534"] * (os.geteuid() == 0)
    initdb, server = prerequisites.server("initdb"), prerequisites.server("postgres")
    subprocess.run([*not_root, initdb, "-D", data, "-U", "dagster", "-N"], check=True, capture_output=True)
    command = [*not_root, server, "-D", data, "-h", "127.0.0.1", "-p", str(port), "-k", "", "-F"]

    def sql(statement):
        try:
            connection = psycopg2.connect(host="127.0.0.1", port=port, user="dagster", dbname="postgres")
        except psycopg2.OperationalError:
            return False
        connection.autocommit = True
        connection.cursor().execute(statement)
        connection.close()
        return True

    with running(command, data.with_name("log"), stop=3):  # SIGQUIT, so that it waits for no client
        wait_for(lambda: sql("select 1"), 60, "Postgres")
        monkeypatch.setenv("EGODATA_POSTGRES_URL", f"postgresql+psycopg2://dagster@127.0.0.1:{port}/postgres")
        config = {"postgres_url": {"env": "EGODATA_POSTGRES_URL"}}
        storage = {"custom": {"module": "egodata_assets.defs.postgres", "class": "Storage", "config": config}}
        (home / "dagster").mkdir(parents=True)
        (home / "dagster/dagster.yaml").write_text(yaml.safe_dump({"storage": storage}))
        yield lambda: sql("checkpoint") and contents_of(data / "base")
    shutil.rmtree(data)


def test_no_page_of_postgres_is_hers(postgres, platform, egodata, tmp_path, monkeypatch):
    def pages_of_hers():
        return [path for path, data in postgres().items() if re.search(rb"(?i)mara.(lopez|monday)|birthday_", data)]

    with unmasked(monkeypatch):
        fill(platform, egodata, tmp_path)
    assert pages_of_hers()

    egodata(*ERASE, "--contributor", "Mara Lopez")

    assert (pages_of_hers(), others_history()) == ([], (1, "k2", ["k2"]))


def workbook(rows):
    book, saved = openpyxl.Workbook(), io.BytesIO()
    for row in rows:
        book.active.append(row)
    book.save(saved)
    return saved.getvalue()


ROWS = [{"capture": "k1", "start_s": 0, "text": "insulin"}, {"capture": "k2", "start_s": 0, "text": "stirs"}]
TASKS = [{"data": {"video": f"/up/0a1b2c3d-{v}.mp4"}, "x": x} for v, x in (("birthday", "insulin"), ("table", "stirs"))]
PROJECT = "<annotations><meta><project><tasks>{}</tasks></project></meta>{}</annotations>".format(
    "<task><id>1</id><source>birthday.mp4</source></task><task><id>2</id><source>table.mp4</source></task>",
    '<track task_id="1" label="insulin"/><track task_id="2" label="stirs"/>',
)
FILES = {
    "lines.jsonl": "\n".join(map(json.dumps, ROWS)).encode(),
    "list.json": json.dumps(ROWS).encode(),
    "wrapped.json": json.dumps({"labels": ROWS}).encode(),
    "cut.json": json.dumps([*ROWS, ROWS[0]], indent=1).encode()[:-8],
    "studio.json": json.dumps(TASKS).encode(),
    "ego4d.json": json.dumps({"k1": {"narration_pass_1": "insulin"}, "k2": {"narration_pass_1": "stirs"}}).encode(),
    "project.xml": PROJECT.encode(),
    "quoted.csv": b'text;capture\n"two lines\nof insulin";k1\nstirs;k2\n',
    "unclosed.csv": b'capture,text\nk1,"insulin\nk2,stirs\n',
    "wide.csv": "video_id,narration\r\nbirthday,insulin\r\ntable,stirs\r\n".encode("utf-16"),
    "windows.csv": "capture,text\nk1,insulin é\nk2,stirs é\n".encode("cp1252"),
    "book.xlsx": workbook([["Labels"], ["capture", "text"], ["k1", "insulin"], ["k2", "stirs"]]),
}


@pytest.mark.parametrize("name", FILES)
def test_a_shared_label_file_of_any_kind_loses_her_rows_alone(name):
    owners = RowOwners(Traces(ids=("k1",), videos=("birthday",)), {"k2": ["table.mp4"]}, Mentions([]))

    left = without_erased_rows(name, FILES[name], owners, None)

    if name.endswith(".xlsx"):
        text = repr(list(openpyxl.load_workbook(io.BytesIO(left)).active.values))
    else:
        text = left.replace(b"\0", b"").decode("latin-1")
    assert ("stirs" in text, re.findall("insu|k1|birthday", text)) == (True, [])
    assert without_erased_rows(name, left, owners, None) == left


def test_a_zip_of_label_files_loses_her_files_and_rows_alone():
    owners = RowOwners(Traces(ids=("k1",), videos=("birthday",)), {"k2": ["table.mp4"]}, Mentions([]))
    cue = "1\n00:00:00,000 --> 00:00:01,000\n{}\n".format
    inner = zipped({"week/k1.srt": cue("insulin"), "week/k2.srt": cue("stirs"), "annotations.xml": PROJECT})

    left = without_erased_rows(
        "all.zip", zipped({"inner.zip": inner, "rows.jsonl": FILES["lines.jsonl"]}), owners, None
    )

    with zipfile.ZipFile(io.BytesIO(left)) as archive:
        text = repr([(name, archive.read(name)) for name in archive.namelist()])
    assert (text.count("stirs"), re.findall("insu|k1|birthday", text)) == (3, [])
    assert without_erased_rows("all.zip", left, owners, None) == left


def test_words_of_her_name_and_her_files_stay_in_anothers_labels_and_uploads(platform, egodata, tmp_path):
    platform.program(privacy={"redact": []}, export={"width": 64, "height": 48})
    platform.ingest(upload(tmp_path / "a", "open_drawer", 1, id="k1", contributor="Dana Rice"))
    platform.ingest(upload(tmp_path / "b", "table", 2, id="k2", contributor="Bo Chen"))
    platform.ingest(upload(tmp_path / "c", "wall", 3, id="k3", contributor="mark"))
    rows = "capture,start_s,end_s,text\nk2,0,0.1,open drawer\nk2,0.1,0.2,pour the rice\n"
    platform.label("k2", rows)
    strangers = make.video(platform.home / "lake/inbox/bo/mark_the_wall.mp4", 6, first=4000)
    (waiting := platform.home / "lake/inbox/week.csv").write_text(rows)

    erased = egodata(*ERASE, "--contributor", "Dana Rice", "--json").json
    egodata(*ERASE, "--contributor", "mark")

    assert sorted(label.text for label in platform.labels("k2")) == ["open drawer", "pour the rice"]
    assert waiting.read_text() == rows and strangers.exists()
    assert [re.split(r",|\. ", place)[0] for place in erased["still_named_in"]] == [
        "part of inbox/week.csv",
        "some labels of k2",
    ]
