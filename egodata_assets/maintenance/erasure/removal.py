"""Carries an erasure out. Its scope is stored first, so one that is stopped is finished by the next."""

import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from egodata_assets.capture import ledger
from egodata_assets.capture.ingest import inbox
from egodata_assets.core import settings
from egodata_assets.core.errors import EgodataError
from egodata_assets.core.lake import Lake, open_lake
from egodata_assets.core.records.base import Checksum, digest_of, now
from egodata_assets.core.records.custody import IdentityClaim, Tombstone
from egodata_assets.core.records.release import Recall
from egodata_assets.core.workdirs import workdir
from egodata_assets.labels import inbox as label_inbox
from egodata_assets.maintenance.erasure import records
from egodata_assets.maintenance.erasure.feedback import out_of_feedback
from egodata_assets.maintenance.erasure.scope import Holdings, Scope
from egodata_assets.release import recall, versions, withdrawals
from egodata_assets.release.versions import ReleaseName
from egodata_assets.reports import stored


def eraser_client() -> Any:
    import boto3

    return boto3.Session(profile_name=settings.erasure_profile()).client("s3")


@contextmanager
def lake_to_erase_from() -> Iterator[Lake]:
    """On S3 it never falls back on the credentials that everything else runs with."""
    location, profile = settings.lake_location(), settings.erasure_profile()
    if not location.startswith("s3://"):
        with open_lake() as lake:
            yield lake
        return
    if not profile:
        raise EgodataError(
            "Erasure runs under a role of its own. Set EGODATA_ERASURE_PROFILE to the AWS profile that has it: "
            "deploy/policies/erasure.json is its policy."
        )
    with open_lake(s3_client=eraser_client) as lake:
        yield lake


def unfinished(lake: Lake) -> list[Scope]:
    return list(_journals(lake).values())


def _journals(lake: Lake) -> dict[str, Scope]:
    return {entry.key: lake.require(entry.key, Scope) for entry in lake.store.list(ledger.ERASURES)}


def erase(lake: Lake, scope: Scope, forget: Callable[[Scope], None] | None = None) -> None:
    """`forget` cleans the history of runs, while the journal still says what to look for."""
    store, journal = lake.store, f"{ledger.ERASURES}/{digest_of(scope)[:32]}.json"
    journal = next((key for key, stopped in _journals(lake).items() if stopped == scope), journal)
    lake.create(journal, scope)
    if scope.captures and not scope.is_barred:
        withdrawals.bar_footage_before_erasure(lake, scope.captures, scope.by)
        lake.rewrite(journal, scope.model_copy(update={"is_barred": True}))
    out_of_feedback(lake, scope.captures)  # while their manifests still say what names them
    for digest in scope.tombstones:
        lake.create(lake.tombstone_key(digest), Tombstone(by=scope.by, why=scope.why, at=now()))
    for text, erased in scope.releases.items():
        name = ReleaseName.parse(text)
        if store.entry(name.approval):
            recall.record(lake, name, Recall(by=scope.by, why="erasure", at=erased.at, episodes=erased.episodes))
        lake.create(name.erasure, erased)
        for key in (name.record, name.record.rpartition("/")[0], name.working):
            lake.purge(key)
    for capture in scope.captures:  # the first two, so that nothing takes it up again while the rest goes
        places = (f"state/_pending/{capture}", ledger.states(capture), ledger.revisions(capture))
        for key in (*places, f"state/_changed/{capture}"):
            lake.purge(key)
    records.out_of_the_catalog(lake, scope.captures, scope.traces)  # before what its rows lead to
    for capture in scope.captures:
        for key in (f"decisions/captures/{capture}", f"working/{capture}"):
            lake.purge(key)
    _out_of_the_inbox(lake, scope)
    for key in (*map(lake.original_key, scope.originals), *_mentions(lake, scope)):
        lake.purge(key)
    store.purge(stored.FOLDER)
    sweep(lake)
    records.out_of_other_releases(lake, scope.captures)
    digests = {old: new for edit in scope.label_files for old, new in [edit.digests]}
    records.out_of_records(lake, scope.traces, digests, scope.contributor)
    if forget:
        forget(scope)
    store.purge(journal)


def _out_of_the_inbox(lake: Lake, scope: Scope) -> None:
    store = lake.store
    for key in scope.inbox:
        if spared := {each for each in scope.spared_uploads if f"{each.key}/".startswith(f"{key}/")}:
            # A mark of deletion stays on top, or another's earlier upload would be in the inbox again.
            for entry in filter(None, (store.entry(key), *store.list(key))):
                store.delete(entry.key)
            covered = {each.key for each in spared}
            for version in store.earlier(key):
                if version not in spared and (version.size_bytes is not None or version.key not in covered):
                    store.purge_version(version)
        else:
            lake.purge(key)
    for version in scope.earlier_uploads:
        store.purge_version(version)
    for edit in scope.label_files:
        edit.apply(lake)
    for archive in scope.archives:
        archive.apply(lake)
    # A fault quotes its file's rows. One of a file that is gone, or was replaced, is of no use to anyone.
    receipts = {label_inbox.receipt_of(entry) for entry in store.list(inbox.INBOX)}
    for entry in (entry for entry in store.list(inbox.LABEL_RECEIPTS) if entry.size_bytes):
        fault = json.dumps(json.loads(store.read(entry.key) or b"{}"), ensure_ascii=False)
        if entry.key not in receipts or scope.traces.anything.is_in(fault):
            lake.purge(entry.key)
    for folder in sorted(Path(store.url(inbox.INBOX)).glob("**/"), reverse=True) if lake.is_local else ():
        if scope.traces.named.is_in(folder.name) and not any(folder.iterdir()):
            folder.rmdir()


def sweep(lake: Lake) -> None:
    """What belongs to no capture or release, so that nobody could order its erasure: a killed command left it."""
    held = Holdings(lake).holders
    strays = [entry.key for entry in lake.store.list("raw/objects") if entry.key.rpartition("/")[2] not in held]
    kept = {versions.load(lake, name).record.folder for name in versions.names(lake)}
    folders = {"/".join(parts[:4]) for entry in lake.store.list("export") if len(parts := entry.key.split("/")) > 4}
    owners = {(tier, entry.key.split("/")[1]) for tier in ("working", "state") for entry in lake.store.list(tier)}
    orphans = (f"{tier}/{each}" for tier, each in owners if each[0] not in "_." and not ledger.exists(lake, each))
    for key in (*strays, *(folders - kept), *orphans):
        lake.purge(key)
    for scratch in (settings.home() / "tmp", *[Path(lake.store.url("tmp"))] * lake.is_local):
        if scratch.exists():
            with workdir(scratch):  # which removes those of processes that are gone
                pass


def _mentions(lake: Lake, scope: Scope) -> Iterator[str]:
    """Receipts and claims. Whoever else needs one makes it again."""
    store = lake.store
    places = (entry.key for entry in store.list(inbox.RECEIPTS) if entry.size_bytes)
    yield from (key for key in places if lake.require(key, IdentityClaim).capture in scope.captures)
    for entry in store.list("raw/copied"):
        if lake.require(entry.key, Checksum).sha256 in scope.originals:
            yield entry.key
    claims = [(entry.key, lake.require(entry.key, IdentityClaim)) for entry in store.list("raw/identities")]
    yield from {key.rpartition("/")[0] for key, claim in claims if claim.capture in scope.captures}
