"""Carries an erasure out. Its scope is stored first, so one that is stopped is finished by the next."""

import io
from collections.abc import Collection, Iterator
from contextlib import contextmanager

import polars as pl

from egodata_assets.capture import catalog, ledger
from egodata_assets.capture.ingest import inbox
from egodata_assets.core import settings
from egodata_assets.core.errors import EgodataError
from egodata_assets.core.lake import Derived, Lake, open_lake
from egodata_assets.core.lake.checksums import has_own_checksum, parquet_with_checksum
from egodata_assets.core.records.base import Checksum, digest_of, now
from egodata_assets.core.records.custody import IdentityClaim, Tombstone
from egodata_assets.core.records.release import Contents, Recall
from egodata_assets.erasure.feedback import out_of_feedback
from egodata_assets.erasure.scope import Holdings, Scope
from egodata_assets.release import recall, versions
from egodata_assets.release.versions import ReleaseName
from egodata_assets.reports import stored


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
    import boto3

    with open_lake(s3_client=lambda: boto3.Session(profile_name=profile).client("s3")) as lake:
        yield lake


def unfinished(lake: Lake) -> list[Scope]:
    return [lake.require(entry.key, Scope) for entry in lake.store.list(ledger.ERASURES)]


def erase(lake: Lake, scope: Scope) -> None:
    store, journal = lake.store, f"{ledger.ERASURES}/{digest_of(scope)[:32]}.json"
    lake.create(journal, scope)
    out_of_feedback(lake, scope.captures)  # first, while their manifests still say what names them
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
        for key in (*places, f"state/_changed/{capture}", f"decisions/captures/{capture}", f"working/{capture}"):
            lake.purge(key)
    for key in (*scope.inbox, *map(lake.original_key, scope.originals)):
        lake.purge(key)
    for key in _mentions(lake, scope):
        lake.purge(key)
    _out_of_the_catalog(lake, scope.captures)
    _out_of_other_releases(lake, scope.captures)
    store.purge(stored.FOLDER)
    sweep(lake)
    store.purge(journal)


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


def _mentions(lake: Lake, scope: Scope) -> Iterator[str]:
    """Receipts and claims. Whoever else needs one makes it again."""
    store = lake.store
    places = (entry.key for entry in store.list(inbox.RECEIPTS) if entry.size_bytes)
    yield from (key for key in places if lake.require(key, IdentityClaim).capture in scope.captures)
    yield from (entry.key for entry in store.list(inbox.LABEL_RECEIPTS) if entry.size_bytes)  # they quote bad rows
    for entry in store.list("raw/copied"):
        if lake.require(entry.key, Checksum).sha256 in scope.originals:
            yield entry.key
    claims = [(entry.key, lake.require(entry.key, IdentityClaim)) for entry in store.list("raw/identities")]
    yield from {key.rpartition("/")[0] for key, claim in claims if claim.capture in scope.captures}


def _out_of_the_catalog(lake: Lake, captures: Collection[str]) -> None:
    for entry in lake.store.list(catalog.SNAPSHOTS):
        try:
            table = pl.read_parquet(read := lake.store.read(entry.key) or b"")
            kept, data = table.filter(~pl.col("id").is_in(list(captures))), io.BytesIO()
        except (pl.exceptions.PolarsError, pl.exceptions.PanicException):
            lake.store.purge(entry.key)
            continue
        if len(kept) < len(table):
            kept.write_parquet(data)
            # A damaged one gets no new checksum, so that it is still not believed.
            written = parquet_with_checksum(data.getvalue()) if has_own_checksum([read]) else data.getvalue()
            lake.store.rewrite(entry.key, written, lake.scratch)


def _out_of_other_releases(lake: Lake, captures: Collection[str]) -> None:
    """The lake's record of a release says which captures it left out. Its sealed folder does not."""
    for name in versions.names(lake):
        record: Derived[Contents] = versions.load(lake, name).record
        plan = record.result.plan
        excluded = tuple(each for each in plan.excluded if each.capture not in captures)
        copies = tuple(each for each in plan.copies if not any(one in captures for one in each.captures))
        if (excluded, copies) != (plan.excluded, plan.copies):
            plan = plan.model_copy(update={"excluded": excluded, "copies": copies})
            contents = record.result.model_copy(update={"plan": plan})
            lake.rewrite(name.record, record.model_copy(update={"result": contents}))
