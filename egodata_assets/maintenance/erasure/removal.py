"""Carries out an erasure. Its scope is stored first, so that the next run finishes an interrupted one."""

import json
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from itertools import batched
from pathlib import Path
from typing import Any

from egodata_assets.capture import ledger
from egodata_assets.capture.ingest import inbox, taken
from egodata_assets.core import progress, settings
from egodata_assets.core.errors import EgodataError
from egodata_assets.core.lake import Lake, bookmarks, open_lake
from egodata_assets.core.lake.store import REQUESTS_AT_ONCE
from egodata_assets.core.records.base import Checksum, Record, digest_of, now
from egodata_assets.core.records.custody import IdentityClaim, Tombstone
from egodata_assets.core.records.release_decisions import Recall
from egodata_assets.core.workdirs import workdir
from egodata_assets.curation import score_table
from egodata_assets.maintenance.erasure import records
from egodata_assets.maintenance.erasure.feedback import scrub_feedback
from egodata_assets.maintenance.erasure.review_requests import scrub_requests
from egodata_assets.maintenance.erasure.scope import Scope, UploadIndex
from egodata_assets.maintenance.erasure.searches import scrub_searches
from egodata_assets.release import plan_tables, recall, versions, withdrawals
from egodata_assets.release.shards.running import remove_shards
from egodata_assets.release.versions import ReleaseName
from egodata_assets.reports import stored


def eraser_client() -> Any:
    """Return an S3 client with the erasure role's credentials."""
    import boto3

    return boto3.Session(profile_name=settings.erasure_profile()).client("s3")


@contextmanager
def open_lake_for_erasure() -> Iterator[Lake]:
    """Open the lake with permission to delete. On S3 it never falls back on the everyday credentials."""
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
    """Return the scopes of erasures that were started and have not finished."""
    return list(_journals(lake).values())


def _journals(lake: Lake) -> dict[str, Scope]:
    return {entry.key: lake.require(entry.key, Scope) for entry in lake.store.list(ledger.ERASURES)}


def erase(lake: Lake, scope: Scope, forget: Callable[[Scope], None] | None = None) -> None:
    """Erase everything in a scope. Safe to repeat.

    `forget` cleans the run history. It is called while the journal still lists the words to look for.
    """
    store, journal = lake.store, f"{ledger.ERASURES}/{digest_of(scope)[:32]}.json"
    journal = next((key for key, stored_scope in _journals(lake).items() if stored_scope == scope), journal)
    lake.create(journal, scope)
    if scope.captures and not scope.is_barred:
        withdrawals.restrict_copies_before_erasure(lake, scope.captures, scope.by)
        lake.rewrite(journal, scope.model_copy(update={"is_barred": True}))
    scrub_feedback(lake, scope.captures)  # needs the manifests, which list the names
    tombstone = Tombstone(by=scope.by, why=scope.why, at=now())
    lake.map(lambda digest: lake.create(lake.tombstone_key(digest), tombstone), scope.tombstones)
    for release, erased in scope.releases.items():
        name = ReleaseName.parse(release)
        if store.entry(name.approval):
            recall.record(lake, name, Recall(by=scope.by, why="erasure", at=erased.at, episodes=erased.episodes))
        lake.create(name.erasure, erased)
        for key in (name.record, name.record.rpartition("/")[0], name.working):
            lake.purge(key)

    def remove_states(capture: str) -> None:  # marker and states first, so that no run picks it up meanwhile
        prefixes = (
            f"state/_pending/{capture}",
            f"state/_unreported/{capture}",
            ledger.states(capture),
            ledger.revisions(capture),
        )
        for key in (*prefixes, f"state/_changed/{capture}"):
            lake.purge(key)

    lake.map(remove_states, scope.captures)
    store.purge(score_table.FOLDER)  # all of them, since each episode shaped the others' scores
    scrub_searches(lake, scope.captures, scope.traces)
    scrub_requests(lake, scope.captures)
    store.purge(ledger.REVIEWING)
    records.scrub_catalog(lake, scope.captures, scope.traces)  # before the records that its rows refer to
    with progress.task("Erasing", len(scope.captures)) as advance:
        for some in batched(scope.captures, REQUESTS_AT_ONCE):
            lake.map(
                lake.purge, (f"{tier}/{capture}" for capture in some for tier in ("decisions/captures", "working"))
            )
            advance(len(some))
    taken.purge_replaced(store)
    _erase_behind_reused_folders(lake, scope)
    _erase_from_inbox(taken.with_moved_uploads(lake), scope)
    taken.purge_replaced(store)
    claims = list(_receipts_and_claims(lake, scope))
    lake.map(lake.purge, map(lake.original_key, scope.originals))
    lake.map(lake.purge, claims)
    store.purge(stored.FOLDER)
    store.purge(ledger.BUILD_OPTIONS)
    remove_shards(lake)  # all of them, since an unfinished build has no record that says what they hold
    sweep_orphans(lake)
    records.scrub_other_releases(lake, scope.captures, scope.traces)
    digests = {old: new for edit in scope.label_files for old, new in [edit.digests]}
    records.scrub_records(lake, scope.traces, digests, scope.contributor)
    records.scrub_facts(lake, scope.captures, scope.traces)
    if forget:
        forget(scope)
    store.purge(bookmarks.FOLDER)  # last, so that no sensor still holds a listing from before
    store.purge(journal)


def _erase_behind_reused_folders(lake: Lake, scope: Scope) -> None:
    """Purge all that was moved of an erased capture whose path another has now. None of it is the other's."""
    entries = lake.store.list(inbox.INBOX)
    reused = inbox.reused_folders(lake, set(taken.moved_folders(lake, entries)), entries)
    lake.map(lake.purge, (taken.place_of(folder) for folder, capture in reused.items() if capture in scope.captures))


def _erase_from_inbox(lake: Lake, scope: Scope) -> None:
    store = lake.store
    store.list(inbox.INBOX)  # so that it knows which files were moved
    for key in scope.inbox:
        if spared := {upload for upload in scope.spared_uploads if f"{upload.key}/".startswith(f"{key}/")}:
            # Keep the delete marker, or someone else's earlier upload would reappear in the inbox.
            for entry in filter(None, (store.entry(key), *store.list(key))):
                store.delete(entry.key)
            spared_keys = {version.key for version in spared}
            for version in store.earlier(key):
                if version not in spared and (version.size_bytes is not None or version.key not in spared_keys):
                    store.purge_version(version)
        else:
            lake.purge(key)
    for version in scope.earlier_uploads:
        store.purge_version(version)
    for edit in scope.label_files:
        edit.apply(lake)
    for archive in scope.archives:
        archive.apply(lake)
    # A failed import's receipt quotes rows of its file. It is useless once that file is gone or replaced.
    receipts = {inbox.label_receipt(entry) for entry in store.list(inbox.INBOX)}
    faults = (entry.key for entry in store.list(inbox.LABEL_RECEIPTS) if entry.size_bytes)
    for key, data in lake.map_by(store.read, faults).items():
        if key not in receipts or scope.traces.anything.is_in(
            json.dumps(json.loads(data or b"{}"), ensure_ascii=False)
        ):
            lake.purge(key)
    roots = (Path(store.url(root)) for root in (inbox.INBOX, taken.TAKEN) if lake.is_local)
    for folder in sorted((folder for root in roots for folder in root.glob("**/")), reverse=True):
        if scope.traces.named.is_in(folder.name) and not any(folder.iterdir()):
            folder.rmdir()


def sweep_orphans(lake: Lake) -> None:
    """Purge what killed commands left behind. It belongs to no capture or release, so no erasure could name it."""
    holders = UploadIndex(lake).holders
    strays = [entry.key for entry in lake.store.list("raw/objects") if entry.key.rpartition("/")[2] not in holders]
    built = (versions.load(lake, name).record for name in versions.names(lake))
    kept = {key for record in built for key in (record.folder, *plan_tables.keys_of(record.result.plan))}
    folders = {
        "/".join(parts[:4])
        for entry in lake.store.list("export")
        if len(parts := entry.key.split("/")) > 4 or plan_tables.KEY.fullmatch(entry.key)
    }
    owners = {(tier, entry.key.split("/")[1]) for tier in ("working", "state") for entry in lake.store.list(tier)}
    existing = ledger.existing(lake, {owner for _, owner in owners if owner[0] not in "_."})
    orphans = (f"{tier}/{owner}" for tier, owner in owners if owner[0] not in "_." and owner not in existing)
    for key in (*strays, *(folders - kept), *orphans):
        lake.purge(key)
    for scratch in (settings.home() / "tmp", *[Path(lake.store.url("tmp"))] * lake.is_local):
        if scratch.exists():
            with workdir(scratch):  # opening one removes the work folders of dead processes
                pass


def _receipts_and_claims(lake: Lake, scope: Scope) -> Iterator[str]:
    """Yield the receipts and identity claims of erased captures. Anyone else who needs one recreates it."""

    def read[R: Record](folder: str, model: type[R]) -> Iterable[tuple[str, R]]:
        keys = (entry.key for entry in lake.store.list(folder) if entry.size_bytes)
        return lake.map_by(lambda key: lake.require(key, model), keys).items()

    captures = set(scope.captures)
    yield from (key for key, claim in read(inbox.RECEIPTS, IdentityClaim) if claim.capture in captures)
    yield from (key for key, checksum in read("raw/copied", Checksum) if checksum.sha256 in scope.originals)
    claims = read("raw/identities", IdentityClaim)
    yield from {key.rpartition("/")[0] for key, claim in claims if claim.capture in captures}
