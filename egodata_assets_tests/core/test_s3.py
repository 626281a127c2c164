"""Buckets as other tools leave them, and servers that differ from AWS's."""

import random
from urllib.parse import parse_qs, urlparse

import boto3
import pytest
from botocore.auth import SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.stub import Stubber

from egodata_assets.capture.ingest import discover, inbox
from egodata_assets.capture.ingest.amend import Overrides
from egodata_assets.capture.ingest.intake import receive
from egodata_assets.core.errors import EgodataError, StorageError
from egodata_assets.core.lake import open_lake, open_store, s3
from egodata_assets.core.records.base import now
from egodata_assets_tests import factories as make

MARKERS = {
    "console": ("/", "application/x-directory; charset=UTF-8"),
    "put-object": ("/", "binary/octet-stream"),
    "hadoop": ("_$folder$", "binary/octet-stream"),
    "s3fs": ("", "application/x-directory"),
    "empty object": ("", "binary/octet-stream"),
    "backblaze": ("/.bzEmpty", "text/plain"),
}


def mark_folders(client, bucket, style, *folders):
    suffix, content_type = MARKERS[style]
    for folder in folders:
        client.put_object(Bucket=bucket, Key=folder + suffix, Body=b"", ContentType=content_type)


def keys_in(bucket):
    listed = bucket.client.list_objects_v2(Bucket="egodata", Prefix=f"{bucket.prefix}/")
    return [each["Key"].removeprefix(f"{bucket.prefix}/") for each in listed.get("Contents", ())]


def ignoring_the_condition(method):
    """The header is part of what a client signs, so the proxy signs the request again without it."""

    def intercept(request):
        if request.command == method and "If-None-Match" in request.headers:
            signer = SigV4Auth(boto3.Session().get_credentials(), "s3", "us-east-1")
            del request.headers["If-None-Match"]
            own = {name: value for name, value in request.headers.items() if name.lower().startswith("x-amz-")}
            signer.add_auth(signed := AWSRequest(method, request.server.url + request.path, own))
            for name in ("Authorization", "X-Amz-Date"):
                request.headers.replace_header(name, signed.headers[name])

    return intercept


@pytest.mark.parametrize("style", MARKERS)
def test_a_folder_marker_is_no_upload_and_no_source(bucket, tmp_path, style):
    folders = (f"{bucket.prefix}/{each}" for each in ("lake", "lake/inbox", "lake/inbox/take"))
    mark_folders(bucket.client, "egodata", style, *folders)
    bucket.upload(make.game_session(tmp_path / "take", 3), "lake/inbox/take")
    files = {path.name for path in (tmp_path / "take").iterdir()}

    with open_lake(bucket.url("lake")) as lake:
        survey = inbox.scan_inbox(lake)
    found = [discover.find(bucket.url(f"lake/inbox/take{end}"), "").arrivals for end in ("", "/")]

    assert [[set(each.files) for each in arrivals] for arrivals in (survey.ready, *found)] == [[files]] * 3
    assert not survey.waiting


def test_a_bare_bucket_can_be_a_source_and_a_lake(bucket, tmp_path):
    bucket.client.create_bucket(Bucket=bucket.prefix)
    for path in make.game_session(tmp_path / "take", 3).iterdir():
        bucket.client.upload_file(str(path), bucket.prefix, path.name)

    for address in (f"s3://{bucket.prefix}", f"s3://{bucket.prefix}/"):
        with open_lake(address) as lake:
            (arrival,) = discover.find(address, lake.store.url()).arrivals
            receive(lake, arrival, Overrides(), "tester")
        assert set(arrival.files) == {path.name for path in (tmp_path / "take").iterdir()}
    assert len(lake.store.list("raw/captures")) == 1


def test_an_empty_object_is_no_file_if_others_lie_below_it():
    """SeaweedFS makes a folder of such an object. AWS keeps both, and answers as here."""
    client, facts = boto3.client("s3", region_name="us-east-1"), {"ETag": "x", "LastModified": now()}
    objects = [{"Key": key, "Size": 0, **facts} for key in ("a", "a.txt", "a/b", "c")]
    store = open_store("s3://shared", lambda: client)
    with Stubber(client) as aws:
        aws.add_response("list_objects_v2", {"Contents": objects})
        for below in (objects[2:3], []):
            aws.add_response("head_object", {"ContentLength": 0, **facts})
            aws.add_response("list_objects_v2", {"Contents": below})

        assert [entry.key for entry in store.list()] == ["a.txt", "a/b", "c"]
        assert [bool(store.entry(key)) for key in ("", "a/", "a", "c")] == [False, False, False, True]


@pytest.mark.parametrize("is_new", [True, False])
def test_a_server_that_ignores_the_condition_is_refused_before_anything_is_stored(wire, bucket, tmp_path, is_new):
    if not is_new:
        with open_lake(bucket.url("lake")) as lake:
            lake.create("state/a", b"first")
    wire.intercept = ignoring_the_condition("PUT")
    (tmp_path / "take").write_bytes(b"x")
    source = open_store(str(tmp_path))

    for write in (lambda: lake.create("state/a", b"second"), lambda: lake.keep_original(source, source.entry("take"))):
        with open_lake(bucket.url("lake")) as lake, pytest.raises(EgodataError, match="ignores `If-None-Match"):
            write()

    assert keys_in(bucket) == ["lake/format.json", *["lake/state/a"] * (not is_new)]
    assert lake.store.read("state/a") == (None if is_new else b"first")


def test_testing_the_server_costs_a_reader_nothing_and_a_writer_one_request(wire, bucket):
    with open_lake(bucket.url("lake")) as lake:
        lake.create("state/a", b"first")
    writes = []
    wire.intercept = lambda request: writes.append(request.path) if request.command == "PUT" else None

    with open_lake(bucket.url("lake")) as lake:
        assert (lake.store.read("state/a"), writes) == (b"first", [])
        lake.create("state/b", b"")
        lake.create("state/c", b"")

    assert [path.rpartition("/")[2] for path in writes] == ["format.json", "b", "c"]


@pytest.mark.parametrize(
    ("refusal", "said"),
    [((501, "NotImplemented"), "does not implement `If-None-Match"), ((507, "XMinioStorageFull"), "Make room")],
)
def test_a_refused_write_says_what_the_server_lacks(wire, bucket, refusal, said):
    wire.intercept = lambda request: refusal if request.command == "PUT" else None
    with open_lake(bucket.url("lake")) as lake, pytest.raises(EgodataError, match=said):
        lake.create("state/a", b"")


@pytest.fixture
def upload_in_parts(wire, bucket, tmp_path, monkeypatch):
    monkeypatch.setattr(s3, "PART_BYTES", 5 * 2**20)
    monkeypatch.setattr(s3, "_PAUSES_S", (0, 0))

    def upload(seed):
        (tmp_path / "file").write_bytes(data := random.Random(seed).randbytes(s3.PART_BYTES + 1))
        store = open_store(bucket.url())
        return store.create_from("large", tmp_path / "file", tmp_path), store.read("large") == data

    yield upload
    assert not bucket.client.list_multipart_uploads(Bucket="egodata", Prefix=bucket.prefix).get("Uploads")


def conflicting(uploads):
    """As AWS documents it, an upload that has met a conflict can never be completed."""
    spoiled = set()

    def intercept(request):
        if request.command == "POST" and (ids := parse_qs(urlparse(request.path).query).get("uploadId")):
            spoiled.update(ids if len(spoiled) < uploads else ())
            return (409, "ConditionalRequestConflict") if ids[0] in spoiled else None
        return None

    return intercept


def test_a_multipart_upload_starts_anew_after_a_conflict(wire, upload_in_parts):
    wire.intercept = conflicting(1)
    assert upload_in_parts(0) == (True, True)


def test_a_conflict_that_lasts_is_an_error(wire, upload_in_parts):
    wire.intercept = conflicting(99)
    with pytest.raises(StorageError, match="ConditionalRequestConflict"):
        upload_in_parts(0)


def test_a_large_file_is_kept_by_a_server_that_ignores_the_condition_on_completion(wire, upload_in_parts):
    wire.intercept = ignoring_the_condition("POST")
    assert [upload_in_parts(0), upload_in_parts(1)] == [(True, True), (False, False)]
