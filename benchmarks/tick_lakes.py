"""The backlogs of `make ticks`. Tables have a row for each capture, and folders more objects than a tick lists."""

import hashlib
import json
import time
from datetime import timedelta

import dagster as dg
import polars as pl
import sqlalchemy as sql

from egodata_assets import catalog
from egodata_assets.capture import ledger
from egodata_assets.capture.ingest import inbox, listing
from egodata_assets.core.records.base import now
from egodata_assets.core.records.custody import Revision
from egodata_assets.core.records.release_decisions import Pointer
from egodata_assets.defs.releases import shown_tag
from egodata_assets.operations.release_statuses import Listing
from egodata_assets.pipeline import versions
from egodata_assets.pipeline.run import user_programs
from egodata_assets.release.versions import ReleaseName

MANIFEST = b"task: Pack\n"


def put(lake, objects):
    """Unless they are there from a smaller size."""
    if not lake.store.entry(next(iter(objects))):
        lake.map(lambda key: lake.store.create(key, objects[key], lake.scratch), objects)


def _new_upload(lake):
    lake.store.purge("inbox/new")
    time.sleep(1)  # S3 lists times in whole seconds, and it must be newer than the backlog
    put(lake, {"inbox/new/take.mp4": b"take", "inbox/new/capture.yaml": MANIFEST})
    return "new"


def waiting_uploads(lake, count):
    put(lake, {f"inbox/{number:07d}/capture.yaml": MANIFEST for number in range(count)})
    return _new_upload(lake)


def old_uploads(lake, count, size):
    """The cache knows as many uploads as there are captures."""
    put(lake, {f"inbox/{number:07d}.mp4": b"take" for number in range(count)})
    digests = listing.InboxListing.among(lake, inbox.INBOX, lake.store.list(inbox.INBOX), listing.Known()).digests
    known = [digest for key, digest in digests.items() if not key.startswith("inbox/new")]
    known += (hashlib.blake2b(b"%d" % number, digest_size=12).hexdigest() for number in range(size - len(known)))
    lake.append(listing.KNOWN, listing.KnownUploads(digests=known))
    return _new_upload(lake)


def ready_uploads(lake, count):
    files = {"capture.yaml": MANIFEST, "take.mp4": b"take"}
    put(lake, {f"inbox/{number:07d}/{name}": data for number in range(count // 2) for name, data in files.items()})


def large_dataset(lake, count):
    episodes = {f"inbox/set/data/chunk-000/episode_{number:06d}.parquet": b"rows" for number in range(count)}
    put(lake, episodes | {"inbox/set/capture.yaml": MANIFEST, "inbox/set/meta/info.json": b"{}"})
    return "set"


def label_files(lake, count):
    put(lake, {f"inbox/labels/{number:07d}.srt": b"1\n00:00:00,000 --> 00:00:01,000\nhi\n" for number in range(count)})


def marked_captures(lake, count):
    ids = [f"k{number:07d}" for number in range(count)]
    revision = Revision(source="take.mp4", identity="0" * 64, files={}, by="inbox", at=now())
    put(
        lake,
        {lake.numbered(ledger.revisions(capture), 1): revision.model_dump_json().encode() for capture in ids[:400]},
    )
    put(lake, {f"state/_pending/{capture}/0": b"" for capture in ids})


def store_catalog(lake, size, *, all_expired=False):
    """One capture in a hundred is in quarantine. The columns that no tick reads are empty, and are not fetched."""
    number = pl.int_range(size)
    is_held, ids = (
        number % 100 == 7,
        pl.format("take-{}-{}", number.cast(pl.String).str.zfill(7), number.hash() % 10**8),
    )
    values = {
        "id": ids,
        "public_id": ids,
        "state": 1,
        "program": pl.lit("ego"),
        "disposition": pl.when(is_held).then(pl.lit("quarantine")).otherwise(pl.lit("accept")),
        "holding": pl.when(is_held).then(pl.lit(["checksums"])).otherwise(pl.lit([], pl.List(pl.String))),
        "rights_until": pl.lit(now() + timedelta(days=-30 if all_expired else 30)) + pl.duration(seconds=number),
        "uses": pl.lit(json.dumps([])),
        "pipeline_digest": pl.lit(versions.code_digest([])),
        "settings_digest": pl.lit(versions.settings_digest(user_programs().get("ego"), [])),
        "guideline": 0,
        "terms": pl.lit("[]"),
        "models": pl.lit("{}"),
        "sources": pl.lit("{}"),
    }
    table = catalog.SCHEMA.to_frame().clear(size).with_columns(**values).cast(catalog.SCHEMA)
    assert catalog.STORED.write(lake, catalog.STORED.revision(lake), table)


def approved_versions(lake, count):
    """Gives the tags of the runs that would show them."""
    objects = {}
    for number in range(1, count + 1):
        name, move = ReleaseName("ego", f"1.{number}.0"), Pointer(version=f"1.{number}.0", by="Robin", why="", at=now())
        objects |= {name.record: b"{}", name.approval: b"{}", name.pointer: b"{}"}
        objects[lake.numbered("approved/ego/latest", number)] = move.model_dump_json().encode()
    put(lake, objects)
    return [shown_tag(status) for status in Listing.of(lake).statuses()]


def fill_history(instance, url, size):
    """Gives each capture a partition, and a finished run to each 25, with their tags and its run key."""
    body = dg.serialize_value(dg.DagsterRun("process_capture", status=dg.DagsterRunStatus.SUCCESS))
    instance.add_dynamic_partitions("captures", ["first"])
    instance.get_runs_count()
    with sql.create_engine(url, isolation_level="AUTOCOMMIT", poolclass=sql.NullPool).connect() as connection:
        done = 25 * connection.scalar(sql.text("select count(*) from runs where run_id like 'old-%'"))
        captures, runs = (
            f"generate_series({done}, {size - 1}) n",
            f"generate_series({done // 25}, {(size - 1) // 25}) n",
        )
        for statement in (
            "set session_replication_role = replica",  # so that no foreign key is checked
            "insert into dynamic_partitions (partitions_def_name, partition) "
            f"select 'captures', 'old-' || n from {captures}",
            "insert into runs (run_id, pipeline_name, status, run_body) "
            f"select 'old-' || n, 'process_capture', 'SUCCESS', :body from {runs}",
            "insert into run_tags (run_id, key, value) "
            f"select 'old-' || n, 'dagster/run_key', md5(n::text) from {runs}",
            "insert into run_tags (run_id, key, value) "
            f"select 'old-' || n / 25, '.dagster/work_' || md5(n::text), 'yes' from {captures}",
            "analyze",
        ):
            connection.execute(sql.text(statement), {"body": body})
